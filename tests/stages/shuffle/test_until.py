import pandas as pd
import pyarrow as pa
import pytest

import tfr
from tests.support.run import convert, manifest, read_rows, rejects
from tests.support.tables import write_table

DAYS = {"test": None, "train": "2024-01-01", "val": "2024-02-01T00:00:00+01:00"}
SECONDS = 1_704_067_200  # the start of 2024


def splits_of(cells, until, kind="csv", **keys):
    """Each row's split, or the reason why it has none."""
    file = write_table("input", kind, pa.table({"n": range(len(cells)), "at": cells}))
    columns = [{"name": "n", "feature_type": "int"}, *([{"name": "at", **keys}] if keys else [])]
    splits = {"splits": {"column": "at", "until": until}}
    convert(None, columns, file=file, skip_header=True, match_header="name", top=splits)
    found = {row["n"]: s["split"] for s in manifest()["shards"] for row in read_rows(split=s["split"])}
    reasons = (reject["reason"] for reject in rejects())
    return [found.get(n) or next(reasons) for n in range(len(cells))]


@pytest.mark.parametrize("keys", [{}, {"feature_type": "str"}, {"feature_type": "timestamp", "skip": True}])
def test_bounds_are_exclusive_and_in_any_order(keys):
    cells = ["2023-12-31T23:59:59.999999", "2024-01-01", "2024-01-31T23:00:00Z", "", "soon"]
    *found, missing, bad = splits_of(cells, DAYS, **keys)
    assert found == ["train", "val", "test"]
    assert ("is missing" in missing, "is not a time" in bad) == (True, True)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("keys", "bound", "below"),
    [
        ({"feature_type": "timestamp", "unit": "s"}, "2024-01-01", SECONDS - 1),
        ({"feature_type": "timestamp", "unit": "s"}, SECONDS, SECONDS - 0.5),
        ({"feature_type": "int"}, SECONDS - 0.5, SECONDS - 1),
        ({"feature_type": "float"}, SECONDS, SECONDS - 0.001),  # float32 has no such number
        ({}, str(SECONDS), SECONDS - 0.001),
    ],
)
def test_numbers(kind, keys, bound, below):
    assert splits_of([below, SECONDS], {"train": bound, "test": None}, kind, **keys) == ["train", "test"]


def test_no_rounding_moves_a_row_across_a_bound():
    assert splits_of([None, 0.7], {"a": 0.7, "b": None}, feature_type="float", default=0.7) == ["b", "b"]
    assert splits_of([SECONDS * 10**9 - 1], {"a": SECONDS * 10**9, "b": None}) == ["a"]


def test_a_row_past_the_last_bound_is_a_reject():
    assert splits_of([1, 2], {"train": 2}) == [
        "train",
        "the value is past all of splits.until (a bound of null would take it)",
    ]


@pytest.mark.parametrize("write", [tfr.write, tfr.write_dataframe])
@pytest.mark.parametrize("convert_cells", [list, pd.to_datetime])
def test_a_dataframe(write, convert_cells):
    frame = pd.DataFrame({"at": convert_cells(["2023-05-01", "2024-01-09", "2025-01-01", "2025-01-02"])})
    assert write(frame, "out", splits={"column": "at", "until": DAYS}).splits == {
        "train": 1,
        "val": 1,
        "test": 2,
    }


@pytest.mark.parametrize(
    ("until", "kind", "problem"),
    [
        ({"a": None, "b": None}, "int", "'a' and 'b' the same bound"),
        ({"a": 1, "b": "1"}, "int", "'a' and 'b' the same bound"),
        ({"a": "2024-01-01"}, "int", "Give a number"),
        ({"a": "01/02/2024"}, "timestamp", "Give a time"),
        ({"a": 1}, "bool", "needs times or numbers"),
    ],
)
def test_wrong_bounds(until, kind, problem):
    with pytest.raises(tfr.UsageError, match=problem):
        splits_of([1], until, feature_type=kind)
