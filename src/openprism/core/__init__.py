"""The types and pure rules that every other package imports."""
