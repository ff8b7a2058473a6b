"""Run the code of the training guide, and let other people's readers judge the converter's output."""

import importlib.util
import shlex
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfr
from benchmarks.planning import synthetic_table
from tests.support.offline import NO_BUCKETS, NO_TENSORFLOW, TORCH, needs_torch, run_offline
from tests.support.pages import block_with, copy_examples
from tests.support.run import cli, manifest, metadata, read_rows
from tests.support.shards import ID, ids, publish
from tfr.dataset.manifest import parse_manifest
from tfr.dataset.tfds import check_tfds, tfds_files
from tfr.features import Feature
from tfr.metadata.model import Convert
from tfr.pipeline.plan import Plan

GUIDE, TRAINERS = "docs/guides/training.md", "docs/reference/trainers.md"


def convert_flowers(page=GUIDE):
    copy_examples()
    cli(*shlex.split(block_with(page, "flowers.csv"))[1:])
    assert "Warning" not in cli("inspect", "out/flowers").stdout


def test_from_a_csv_to_a_trained_model():
    convert_flowers()
    keras.utils.set_random_seed(0)
    page = {"strategy": tf.distribute.MirroredStrategy(["CPU:0"])}
    exec(block_with(GUIDE, "model.evaluate"), page)
    assert page["accuracy"] > 0.9
    exec(block_with(GUIDE, "strategy.scope"), page)
    assert page["history"].history["loss"][1] < page["history"].history["loss"][0]


def train_rows():
    return sorted((row["length"], row["species"]) for row in read_rows("out/flowers", "flowers", "train"))


def test_a_jax_step_learns_and_resumes():
    convert_flowers()
    script = block_with(GUIDE, "jax.jit") + NO_TENSORFLOW
    learnt = (
        script
        + """
(test,) = tfr.batches("out/flowers", 1000, split="test")
result = float(loss_of(weights, test)), batches.get_state()["position"]["batches"]
"""
    )
    loss, steps = run_offline(learnt)
    assert (loss < 0.2, steps) == (True, len(train_rows()) * 5 // 32)
    assert not run_offline(script + "result = bool(weights.any())")  # no batch is left


def test_grain_shuffles_all_rows_and_resumes():
    convert_flowers()
    script = """
pairs = lambda batches: [p for b in batches for p in zip(b["length"].tolist(), b["species"].tolist())]
rest = pairs(iterator)
iterator.set_state(position)
result = pairs([first]), rest, pairs(iterator)
"""
    first, rest, again = run_offline(block_with(GUIDE, "grain.MapDataset") + NO_TENSORFLOW + script)
    assert (sorted(first + rest), again) == (train_rows(), rest)
    assert first != [
        (row["length"], row["species"]) for row in read_rows("out/flowers", "flowers", "train")[:32]
    ]


def test_grains_own_reader_needs_uncompressed_shards():
    plain, packed = (str(publish([ids(99)], compression=kind)[0]) for kind in ("NONE", "GZIP"))
    script = f"""
from grain.experimental import TFRecordIterDataset
result = [len(list(TFRecordIterDataset({plain!r})))]
try:
    result += TFRecordIterDataset({packed!r})
except (ValueError, MemoryError, OverflowError):
    result.append("failed")
"""
    assert run_offline(script) == [99, "failed"]


@needs_torch
def test_the_pytorch_examples_give_each_row_once_with_any_workers():
    convert_flowers()
    examples = [
        block_with(GUIDE, text) for text in ("for epoch in", "StatefulDataLoader", "DataLoader(tfr.source")
    ]
    script = f"""
stream, resuming, source = {examples}
pairs = lambda batch: zip(batch["length"].tolist(), batch["species"].tolist())
result = []
for workers in ("num_workers=0", "num_workers=2", "num_workers=2, persistent_workers=True"):
    assert all("num_workers=2" in code for code in (stream, resuming, source))
    rows = []
    page = {{"train": lambda batch: rows.extend(pairs(batch))}}
    for example in (stream, resuming, source):
        exec(example.replace("num_workers=2", workers), page)
    result.append(rows + [pair for _ in range(2) for batch in page["loader"] for pair in pairs(batch)])
"""
    expected = train_rows()
    for rows in run_offline(TORCH + script + NO_TENSORFLOW):
        epochs = [tuple(rows[start : start + len(expected)]) for start in range(0, len(rows), len(expected))]
        assert [sorted(epoch) for epoch in epochs] == [expected] * 6
        assert len(set(epochs)) == 6


def test_a_request_is_prepared():
    convert_flowers()
    exec(block_with(GUIDE, "tfr.transform"), page := {})
    assert page["batch"] == {"length": np.float32([1.4]), "width": np.float32([0.2])}


def test_tfds_reads_the_output():
    convert_flowers(TRAINERS)
    columns = [
        {"name": "a/n", "feature_type": "int"},
        {"name": "x", "feature_type": "float"},
        {"name": "yes", "feature_type": "bool"},
        {"name": "text", "feature_type": "str"},
        {"name": "raw", "feature_type": "bytes"},
        {"name": "pair", "feature_type": "float_list", "length": 2},
        {"name": "list", "feature_type": "int_list"},
    ]
    content = "1,0.5,y,한글,r,1 2,3 4 5\nbad,,,,,,\n,,n,,,3 4,\n"  # the second shard has no rows
    path = metadata(content, columns, name="2024-a.b", batch_size=1)
    tfr.convert(path, to_path="other", only_convert=True, compression_type="NONE", tfds=True)
    script = """
plain = lambda rows: [{name: getattr(v, "tolist", lambda: v)() for name, v in row.items()} for row in rows]
other = tfds.builder_from_directory("other").as_dataset(split="train")
result = plain(tfds.as_numpy(rows)), builder.info.features["species"].names, plain(tfds.as_numpy(other))
"""
    flowers, names, other = run_offline(NO_BUCKETS + block_with(TRAINERS, "builder_from_directory") + script)
    expected = read_rows("out/flowers", "flowers", "train")
    assert sorted(sorted(row.items()) for row in flowers) == sorted(sorted(row.items()) for row in expected)
    assert names == ["setosa", "versicolor", "virginica"]
    least = np.finfo("float32").min
    assert other == [
        {
            "a/n": 1,
            "x": 0.5,
            "yes": True,
            "text": "한글".encode(),
            "raw": b"r",
            "pair": [1, 2],
            "list": [3, 4, 5],
        },
        {"a/n": -(2**63), "x": least, "yes": False, "text": b"", "raw": b"", "pair": [3, 4], "list": []},
    ]


def test_shards_have_the_names_that_tfds_looks_for():
    def names(count, tfds):
        convert = Convert(to_path="out", compression_type="NONE", tfds=tfds)
        return Plan("data", convert, {None: synthetic_table(1)}, {None: np.arange(count + 1)}).paths[:count]

    publish([ids(1)], compression="NONE")
    listed = parse_manifest(Path("out/data.manifest.json").read_bytes(), "it")
    for file, content in tfds_files(listed).items():
        Path("out", file).write_bytes(content)
    script = """
import tensorflow_datasets as tfds
template = tfds.builder_from_directory("out").info.splits["train"].filename_template
result = [template.sharded_filenames(count) for count in (99_999, 100_000)]
"""
    assert run_offline(NO_BUCKETS + script) == [names(99_999, True), names(100_000, True)]
    assert names(100_000, False)[0] == "data.tfrecord-00000-of-100000"


@pytest.mark.parametrize(
    ("name", "splits", "features"),
    [("a{b}", [], [ID]), ("a", ["all"], [ID]), ("a", ["v1.0"], [ID]), ("a", ["_"], [ID]), ("a", [], [])],
)
def test_what_tfds_can_not_read_is_refused(name, splits, features):
    with pytest.raises(tfr.UsageError, match="--tfds"):
        check_tfds(name, splits, features)


def test_tfds_is_told_of_no_empty_split():
    publish({"full": [ids(1)], "void": [[]]}, [ID, Feature("x", "int", "int64", ())], compression="NONE")
    info = tfds_files(parse_manifest(Path("out/data.manifest.json").read_bytes(), "it"))["dataset_info.json"]
    assert (b"full" in info, b"void" in info) == (True, False)


def test_the_tfrecord_package_reads_the_output_by_its_index():
    path = metadata("".join(f"{'x' * n},{n}\n" for n in range(1, 26)), batch_size=10)
    tfr.convert(path, only_convert=True, compression_type="NONE", index=True)
    shards = [shard["path"] for shard in manifest()["shards"]]
    script = f"""
from tfrecord.reader import tfrecord_loader
from tfrecord.tools.tfrecord2idx import create_index

result = []
for shard in {shards}:
    create_index(f"out/{{shard}}", f"{{shard}}.idx")
    for worker in range(2):  # each seeks to its half
        rows = tfrecord_loader(f"out/{{shard}}", f"out/index/{{shard}}.idx", shard=(worker, 2))
        result += [int(row["y"][0]) for row in rows]
"""
    assert run_offline(script) == list(range(1, 26))
    for shard in shards:
        assert Path(f"out/index/{shard}.idx").read_text() == Path(f"{shard}.idx").read_text()


@pytest.mark.skipif(
    not (importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")),
    reason="DALI is over a gigabyte: pip install nvidia-dali-cuda120",
)
def test_dali_reads_the_output():
    convert_flowers(TRAINERS)
    expected = [(row["length"], row["species"]) for row in read_rows("out/flowers", "flowers", "train")]
    script = f"""
result = []
while len(result) < {len(expected)}:
    result += zip(lengths.as_array().tolist(), species.as_array().tolist())
    lengths, species = pipeline.run()
"""
    assert run_offline(block_with(TRAINERS, "pipeline_def") + script)[: len(expected)] == expected


def test_tfds_restores_arrays_and_float64():
    data = {
        "image": np.arange(12, dtype="u1").reshape(2, 3, 2),
        "ids": np.array([[2**64 - 1], [1]], "u8"),
        "time": np.array([1700000007.25, 0.1]),
    }
    tfr.write(data, "out", tfds=True, compression_type="NONE")
    script = """
import tensorflow_datasets as tfds
result = list(tfds.as_numpy(tfds.builder_from_directory("out").as_dataset(split="train").batch(2)))
"""
    [batch] = run_offline(NO_BUCKETS + script)
    for name, array in data.items():
        np.testing.assert_array_equal(batch[name], array, strict=True)
    tfr.write([{"time": 1700000007.25}, {"time": None}], "out", tfds=True, compression_type="NONE")
    rows = run_offline(NO_BUCKETS + script.replace(".batch(2)", ""))
    assert [row["time"].tolist() for row in rows] == [[1700000007.25], []]
