"""JSON Lines as people save it, with the records it must give."""

import codecs
import gzip
import json
from pathlib import Path

import pytest

import tfr
from tests.support.run import convert, manifest, metadata, read_rows, rejects
from tests.support.small import small_blocks

A, B = b'{"t": "a", "y": 1}', b'{"y":2,"other":[{}],"t":"\\u00e9"}'
WANTED = [{"t": "a", "y": 1}, {"t": "é", "y": 2}]
FORMS = {
    "plain": A + b"\n" + B + b"\n",
    "no last line end": A + b"\n" + B,
    "CRLF": A + b"\r\n" + B + b"\r\n",
    "blank lines": b"\n \n" + A + b"\n\t\r\n\n " + B + b" \n\n",
    "byte-order marks": codecs.BOM_UTF8 + A + b"\n" + codecs.BOM_UTF8 + B,
    "UTF-16": (A + b"\r\n" + B).decode().encode("utf-16"),
    "gzip": gzip.compress(A + b"\n") + gzip.compress(B),
}


@pytest.mark.parametrize("file", ["in.jsonl", "in.json", "in"])
@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms(content, file):
    with small_blocks(chunk=7, stretch=20, spacing=5, run_up=3):
        assert convert(content, file=file, max_error=0) == WANTED


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"t": "a", "y": 1', "the line is not JSON: expecting ',' delimiter (column 18)"),
        (A + A, "the line is not JSON: extra data"),
        (b"[1]", "the line is JSON, but not an object"),
        (b"null", "the line is JSON, but not an object"),
        (b"\0\0\0", "the line is not JSON"),
        (b'{"t": "\xff"}', "the line is not valid UTF-8"),
        (b'{"t": "\\ud800"}', "the value is not valid UTF-8"),
        (b'{"t": ' + b"[" * 100_000, "the line is nested too deeply"),
        (b'{"y": 1.5}', "'1.5' is not a whole number"),
        (b'{"y": 9223372036854775808}', "'9223372036854775808' does not fit int64"),
        (b'{"y": [1]}', "a list is not of the type `int`"),
        (b'{"t": {"a": 1}}', "an object is not of the type `str`"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_line_costs_only_itself(line, reason):
    assert convert(A + b"\n\n" + line + b"\n" + B, file="in.jsonl") == WANTED
    [reject] = rejects()
    assert (reject["line"], reject["text"]) == (3, line.decode(errors="backslashreplace"))
    assert reject["reason"].startswith(reason)
    assert manifest()["skipped"]["blank"] == 1


def test_a_value_does_not_depend_on_its_neighbours():
    values = [2**63 - 1, 2.0, "3", True, None, 10**30, -(2**53) - 1]
    content = "".join(json.dumps({"n": n, "v": value}) + "\n" for n, value in enumerate(values))
    columns = [{"name": kind, "source": "v", "feature_type": kind} for kind in ("int", "str")]
    assert convert(content, columns, file="in.jsonl") == [
        {"int": 2**63 - 1, "str": "9223372036854775807"},
        {"int": 2, "str": "2"},
        {"int": 3, "str": "3"},
        {"int": 1, "str": "true"},
        {},
        {"int": -(2**53) - 1, "str": "-9007199254740993"},
    ]


def test_a_path_that_meets_no_object_is_a_bad_row():
    assert convert('{"a": {"b": 1}}\n{"a": "oops"}\n{"a": {}}\n', "a.b:int", file="in.jsonl") == [
        {"a.b": 1},
        {},
    ]
    assert [(r["line"], r["reason"]) for r in rejects()] == [(2, "'oops' is not an object, so it has no 'b'")]


def test_a_mistyped_source_is_named():
    notes = tfr.convert(metadata(A, "t:str Y:int", file="in.jsonl"), only_convert=True).notes
    assert notes[0].startswith("The first rows of in.jsonl have no key 'Y'. Did you mean 'y'?")
    with pytest.raises(tfr.InputError, match=r"no key 'T'. Did you mean 't'"):
        convert(A, "T:str Y:int", file="in.jsonl")


@pytest.mark.parametrize(("late", "key"), [({"new": 1}, "new"), ({"m": {"new": 1}}, "m.new")])
def test_a_late_key_that_is_not_declared_is_not_left_out_in_silence(monkeypatch, late, key):
    monkeypatch.setattr("tfr.inputs.objects.json_input._HEAD_BYTES", 100)
    Path("in.jsonl").write_text('{"y": 1, "m": {"a": 2}}\n' * 50 + json.dumps(late))
    notes = tfr.convert(metadata(None, "y:int m.a:int", file="in.jsonl"), only_convert=True).notes
    assert f"in.jsonl, line 51: the key {key!r} is not in the first rows" in notes[-1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "no key 'line'. It has .*'t'.*`source`"),
        ({"file_type": "tsv"}, "Set file_type to jsonl.*`source`, such as 't'"),
    ],
)
def test_lines_are_not_taken_as_text(keys, message):
    with pytest.raises(tfr.TfrError, match=message):
        convert(FORMS["plain"], "line:str", file="in.jsonl", **keys)
    columns = [{"name": "line", "feature_type": "str", "source": "t"}]
    assert convert(None, columns, file="in.jsonl", file_type="jsonl") == [{"line": "a"}, {"line": "é"}]


def test_a_file_type_holds_where_the_name_and_the_content_disagree():
    rows = convert(FORMS["plain"], "line:str", file="in.txt", file_type="tsv")
    assert rows == [{"line": A.decode()}, {"line": B.decode()}]
    assert convert("a,1\n", file="in.jsonl", file_type="csv") == WANTED[:1]


def test_one_text_column_is_a_key_even_if_the_first_line_lacks_it():
    assert convert(b'{"other": 1}\n' + A, "t:str", file="in.jsonl") == [{}, {"t": "a"}]


def test_a_table_whose_first_cell_is_json_stays_a_table():
    assert convert(A + b"\t7\n", file="in.txt") == [{"t": A.decode(), "y": 7}]


def test_keys_with_dots_beside_paths():
    rows = [{"m": {"v": 1}, "p": 1, "p.q": "a"}, {"m": {"v.x": 5}, "p": 2}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tfr.convert("in.jsonl", to_path="out", name="data")
    assert read_rows() == [{"m.v": 1, "p": 1, "p.q": "a"}, {"m.v.x": 5, "p": 2}]


def test_nan_is_a_gap_in_text_and_an_overflow_is_no_infinity():
    assert convert('{"t": NaN, "y": Infinity}\n{"t": "a", "y": 1e400}', "t:str y:float", file="in.jsonl") == [
        {"y": float("inf")}
    ]
    assert "too large for float32" in rejects()[0]["reason"]


def test_folders_are_columns():
    for label in ("cat", "dog"):
        Path(f"in/label={label}").mkdir(parents=True)
        Path(f"in/label={label}/part-0.json").write_text('{"y": 1}')
    assert not any("key" in note for note in tfr.convert("in", to_path="out", name="data").notes)
    assert read_rows() == [{"y": 1, "label": "cat"}, {"y": 1, "label": "dog"}]
