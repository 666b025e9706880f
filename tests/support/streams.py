"""Text for property tests, and ways to cut it into a stream."""

from hypothesis import strategies as st

from openprism.core.backend import Call
from openprism.core.model import Model

CALL = Call(Model("hub", "m", "unknown"), (), 100)
CUTS = st.lists(st.integers(0, 400), max_size=40)


def made_of(*parts):
    return st.lists(st.sampled_from(parts) | st.text(max_size=3), max_size=14).map("".join)


def pieces(text, cuts):
    edges = [0, *sorted(cuts), len(text)]
    return [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
