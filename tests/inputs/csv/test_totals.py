"""A last row is a footer only if its numbers add up, or the user says so."""

import gzip
from pathlib import Path

import pytest

import tfr
from tests.support.run import bad_lines, cli, convert, manifest, metadata, read_rows
from tests.support.small import small_blocks
from tfr.inference.files import draft_metadata
from tfr.inference.hints import Hints
from tfr.inputs.spool import Spool
from tfr.storage import Access

TWO = "t,y,z\na,10,0.5\nb,25,0.25\n"
FOOTERS = {
    "sums": TWO + "Total,35,0.75\n",
    "one sum": TWO + "TOTAL:,35,\n,,\n\n",
    "more words": TWO + "Total of all shops,35,0.75\n",
    "quoted": TWO + '"Grand total","35","0.75"',
    "exponents": TWO + "Total,3.5E+01,7.5e-1\n",
    "rounded": "t,y,z\na,10,333.33\nb,25,666.66\nSum,35,1000\n",
    "decimal commas": "t;y;z\na;1;1.000,5\nb;2;0,25\nSumme;3;1.000,75\n",
    "amounts": 't,y,z\na,1,"$1,000.50"\nb,2,$2\nTotal,3,"$1,002.50"\n',
    "in the second column": "t,y,z\na,x,1\nb,y,2\n,Total,3\n",
    "below numbers": "t,y,z\n1,x,1\n2,y,2\nTotal,,3\n",
}
DATA = {
    "a name": TWO + "Total Fitness,36,0.5\n",
    "a name with one other row's number": "t,y,z\na,1,x\nb,0,y\nTotal waste of time,1,z\n",
    "a value that others have too": "t,y,z\nTotal,1,x\nb,2,y\nTotal,3,z\n",
    "only text": "t,y,z\na,b,c\nd,e,f\ntotal,g,h\n",
}
UNCLEAR = {
    "no sum": TWO + "Total,77,0.5\n",
    "off by one": "t,y,z\na,100000000,x\nb,200000000,y\nTotal,300000001,\n",
    "a sum and a mean": TWO + "Total,35,0.375\n",
    "a sum beside text": "t,y,z\nShell,10,Hague\nBP,0,London\nTotal,10,Paris\n",
    "no number": TWO + "Total,,\n",
    "zeros": "t,y,z\na,0,x\nb,0,y\nTotal,0,\n",
    "more words, and one sum of two": TWO + "Total sales,35,9\n",
    "more words, below numbers": "t,y,z\n1,x,1\n2,y,2\nTotal: 2 rows,,\n",
}


def run(form, content, **options):
    """Convert in one of the three ways, and return how many records there are."""
    path = metadata(content, "t:str y:str z:str", skip_header=True)
    if form == "direct":
        tfr.convert("input.csv", to_path="out", name="data", **options)
    elif form == "init":
        document, *_ = draft_metadata(["input.csv"], Hints(name="data", **options), Access(), Spool())
        tfr.convert(document, only_convert=True)
    else:
        tfr.convert(path, only_convert=True, **options)
    return len(read_rows())


each_form = pytest.mark.parametrize("form", ["direct", "init", "metadata"])


@each_form
@pytest.mark.parametrize("content", FOOTERS.values(), ids=FOOTERS)
def test_totals_that_add_up_are_skipped(form, content):
    assert (run(form, content), manifest()["skipped"]["title"]) == (2, 1)
    assert run(form, content, footer="") == 3


@each_form
@pytest.mark.parametrize("content", DATA.values(), ids=DATA)
def test_a_row_that_only_starts_like_totals_is_kept(form, content):
    assert run(form, content) == 3


@each_form
@pytest.mark.parametrize("content", UNCLEAR.values(), ids=UNCLEAR)
def test_totals_that_do_not_add_up_are_a_question(form, content):
    with pytest.raises(tfr.InputError, match=r"input\.csv, line 4: .*--footer .?Total.*--no-footer"):
        run(form, content)
    assert not Path("out/data.manifest.json").exists()
    label = content.splitlines()[-1].partition(",")[0]
    assert [run(form, content, footer=footer) for footer in (label, "")] == [2, 3]


def test_a_footer_takes_no_part_in_the_types():
    run("direct", FOOTERS["below numbers"])
    assert read_rows() == [{"t": 1, "y": "x", "z": 1}, {"t": 2, "y": "y", "z": 2}]


def test_the_command_takes_the_flags_that_the_question_names():
    Path("data.csv").write_text(UNCLEAR["no sum"])
    assert "--footer Total;" in cli("data.csv", "-o", "out", code=1).stderr
    assert "Wrote 2 rows" in cli("data.csv", "-o", "out", "--footer", "Total").stdout
    assert "Wrote 3 rows" in cli("data.csv", "-o", "out", "--no-footer").stdout


def test_a_footer_that_is_too_short_for_a_row_is_a_bad_row():
    assert (len(convert("a,1\nb,2\nTotal: 2 rows\n")), bad_lines()) == (2, [3])


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_all_rows_of_a_file_larger_than_the_sample_are_added_up(compress, monkeypatch):
    for size in ("draft.SAMPLE_BYTES", "files.UNCHECKED_SAMPLE_BYTES"):
        monkeypatch.setattr(f"tfr.inference.{size}", 1000)
    table = b"t,y,z\n" + (b"x" * 500 + b",3,1\n") * 2000
    with small_blocks(20_000, 200_000, 1000):
        assert run("direct", compress(table + b"Total,6000,2000\n")) == 2000
        assert run("direct", compress(table + b"Total Fitness,9000,9000\n")) == 2001
        with pytest.raises(tfr.InputError, match="line 2002"):
            run("direct", compress(table + b"Total,6001,2000\n"))


def test_each_file_is_judged_on_its_own_also_in_an_append():
    Path("1.csv").write_text("t,y\na,1\nb,2\nTotal,3\n")
    Path("2.csv").write_text("t,y\nShell,5\nBP,6\nTotal,77\n")
    Path("3.csv").write_text("t,y\nc,4\nd,5\nSum,9\n")
    question = r"2\.csv, line 4.*--no-footer"
    with pytest.raises(tfr.InputError, match=question):
        tfr.convert("*.csv", to_path="out", append=True)
    tfr.convert("1.csv", to_path="out", append=True)
    with pytest.raises(tfr.InputError, match=question):
        tfr.convert("2.csv", to_path="out", append=True)
    tfr.convert("3.csv", to_path="out", append=True)
    assert [row["t"] for row in read_rows()] == ["a", "b", "c", "d"]
