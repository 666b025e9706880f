"""The errors that users see. Each message names the cause and the next step."""


class OpenPrismError(Exception):
    """The work could not be done."""

    exit_code = 1


class UsageError(OpenPrismError):
    """The request cannot run as asked. Nothing was spent."""

    exit_code = 2


class ConfigError(UsageError):
    """A setting or a configuration file is wrong or missing."""


class NotInstalledError(ConfigError):
    """A program or an extra that a backend needs is not on this machine."""
