"""The parts of `--verify`: reading a solution, copying the project, and running a command in a sandbox."""
