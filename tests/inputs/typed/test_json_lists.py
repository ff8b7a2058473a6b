"""JSON files that are one value: a list of objects, or an object that holds one."""

import codecs
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfr
from tests.support.run import cli, convert, read_rows, rejects
from tfr.inputs.objects.elements import Cursor

ROWS = [{"t": 'a"],\\', "y": 1}, {"t": "é{", "y": 2}]
LIST = json.dumps(ROWS, ensure_ascii=False)
FORMS = {
    "one line": LIST.encode(),
    "indented": json.dumps(ROWS, indent=2).encode(),
    "CRLF and a byte-order mark": codecs.BOM_UTF8
    + json.dumps(ROWS, indent="\t").replace("\n", "\r\n").encode(),
    "a last comma": LIST[:-1].encode() + b",\n]\n\n",
    "as jq prints objects": "".join(json.dumps(row, indent=2) + "\n" for row in ROWS).encode(),
    "UTF-16": LIST.encode("utf-16"),
    "gzip": gzip.compress(LIST.encode()),
    "in an object": json.dumps({"v": {"a": [{}]}, "names": ["x"], "rows": ROWS, "n": 2}).encode(),
    "in an indented object": json.dumps({"none": [], "rows": ROWS}, indent=2).encode(),
    "a break before the end": b'{"rows": ' + LIST[:-1].encode() + b"\n]}",
    "commas first": b'{"rows": ' + LIST.replace("}, {", "}\n,{").encode() + b"}",
    "a row on each line": b'{"rows": ' + LIST.replace("}, {", "},\n{").encode() + b"}",
    "as pandas' table": b'{"schema":{"fields":[{"name":"t"}]},"data":' + LIST.encode() + b"}\n",
}


@pytest.mark.parametrize("file", ["in.json", "in"])
@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms(content, file):
    assert convert(content, file=file, max_error=0) == ROWS
    tfr.convert(file, to_path="guessed", name="data")
    assert read_rows("guessed") == ROWS


@given(
    st.lists(
        st.recursive(
            st.text('"\\,]}[{\n a') | st.none(),
            lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\]'), inner),
            max_leaves=5,
        )
    ),
    st.integers(1, 9),
    st.sampled_from([None, 1]),
)
def test_elements_are_found_in_chunks_of_any_size(values, size, indent):
    text = json.dumps(values, indent=indent).encode()
    cursor = Cursor("x", (text[at : at + size] for at in range(1, len(text), size)), size, 1)
    found = [
        (json.loads(elements.data[a:b]), line - text.count(b"\n", 0, elements.offset + a))
        for elements in cursor.elements()
        for a, b, line in zip(elements.starts, elements.ends, elements.lines, strict=True)
    ]
    assert (found, cursor.peek()) == ([(value, 1) for value in values], b"]")


def test_many_rows_in_many_tasks():
    rows = [{"t": "x" * (n % 300), "y": n} for n in range(30_000)]
    assert convert(json.dumps({"rows": rows}, indent=1), file="in.json", file_type="json") == rows


def test_with_several_lists_the_key_is_asked_for():
    Path("in.json").write_text(json.dumps({"images": [{"id": 1}], "notes": ROWS, "more": {"rows": ROWS[:1]}}))
    assert "'images', 'notes'" in (said := cli("in.json", "-o", "out", code=1).stderr)
    assert "`rows_at`" in said
    for key, rows in [("notes", ROWS), ("more.rows", ROWS[:1])]:
        cli("in.json", "-o", "out", "--name", "data", "--rows-at", key)
        assert read_rows() == rows
    assert "Did you mean 'notes'?" in cli("in.json", "-o", "out", "--rows-at", "note", code=1).stderr


def test_an_object_may_be_the_row():
    Path("in.json").write_text(json.dumps({"id": 7, "turns": [{"t": "a"}]}))
    assert "other keys are not stored: 'id'" in " ".join(tfr.convert("in.json", to_path="out").notes)
    tfr.convert("in.json", to_path="whole", name="data", rows_at=".")
    assert read_rows("whole") == [{"id": 7, "turns.t": "a"}]
    assert convert(None, "id:int turns.t:str_list", file="in.json") == [{"id": 7, "turns.t": "a"}]


def test_a_bad_element_costs_only_itself():
    assert convert('[\n{"t": "a", "y": 1},\n5,\n\n {"t": oops}]', file="in.json") == [{"t": "a", "y": 1}]
    assert [(reject["line"], reject["text"]) for reject in rejects()] == [(3, "5"), (5, '{"t": oops}')]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LIST[:-1], "may be truncated"),
        (LIST[:-9], "may be truncated"),
        ('{\n"rows": ' + LIST, "closing brace"),
        (LIST + "\n" + LIST, "line 2: more text follows"),
        (f"```json\n{LIST}\n```", "line 1: the line is not JSON"),
        ("[]", "no rows|nothing to guess"),
    ],
)
def test_what_is_no_whole_list_fails(content, message):
    with pytest.raises(tfr.InputError, match=message):
        convert(content, file="in.json", max_error=-1)
    with pytest.raises(tfr.InputError, match=message):
        tfr.convert("in.json", to_path="out", max_error=-1)


@pytest.mark.parametrize("first", ['{"t": "a",', '{"t": "a', "{"])
def test_a_first_line_that_is_cut_short_costs_only_itself(first):
    assert convert("\n".join([first, *map(json.dumps, ROWS)]), file="in.json") == ROWS


def test_where_the_object_and_its_list_have_columns_the_key_is_asked_for():
    content = json.dumps({"y": 5, "rows": ROWS})
    with pytest.raises(tfr.InputError, match="Set `rows_at`"):
        convert(content, file="in.json")
    assert convert(content, file="in.json", rows_at="rows") == ROWS


def test_the_list_of_the_first_file_may_be_empty():
    for name, rows in [("1.json", []), ("2.json", ROWS)]:
        Path(name).write_text(json.dumps({"rows": rows}))
    tfr.convert("*.json", to_path="out", name="data")
    assert read_rows() == ROWS


@pytest.mark.parametrize("content", [LIST, f'{{"rows": {LIST}}}\n' * 2])
def test_rows_at_is_never_ignored(content):
    Path("in.json").write_text(content)
    with pytest.raises(tfr.InputError, match=r"jq -c '\.rows"):
        tfr.convert("in.json", to_path="out", rows_at="rows")
