"""The blind judge: what it is shown, and how its reply is read."""
