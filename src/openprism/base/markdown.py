"""The code in a model's Markdown, where a tag is only quoted."""

import re

_FENCE_LINE = re.compile(r"^[ \t]*(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)


def in_code(text: str, at: int) -> bool:
    """Whether a fenced block or inline code is open at this position."""
    line_start = text.rfind("\n", 0, at) + 1
    return fence_is_open(text[:line_start]) or text.count("`", line_start, at) % 2 == 1


def fence_is_open(text: str) -> bool:
    opener = ""
    for fence, language in _FENCE_LINE.findall(text):
        if not opener:
            opener = fence
        elif fence.startswith(opener) and not language.strip():
            opener = ""
    return bool(opener)
