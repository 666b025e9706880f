"""An answer drawn for a terminal keeps every character that carries meaning."""

import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console, Group

from openprism.cli.markdown import MarkdownStream


def segments(text, width=80):
    stream = MarkdownStream()
    return list(Console(file=io.StringIO(), width=width).render(Group(*stream.feed(text), *stream.finish())))


def shown(text, width=80):
    lines = "".join(segment.text for segment in segments(text, width)).splitlines()
    assert max(map(len, lines), default=0) <= width
    return "\n".join(map(str.rstrip, lines))


LITERAL = [
    *("2*3*4", "2 * 3 * 4", "2**3**4", "(a+b)*(c+d)*e", "α*β*γ", "长*宽*高", "__init__", "_private_", r"\d+\.\d+"),
    *(r"\(a_1 * b_2\)", "$x_i$ and $y *z* w$", r"\[ a^* b^* \]", r"\{1, 2\}", "*args, **kwargs", "f(*a) + g(*)"),
    *("a ~~ b", "a~~b~~c", "&amp; &#42;", r"C:\Users\_me\.ssh\*.pub", r"\\host\share", "*.py,*.js", "**/*.py, **/x"),
    *("*.*", "handlers[0](event)", "[i](x)", "List<T>", "<https://a.example/x_y_%20>", "![a chart](out/c.png)"),
    *('[doc](a.md "Title")', "costs $5 or $10", "A* and B* search", "char **argv, int *n"),
]


@pytest.mark.parametrize("text", LITERAL)
@pytest.mark.parametrize("place", ["{}", "Use {} here.", "## {}", "- {}", "> {}", "| h |\n|---|\n| {} |"])
def test_maths_code_and_paths_stay_as_written(text, place):
    assert text in shown(place.format(text))


@pytest.mark.parametrize(
    "text",
    [
        "\\[\na\n- b \\\\\n+ c\n=\nd\n\\]",
        "So:\n$$\nx\n* y\n> 0\n$$\nholds.",
        ">>> 1 + 1\n>= 2",
        "one \\\ntwo",
        "[1]: https://a.example",
        "| a | b |\n|---|---|\n| 1 | |x| | more |",
    ],
)
def test_lines_that_only_look_like_markup_stay_as_written(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    ("text", "drawn"),
    [
        ("1. a\n1. b\n7. c\n10) d", " 1. a\n 1. b\n 7. c\n 10) d"),
        ("- a\n  - b\n\n- c", " • a\n    • b\n\n • c"),
        ("+ fast\n- costly", " + fast\n - costly"),
        ('[doc](https://a.example/é_%20 "Title")', 'doc (https://a.example/é_%20 "Title")'),
        ("```python path=a.py\nx = 1\n```", "python path=a.py\nx = 1"),
        ("# Title\nUse `a*b*c`.", "Title\nUse a*b*c."),
    ],
)
def test_blocks(text, drawn):
    assert shown(text) == drawn


@pytest.mark.parametrize(
    ("text", "plain", "bold", "italic"),
    [
        ("A **big** and *small* one.", "A big and small one.", "big", "small"),
        ("**Note:** (*so*), ***both***", "Note: (so), both", "Note:both", "soboth"),
        ("**very *much***", "very much", "very much", "much"),
        ("**`a*b` is 2*3**.", "a*b is 2*3.", "a*b is 2*3", ""),
        ("这是**重点**内容", "这是重点内容", "重点", ""),
        ("$5 is **less** than $10", "$5 is less than $10", "less", ""),
    ],
)
def test_real_emphasis_is_drawn(text, plain, bold, italic):
    styled = [segment for segment in segments(text) if segment.style]
    assert shown(text) == plain
    assert "".join(segment.text for segment in styled if segment.style.bold) == bold
    assert "".join(segment.text for segment in styled if segment.style.italic) == italic


def test_a_bar_in_code_or_maths_belongs_to_its_cell():
    text = shown("| a | b |\n|---|--:|\n| `x || y` | $|z|$ |\n| p \\| q | end |")
    assert [line.split("  ")[0] for line in text.splitlines()[2:]] == ["x || y", "p | q"]
    assert "$|z|$" in text


@pytest.mark.parametrize("columns", [1, 3, 10, 40])
def test_cells_fold(columns):
    text = f"{'| h ' * columns}|\n{'|---' * columns}|\n{('| ' + 'x' * 150 + '字' * 9) * columns}|"
    drawn = shown(text)
    assert (drawn.count("x"), drawn.count("字")) == (150 * columns, 9 * columns)


@pytest.mark.parametrize("place", ["```py\n{}\n```", "    {}", "- a\n  ```\n  {}\n  ```", "> " * 30 + "{}"])
def test_long_lines_fold(place):
    assert shown(place.format("    " + "x" * 500), 40).count("x") == 500


_WORDS = st.sampled_from([*LITERAL, "word", "7", "**bold**", "`a|b`", "|", "字", "x" * 70])
_STARTS = st.sampled_from(["", "", "\n", "- ", "  - ", "3. ", "> ", "# ", "    ", "| ", "|---|---|\n", "```\n", "$$\n"])
_LINES = st.builds(lambda start, words: start + " ".join(words), _STARTS, st.lists(_WORDS, min_size=1, max_size=4))


@given(st.lists(_LINES, max_size=8).map("\n".join), st.integers(20, 100))
def test_only_marks_of_layout_ever_vanish(text, width):
    lost = Counter(text) - Counter(shown(text, width))
    assert set(lost) <= set(" \n#-|`*")


@given(st.lists(st.sampled_from(LITERAL), min_size=1, max_size=8).map(" and ".join))
def test_a_sentence_of_unquoted_code_is_unchanged(text):
    assert shown(f"See {text}", 1000) == f"See {text}"


@given(st.text("*_`$\\[]()|->#1.~ \nab", max_size=60))
def test_any_text_can_be_drawn_and_keeps_its_letters(text):
    drawn = shown(text.replace("```", "").replace("~~~", "").replace("``", ""), 30)
    assert [drawn.count(letter) for letter in "ab1"] == [text.count(letter) for letter in "ab1"]
