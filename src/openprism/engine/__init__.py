"""Panel, grade, judge. The engine knows nothing of HTTP, files, the environment or the terminal."""
