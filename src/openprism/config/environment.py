"""The variables in force, and where a key among them may be sent."""

from collections.abc import Iterable, Mapping


class Environment(dict[str, str]):
    """The home's `.env` (`own`) under the shell's variables."""

    def __init__(self, own: Mapping[str, str], shell: Mapping[str, str]) -> None:
        super().__init__({**own, **shell})
        self.own = own
        self.shell = shell

    def address(self, variable: str, key: str | None, key_variables: Iterable[str]) -> str | None:
        """The address in `variable`, if `key` may go there.

        The shell's address may be another tool's, so it gets only a key that the shell has in one of `key_variables`.
        """
        if key is None or any(self.shell.get(name) == key for name in key_variables):
            return self.get(variable)
        return self.own.get(variable)
