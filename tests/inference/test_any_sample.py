"""A guess is checked on every row, so the sample size never changes the result, and no value is lost."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import tfr
from tests.support.run import cli, manifest, snapshot
from tests.support.small import small_blocks
from tests.support.tables import write_table
from tfr.dataset.find import find_dataset
from tfr.reports.cat.lines import json_lines
from tfr.storage import Access

quick = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])

KINDS = [
    ["0", "1"],
    ["7", "-15", "120"],
    ["16777217", "9007199254740993", "9223372036854775808"],
    ["5.0", "12.00"],
    ["2.5", "-0.125", "1.5e3", "1.234"],
    ["2,5", "10,25", "1,234"],
    ["1700000007.25", "1e-50", "1e50", "inf", "1.00000000000000001"],
    ["007", "+4915112345678", "12E3", " 5", "+5", "-0", "1 234", "1,234,567"],
    ["", "NA", "#DIV/0!"],
    ["true", "false", "no", "y"],
    ["2024-01-02", "2024-01-02T03:04:05Z", "2024-1-2", "2024-02-30"],
    ["01/02/2024", "13/02/2024", "02/13/2024"],
    ["[1, 2]", "[]", "3 4", "[0.5]", "['a']"],
    ["word"],
]


@st.composite
def column(draw, rows=12):
    """Draw cells of one kind, with a few cells of other kinds among them."""
    cells = draw(st.lists(st.sampled_from(draw(st.sampled_from(KINDS))), min_size=rows, max_size=rows))
    for _ in range(draw(st.integers(0, 2))):
        cells[draw(st.integers(0, rows - 1))] = draw(st.sampled_from(draw(st.sampled_from(KINDS))))
    return cells


def converted(monkeypatch, file, size, **options):
    """All files of the dataset, and the saved metadata without its notes."""
    monkeypatch.setattr("tfr.inference.draft.SAMPLE_BYTES", size)
    shutil.rmtree("out", ignore_errors=True)
    assert tfr.convert(file, to_path="out", name="data", **options).rejected == 0
    files = snapshot()
    saved = json.loads(files.pop("data.metadata.json"))
    return files, saved["convert"], saved["columns"]


@quick
@given(st.lists(column(), min_size=1, max_size=5), st.integers(1, 150))
def test_csv_gives_the_same_for_any_sample_size(monkeypatch, columns, size):
    rows = [[f"c{n}" for n in range(len(columns))], *zip(*columns, strict=True)]
    Path("in.csv").write_text("".join(",".join(f'"{c}"' for c in ["k", *row]) + "\n" for row in rows))
    options = {"header": True, "header_rows": 1, "skip_rows": 0, "batch_size": 5, "chunksize": 1}
    with small_blocks():
        assert converted(monkeypatch, "in.csv", size, **options) == converted(
            monkeypatch, "in.csv", 1 << 20, **options
        )


LEAVES = st.one_of(
    st.sampled_from([None, True, 0.5, 1700000007.25, 2**53 + 1, 2**70, -3, "", "a b", "[1]", "NA", "é\n"]),
    st.integers(2, 99),
)
KEYS = st.sampled_from(["a", "b", "c", "a.b", ""])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
)
ROWS = st.lists(st.dictionaries(KEYS, VALUES, min_size=1, max_size=3), min_size=1, max_size=5)


def leaves(value):
    if isinstance(value, dict | list):
        return [
            leaf for child in (value.values() if isinstance(value, dict) else value) for leaf in leaves(child)
        ]
    return [] if value is None else [value]


def is_kept(leaf, stored):
    """Whether a leaf is stored as it is, as an equal number, or as its JSON text."""
    return stored == leaf or stored == (leaf if isinstance(leaf, str) else json.dumps(leaf))


@settings(quick, max_examples=200)
@given(ROWS, st.integers(1, 60), st.sampled_from(["lines", "list", "one line"]))
def test_nested_json_loses_no_leaf_for_any_sample_size(monkeypatch, rows, size, form):
    lines = "\n".join(map(json.dumps, rows))
    Path("in.jsonl").write_text(
        {"lines": lines, "list": json.dumps(rows, indent=1)}.get(form, json.dumps(rows))
    )
    with small_blocks(chunk=16):
        assert converted(monkeypatch, "in.jsonl", size) == converted(monkeypatch, "in.jsonl", 1 << 20)
    found = map(json.loads, json_lines(find_dataset("out", Access()), decode=True))
    for row, record in zip(rows, found, strict=True):
        stored = leaves(record)
        for leaf in leaves(row):
            stored.remove(next(value for value in stored if is_kept(leaf, value)))


@quick
@given(st.lists(st.sampled_from([[[1.5]], [[2.5]], [[1.5, 2]], [[None]], [], None]), min_size=2, max_size=5))
def test_a_table_gives_the_same_wherever_its_sample_ends(monkeypatch, values):
    table = pa.table({"v": pa.array(values, pa.list_(pa.list_(pa.float64())))})
    file = write_table("in", "parquet", table, rows_at_once=1)
    monkeypatch.setattr("tfr.inputs.arrow.selection._LEAST_ROWS", 1)
    results = []
    for rows in (1, 100):
        monkeypatch.setattr("tfr.inputs.arrow.columnar.HEAD_ROWS", rows)
        monkeypatch.setattr("tfr.inputs.arrow.selection._LEAST_ROWS", rows)
        results.append(converted(monkeypatch, file, 1))
    assert results[0] == results[1]
    assert [
        json.loads(line).get("v") for line in json_lines(find_dataset("out", Access()), decode=True)
    ] == values


@pytest.fixture
def late(monkeypatch):
    """A file whose last row contradicts the guess."""
    monkeypatch.setattr("tfr.inference.draft.SAMPLE_BYTES", 100)
    Path("in.csv").write_text("t,v\n" + "a,1\n" * 300 + "b,2.5\n")
    return {"to_path": "out", "name": "data", "batch_size": 50}


def stages(**options):
    events = []
    result = tfr.convert("in.csv", on_event=events.append, **options)
    return result, [event.stage for event in events if isinstance(event, tfr.Began) and event.stage != "scan"]


def test_a_run_converts_at_most_twice_and_a_rerun_not_at_all(late):
    Path("in.csv").write_text("t,v,w\n" + "a,1,1\n" * 100 + "a,1,x\n" + "a,1,1\n" * 200 + "b,2.5,1\n")
    result, began = stages(**late)
    assert began.count("convert") == 2
    assert "Later rows changed the first guess: 'v' is float (was int), 'w' is str (was int)." in result.notes
    before = snapshot()
    assert (stages(**late)[0].status, stages(**late)[1], snapshot()) == ("unchanged", [], before)
    assert tfr.convert("out/data.metadata.json", only_convert=True).status == "unchanged"
    assert stages(**late, column="v=float")[0].status == "unchanged"


def test_a_guess_that_holds_reads_no_row_twice(late):
    Path("in.csv").write_text("t,v\n" + "a,1\n" * 300)
    assert stages(**late)[1] == ["convert"]
    assert stages(**late, shuffle=True, force=True)[1].count("convert") == 1


@pytest.mark.parametrize(
    "more",
    [
        {"shuffle": True},
        {"split": "train=0.5,test=0.5", "stratify": "t"},
        {"max_error": -1},
        {"append": True},
        {"column": "t=category,fit"},
    ],
)
def test_the_guess_is_checked_in_every_kind_of_run(late, more):
    assert tfr.convert("in.csv", **late, **more).rejected == 0
    assert tfr.read_dataframe("out")["v"].sum() == 302.5


def test_a_dry_run_and_init_all_know_the_last_row(late):
    assert tfr.convert("in.csv", **late, dry_run=True).rows == 301
    Path("in.csv").write_text("t,v\n" + f"{'a' * 999},1\n" * 34_000 + "b,2.5\n")
    for flags, kind in [((), "int"), (("--all",), "float")]:
        assert json.loads(cli("init", "in.csv", *flags).stdout)["columns"][1]["feature_type"] == kind


def test_a_pipe_is_read_once():
    cli("-", "-o", "out", input='{"v": 1}\n' * 150_000 + '{"v": 0.5, "new": "x"}')
    assert [(feature["name"], feature["type"]) for feature in manifest()["features"]] == [
        ("v", "float"),
        ("new", "str"),
    ]


def test_a_generator_is_read_once(late):
    rows = (
        {"v": 1, "t": "x" * 999} if n < 2000 else {"v": 0.5, "m": np.eye(2, dtype="u1")} for n in range(2001)
    )
    tfr.write(rows, "out")
    last = tfr.read_dataframe("out").iloc[-1]
    assert (last["v"], last["m"].dtype, last["m"].tolist()) == (0.5, np.uint8, [[1, 0], [0, 1]])


@pytest.mark.parametrize("folder", ["out", "out/{fingerprint}"])
def test_no_shard_of_a_wrong_guess_reaches_a_bucket(late, cloud, folder):
    cloud.put("in.csv", Path("in.csv").read_bytes())
    options = late | {"destination": f"{cloud.url}/{folder}"}
    result = tfr.convert(f"{cloud.url}/in.csv", **options)
    assert len(cloud.proxy.requests("upload", name="tfrecord")) == result.shards == 7
    assert tfr.read_dataframe(result.manifest)["v"].sum() == 302.5
    shutil.rmtree("out")
    assert tfr.convert(f"{cloud.url}/in.csv", **options).status == "unchanged"
    assert json.loads(Path("out/data.metadata.json").read_text())["columns"][1]["feature_type"] == "float"


def test_a_second_pass_that_was_stopped_is_resumed(late):
    def stop(event):
        passes.append(getattr(event, "stage", None) == "convert" and isinstance(event, tfr.Began))
        if sum(passes) == 2 and "00003" in getattr(event, "text", ""):
            raise KeyboardInterrupt

    passes = []
    with pytest.raises(KeyboardInterrupt):
        tfr.convert("in.csv", **late, chunksize=1, on_event=stop)
    assert "Resumed after 4 finished shards." in tfr.convert("in.csv", **late, chunksize=1).notes


def test_a_warning_of_a_wrong_guess_is_not_given(late):
    Path("in.csv").write_text("t,v\n" + "a,1\n" * 50 + "a,#DIV/0!\n" + "a,1\n" * 200)
    assert "line 52, column v: #DIV/0! is a spreadsheet's error" in " ".join(
        tfr.convert("in.csv", **late).notes
    )
    Path("in.csv").write_text(Path("in.csv").read_text() + "b,word\n")
    assert "spreadsheet" not in " ".join(tfr.convert("in.csv", **late, chunksize=1).notes)


def test_a_late_key_can_be_given_a_type(late):
    Path("in.jsonl").write_text('{"v": 1}\n' * 300 + '{"late": 2}')
    tfr.convert("in.jsonl", **late, column="late=float")
    assert [feature["type"] for feature in manifest()["features"]] == ["int", "float"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"n": 2.5}, "'2.5' is not a whole number"),
        ({"n": "007"}, "'007' is a code"),
        ({"x": 1700000007.25}, "the type `float` would round it"),
        ({"n": "12E3"}, "'12E3' is a code"),
        ({"x": 2**53 + 1}, "the type `float` would round it"),
        ({"wide": 2**53 + 1}, "the type `float64` would round it"),
        ({"grid": [[2**53 + 1, 0.5]]}, "can't hold"),
        ({"grid": [[2**53 + 1, 1]]}, "can't hold"),
        ({"new": 1}, "no column for the key 'new'"),
        ({"m": {"new": 1}}, "no column for the key 'm.new'"),
    ],
)
def test_in_an_append_a_row_that_does_not_fit_is_an_error(row, reason):
    good = {"n": 1, "x": 0.5, "tags": ["a"], "m": {"k": 1}, "wide": 1e300, "grid": [[1e300, 1]]}
    Path("1.jsonl").write_text(json.dumps(good))
    Path("2.jsonl").write_text(
        json.dumps(good | {"tags": "b c", "unused": None}) + "\n" + json.dumps(good | row)
    )
    tfr.convert("1.jsonl", to_path="out", name="data")
    with pytest.raises(tfr.InputError, match=rf"(?s)drop --append.*--overwrite.*2\.jsonl, line 2.*{reason}"):
        tfr.convert("2.jsonl", to_path="out", append=True)
    assert manifest()["rows"] == 1
    tfr.convert("2.jsonl", to_path="out", append=True, max_error=1)
    assert tfr.read_dataframe("out")["tags"].tolist() == [["a"], ["b c"]]


@pytest.mark.parametrize(
    ("first", "later", "reason"),
    [
        ({"v": np.ones((1, 2), "f2")}, {"v": np.full((1, 2), 0.1)}, "float16 can't hold 0.1"),
        ({"v": [{"a": 1}]}, {"v": [{"a": 1, "b": 2}]}, "the column 'v.b'"),
        ({"v": [[{"a": 1}]]}, {"v": [[{"a": 1, "b": 2}]]}, "the column 'v.b'"),
        ({"v": [1]}, {"v": [2], "w": [3]}, "the column 'w'"),
    ],
)
def test_an_append_of_a_table_loses_nothing(first, later, reason):
    tfr.write(first, "out")
    with pytest.raises(tfr.InputError, match=reason):
        tfr.write(later, "out", append=True)


def test_an_appended_cell_is_not_split_by_a_guess():
    Path("1.csv").write_text("n,v\n1,['a']\n")
    Path("2.csv").write_text("n,v\n2,b c\n")
    tfr.convert("1.csv", to_path="out")
    with pytest.raises(tfr.InputError, match="the text is not a list"):
        tfr.convert("2.csv", to_path="out", append=True)


def decoded():
    return list(map(json.loads, json_lines(find_dataset("out", Access()), decode=True)))


def test_text_beside_objects_stays_text_in_a_table():
    values = [["hello", "12", "NA"], [{"a": 1}]]
    files = [write_table(f"in{n}", "parquet", pa.table({"v": cells})) for n, cells in enumerate(values)]
    tfr.convert(files, to_path="out", name="data")
    assert [row["v"] for row in decoded()] == [*values[0], *values[1]]
    assert tfr.convert("out/data.metadata.json", only_convert=True).status == "unchanged"


def test_an_object_can_be_given_a_type(late):
    rows = [{"m": {"a": 1}, "n": 1}] * 50 + [{"m": {"a": 1, "b": [2]}, "n": 2}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tfr.convert("in.jsonl", **late, column="m=json")
    assert decoded() == rows


def test_keys_keep_their_order_in_a_list_on_one_line(late):
    Path("in.json").write_text(json.dumps([{"a": 1, "b": 1, "c": 1}] * 40_000 + [{"z": 1}] * 150_000))
    tfr.convert("in.json", to_path="out", name="data")
    assert [feature["name"] for feature in manifest()["features"]] == ["a", "b", "c", "z"]


def test_many_small_files_are_all_checked(late):
    for n in range(150):
        Path(f"part{n:03}.csv").write_text(f"t,v\na,1\nbad,1,2\nb,{2.5 if n == 148 else 2}\n")
    assert tfr.convert("part*.csv", **late, max_error=-1).rejected == 150
    assert tfr.read_dataframe("out")["v"].sum() == 450.5


def test_paths_of_images_may_turn_out_to_be_a_list(late):
    Image.new("RGB", (2, 2)).save("a.png")
    Path("in.jsonl").write_text('{"v": "a.png"}\n' * 300 + '{"v": ["a.png", "b.png"]}')
    tfr.convert("in.jsonl", **late)
    assert decoded()[-2:] == [{"v": ["a.png"]}, {"v": ["a.png", "b.png"]}]


@pytest.mark.parametrize(
    ("file", "content", "note"),
    [
        ("in.jsonl", '{"v": [1, "a"]}', "has values of several kinds, and is a str_list"),
        ("in.jsonl", f'{{"v": {2**63}}}\n{{"v": 0.5}}', "has more digits than other types hold"),
        ("in.csv", "n,v\n1,[1700000007.25]\n", "has lists of numbers, but is text"),
    ],
)
def test_numbers_that_become_text_get_a_note(file, content, note):
    Path(file).write_text(content)
    assert note in " ".join(tfr.convert(file, to_path="out").notes)
