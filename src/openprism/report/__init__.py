"""The words that describe a run, shared by every front."""
