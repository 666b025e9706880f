"""Separating a leading `<think>` block from the answer, when its tags may be split across chunks."""

from collections.abc import Iterator

from openprism.engine.backend import Chunk, Text, Thought

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    def __init__(self) -> None:
        self._held = ""
        self._inside = False
        self.passed = False
        """The start of the answer has been seen, so the rest is plain text."""

    def feed(self, text: str) -> Iterator[Chunk]:
        text, self._held = self._held + text, ""
        if not self._inside:
            text = text.lstrip()
            if _OPEN.startswith(text) and text != _OPEN:
                self._held = text
                return
            self._inside = text.startswith(_OPEN)
            text = text.removeprefix(_OPEN)
        if self._inside:
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                keep = max(0, len(thought) - len(_CLOSE) + 1)
                thought, self._held = thought[:keep], thought[keep:]
            yield Thought(thought)
            if not closed:
                return
        self._inside, self.passed = False, True
        if text:
            yield Text(text)

    def finish(self) -> Iterator[Chunk]:
        if self._held:
            yield Thought(self._held) if self._inside else Text(self._held)
