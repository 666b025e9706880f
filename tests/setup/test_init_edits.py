"""Properties of the JSONC and TOML edits, over generated files."""

import json
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openprism.setup.editable import Unreadable
from openprism.setup.jsonc_text import JsoncText
from openprism.setup.toml_text import TomlText

KEYS = ("mcp", "openprism")
ENTRY = {"command": "C:\\Zoë\\a b", "args": [], "env": {"A": "${A}"}, "timeout": 5}
texts = st.lists(st.sampled_from([*'ab é語😀"\\/*,{}[]:#\n', "//", "/*", "*/", "1e+2", ",}"]), max_size=5).map("".join)
scalars = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), texts)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=6
)
objects = st.dictionaries(texts, values, max_size=3)


@st.composite
def jsonc_files(draw, with_entry=False):
    """A file with any gap between any two tokens, its data, and its comments."""
    end = draw(st.sampled_from(["\n", "\r\n"]))
    comments = []

    def gap(kept):
        kind = draw(st.sampled_from(["", "", " ", end, f"{end}  ", f" {end}\t", "//", "/*"]))
        if not kind.startswith("/"):
            return kind
        words = draw(texts).replace("\n", " ").replace("*/", "* /")
        comment = f"//{words}" if kind == "//" else f"/* {words} */"
        if kept:
            comments.append(comment)
        return comment + end * (kind == "//")

    def written(value, kept=True):
        if isinstance(value, dict):
            pairs = [(written(key), key != "openprism" and kept, item) for key, item in value.items()]
            parts = [f"{gap(kept)}{key}{gap(own)}:{gap(own)}{written(item, own)}" for key, own, item in pairs]
        elif isinstance(value, list):
            parts = [gap(kept) + written(item, kept) for item in value]
        else:
            return json.dumps(value, ensure_ascii=draw(st.booleans()))
        body = ",".join(part + gap(kept) for part in parts) + "," * (bool(parts) and draw(st.booleans())) + gap(kept)
        return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"

    data = draw(objects)
    if with_entry or draw(st.booleans()):
        servers = draw(objects) | ({"openprism": draw(objects)} if with_entry else {})
        data["mcp"] = dict(draw(st.permutations(list(servers.items()))))
        data = dict(draw(st.permutations(list(data.items()))))
    return gap(True) + written(data) + gap(True), data, comments


def within(part, whole):
    """Whether `whole` is `part` with insertions only."""
    rest = iter(whole)
    return all(item in rest for item in part)


@given(jsonc_files())
def test_adding_only_inserts_text(file):
    text, data, comments = file
    before = JsoncText(text)
    assert before.data == data
    after = before.put(KEYS, ENTRY)
    assert after.data == data | {"mcp": data.get("mcp", {}) | {"openprism": ENTRY}}
    assert within(text, after.text)
    assert all(comment in after.text for comment in comments)
    assert after.extras == before.extras
    if "\r\n" in text:
        assert not re.search("(?<!\r)\n", after.text)


@given(jsonc_files(with_entry=True))
def test_dropping_takes_only_the_entry(file):
    text, data, comments = file
    after = JsoncText(text).drop(KEYS)
    del data["mcp"]["openprism"]
    assert json.dumps(after.data) == json.dumps(data)
    assert within(after.text, text)
    assert all(comment in after.text for comment in comments)
    assert after.extras <= JsoncText(text).extras


@given(jsonc_files(with_entry=True), texts, values)
def test_setting_one_value_keeps_the_rest_of_the_entry(file, key, value):
    text, data, comments = file
    after = JsoncText(text).put((*KEYS, key), value)
    data["mcp"]["openprism"][key] = value
    assert json.dumps(after.data) == json.dumps(data)
    assert all(comment in after.text for comment in comments)


@given(objects, objects, st.sampled_from([1, 2, 4, "\t"]))
def test_a_formatted_file_stays_formatted_and_comes_back(data, servers, indent):
    def formatted(servers):
        return json.dumps(data | {"mcp": servers}, indent=indent, ensure_ascii=False) + "\n"

    after = JsoncText(formatted(servers)).put(KEYS, ENTRY)
    assert after.text == formatted(servers | {"openprism": ENTRY})
    assert after.drop(KEYS).text == formatted(servers)


@given(jsonc_files(), st.data())
def test_a_damaged_file_is_refused_or_edited_correctly(file, data):
    at = data.draw(st.integers(0, len(file[0])))
    damaged = file[0][:at] + data.draw(texts) + file[0][at + data.draw(st.integers(0, 2)) :]
    try:
        before = JsoncText(damaged)
    except Unreadable:
        return
    assert before.put(("new",), 1).data == before.data | {"new": 1}


@pytest.mark.parametrize("text", ["{,}", '{"a": [,]}', '{"a": 1,,}', "{'a': 1}", '{"a": 1} /*', "[]", '{"a": NaN}'])
def test_what_no_host_reads_is_refused(text):
    with pytest.raises(Unreadable, match="line 1"):
        JsoncText(text)


TABLES = [
    '[mcp_servers.one]\ncommand = "a"  # why\n',
    "[mcp_servers.'two b']\n  args = [\n    'é', # first\n  ]\n[mcp_servers.'two b'.env]\nK = \"v\"\n",
    '[projects."/a b"]\ntrust = true\n',
    "[[hooks]]\nx = [\n[1],\n]\n",
    "[[hooks]]\ny = 2\n",
    '[notes]\nnote.text = """\n[mcp_servers.openprism]\n# no comment\n"""\n',
]
OURS = [
    '[mcp_servers.openprism]\ncommand = "old"\n',
    '[ mcp_servers . "openprism" ] # ours\ncommand = "old"\n[mcp_servers.openprism.env]\nMINE = "1"\n',
]


@st.composite
def toml_files(draw, with_entry=False):
    tables = draw(st.lists(st.sampled_from(TABLES), unique=True)) + [draw(st.sampled_from(OURS))] * with_entry
    parts = [
        draw(st.sampled_from(["", "\n", f"# about {at}\n", f"\n# about {at}\n"])) + table
        for at, table in enumerate(draw(st.permutations(tables)))
    ]
    text = draw(st.sampled_from(["", 'model = "m"\n'])) + "".join(parts)
    return text.removesuffix(draw(st.sampled_from(["", "\n"]))).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


TOML_KEYS = ("mcp_servers", "openprism")


@given(toml_files())
def test_a_new_toml_table_goes_at_the_end(text):
    after = TomlText(text).put(TOML_KEYS, ENTRY)
    data = tomllib.loads(text)
    assert after.text.startswith(text)
    assert tomllib.loads(after.text) == data | {"mcp_servers": data.get("mcp_servers", {}) | {"openprism": ENTRY}}
    assert after.drop(TOML_KEYS).text.rstrip() == text.rstrip()


@given(toml_files(with_entry=True))
def test_toml_values_are_added_in_place(text):
    after = TomlText(text).put((*TOML_KEYS, "timeout"), 5).put((*TOML_KEYS, "env", "NEW"), "x")
    data = tomllib.loads(text)
    entry = data["mcp_servers"]["openprism"]
    entry |= {"timeout": 5, "env": entry.get("env", {}) | {"NEW": "x"}}
    assert tomllib.loads(after.text) == data
    assert within(text.splitlines(), after.text.splitlines())
    assert not re.search(r"# about \d\s+[^\s\[]", after.text)
    if "\r\n" in text:
        assert not re.search("(?<!\r)\n", after.text)


@given(toml_files(with_entry=True))
def test_dropping_a_toml_table_keeps_the_next_ones_comments(text):
    after = TomlText(text).drop(TOML_KEYS)
    data = tomllib.loads(text)
    del data["mcp_servers"]["openprism"]
    assert {"mcp_servers": {}} | tomllib.loads(after.text) == data
    assert re.findall(r"# about \d", after.text) == re.findall(r"# about \d", text)
