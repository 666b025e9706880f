"""YAML files: `${VAR}` expanded in values, keys in any case, and problems reported by file and line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from openprism.config.paths import read_text
from openprism.errors import ConfigError

Location = Sequence[str | int]
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(\w+)(?::-?([^}]*))?\}")
_MOST_NODES = 100_000


class Section(BaseModel):
    """Part of a YAML file. Unknown keys are kept so that they can be named in a warning."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key.lower().replace("-", "_"): value for key, value in data.items() if value is not None}

    def unknown_keys(self, at: Location = ()) -> Iterator[tuple[Location, Any]]:
        yield from (((*at, key), value) for key, value in (self.model_extra or {}).items())
        for name in type(self).model_fields:
            value = getattr(self, name)
            inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else None
            for place, item in [((), value)] if inner is None else (((key,), item) for key, item in inner):
                if isinstance(item, Section):
                    yield from item.unknown_keys((*at, name, *place))


SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True, slots=True)
class Document:
    path: Path
    data: Any = field(repr=False)
    """Mappings, lists, None and strings: the section that reads a value decides its type."""
    lines: Mapping[tuple[str, ...], int] = field(repr=False)

    def where(self, at: Location) -> str:
        place = tuple(str(part).lower() for part in at)
        line = next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), 1)
        return f"{self.path}, line {line}"

    def read(self, section: type[SectionT], data: Any, at: Location = ()) -> SectionT:
        try:
            return section.model_validate({} if data is None else data)
        except ValidationError as error:
            problem = error.errors()[0]
            place = (*at, *problem["loc"])
            message = "it should be a mapping of keys to values" if problem["type"] == "model_type" else problem["msg"]
            name = ".".join(map(str, place)) or "the file"
            raise ConfigError(f"{self.where(place)}: {name}: {message.removeprefix('Value error, ')}.") from None


def read_document(path: Path, env: Mapping[str, str]) -> Document:
    lines: dict[tuple[str, ...], int] = {}

    def expand(match: re.Match[str], line: int) -> str:
        if match[1] is None:
            return "$"
        value = env.get(match[1], match[2])
        if value is None:
            raise ConfigError(
                f"{path}, line {line}: {match[1]} is not set. Set it, put it in .env, or write ${{{match[1]}:default}}."
            )
        return value

    def build(node: yaml.Node, at: tuple[str, ...]) -> Any:
        line = node.start_mark.line + 1
        lines.setdefault(at, line)
        if len(lines) > _MOST_NODES:
            raise ConfigError(f"{path} expands to more than {_MOST_NODES:,} values. Use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [build(item, (*at, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            names = [str(key.value) for key, _ in node.value if key.value != "<<"]
            if len(names) > len(set(names)):
                twice = next(name for name in names if names.count(name) > 1)
                raise ConfigError(f'{path}, line {line}: "{twice}" is given twice in this block. Keep one.')
            yaml.constructor.SafeConstructor().flatten_mapping(node)
            lines.update(((*at, str(key.value).lower()), key.start_mark.line + 1) for key, _ in node.value)
            return {str(key.value): build(value, (*at, str(key.value).lower())) for key, value in node.value}
        # Scalars stay text, so that a model named 4.10 or a token of 0123 is not changed.
        return None if node.tag.endswith(":null") else _VARIABLE.sub(lambda match: expand(match, line), node.value)

    try:
        root = yaml.compose(read_text(path), yaml.SafeLoader)
        return Document(path, None if root is None else build(root, ()), lines)
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}, line {line}: not valid YAML ({error.problem}). Indent with spaces.") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path} is not valid YAML. Remove control characters and aliases to themselves.") from None
