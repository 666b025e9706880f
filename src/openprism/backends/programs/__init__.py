"""Models that are reached through a program on the user's machine."""
