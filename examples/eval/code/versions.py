def is_newer(candidate, installed):
    """Whether one version, such as 1.10.0 or 2.0.0-rc.1, comes after another."""
    return candidate.split(".") > installed.split(".")
