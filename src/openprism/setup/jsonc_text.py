"""Editing JSON with comments in place: `json` judges the text, and tree-sitter says where its parts are."""

import json
import re
from functools import cached_property
from typing import Any, NoReturn, Self

import tree_sitter_json
from tree_sitter import Language, Node, Parser

from openprism.setup.editable import Keys, Unreadable, line_end, lookup, nested

COMMENTS, TRAILING_COMMAS = "comments", "trailing commas"
_STRING = rb'("(?:[^"\\\n]++|\\.)*+"?)'
_COMMENT = re.compile(_STRING + rb"|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(_STRING + rb"|([\[{]\s*,)|,(?=\s*[\]}])")
_VISIBLE = re.compile(rb"[^\r\n]")


class JsoncText:
    """An `Editable` for JSON, with or without comments and trailing commas."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._raw = text.encode()
        # Spaces stand in for what strict JSON lacks, so that every offset and line number holds.
        self._uncommented = _COMMENT.sub(lambda match: match[1] or _VISIBLE.sub(b" ", match[0]), self._raw)
        self._strict = _TRAILING_COMMA.sub(lambda match: match[1] or match[2] or b" ", self._uncommented)
        uses = {COMMENTS: self._uncommented != self._raw, TRAILING_COMMAS: self._strict != self._uncommented}
        self.extras = frozenset(name for name, used in uses.items() if used)
        try:
            data = json.loads(self._strict.decode().rstrip(" \t\r\n") or "{}", parse_constant=self._reject_constant)
        except json.JSONDecodeError as error:
            raise Unreadable(error.lineno, f"not valid JSON ({error.msg.removesuffix(' at')})") from None
        except (RecursionError, ValueError):
            raise Unreadable(1, "a value is too deep or too long to read") from None
        if not isinstance(data, dict):
            raise Unreadable(1, "it should be one object, in { and }")
        self.data: dict[str, Any] = data

    def put(self, keys: Keys, value: Any) -> Self:
        if not self._strict.strip():
            text = self.text
            if text and not text.endswith("\n"):
                text += self._end
            return type(self)(f"{text}{{}}{self._end}").put(keys, value)
        parent, pair, rest = self._walk(keys)
        if pair is None:
            return self._append(parent, rest[0], nested(rest[1:], value))
        old = pair.children[-1]
        written = self._written(nested(rest[1:], value), self._indent_before(pair))
        return self._spliced((old.start_byte, old.end_byte, written))

    def drop(self, keys: Keys) -> Self:
        parent, pair, rest = self._walk(keys)
        if pair is None or len(rest) > 1:
            return self
        start, end = pair.start_byte, pair.end_byte
        cuts = []
        comma = self._comma_after(pair)
        if comma == end:
            end += 1
        else:
            if not comma and pair.prev_named_sibling:
                comma = self._comma_after(pair.prev_named_sibling)
            if comma:
                cuts.append((comma, comma + 1, ""))
        before = self._raw[:start].rstrip(b" \t")
        if self._raw[end:].lstrip(b" \t").startswith((b"\r", b"\n")):
            before = before.removesuffix(b"\n").removesuffix(b"\r")
        inside = parent.start_byte + 1, parent.end_byte - 1
        if (self._raw[inside[0] : start] + self._raw[end : inside[1]]).strip():
            cuts.append((len(before), end, ""))
        else:
            cuts.append((*inside, ""))
        return self._spliced(*cuts).drop(keys)  # A key given twice would come back.

    def _reject_constant(self, constant: str) -> NoReturn:
        line = self._strict.count(b"\n", 0, self._strict.find(constant.encode())) + 1
        raise Unreadable(line, f"not valid JSON ({constant} is not a number there)")

    @cached_property
    def _root(self) -> Node:
        # The grammar lacks the plus of 1e+21, which JavaScript writes.
        readable = re.sub(rb"(?<=\d[eE])\+", b"0", self._strict)
        return Parser(Language(tree_sitter_json.language())).parse(readable).root_node.children[0]

    @cached_property
    def _end(self) -> str:
        return line_end(self.text)

    def _walk(self, keys: Keys) -> tuple[Node, Node | None, Keys]:
        """The deepest object on the way, its member for the next key, and the keys from there on."""
        parent = self._root
        for depth, key in enumerate(keys, 1):
            named = [(pair, pair.children[0]) for pair in parent.named_children]
            pairs = [pair for pair, name in named if json.loads(self._raw[name.start_byte : name.end_byte]) == key]
            if not pairs or depth == len(keys) or not isinstance(lookup(self.data, keys[:depth]), dict):
                break
            parent = pairs[-1].children[-1]
        return parent, pairs[-1] if pairs else None, keys[depth - 1 :]

    def _append(self, parent: Node, key: str, value: Any) -> Self:
        last = parent.named_children[-1] if parent.named_children else None
        close = parent.end_byte - 1
        # After every comment, so that each stays beside what it is about.
        at = len(self._raw[:close].rstrip())
        breaks = re.search(rb"[\r\n]", self._raw[at:close])
        if breaks:
            at += breaks.start()
        outer = self._line_indent(parent.start_byte)
        indent = None
        if last:
            indent = self._indent_before(last)
        starts_block = not last and (b"\n" in self._raw.strip() or not self.data)
        if indent is None and (breaks or starts_block):
            indent = outer + self._step
        member = f"{json.dumps(key, ensure_ascii=False)}: {self._written(value, indent)}"
        if indent is not None:
            member = self._end + indent + member
        elif last:
            member = f" {member}"
        if not last:
            if indent is not None and not breaks:
                member += self._end + outer
            return self._spliced((at, at, member))
        if self._comma_after(last):
            return self._spliced((at, at, f"{member},"))
        return self._spliced((last.end_byte, last.end_byte, ","), (at, at, member))

    @cached_property
    def _step(self) -> str:
        """One level of the file's indentation."""
        return next(filter(None, map(self._indent_before, self._root.named_children)), "  ")

    def _line_indent(self, offset: int) -> str:
        line = self._raw[self._raw.rfind(b"\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip(b" \t"))].decode()

    def _indent_before(self, pair: Node) -> str | None:
        """None if it does not start its line."""
        if self._raw[: pair.start_byte].rstrip(b" \t").endswith(b"\n"):
            return self._line_indent(pair.start_byte)
        return None

    def _comma_after(self, pair: Node) -> int | None:
        rest = self._uncommented[pair.end_byte :].lstrip()
        if rest.startswith(b","):
            return len(self._raw) - len(rest)
        return None

    def _written(self, value: Any, indent: str | None) -> str:
        if indent is None:
            return json.dumps(value, ensure_ascii=False)
        return json.dumps(value, ensure_ascii=False, indent=self._step).replace("\n", self._end + indent)

    def _spliced(self, *edits: tuple[int, int, str]) -> Self:
        raw = self._raw
        for start, end, text in sorted(edits, key=lambda edit: edit[0])[::-1]:
            raw = raw[:start] + text.encode() + raw[end:]
        return type(self)(raw.decode())
