import math
import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfr
from tests.support.run import convert, manifest, metadata, rejects
from tfr import arrays
from tfr.columns.base import Style
from tfr.columns.types.number import Float, Int

BAD, MISSING = object(), object()
NULLS = dict.fromkeys(["", " ", "NA", " n/a", "#N/A", "NULL", "None", "nan", "\\N"], MISSING)


def micros(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**6


CASES = {
    "int": (
        {},
        {
            "+1": 1,
            " 2 ": 2,
            "2.0": 2,
            "1e+05": 10**5,
            "-0": 0,
            "007": 7,
            "\uff11\uff12": 12,
            "\u22124": -4,
            "1 234": 1234,
        }
        | {"9223372036854775807": 2**63 - 1, "-9223372036854775808": -(2**63), "1,234,567": 1234567}
        | {"9007199254740993.0": 2**53 + 1, "12,34,567": 1234567}
        | dict.fromkeys(["1.5", "0x10", "0xFFFFFFFFFFFFFFFF", "9223372036854775808", "1e999999999"], BAD)
        | dict.fromkeys(["1_000", "-", "1-2", "٣", "inf", "1e-1", "12,34", "1e" + "9" * 30, "9" * 5000], BAD)
        | NULLS,
    ),
    "float": (
        {},
        {"1.5": 1.5, "+.5": 0.5, "5.": 5, " -2E1 ": -20, "1,234.5": 1234.5, "-inf": -math.inf, "1e-60": 0}
        | {"3.4028235e38": float(np.finfo(np.float32).max), "Infinity": math.inf}
        | dict.fromkeys(["1e50", "-1e999", "3.4028236e38", "1,5", "1.2.3", "0x1p3", "5%", ".", "1e"], BAD)
        | NULLS,
    ),
    "float, decimal comma": (
        {},
        {"1,5": 1.5, "1.234": 1234, "1.234,5": 1234.5, "1 234,5": 1234.5, "2.5": BAD},
    ),
    "bool": ({}, {"TRUE": 1, " no": 0, "T": 1, "f": 0, "Y": 1, "0": 0, "2": BAD, "maybe": BAD} | NULLS),
    "category": (
        {"values": ["b", "NA", "a", 7]},
        {"a": 2, "b ": 0, "NA": 1, "7": 3, "A": BAD, "null": MISSING, "": MISSING},
    ),
    "timestamp": (
        {},
        {
            "2024-02-29": micros(2024, 2, 29),
            "2024-03-01 10:20": micros(2024, 3, 1, 10, 20),
            "2024-03-01T10:20:30.5Z": micros(2024, 3, 1, 10, 20, 30) + 500_000,
            "2024-03-01T09:00:00+09:00": micros(2024, 3, 1),
            "2024-03-01 00:00:00 UTC": micros(2024, 3, 1),
            "1969-12-31T23:59:59": -(10**6),
        }
        | dict.fromkeys(
            [
                "2023-02-30",
                "01/02/2024",
                "1701011200",
                "2024-03-01T25:00",
                "2024-03-01T10.5",
                "2024-03-01T10:00+05:99",
            ],
            BAD,
        )
        | NULLS,
    ),
    "timestamp, format": ({"format": "%d/%m/%Y"}, {"01/02/2024": micros(2024, 2, 1), "30/02/2024": BAD}),
    "timestamp, zone and offset": (
        {"format": "%d %b %Y %H:%M %z (%Z)"},
        {"1 Mar 2024 09:00 +0900 (KST)": micros(2024, 3, 1), "1 Mar 2024 09:00 +0900": BAD},
    ),
    "int_list": (
        {},
        {"[1, 2]": [1, 2], " 3  4\t5 ": [3, 4, 5], "[ 6 -7]": [6, -7], "[]": [], "[ ]": [], "8": 8}
        | dict.fromkeys(["[1,,2]", "100,200", "[1, NA]", "1 x", "[1", "[[1]]"], BAD)
        | NULLS,
    ),
    "int_list, padded": (
        {"length": 3, "pad": -1, "separator": ";"},
        {"1; 2": [1, 2, -1], "[]": [-1] * 3, "1;2;3;4": BAD},
    ),
    "float_list, fixed": ({"length": 2}, {"[1.5, 2e1]": [1.5, 20], "1": BAD, "1 1e50": BAD, "": MISSING}),
    "str_list": (
        {},
        {
            "a  b": ["a", "b"],
            '["a, b", "", ","]': ["a, b", "", ","],
            '[", ", "x"]': [", ", "x"],
            '["\\u00e9","q\\""]': ["é", 'q"'],
            "['a', \"it's\"]": ["a", "it's"],
            "['a' 'b']": ["a", "b"],
            "[1, 2.50]": ["1", "2.50"],
            "[CLS] hi, you [SEP]": ["[CLS]", "hi,", "you", "[SEP]"],
            "[]": [],
            '["a", null]': BAD,
            "[a, b]": BAD,
            "('a', 'b')": BAD,
            '["a", "b"': BAD,
        },
    ),
    "str_list, separator": (
        {"separator": "|"},
        {"a b| c||": ["a b", " c", "", ""], "NA": MISSING, "[a|b]": BAD},
    ),
    "int, default": ({"default": -1}, {"": -1, "NA": -1, "3": 3, "x": BAD}),
    "int, required": ({"required": True}, {"": BAD, "3": 3}),
    "str, default": ({"default": "?"}, {"": "?", "NA": "NA"}),
    "str, required": ({"required": True}, {"": BAD, " ": " "}),
    "bool, default": ({"default": False}, {"": 0, "y": 1}),
    "float_list, default": ({"default": [0, 1]}, {"": [0, 1], "2 3": [2, 3]}),
}


def outcomes(kind, keys, cells, **convert_keys):
    content = "".join(f'{n},"{cell.replace(chr(34), chr(34) * 2)}"\n' for n, cell in enumerate(cells))
    columns = [{"name": "n", "feature_type": "int"}, {"name": "v", "feature_type": kind, **keys}]
    found = {row["n"]: row.get("v", MISSING) for row in convert(content, columns, **convert_keys)}
    assert [(reject["line"] - 1, reject["column"]) for reject in rejects()] == [
        (n, "v") for n in range(len(cells)) if n not in found
    ]
    return {cell: found.get(n, BAD) for n, cell in enumerate(cells)}


@pytest.mark.parametrize("case", CASES)
def test_spellings(case):
    keys, wanted = CASES[case]
    assert outcomes(case.partition(",")[0], keys, list(wanted)) == wanted


def test_null_values_replace_the_usual_ones():
    wanted = {"-999": MISSING, "-999.0": MISSING, " ?": MISSING, "": MISSING, "NA": BAD, "5": 5}
    assert outcomes("int", {}, list(wanted), null_values=[-999, "?"]) == wanted


@pytest.mark.parametrize(("keys", "value"), [({"decimal": ","}, 1.125), ({"thousands": ","}, 1125)])
def test_an_ambiguous_comma_needs_a_key(keys, value):
    with pytest.raises(tfr.InputError, match=r"line 2.*'1,125'.*decimal"):
        outcomes("float", {}, ["7", "1,125"])
    assert outcomes("float", {}, ["1,125"], **keys) == {"1,125": value}


def test_dots_in_the_integers_of_a_semicolon_file_need_a_key():
    with pytest.raises(tfr.InputError, match="decimal"):
        convert("a;1.000\n")
    assert convert("a;1.000\nb;1.000.000\n")[0]["y"] == 1000


NUMBER_LIKE = st.text("0123456789+-.,eExX ", max_size=7) | st.from_regex(
    r"[ +-]?[0-9]{1,20}([.,][0-9]{3})?([.,]0*)?", fullmatch=True
)


@given(
    st.lists(NUMBER_LIKE, min_size=60, max_size=90), st.sampled_from(".,"), st.sampled_from([None, "", " "])
)
@pytest.mark.slow
def test_a_cell_reads_the_same_alone_as_among_others(cells, decimal, thousands):
    """Alone or among many, a cell takes different paths."""
    style = Style(decimal, thousands)
    for kind in (Int, Float):
        parse = kind(name="x").parse
        together = parse(arrays.binary_from([cell.encode() for cell in cells]), style)
        for n, cell in enumerate(cells):
            alone = parse(arrays.binary_from([f"\xa0{cell}".encode()]), style)  # only Python strips this
            assert (together.values[n], n in together.bad) == (alone.values[0], bool(alone.bad)), cell
            if kind is Int and re.fullmatch(r"-?\d{1,18}", cell):
                assert together.values[n].as_py() == Decimal(cell)


def test_lost_precision_is_warned_of_once_per_column():
    result = tfr.convert(metadata("16777217,0.1\n" * 50, "a:float b:float", batch_size=2), only_convert=True)
    [warning] = result.notes
    assert "line 1, column a: 16777217" in warning


def test_files_are_read_only_from_under_their_root():
    Path("images").mkdir()
    Path("images/a.bin").write_bytes(b"\xff\0")
    Path("secret").write_text("no")
    Path("images/link").symlink_to("../secret")
    outside = ["../secret", str(Path("secret").resolve()), "link", "absent", ".", "a\0"]
    wanted = {"a.bin": "\udcff\0", "": MISSING} | dict.fromkeys(outside, BAD)
    assert outcomes("file", {"root": "images"}, list(wanted)) == wanted


def test_the_fingerprint_covers_the_files_that_cells_name():
    Path("a.txt").write_text("one")
    assert convert("a.txt\n", "f:file") == [{"f": "one"}]
    Path("a.txt").write_text("two")
    assert convert("a.txt\n", "f:file") == [{"f": "two"}]


def test_the_manifest_has_types_shapes_and_vocabularies():
    columns = [
        {"name": "c", "feature_type": "category", "values": ["x", "y"]},
        {"name": "l", "feature_type": "float_list", "length": 2},
        {"name": "s", "feature_type": "str_list"},
    ]
    convert("y,1 2,a\n", columns)
    assert manifest()["features"] == [
        {"name": "c", "type": "category", "dtype": "int64", "shape": [], "values": ["x", "y"]},
        {"name": "l", "type": "float_list", "dtype": "float32", "shape": [2]},
        {"name": "s", "type": "str_list", "dtype": "bytes", "shape": None},
    ]


def test_a_missing_value_is_no_evidence_of_the_decimal_mark():
    assert (
        convert("a;-99.9\nb;1,500\nc;2,25\n", "t:str v:float", null_values=["-99.9"], delimiter=";")[1]["v"]
        == 1.5
    )


def test_a_unix_time_with_a_fraction_is_warned_of():
    assert (
        "column t: 1700000061.5"
        in tfr.convert(metadata("1700000061.5\n", "t:float"), only_convert=True).notes[0]
    )


def test_defaults_that_python_calls_equal_stay_apart():
    columns = [
        {"name": n, "feature_type": "str", "default": d} for n, d in [("a", 0), ("b", False), ("c", 1)]
    ]
    assert convert(",,x\n", columns) == [{"a": "0", "b": "false", "c": "x"}]


@pytest.mark.parametrize("zone", ["UTC0", "KST-9", "EST5EDT"])
def test_a_zone_name_reads_the_same_on_any_machine(zone, monkeypatch):
    wanted = {f"2024-03-01 09:00 {name}": micros(2024, 3, 1, 9) for name in ("UTC", "GMT")}
    wanted |= {f"2024-03-01 09:00 {name}": BAD for name in ("KST", "EST", "EDT")}
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            assert outcomes("timestamp", {"format": "%Y-%m-%d %H:%M %Z"}, list(wanted)) == wanted
    finally:
        time.tzset()
    assert "names the zone KST" in rejects()[0]["reason"]


@pytest.mark.parametrize(
    ("content", "kind", "advised"),
    [
        ("1550083467\n", "float", "int"),
        ("1550083467.346\n", "float", "float64"),
        ("1550083467\n1550083467.346\n", "float", "float64"),
        ("9300000000000000001\n", "float", "str"),
        ("1 1550083467\n", "float_list", "int_list"),
    ],
)
def test_the_type_advised_for_lost_precision_takes_the_cells(content, kind, advised):
    [warning] = tfr.convert(metadata(content, f"v:{kind}"), only_convert=True).notes
    assert re.findall("`(.*?)`", warning) == [advised]
    assert len(convert(content, f"v:{advised}", max_error=0)) == content.count("\n")


@pytest.mark.parametrize(("side", "kept"), [("end", [1, 2]), ("start", [3, 4])])
def test_truncate_drops_items_at_one_side_and_counts_the_rows(side, kept):
    keys = {"length": 2, "pad": 0, "truncate": side}
    found = outcomes("int_list", keys, ["1 2 3 4", "[1, 2, 3, 4]", "5", "x 1 x", ""])
    assert list(found.values()) == [kept, kept, [5, 0], BAD, MISSING]
    assert manifest()["truncated"] == {"v": 2}
