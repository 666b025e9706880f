"""The errors that users see. Each message names the cause and the next step."""

from collections.abc import Callable


class OpenPrismError(Exception):
    """The work could not be done."""

    exit_code = 1

    def __init__(self, cause: str, *, hint: str | None = None) -> None:
        """`hint` is the next step. The error's text is the cause and then the hint."""
        super().__init__(f"{cause} {hint}" if hint else cause)
        self.cause = cause
        self.hint = hint

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Pass all of its text through `change`, as to hide keys."""
        self.args = (change(str(self)),)
        self.cause = change(self.cause)
        self.hint = self.hint and change(self.hint)


class UsageError(OpenPrismError):
    """The request cannot run as asked. Nothing was spent."""

    exit_code = 2


class ConfigError(UsageError):
    """A setting or a configuration file is wrong or missing."""


class NotInstalledError(ConfigError):
    """A program or an extra that a backend needs is not on this machine."""
