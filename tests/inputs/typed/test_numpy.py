"""Arrays as input: `.npy`, `.npz`, a dict of them, and tensors in tables."""

import os
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import tfr
from tests.support.run import cli, manifest, read_rows
from tests.support.tables import write_table
from tfr.features import NumberDtype


def extremes(dtype):
    """Five rows of 2 by 3 numbers, with the least and the greatest."""
    array = np.arange(30).reshape(5, 2, 3).astype(dtype)
    if dtype != "bool":
        info = np.iinfo(dtype) if array.dtype.kind in "iu" else np.finfo(dtype)
        array[1, 0, :2] = info.min, info.max
    if array.dtype.kind in "fc":
        array[2, 1] = np.nan, -np.inf, 0.1 + 0.2j if array.dtype.kind == "c" else 0.1
    return array


ARRAYS = {dtype: extremes(dtype) for dtype in get_args(NumberDtype)}


def whole(path="out", rows=5):
    return next(iter(tfr.batches(path, rows)))


def write(way, arrays, **options):
    if way == "dict":
        return tfr.write(arrays, "out", **options)
    if way == "rows":
        return tfr.write(
            [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)],
            "out",
            **options,
        )
    if way == "DataFrame":
        return tfr.write(
            pd.DataFrame({name: list(array) for name, array in arrays.items()}), "out", **options
        )
    forms = {
        "Fortran": np.asfortranarray,
        "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    }
    form = forms.get(way.removesuffix(", compressed"), np.asarray)
    (np.savez_compressed if "compressed" in way else np.savez)(
        "in.npz", **{n: form(a) for n, a in arrays.items()}
    )
    return tfr.convert("in.npz", to_path="out", name="data", **options)


@pytest.mark.parametrize(
    "way", ["dict", "rows", "DataFrame", "npz", "compressed", "Fortran", "Fortran, compressed", "big-endian"]
)
def test_every_dtype_comes_back_from_every_reader(way):
    write(way, ARRAYS, index=True)
    assert [(f["type"], f["dtype"], f["shape"]) for f in manifest()["features"]] == [
        ("array", d, [2, 3]) for d in ARRAYS
    ]
    [loaded] = tfr.load("out", batch_size=5).as_numpy_iterator()
    batch, source, frame = whole(), tfr.source("out"), tfr.read_dataframe("out")
    for name, array in ARRAYS.items():
        for found in (
            batch[name],
            loaded[name],
            np.stack([row[name] for row in source]),
            np.stack(frame[name]),
        ):
            assert_array_equal(found, array, strict=True)


def test_arrow_gives_tensors_that_can_be_written_again():
    tfr.write(ARRAYS, "first")
    tfr.write(tfr.read_arrow("first"), "out")
    tfr.convert("first", to_path="part", column="uint8=array,dtype=int32,shape=2x3")
    for name, array in ARRAYS.items():
        assert_array_equal(whole()[name], array, strict=True)
    assert_array_equal(whole("part")["uint8"], ARRAYS["uint8"].astype("int32"), strict=True)


def test_single_values_get_the_types_of_a_table():
    columns = {
        "int": np.array([1, 2], "u1"),
        "float": np.array([0.5, 1]),
        "float64": np.array([1700000007.25, np.nan]),
        "bool": np.array([True, False]),
        "str": np.array(["a", "é"]),
        "bytes": np.array([b"\xff", b"b"]),
        "timestamp": np.array(["2024-01-02", "NaT"], "M8[D]"),
        "str_list": np.array([["a", "b"], ["c", "d"]]),
        "array": np.array([1j, 2]),
    }
    for way in ("dict", "npz"):
        write(way, columns)
        assert {feature["name"]: feature["type"] for feature in manifest()["features"]} == {
            name: name for name in columns
        }
        assert read_rows()[1]["str_list"] == ["c", "d"]


def test_npy_files_are_joined_end_to_end(cloud):
    array = np.random.default_rng(0).integers(0, 255, (3000, 28, 28), "u1")
    np.save("a.npy", array[:2000])
    np.save("b.npy", np.asfortranarray(array[2000:]))
    for name in ("a.npy", "b.npy"):
        cloud.put(f"in/{name}", Path(name).read_bytes())
    for source in ("*.npy", f"{cloud.url}/in"):
        tfr.convert(source, to_path="out", name="data", batch_size=700, chunksize=1)
        assert_array_equal(whole(rows=3000)["data"], array, strict=True)
    np.save("c.npy", np.arange(3000))
    with pytest.raises(tfr.InputError, match=r"differ in shape.*numpy\.savez"):
        tfr.convert("*.npy", to_path="out")


def test_a_structured_array_has_a_column_for_each_field():
    np.save("in.npy", np.array([(1, [0.5, 2])], [("id", "i4"), ("at", "f8", 2)]))
    with open("in.npy") as file:
        cli("-", "-o", "out", stdin=file)
    assert {name: (array.dtype, array.tolist()) for name, array in whole(rows=1).items()} == {
        "id": (np.int64, [1]),
        "at": (np.float64, [[0.5, 2]]),
    }


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_objects_are_never_unpickled():
    np.savez("in.npz", x=np.arange(2), o=np.array([Trap(), Trap()]))
    with pytest.raises(tfr.InputError, match=r"'o' in in\.npz holds Python objects"):
        tfr.convert("in.npz", to_path="out")
    assert tfr.convert("in.npz", to_path="out", column="o=str,skip").rows == 2
    assert not Path("unpickled").exists()


def test_arrays_of_other_lengths_have_to_be_skipped():
    np.savez("in.npz", train=np.zeros(3), test=np.zeros(2))
    with pytest.raises(tfr.InputError, match=r"'train' has 3 rows, and 'test' has 2.*skip"):
        tfr.convert("in.npz", to_path="out")
    assert tfr.convert("in.npz", to_path="out", column="test=str,skip").rows == 3


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_fails(save):
    with open("in", "wb") as file:
        save(file, np.arange(5000))
    content = Path("in").read_bytes()
    flipped = [] if save is np.save else [content[:3000] + b"\xaa" + content[3001:]]
    for damaged in (content[:-8], *flipped):
        Path("in").write_bytes(damaged)
        with pytest.raises(tfr.InputError, match="truncated, damaged or not"):
            tfr.convert("in", to_path="out")


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_tensors_and_nested_lists_of_a_table(kind):
    array = ARRAYS["uint8"]
    turned = pa.FixedShapeTensorArray.from_numpy_ndarray(array.transpose(0, 2, 1))
    nested = pa.array(array.tolist(), pa.list_(pa.list_(pa.uint8())))
    table = pa.table(
        {"tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(array), "turned": turned, "nested": nested}
    )
    tfr.convert(write_table("in", kind, table), to_path="out", column="flat=int_list,source=tensor")
    wanted = {"tensor": array, "turned": array.transpose(0, 2, 1), "nested": array}
    for name, array in wanted.items():
        assert_array_equal(whole()[name], array, strict=True)
    assert whole()["flat"][0].tolist() == list(range(6))


@pytest.mark.parametrize("unit", ["10ms", "ps", "D"])
def test_times_of_any_unit(unit):
    tfr.write({"v": np.array(["1970-01-02", "NaT"], "M8[ms]").astype(f"M8[{unit}]")}, "out")
    assert read_rows() == [{"v": 86_400_000_000}, {}]
    with pytest.raises(tfr.InputError, match="Round them"):
        tfr.write({"v": np.array([1], "M8[ps]")}, "out")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_names_of_fields():
    np.save("in.npy", np.array([(1,)], [("가격", "i4")]))
    tfr.convert("in.npy", to_path="out", name="data")
    assert read_rows() == [{"가격": 1}]
    np.savez("in.npz", **{"a": np.zeros(1, [("b", "i4")]), "a.b": np.ones(1)})
    with pytest.raises(tfr.InputError, match=r"two columns named 'a\.b'"):
        tfr.convert("in.npz", to_path="out")


def test_a_masked_number_is_null():
    tfr.write({"v": np.ma.array([[1, 2]], mask=[[0, 1]])}, "out")
    assert read_rows() == [{"v": "[1,null]"}]


def test_tensors_in_lists_keep_their_shape():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(ARRAYS["uint8"][:4])
    tfr.write(pa.table({"v": pa.ListArray.from_arrays([0, 2, 4], tensors)}), "out")
    assert_array_equal(
        next(iter(tfr.batches("out", 2)))["v"], ARRAYS["uint8"][:4].reshape(2, 2, 2, 3), strict=True
    )
