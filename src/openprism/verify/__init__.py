"""Code that models wrote: reading it, running it in a sandboxed copy of the project, and applying it."""
