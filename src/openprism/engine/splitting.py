"""Splitting a judge's stream into its analysis and its answer, as it arrives."""

import json
import re
from typing import Any

from openprism.engine.analysis import KINDS, Names, load, points, shaped
from openprism.engine.events import AnalysisPoint, AnswerText, Listener
from openprism.engine.replacing import Replacements, StreamReplacer
from openprism.engine.results import Analysis

# Compared without white space or case. Judges also fence the block, or leave its tags out.
_OPENINGS = ("<analysis>", "```xml<analysis>", "```<analysis>", '```json{"consensus"', '{"consensus"')
_CLOSE = re.compile("</analysis>", re.IGNORECASE)
# A JSON string holds no line break, so this tag cannot be one that the analysis merely quotes.
_SURE_CLOSE = re.compile(r"[}\n`] ?</analysis>", re.IGNORECASE)
_LATE_OPENING = "\n<analysis>"
_LONGEST_PREAMBLE = 300
_NO_NAMES = Replacements({})


class Splitter:
    def __init__(self, emit: Listener, names: Names, *, expect_analysis: bool, rename_answer: bool) -> None:
        self._emit = emit
        self._names = names
        self._renamer = StreamReplacer(names.in_text if rename_answer else _NO_NAMES)
        # Unbound, since a cycle would keep the whole run in memory until a collection.
        self._state = Splitter._in_opening if expect_analysis else Splitter._in_answer
        self._head = ""
        self._opening = ""
        self._read_to = 0
        self._shown: set[tuple[str, str]] = set()
        self._parts: list[str] = []
        self._space = ""
        self.analysis: Analysis | None = None
        self.whole = False
        """The analysis had all five parts."""
        self.only_preamble = False
        """There are words before the analysis and none after it."""

    @property
    def answer(self) -> str:
        return "".join(self._parts)

    def feed(self, text: str) -> None:
        self._state(self, text)

    def finish(self, *, broke_off: bool) -> None:
        if self._state == Splitter._in_analysis:
            self._end_unclosed(broke_off)
        elif self._state == Splitter._in_preamble or (self._state == Splitter._in_opening and not broke_off):
            self._in_answer(self._head)
        self._send(self._renamer.flush())

    def _in_opening(self, text: str) -> None:
        self._head += text
        start = "".join(self._head.split())[:32].lower()
        if opening := next((opening for opening in _OPENINGS if start.startswith(opening)), ""):
            self._opening, self._state = opening, Splitter._in_analysis
        elif any(opening.startswith(start) for opening in _OPENINGS):
            return
        else:
            self._state = Splitter._in_preamble
        text, self._head = self._head, ""
        self._state(self, text)

    def _in_preamble(self, text: str) -> None:
        """This is the answer, unless it proves to be a few words of introduction to the analysis."""
        text = self._head + text
        room = _LONGEST_PREAMBLE - self._read_to
        at = text.find(_LATE_OPENING, 0, room + len(_LATE_OPENING))
        if at >= 0:
            self._in_answer(text[: at + 1])
            self.only_preamble = True
            self._opening, self._state, self._head, self._read_to = "<analysis>", Splitter._in_analysis, "", 0
            self._state(self, text[at + 1 :])
            return
        at = text.rfind("\n")
        at = at if 0 <= at <= room and _LATE_OPENING.startswith(text[at:]) else len(text)
        self._head, self._read_to = text[at:], self._read_to + at
        self._in_answer(text[:at])
        if self._read_to > _LONGEST_PREAMBLE:
            self._state = Splitter._in_answer

    def _in_analysis(self, text: str) -> None:
        searched = max(0, len(self._head) - 16)
        self._head += text
        if close := _SURE_CLOSE.search(self._head, searched):
            self._close(close.end() - len("</analysis>"), close.end())
        # Reading again only after some growth keeps a very long analysis from taking quadratic time.
        elif len(self._head) > self._read_to * 1.04 and ('"' in text or "]" in text):
            self._read_to = len(self._head)
            self._show_finished_points()

    def _show_finished_points(self) -> None:
        data = load(self._head)
        if data:
            last = next(reversed(data))
            if isinstance(rows := data[last], list) and rows and not isinstance(rows[-1], str):
                data[last] = rows[:-1]  # An object may still be growing; an unfinished string is never loaded.
            self._show(shaped(data, self._names))

    def _show(self, analysis: Analysis) -> None:
        for point in points(analysis):
            if point not in self._shown:
                self._shown.add(point)
                self._emit(AnalysisPoint(*point))

    def _close(self, end: int, answer_from: int) -> None:
        block, rest = self._head[:end], self._head[answer_from:]
        data: dict[str, Any] = load(block) or {}
        if KINDS.keys() & data.keys():
            self.analysis = shaped(data, self._names)
            self.whole = KINDS.keys() <= data.keys()
            self._show(self.analysis)
        self._head = ""
        self._state = Splitter._after_block
        self._state(self, rest)

    def _after_block(self, text: str) -> None:
        """Drop the white space before the answer, and the line that closes a fenced analysis."""
        self._head = (self._head + text).lstrip()
        line, newline, rest = self._head.partition("\n")
        closing = "```" if self._opening.startswith("```") else ""
        if newline or not closing.startswith(line.rstrip()):
            text, self._head = rest if line.rstrip() == closing else self._head, ""
            self._state = Splitter._in_answer
            self._state(self, text)

    def _end_unclosed(self, broke_off: bool) -> None:
        head = self._head
        tagged = self._opening.endswith(">")
        if close := _CLOSE.search(head):
            self._close(close.start(), close.end())
        elif (end := _end_of_object(head)) and (tagged or head[end:].strip("` \t\r\n")):
            self._close(end, end)
        elif broke_off:
            self._close(len(head), len(head))
        else:  # Nothing shows where the analysis ends, and the answer may be anywhere in it.
            self._in_answer(head)

    def _in_answer(self, text: str) -> None:
        self._send(self._renamer.feed(text))

    def _send(self, text: str) -> None:
        """White space waits for more text, so that what is streamed equals the stripped answer."""
        text = self._space + text if self._parts else text.lstrip()
        body = text.rstrip()
        self._space = text[len(body) :]
        if body:
            self._parts.append(body)
            self.only_preamble = False
            self._emit(AnswerText(body))


def _end_of_object(text: str) -> int | None:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[1]
    except (ValueError, RecursionError):
        return None
