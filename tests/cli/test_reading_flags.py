"""The flags that say how to read CSV: with data, with `init`, over metadata, and in an append."""

from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.run import cli, manifest, metadata, read_rows
from tests.support.tables import write_table
from tfr.pipeline.no_metadata import access_of

AB = [{"t": "a", "y": 1}, {"t": "b", "y": 2}]
# A file that the guesses would read in another way or refuse, its options, and its records.
CASES = {
    "header_rows": ("t,y\nname,count\na,1\nb,2\n", {"header_rows": 2}, AB),
    "skip_rows": ("u,v\nc,3\nt,y\na,1\nb,2\n", {"skip_rows": 2}, AB),
    "footer": ("t,y\na,1\nb,2\nAll,9\n", {"footer": "all"}, AB),
    "no footer": ("t,y\na,1\nb,2\nTotal,3\n", {"footer": ""}, [*AB, {"t": "Total", "y": 3}]),
    "delimiter": ("t@y\na@1\nb@2\n", {"delimiter": "@"}, AB),
    "named delimiter": ("t\ty\na\t1\nb\t2\n", {"delimiter": "tab"}, AB),
    "no quoting": ('t,y\n"a",1\n', {"quoting": False}, [{"t": '"a"', "y": 1}]),
    "quote": ("t,y\n~a~,1\nb,2\n", {"quote": "~"}, AB),
    "usual quote": ("t,y\n'a',1\n", {"quote": '"'}, [{"t": "'a'", "y": 1}]),
    "escape": ("t,y\na^,b,1\n", {"escape": "^"}, [{"t": "a,b", "y": 1}]),
    "trim": ("t,y\n a,1\nb,2\n", {"trim": True}, AB),
    "no trim": ("y, t\n1, a\n2, b\n", {"trim": False}, [{"t": " a", "y": 1}, {"t": " b", "y": 2}]),
    "encoding": ("t,y\né,1\n".encode("latin-1"), {"encoding": "L1"}, [{"t": "é", "y": 1}]),
    "decimal": ("t;y\na;1.000\n", {"decimal": ","}, [{"t": "a", "y": 1000}]),
}


def write(content, file="input.csv"):
    Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
    return file


@pytest.mark.parametrize(("content", "options", "rows"), CASES.values(), ids=CASES)
def test_a_flag_replaces_a_guess_also_in_each_append(content, options, rows):
    tfr.convert(write(content), to_path="out", append=True, **options)
    later = write(Path("input.csv").read_bytes() + b"\n", "later.csv")
    tfr.convert(later, to_path="out", append=True, **options)
    assert read_rows() == rows * 2


@pytest.mark.parametrize(("content", "options", "rows"), CASES.values(), ids=CASES)
def test_a_flag_sets_its_key_in_metadata(content, options, rows):
    tfr.convert(metadata(content), only_convert=True, header=True, **options)
    assert read_rows() == rows


@pytest.mark.parametrize("command", ["convert", "init"])
def test_both_commands_take_the_flags(command):
    flags = ["--no-header", "--delimiter", "|", "--no-footer", "--category", "column_1", "--name", "data"]
    path = write("t|1\nu|2\nTotal|3\n")
    if command == "init":
        cli("init", path, "-o", "m.json", *flags)
        tfr.convert("m.json", only_convert=True)
    else:
        cli(path, "-o", "out", *flags)
    assert manifest()["features"][0]["values"] == ["Total", "t", "u"]
    assert [(row["column_1"], row["column_2"]) for row in read_rows()] == [(1, 1), (2, 2), (0, 3)]


def test_no_header_wins_over_the_keys_that_need_one():
    path = metadata("a,1\nb,2\n", skip_header=True, match_header="name", header_rows=2)
    tfr.convert(path, only_convert=True, header=False)
    assert read_rows() == AB


def test_the_billing_project_pays_for_the_sample_too():
    assert access_of({"billing_project": "payer"}).billing_project == "payer"


def test_a_flag_that_can_have_no_effect_is_refused():
    table = write_table("data", "parquet", pa.Table.from_pylist(AB))
    with pytest.raises(tfr.TfrError, match="--no-header is for CSV and TSV, and the input is parquet"):
        tfr.convert(table, to_path="out", header=False)
    with pytest.raises(tfr.TfrError, match="--delimiter is for CSV and TSV, and the input is parquet"):
        tfr.convert(metadata(file=table, file_type="parquet"), only_convert=True, delimiter=";")
    with pytest.raises(tfr.TfrError, match="Pass --column 't=category,fit'"):
        tfr.convert(metadata("a,1\n"), only_convert=True, category="t")
    with pytest.raises(tfr.TfrError, match="exclude each other"):
        tfr.convert("input.csv", to_path="out", header=False, header_rows=2)


def test_an_append_takes_only_the_flags_that_agree_with_the_dataset():
    tfr.convert(write("t,y\na,1\nb,2\n"), to_path="out", append=True, category="t")
    later = write("t,y\nb,3\n", "later.csv")
    for options, message in [({"category": "y"}, "no category 'y'"), ({"skip_rows": 1}, "skip_rows was not")]:
        with pytest.raises(tfr.TfrError, match=message):
            tfr.convert(later, to_path="out", append=True, **options)
    tfr.convert(later, to_path="out", append=True, category="t")
    assert read_rows() == [{"t": 0, "y": 1}, {"t": 1, "y": 2}, {"t": 1, "y": 3}]


def test_a_flag_for_csv_is_refused_where_the_files_or_the_function_give_another_format():
    Path("a.jsonl").write_text('{"t": "a", "y": 1}\n')
    with pytest.raises(tfr.UsageError, match="--delimiter is for CSV and TSV, and the input is jsonl"):
        tfr.convert(metadata(None, file="a.jsonl"), only_convert=True, delimiter=";")
    with pytest.raises(tfr.UsageError, match="write has no delimiter"):
        tfr.write([{"y": 1}], "out", delimiter=";")
