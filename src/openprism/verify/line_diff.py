"""Which lines differ between two texts."""

from collections.abc import Sequence
from difflib import SequenceMatcher

_EXACT_UP_TO = 1000
"""Lines. Past this, difflib's shortcut for common lines is worth a slightly longer diff."""


def differences(old: Sequence[str], new: Sequence[str]) -> list[tuple[range, range]]:
    """Each run of removed lines, with the run that is added in its place."""
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    tail = next((at for at in range(shortest - head) if old[-1 - at] != new[-1 - at]), shortest - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    codes = SequenceMatcher(None, old, new, autojunk=len(new) > _EXACT_UP_TO).get_opcodes()
    return [(range(head + a, head + b), range(head + c, head + d)) for tag, a, b, c, d in codes if tag != "equal"]
