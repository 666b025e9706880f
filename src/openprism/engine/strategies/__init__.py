"""The shapes that a run can have."""
