"""`max_missing`, and the note on columns that only some files have."""

from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.days import append, daily
from tests.support.run import snapshot
from tests.support.tables import FORMATS, write_table


def prices(limit, kind="float", **keys):
    price = {"name": "price", "feature_type": kind, "max_missing": limit, **keys}
    return daily([{"name": "y", "feature_type": "int"}, price], match_header="name")


def write(name, missing, kind="csv"):
    rows = {"y": list(range(10)), "price": [None] * missing + [1.5] * (10 - missing)}
    return write_table(name, kind, pa.table(rows, pa.schema({"y": pa.int64(), "price": pa.float64()})))


@pytest.mark.parametrize("kind", FORMATS)
def test_the_limit_holds_for_each_file_and_nothing_is_published(kind):
    prices(0.3, default=0)
    write("day1", 3, kind)
    tfr.convert("m.json", only_convert=True)
    before, path = snapshot(), write("day2", 4, kind)
    write("day3", 0, kind)
    for run in (append, lambda: tfr.convert("m.json", only_convert=True)):
        with pytest.raises(tfr.InputError) as raised:
            run()
        assert str(raised.value).startswith(
            f"{path}, column price: 4 of 10 rows (40%) have no value, and `max_missing` is 30%."
        )
        assert snapshot() == before


@pytest.mark.parametrize("keys", [{}, {"kind": "str"}, {"kind": "category", "fit": True}, {"skip": True}])
def test_a_new_limit_fails_an_unchanged_dataset_and_a_looser_one_converts_nothing(keys):
    write("day1", 1)
    prices(None, **keys)
    tfr.convert("m.json", only_convert=True)
    prices("5%", **keys)
    with pytest.raises(tfr.InputError, match="1 of 10 rows"):
        tfr.convert("m.json", only_convert=True)
    prices("10%", **keys)
    assert tfr.convert("m.json", only_convert=True).status == "unchanged"


@pytest.mark.parametrize("limit", [5, -0.1, "101%", "many"])
def test_a_limit_that_is_no_share_is_refused(limit):
    with pytest.raises(tfr.UsageError, match="max_missing"):
        tfr.convert(prices(limit), only_convert=True)


def test_a_column_that_only_some_files_have_gets_a_note():
    Path("day1.csv").write_text("y,price,Shop\n1,2,a\n")
    Path("day2.csv").write_text("shop,y,tax,price\na,1,2,3\n")
    [note] = tfr.convert(prices(None), only_convert=True).notes
    assert note.startswith("Only some files have the column 'tax' (1 of 2, such as day2.csv).")
