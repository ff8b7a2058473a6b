"""Datasets on the Hugging Face Hub. The cards are written as those of real datasets are."""

import io
import json
import threading
import traceback
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfr
from tests.support.hub import SIGNATURE
from tests.support.run import cli, manifest, metadata, snapshot

URL = "hf://datasets/owner/set"
CLASSES = """
dataset_info:
  features:
  - name: y
    dtype: int64
  - name: label
    dtype:
      class_label:
        names:
          '0': neg
          '1': pos
"""
SPLITS = """
configs:
- config_name: default
  data_files:
  - split: train
    path: data/a-*
  - split: test_matched
    path: [data/b-*, ./more/*]
"""
TWO = """
configs:
- config_name: en
  default: true
  data_files: "texts/en.*"
- config_name: ko
  data_dir: korean
"""


def card(*parts):
    return f"---{''.join(parts)}---\n# A dataset\n\n---\n"


def rows(kind, *ys, label=1, names=None):
    table = pa.table({"y": ys, "label": [label] * len(ys)})
    if names:
        features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    if kind == "parquet":
        pq.write_table(table, content := io.BytesIO())
        return content.getvalue()
    frame = table.to_pandas()
    return (
        frame.to_csv(index=False) if kind == "csv" else frame.to_json(orient="records", lines=kind == "jsonl")
    )


def by_split(column="y"):
    splits = json.loads(next(Path("out").glob("*.manifest.json")).read_text())["shards"]
    return {shard["split"]: list(tfr.read_dataframe("out", split=shard["split"])[column]) for shard in splits}


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "json"])
def test_the_card_gives_the_files_their_splits_and_the_class_names(hub, kind):
    files = {"data/a-0": rows(kind, 1, label=0), "data/a-1": rows(kind, 2), "data/b-0": rows(kind, 3)}
    files |= {"more/train": rows(kind, 4, label=-1), "raw/train": rows(kind, 5)}
    hub.commit(
        {f"{path}.{kind}": content for path, content in files.items()} | {"README.md": card(CLASSES, SPLITS)}
    )
    cli(URL, "-o", "out")
    assert by_split() == {"train": [1, 2], "test_matched": [3, 4]}
    assert str(by_split("label")) == "{'train': ['neg', 'pos'], 'test_matched': ['pos', nan]}"
    saved = json.loads(Path("out/set.metadata.json").read_text())
    assert saved["splits"]["files"]["test_matched"] == [f"{URL}/data/b-*", f"{URL}/more/*"]

    hub.log.clear()
    assert tfr.convert(URL, to_path="out").status == "unchanged"
    assert tfr.convert("out/set.metadata.json", only_convert=True).status == "unchanged"
    assert hub.requests("download") == []


def test_a_files_own_class_names_come_first_and_names_in_cells_are_kept(hub):
    hub.commit({"a.parquet": rows("parquet", 1, names=["bad", "good"]), "README.md": card(CLASSES)})
    tfr.convert(URL, to_path="out")
    assert by_split("label") == {None: ["good"]}
    hub.commit({"a.csv": rows("csv", 1, label="pos"), "README.md": card(CLASSES)})
    tfr.convert(URL, to_path="out")
    assert (by_split("label"), tfr.vocabulary("out", "label")) == ({None: ["pos"]}, ["neg", "pos"])


def test_a_category_by_flag_or_by_another_dataset_keeps_the_names(hub):
    hub.commit({"a.csv": rows("csv", 1, label=0), "README.md": card(CLASSES)})
    tfr.convert(URL, to_path="out", category="label")
    Path("more.csv").write_text(rows("csv", 2, label="pos"))
    tfr.convert("more.csv", to_path="out", append=True)
    assert by_split("label") == {None: ["neg", "pos"]}


@pytest.mark.parametrize("how", ["together", "append", "like"])
def test_other_names_for_the_same_numbers_stop_the_run(hub, how):
    hub.commit({"a.csv": rows("csv", 1), "README.md": card(CLASSES)})
    swapped = CLASSES.replace("neg", "@").replace("pos", "neg").replace("@", "pos")
    hub.commit({"b.csv": rows("csv", 22), "README.md": card(swapped)}, name="owner/set2")
    tfr.convert(URL, to_path="out")
    options = {"append": {"to_path": "out", "append": True}, "like": {"like": "out"}}.get(how, {})
    with pytest.raises(tfr.UsageError, match="other class names for 'label'"):
        tfr.convert([f"{URL}2", *[URL] * (how == "together")], **{"to_path": "other"} | options)


def test_a_name_in_a_text_column_is_never_an_index(hub):
    hub.commit({"a.csv": "y,label\n1,1\n2,pos\n", "README.md": card(CLASSES.replace("neg", "'1'"))})
    tfr.convert(URL, to_path="out")
    assert by_split("label") == {None: ["1", "pos"]}


@pytest.mark.timeout(20)
def test_a_card_that_differs_from_its_listing_fails_the_run(hub):
    hub.commit({"a.csv": rows("csv", 1), "README.md": card(CLASSES)})

    def grow(request):
        if request.kind == "tree":
            hub._blobs = {blob: content + b"\n" for blob, content in hub._blobs.items()}

    hub.after = grow
    with pytest.raises(tfr.StorageError, match=r"README\.md changed while"):
        tfr.convert(URL, to_path="out")


def test_names_that_are_numbers_are_not_taken_for_indices(hub):
    hub.commit(
        {"a.parquet": rows("parquet", 1), "README.md": card(CLASSES.replace("neg", "1").replace("pos", "2"))}
    )
    tfr.convert(URL, to_path="out")
    Path("b.parquet").write_bytes(rows("parquet", 2, names=["2", "1"]))
    tfr.convert("b.parquet", to_path="out", append=True)
    assert by_split("label") == {None: ["2", "1"]}


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_json_file_beside_other_tables_has_no_rows(hub, kind):
    hub.commit({f"data.{kind}": rows(kind, 1), "stats.json": '{"rows": 1}'})
    result = tfr.convert(URL, to_path="out")
    assert (result.rows, any("stats.json" in note for note in result.notes)) == (1, True)


@pytest.mark.parametrize(
    "header",
    ["\nconfigs: [default]\n", "\nconfigs:\n- data_files: {train_sft: data/train*, '2024': [data/2*]}\n"],
)
def test_numbered_files_name_any_split(hub, header):
    names = enumerate(["train_sft", "2024"])
    hub.commit(
        {f"data/{split}-00000-of-00001-ab.csv": rows("csv", n) for n, split in names}
        | {"README.md": card(header)}
    )
    tfr.convert(URL, to_path="out")
    assert by_split() == {"train_sft": [0], "2024": [1]}


def test_a_cards_test_rows_are_not_appended_to_training_rows(hub):
    for name, split, y in (("set", "train", 1), ("set2", "test", 22)):
        header = f"\nconfigs:\n- data_files: [{{split: {split}, path: a.csv}}]\n"
        hub.commit({"a.csv": rows("csv", y), "README.md": card(header)}, name=f"owner/{name}")
    tfr.convert(URL, to_path="out")
    with pytest.raises(tfr.UsageError, match="state the splits test"):
        tfr.convert(f"{URL}2", to_path="out", append=True)


def test_a_listing_that_hangs_is_asked_for_again(hub, monkeypatch):
    monkeypatch.setattr("tfr.storage.retries.TIMEOUT", 0.5)
    hub.commit({"a.csv": rows("csv", 1)})
    done = threading.Event()
    hub.before = lambda request: hub.requests("tree") == [request] and done.wait(600)
    assert tfr.convert(URL, to_path="out").rows == 1
    done.set()


def test_class_names_of_lists_and_numbers_out_of_range(hub):
    tags = "\ndataset_info:\n  features:\n  - {name: tags, sequence: {class_label: {names: [O, PER]}}}\n"
    hub.commit({"a.jsonl": '{"tags": [1, 0]}\n{"tags": [2]}\n', "README.md": card(tags)})
    result = tfr.convert(URL, to_path="out", max_error=1)
    assert json.loads(cli("cat", "out", "--decode").stdout) == {"tags": ["PER", "O"]}
    assert "'2' is not one of the column's 2 values, or the index" in result.first_rejects[0]


@pytest.mark.parametrize(
    "readme", [{}, {"README.md": "# No header"}, {"README.md": card("\nlicense: mit\n")}]
)
@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_with_no_list_the_names_give_the_splits(hub, readme, kind):
    files = {f"data/{s}-00000-of-00001.{kind}": rows(kind, n) for n, s in enumerate(["train", "validation"])}
    hub.commit(files | readme | {".gitattributes": "* lfs", "dataset_infos.json": "{}", "logo.png": "x"})
    tfr.convert(URL, to_path="out")
    assert by_split() == {"train": [0], "validation": [1]}


def test_several_configurations_are_listed_and_one_can_be_named(hub):
    files = {
        "texts/en.csv": rows("csv", 1),
        "korean/train.csv": rows("csv", 2),
        "korean/test.csv": rows("csv", 3),
    }
    hub.commit(files | {"README.md": card(TWO)})
    asked = cli(URL, "-o", "out", code=2).stderr
    assert asked == f"Error: {URL} has 2 configurations. Give one of them:\n  {URL}/en\n  {URL}/ko\n"
    assert tfr.convert(f"{URL}/en", to_path="en").manifest == "en/set-en.manifest.json"
    tfr.convert(f"{URL}/ko/", to_path="out")
    assert by_split() == {"train": [2], "test": [3]}


def test_a_script_is_not_run_and_the_hubs_own_copy_has_configurations_too(hub):
    hub.commit({"set.py": "import datasets", "raw.csv": rows("csv", 9)})
    folders = ["a/train", "a/train-part1", "a/test", "b/train"]
    converted = {f"{folder}/0000.parquet": rows("parquet", n) for n, folder in enumerate(folders)}
    hub.commit(converted, branch="refs/convert/parquet")
    with pytest.raises(tfr.UsageError, match=f"with a script.*{URL}@refs/convert/parquet$"):
        tfr.convert(URL, to_path="out")
    for rest in ("refs/convert/parquet", "refs%2Fconvert%2Fparquet", "refs/convert/parquet/typo"):
        with pytest.raises(tfr.UsageError, match="has 2 configurations"):
            tfr.convert(f"{URL}@{rest}", to_path="out")
    tfr.convert(f"{URL}@refs/convert/parquet/a", to_path="out")
    assert by_split() == {"train": [0, 1], "test": [2]}


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("/**/*.csv", [1, 2, 10, 3]),
        ("/d/a?.csv", [2]),
        ("/*", [1]),
        ("/d", [2, 10, 3]),
        ("/d/e/", [3]),
        ("/a1.csv", [1]),
        ("@v1", [7]),
        ("@v1/*.csv", [7]),
        ("@refs/pr/1/a1.csv", [8]),
        ("@team%2Fnext/a1.csv", [9]),
    ],
)
def test_globs_folders_and_revisions(hub, path, wanted):
    names = {"a1.csv": 1, "d/a10.csv": 10, "d/a2.csv": 2, "d/e/a3.csv": 3}
    hub.commit({name: rows("csv", y) for name, y in names.items()} | {"README.md": "#"})
    for y, branch in enumerate(["v1", "refs/pr/1", "team/next"], 7):
        hub.commit({"a1.csv": rows("csv", y)}, branch=branch)
    tfr.convert(URL + path, to_path="out")
    assert by_split() == {None: wanted}


def test_one_run_sees_one_commit(hub):
    def version(y):
        return {"data/a-0.csv": rows("csv", y), "data/b-0.csv": rows("csv", y), "README.md": card(SPLITS)}

    sha = hub.commit(version(1))
    hub.after = lambda _: hub.commit(version(2) | {"data/a-1.csv": rows("csv", 2)})
    tfr.convert(URL, to_path="out")
    assert by_split() == {"train": [1], "test_matched": [1]}
    assert len(hub.requests("revision")) == 1
    assert {request.meta["revision"] for request in hub.requests("tree", "resolve")} == {sha}


def test_an_append_knows_a_file_at_any_revision_and_tells_datasets_apart(hub):
    hub.commit({"a.csv": rows("csv", 1)}, branch="v1")
    hub.commit({"a.csv": rows("csv", 2)}, branch="v2")
    hub.commit({"a.csv": rows("csv", 3)}, name="owner/other")
    tfr.convert(f"{URL}@v1", to_path="out", name="data")
    with pytest.raises(tfr.InputError, match=r"has changed since it was added as owner/set/a\.csv"):
        tfr.convert(f"{URL}@v2", to_path="out", append=True)
    assert tfr.convert("hf://datasets/owner/other", to_path="out", append=True).rows == 2
    assert tfr.convert([f"{URL}@v1", "hf://datasets/owner/other"], to_path="both").rows == 2


def test_from_path_does_not_mix_the_cards_splits_unless_asked(hub):
    hub.commit({"data/a-0.csv": "a,1\n", "data/b-0.csv": "b,2\n", "README.md": card(SPLITS)})
    with pytest.raises(tfr.UsageError, match="has the splits test_matched, train"):
        tfr.convert(metadata(from_path=URL), only_convert=True)
    assert tfr.convert("m.json", only_convert=True, split="train=1").splits == {"train": 2}
    assert manifest()["rows"] == 2


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (SPLITS.replace("b-*", "c-*"), r"lacks .*data/c-\*, which it lists as 'test_matched'"),
        (SPLITS.replace("b-*", "*"), "in two splits"),
        ("\nconfigs: [\n", "README.md should list the dataset's files"),
        ("\nconfigs:\n- data_files: 3\n", "README.md should list the dataset's files"),
    ],
)
def test_a_card_that_is_wrong_stops_the_run_and_a_glob_goes_around_it(hub, header, message):
    hub.commit({"data/a-0.csv": rows("csv", 1), "data/b-0.csv": rows("csv", 2), "README.md": card(header)})
    with pytest.raises(tfr.TfrError, match=message):
        tfr.convert(URL, to_path="out")
    assert (
        tfr.convert(f"{URL}/data/*", to_path="out").rows
        == tfr.convert(f"{URL}/data", to_path="out").rows
        == 2
    )


@pytest.mark.parametrize("token", ["", "hf_wrong"])
@pytest.mark.parametrize(
    ("rule", "remedy"),
    [
        (
            "gated",
            r"the dataset is gated\. Ask for access on its page on the Hub, and set HF_TOKEN",
        ),
        ("private", "no such dataset. Check the name, or set HF_TOKEN"),
    ],
)
def test_a_closed_dataset_gets_the_remedy_and_opens_with_a_token(hub, monkeypatch, token, rule, remedy):
    hub.commit({"a.csv": rows("csv", 1)})
    setattr(hub, rule, True)
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(tfr.StorageError, match=remedy):
        tfr.convert(URL, to_path="out")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    done = cli(URL, "-o", "out", "-v", "--json")
    for text in (done.stdout, done.stderr, str(snapshot())):
        assert (hub.token in text, SIGNATURE in text) == (False, False)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"{URL}@v9", "no such revision"),
        (f"{URL}/nothing", "matches no file"),
        ("hf://owner/set", "Write it as hf://datasets/OWNER/NAME"),
        ("hf://datasets/set", "Write it as hf://datasets/OWNER/NAME"),
        ("hf://datasets/owner/*", "Write it as hf://datasets/OWNER/NAME"),
    ],
)
def test_wrong_urls(hub, url, message):
    hub.commit({"a.csv": rows("csv", 1)})
    with pytest.raises(tfr.TfrError, match=message):
        tfr.convert(url, to_path="out")


def test_a_refusal_by_the_cdn_shows_no_signature(hub):
    hub.commit({"a.csv": rows("csv", 1)})
    hub.fail(403, kind="download", forever=True)
    with pytest.raises(tfr.StorageError, match="HTTP 403") as raised:
        tfr.convert(URL, to_path="out")
    assert SIGNATURE not in "".join(traceback.format_exception(raised.value))


def test_shards_on_the_hub_can_be_read(hub):
    tfr.write({"y": [1, 2, 3]}, "out")
    hub.commit({f"v1/{path}": content for path, content in snapshot().items()})
    assert [list(batch["y"]) for batch in tfr.batches(f"{URL}/v1", 3)] == [[1, 2, 3]]
    assert tfr.verify(f"{URL}/v1").ok
