"""A table gives the values that pandas, polars or Hugging Face's `datasets` would read from it."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfr
from tests.support.run import ROOT, cli, manifest, metadata, read_rows, rejects

LABEL = {"names": ["pos", "neg", "None"], "_type": "ClassLabel"}


def convert(data, form, **options):
    """Convert a table or a DataFrame, and give its rows."""
    if form == "write":
        tfr.write(data, "out", **options)
    else:
        table = pa.Table.from_pandas(data) if isinstance(data, pd.DataFrame) else data
        write = pq.write_table if form == "parquet" else pyarrow.feather.write_feather
        write(table, f"data.{form}", **{"row_group_size" if form == "parquet" else "chunksize": 2})
        tfr.convert(f"data.{form}", to_path="out", batch_size=1, **options)
    return read_rows()


def annotated(columns, **features):
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def png(red):
    Image.new("RGB", (2, 2), (red, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("form", ["parquet", "feather", "write"])
def test_a_class_label_is_a_category_with_its_names(form):
    columns = {"a": [1, -1, 2], "b": [0, 0, None], "tags": [[1, 0], [], [2, 2]], "o": [[{"k": 1}]] * 3}
    table = annotated(columns, a=LABEL, b=LABEL, tags={"feature": LABEL, "_type": "List"}, o=[{"k": LABEL}])
    assert convert(table, form) == [
        {"a": 1, "b": 0, "tags": [1, 0], "o.k": 1},
        {"b": 0, "tags": [], "o.k": 1},
        {"a": 2, "tags": [2, 2], "o.k": 1},
    ]
    features = [(feature["type"], feature["values"]) for feature in manifest()["features"]]
    assert features == [(kind, LABEL["names"]) for kind in ["category"] * 2 + ["category_list"] * 2]


@pytest.mark.parametrize(
    ("column", "stored"),
    [
        ("a=int", [1, -1, 0]),
        ("a=str", ["neg", None, "pos"]),
        ("a=category,values=neg,pos", [0, None, 1]),
        ("a=category,values=-1,0,1", [2, 0, 1]),
    ],
)
def test_a_declared_type_says_what_a_class_label_gives(column, stored):
    rows = convert(annotated({"a": [1, -1, 0]}, a=LABEL), "parquet", column=column)
    assert [row.get("a") for row in rows] == stored


def test_each_file_has_its_own_names_and_a_number_past_them_is_a_bad_row():
    pq.write_table(annotated({"a": [0, 1]}, a=LABEL), "1.parquet")
    pq.write_table(annotated({"a": [0, 1, 2]}, a=LABEL | {"names": ["neg", "new"]}), "2.parquet")
    tfr.convert("*.parquet", to_path="out", name="data", max_error=1)
    assert tfr.read_dataframe("out")["a"].tolist() == ["pos", "neg", "neg", "new"]
    assert [(reject["file"], reject["line"]) for reject in rejects()] == [("2.parquet", 3)]


@pytest.mark.parametrize("label", [LABEL | {"names": ["a", "a"]}, LABEL | {"names": 5}, {"_type": []}, 7])
def test_names_that_make_no_vocabulary_leave_the_numbers(label):
    assert convert(annotated({"a": [1, 0]}, a=label), "parquet") == [{"a": 1}, {"a": 0}]
    assert manifest()["features"][0]["type"] == "int"


@pytest.mark.parametrize("form", ["parquet", "feather", "write"])
def test_an_image_is_its_bytes_or_the_file_at_its_path(form):
    Path("b.png").write_bytes(png(2))
    images = [{"bytes": png(1), "path": "gone.png"}, {"bytes": None, "path": "b.png"}, None]
    rows = convert(annotated({"im": images, "n": [1, 2, 3]}, im={"_type": "Image"}), form)
    assert [row.get("im", "").encode(errors="surrogateescape") for row in rows] == [png(1), png(2), b""]
    assert [(feature["name"], feature["type"]) for feature in manifest()["features"]] == [
        ("im", "image"),
        ("n", "int"),
    ]


def test_images_are_appended_and_their_parts_can_still_be_named():
    for day in (1, 2):
        table = annotated({"im": [{"bytes": png(day), "path": "a.png"}]}, im={"_type": "Image"})
        pq.write_table(table, f"{day}.parquet")
        assert tfr.convert(f"{day}.parquet", to_path="grown", append=True).rows == day
    assert sorted(convert(table, "parquet", column="im.bytes=image")[0]) == ["im.bytes", "im.path"]


@pytest.mark.parametrize("form", ["parquet", "feather", "write"])
@pytest.mark.parametrize(
    ("index", "kept"),
    [
        (pd.RangeIndex(1, 10, 3, name="id"), {"id": [1, 4, 7]}),
        (pd.Index([9, 3, 4], name="id"), {"id": [9, 3, 4]}),
        (pd.RangeIndex(3), {}),
        (pd.Index([9, 3, 4]), {}),
        (pd.Index(["a", "b", "c"]), {"__index_level_0__": ["a", "b", "c"]}),
        (pd.MultiIndex.from_arrays([[9, 3, 4], list("abc")], names=[None, "k"]), {"k": ["a", "b", "c"]}),
    ],
)
def test_an_index_is_kept_unless_it_only_numbers_the_rows(form, index, kept):
    rows = convert(pd.DataFrame({"n": [5, 6, 7]}, index), form)
    assert {name: [row[name] for row in rows] for name in rows[0]} == {"n": [5, 6, 7], **kept}


@pytest.mark.parametrize(("form", "name"), [("parquet", "__index_level_0__"), ("write", "n_index")])
def test_an_index_with_the_name_of_a_column_gets_another(form, name):
    assert convert(pd.DataFrame({"n": [5]}, pd.Index([9], name="n")), form) == [{"n": 5, name: 9}]


def test_an_index_that_repeats_a_column_is_written_once():
    assert convert(pd.DataFrame({"n": [5, 9]}).set_index("n", drop=False), "write") == [{"n": 5}, {"n": 9}]


@pytest.mark.parametrize("form", ["parquet", "feather", "write"])
def test_a_range_index_counts_only_if_it_has_as_many_values_as_rows(form):
    table = pa.Table.from_pandas(pd.DataFrame({"n": [5, 6, 7]}, pd.RangeIndex(1, 4, name="id")))
    assert convert(table, form)[2] == {"n": 7, "id": 3}
    assert convert(table.slice(1), form) == [{"n": 6}, {"n": 7}]
    if form != "write":
        with pytest.raises(tfr.InputError, match="pandas index 'id' has a different length"):
            tfr.convert(metadata(None, "id:int", file=f"data.{form}"), only_convert=True)


@pytest.mark.parametrize("form", ["parquet", "feather", "write", "table"])
def test_a_period_is_the_time_at_which_it_starts(form):
    months = pd.PeriodIndex(["2024-01", None, "1969-12"], freq="M")
    frame = pd.DataFrame({"month": months}, pd.period_range("2024Q2", periods=3, freq="Q", name="quarter"))
    convert(*((pa.Table.from_pandas(frame), "write") if form == "table" else (frame, form)))
    found = tfr.read_dataframe("out").apply(lambda times: times.dt.strftime("%F %T").fillna(""))
    assert found["month"].tolist() == ["2024-01-01 00:00:00", "", "1969-12-01 00:00:00"]
    assert found["quarter"][0] == "2024-04-01 00:00:00"


def test_a_period_in_a_process_that_has_not_imported_pandas_and_as_a_declared_int():
    pd.DataFrame({"month": pd.PeriodIndex(["2024-01"], freq="M")}).to_parquet("data.parquet")
    cli("data.parquet", "-o", "out")
    assert read_rows() == [{"month": 1704067200 * 10**6}]
    tfr.convert("data.parquet", to_path="out", column="month=int")
    assert read_rows() == [{"month": 648}]


def test_periods_as_categories():
    months = pd.Series(pd.PeriodIndex(["2024-01"], freq="M"))
    assert convert(pd.DataFrame({"m": months.astype("category")}), "write") == [{"m": 1704067200 * 10**6}]


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc"])
def test_a_type_that_arrow_lacks_is_not_called_damage(write):
    path = "a.parquet" if write == "write_parquet" else "a.arrow"
    getattr(pl.DataFrame({"x": pl.Series([2**100], dtype=pl.Int128)}), write)(path)
    with pytest.raises(tfr.InputError, match=r"has a type or an encoding that Arrow lacks.* cast"):
        tfr.convert(path, to_path="out")


def test_polars_text_with_the_oldest_pyarrow():
    # A stream, since Arrow reads the other layout's footer in a thread that can abort a quick exit.
    code = """import polars, pyarrow, tfr
assert pyarrow.__version__.startswith("18."), "run `make test`, which installs it"
frame = polars.DataFrame({"t": ["a", "longer than twelve bytes"]})
frame.write_ipc_stream("a.arrow")
tfr.write(frame, "out")
tfr.convert("a.arrow", to_path="file", name="data")"""
    subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": str(ROOT / ".venv/pyarrow-18")},
        check=True,
    )
    assert read_rows() == read_rows("file") == [{"t": "a"}, {"t": "longer than twelve bytes"}]
