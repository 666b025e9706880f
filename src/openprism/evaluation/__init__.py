"""Measuring a panel against its own members, on the user's tasks."""
