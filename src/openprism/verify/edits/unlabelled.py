"""The target's new text, in a reply that names no file."""

import re
from collections.abc import Iterable, Sequence

from openprism.core.changes import EditError
from openprism.verify.edits.fences import Block
from openprism.verify.edits.labels import DOCUMENTS, fits, kind_of_file

_DEFINITION = re.compile(
    r"^\s*+(?:(?:async|export|default|pub|public) )*+(?:def|class|function|func|fn|struct|interface) (\w+)"
)
_KEYWORDS = (
    "def|class|import|from|async|package|use|using|module|export|const|let|var|function|func|fn|pub|set|echo|"
    "SELECT|CREATE|INSERT|UPDATE|ALTER|WITH|FROM"
)
_STATEMENT = re.compile(rf"\s*+(?:(?:{_KEYWORDS}|return) |#!|[{{<]|[\w.$\[\]-]++(?:, \w++)*+(?: ?[=({{]|: \w+ =))")
_PREAMBLE = re.compile(r"\s|#|//|/\*|--|@|\[|\"\"\"|'''|['\"]use ")
_SENTENCE = re.compile(r"\**(?:[A-Z][a-z'’]*,?(?: [A-Za-z`][^ ]*|[.!]$)|(?![\x00-\x7f])\w)")


def definitions(lines: Iterable[str]) -> set[str]:
    names = (name for line in lines for name in _DEFINITION.findall(line))
    return {name for name in names if not name.lower().startswith("test")}


def likeliest(blocks: Sequence[Block], target: str, now: Sequence[str]) -> Block | None:
    """The solution, among the usage examples, commands and outputs that surround it."""
    wanted = definitions(now)
    fitting = [(block, definitions(block.lines)) for block in blocks if fits(block.language, target)]
    fitting = [(block, names) for block, names in fitting if any(map(str.strip, block.lines))]
    if not fitting:
        return None

    def rank(candidate: tuple[Block, set[str]]) -> tuple[int, bool, int]:
        block, names = candidate
        return len(names & wanted), bool(names), sum(map(len, block.lines))

    best, defined = max(fitting, key=rank)
    if not defined:
        return best
    # A model that writes the same definitions again is correcting itself, unless it only quotes them.
    versions = [block for block, names in fitting if names == defined]
    return next(block for block in reversed(versions) if not _is_part(block.lines, best.lines))


def _is_part(later: Sequence[str], best: Sequence[str]) -> bool:
    lacks_the_start = len(later) < len(best) and best[0] not in later
    mostly_repeats = 2 * len(set(later) & set(best)) > len(set(later))
    return (lacks_the_start and mostly_repeats) or is_excerpt(later, best)


def is_excerpt(part: Sequence[str], whole: Sequence[str]) -> bool:
    """Whether it is a run of the whole's lines, and not all of them."""
    inner, outer = ("".join(f"\n{line.strip()}" for line in lines if line.strip()) for lines in (part, whole))
    return inner != outer and f"{inner}\n" in f"{outer}\n"


def is_bare_code(lines: Sequence[str], target: str) -> bool:
    """Whether a reply with no fence is code rather than words. For a document, nothing tells the two apart."""
    written = [line for line in lines if line.strip()]
    if not written or kind_of_file(target) in DOCUMENTS or not any(map(_is_statement, written)):
        return False
    if not (_is_statement(written[0]) or _PREAMBLE.match(written[0])):
        return False
    if _SENTENCE.match(written[-1]) and not _is_statement(written[-1]):
        raise EditError("the reply mixes code and prose. Put the code in a fenced block", written[-1])
    return True


def _is_statement(line: str) -> bool:
    return bool(_STATEMENT.match(line)) or line.rstrip().endswith((";", "{"))
