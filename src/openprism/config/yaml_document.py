"""YAML files: `${VAR}` expanded in values, keys in any case, and problems reported by file and line."""

import itertools
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from openprism.config.paths import read_text
from openprism.errors import ConfigError

Location = Sequence[str | int]
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(\w+)(?::-?([^}\n]*))?\}")
_MOST_NODES = 100_000
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _key(name: object) -> str:
    return str(name).lower().replace("-", "_")


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


class Section(BaseModel):
    """Part of a YAML file. Unknown keys are kept so that they can be named in a warning."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if twice := _repeated(map(_key, data)):
            raise ValueError(f'"{twice}" is given twice, in two spellings. Keep one')
        return {_key(key): value for key, value in data.items() if value is not None}

    def unknown_keys(self, at: Location = ()) -> Iterator[tuple[Location, Any]]:
        yield from (((*at, key), value) for key, value in (self.model_extra or {}).items())
        for name in type(self).model_fields:
            value = getattr(self, name)
            for place, item in _children(value):
                if isinstance(item, Section):
                    yield from item.unknown_keys((*at, name, *place))


def _children(value: Any) -> list[tuple[Location, Any]]:
    """The items of a mapping or a list, each with its place in it. Any other value stands for itself."""
    if isinstance(value, dict):
        return [((key,), item) for key, item in value.items()]
    if isinstance(value, list):
        return [((index,), item) for index, item in enumerate(value)]
    return [((), value)]


SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True, slots=True)
class Document:
    """A parsed YAML file that knows the line of each value."""

    path: Path
    data: Any = field(repr=False)
    """Mappings, lists, None and strings: the section that reads a value decides its type."""
    lines: Mapping[tuple[str, ...], int] = field(repr=False)

    def where(self, at: Location) -> str:
        place = tuple(map(_key, at))
        while place and place not in self.lines:
            place = place[:-1]
        line = self.lines[place] if place else 1
        return f"{self.path}, line {line}"

    def read(self, section: type[SectionT], data: Any, at: Location = ()) -> SectionT:
        if data is None:
            data = {}
        try:
            return section.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            place = (*at, *problem["loc"])
            message = problem["msg"]
            if problem["type"] in ("model_type", "dict_type"):
                message = "it should be a mapping of keys to values"
            name = ".".join(map(str, place)) or "the file"
            raise ConfigError(f"{self.where(place)}: {name}: {message.removeprefix('Value error, ')}.") from None


class _Variables:
    """A stand-in holds each `${VAR}`'s place while YAML is parsed.

    So a variable may stand inside `{...}` or in a comment, and its value is never read as YAML.
    """

    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        self._path = path
        self._env = env
        self._mark = f"v{secrets.token_hex(8)}v"
        self._found: list[re.Match[str]] = []

    def hidden(self, text: str) -> str:
        def hide(match: re.Match[str]) -> str:
            if match[1] is None:
                return "$"
            self._found.append(match)
            return f"{self._mark}{len(self._found) - 1}v"

        return _VARIABLE.sub(hide, text)

    def expanded(self, text: str) -> str:
        return re.sub(rf"{self._mark}(\d+)v", lambda stand_in: self._value(self._found[int(stand_in[1])]), text)

    def _value(self, match: re.Match[str]) -> str:
        name = match[1]
        # Names in .env are read in upper case.
        value = self._env.get(name, self._env.get(name.upper(), match[2]))
        if value is None:
            line = match.string.count("\n", 0, match.start()) + 1
            raise ConfigError(
                f"{self._path}, line {line}: {name} is not set.",
                hint=f"Set it or put it in .env. "
                f"Or write ${{{name}:default}} for a default, or $${{{name}}} for that very text.",
            )
        return value


class _Builder:
    """Turns YAML nodes into plain values, noting the line of each."""

    def __init__(self, path: Path, variables: _Variables) -> None:
        self._path = path
        self._variables = variables
        self._built = itertools.count()
        self._flattened: set[int] = set()
        self.lines: dict[tuple[str, ...], int] = {}

    def build(self, node: yaml.Node, at: tuple[str, ...]) -> Any:
        self.lines.setdefault(at, node.start_mark.line + 1)
        if next(self._built) > _MOST_NODES:
            raise ConfigError(f"{self._path} expands to more than {_MOST_NODES:,} values.", hint="Use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*at, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at)
        # Scalars stay text, so that a model named 4.10 or a token of 0123 is not changed.
        text = self._variables.expanded(node.value)
        if node.tag.endswith(":null") or (node.value and not text):
            return None
        return text

    def _mapping(self, node: yaml.MappingNode, at: tuple[str, ...]) -> dict[str, Any]:
        if id(node) not in self._flattened:  # Once merged, a block rightly holds the keys that it overrides twice.
            self._flattened.add(id(node))
            self._check_keys(node, at)
            yaml.constructor.SafeConstructor().flatten_mapping(node)
        mapping = {}
        for key, value in node.value:
            name = self._variables.expanded(key.value)
            place = (*at, _key(name))
            self.lines[place] = key.start_mark.line + 1
            mapping[name] = self.build(value, place)
        return mapping

    def _check_keys(self, node: yaml.MappingNode, at: tuple[str, ...]) -> None:
        seen = set()
        for key, value in node.value:
            where = f"{self._path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(
                    f"{where}: a key must be plain text.", hint="Put quotes round text that starts with {."
                )
            if key.value in seen:
                raise ConfigError(
                    f'{where}: "{self._variables.expanded(key.value)}" is given twice here.', hint="Keep one."
                )
            if key.value == "<<":
                self.build(value, (*at, "<<"))  # Counted before it is copied in.
            else:
                seen.add(key.value)


def read_document(path: Path, env: Mapping[str, str]) -> Document:
    variables = _Variables(path, env)
    builder = _Builder(path, variables)
    try:
        # Text pasted from a web page has no-break spaces, which YAML takes for letters.
        root = yaml.compose(variables.hidden(read_text(path).replace("\xa0", " ")), yaml.SafeLoader)
        if root is None:
            return Document(path, None, {})
        return Document(path, builder.build(root, ()), builder.lines)
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, (error.context, error.problem)))
        raise ConfigError(
            f"{path}, line {line}: not valid YAML ({problem}).",
            hint="Indent with spaces, and put straight quotes round a value that holds : or starts with a symbol.",
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise ConfigError(
            f"{path} is not valid YAML.", hint="Remove control characters and aliases to themselves."
        ) from None
