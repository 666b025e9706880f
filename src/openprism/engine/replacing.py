"""Replacing strings in text that arrives in pieces: keys on the way in, panelists' names on the way out."""

import re
from collections.abc import Iterable, Mapping

HIDDEN = "[key hidden]"
_SHORTEST_KEY = 8
# Keyless servers are given words such as these, and hiding them would damage answers.
_PLACEHOLDERS = frozenset({"lm-studio", "lmstudio", "not-needed", "placeholder", "anything", "sk-no-key-required"})
_KEY_SHAPED = re.compile(r"\b(?:(?:sk|xai|gsk|csk|tvly)[-_]|AIza)[\w*-]{12,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Replacements:
    def __init__(self, mapping: Mapping[str, str], *, whole_words: bool = False) -> None:
        self._mapping = mapping
        longest_first = "|".join(map(re.escape, sorted(mapping, key=len, reverse=True))) or "(?!)"
        self._anywhere = re.compile(longest_first)
        self._pattern = re.compile(f"(?:{longest_first})" + r"\b" * whole_words)
        self._prefixes = {old[:end] for old in mapping for end in range(1, len(old) + whole_words)}
        self._initials = {old[0] for old in mapping}
        self._reach = max(map(len, mapping), default=0)

    def apply(self, text: str) -> str:
        if not text.isascii() and _SURROGATE.search(text):
            # JSON and argv can both hold half a character, which nothing downstream could encode.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self._pattern.sub(self._new, text)

    def _new(self, match: re.Match[str]) -> str:
        return self._mapping[match[0]]

    def settled(self, text: str) -> int:
        """How much of `text` no later piece can change."""
        end = len(text) - ("\ud800" <= text[-1:] <= "\udbff")
        for initial in self._initials:
            at = text.find(initial, max(0, len(text) - self._reach), end)
            while at >= 0 and text[at:] not in self._prefixes:
                at = text.find(initial, at + 1, end)
            if at >= 0:
                end = at
        if end < len(text):
            # The end of a whole match, or the character that decides its word boundary, can look like a new start.
            for match in reversed(list(self._anywhere.finditer(text))):
                if match.end() >= end > match.start():
                    end = match.start()
        return end


class StreamReplacer:
    """Holds back only a tail that might be the start of a match."""

    def __init__(self, replacements: Replacements) -> None:
        self._replacements = replacements
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text
        end = self._replacements.settled(text)
        self._held = text[end:]
        return self._replacements.apply(text[:end])

    def flush(self) -> str:
        text, self._held = self._held, ""
        return self._replacements.apply(text)


class Redactor:
    """Knows this process's keys, so that they reach no model, output or stored run."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._keys: dict[str, str] = {}
        self._replacements = Replacements({})
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        new = {key for key in keys if len(key) >= _SHORTEST_KEY and key.lower() not in _PLACEHOLDERS}
        if not new <= self._keys.keys():
            self._keys = dict.fromkeys([*self._keys, *new], HIDDEN)
            self._replacements = Replacements(self._keys)

    def text(self, text: str) -> str:
        return self._replacements.apply(text)

    def error(self, message: str) -> str:
        """Errors also lose anything shaped like a key, since providers echo parts of one."""
        return _KEY_SHAPED.sub(HIDDEN, self.text(message))

    def stream(self) -> StreamReplacer:
        return StreamReplacer(self._replacements)
