"""`--for`: each trainer reads the dataset with the lines that were printed."""

import importlib.util
import json
from pathlib import Path

import pytest

import tfr
from tests.support.offline import NO_BUCKETS, run_offline
from tests.support.run import cli, manifest, rejects, snapshot
from tests.support.words import words

ROWS = [(n, f"row {n}") for n in range(2500)]
FOLDER = "my [own] data's"


@pytest.fixture(autouse=True)
def _input():
    Path("data.csv").write_text("id,text\n" + "".join(f"{n},{text}\n" for n, text in ROWS))


def printed(trainer, *flags):
    out = cli("data.csv", "-o", FOLDER, "--num-shards", 12, "--for", trainer, *flags).stdout
    return out.partition("To read it:\n")[2]


@pytest.mark.parametrize("compression", ["ZSTD", "NONE"])
def test_grain_reads_every_row_in_order(compression):
    script = """
from tfrecord.example_pb2 import Example
rows = (Example.FromString(source[n]).features.feature for n in range(len(source)))
result = [(row["id"].int64_list.value[0], row["text"].bytes_list.value[0].decode()) for row in rows]
"""
    assert run_offline(printed("grain", "-c", compression) + script) == ROWS


def test_tfds_reads_every_row():
    script = 'result = sorted((int(row["id"]), row["text"].decode()) for row in tfds.as_numpy(rows))'
    assert run_offline(NO_BUCKETS + printed("tfds") + script) == ROWS


def test_tfds_makes_a_data_source_of_arrayrecord():
    cli("data.csv", "-o", "out", "--tfds", "--format", "arrayrecord", "--num-shards", 3)
    script = """
import tensorflow_datasets as tfds
source = tfds.builder_from_directory("out").as_data_source(split="train")
result = [(int(row["id"]), row["text"].decode()) for row in source]
"""
    assert run_offline(NO_BUCKETS + script) == ROWS


@pytest.mark.skipif(
    not (importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")),
    reason="DALI is over a gigabyte: pip install nvidia-dali-cuda120",
)
def test_dali_reads_every_row():
    script = f"""
from nvidia.dali import pipeline_def
make = pipeline_def(lambda: tuple(read_row()[name] for name in ("id", "text")))
numbers, texts = make(batch_size={len(ROWS)}, num_threads=1, device_id=None).run()
result = [(int(numbers.at(n)), texts.at(n).tobytes().decode()) for n in range(len(numbers))]
"""
    assert run_offline(printed("dali") + script) == ROWS


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [
        ("grain", "--format arrayrecord"),
        ("tfds", "--tfds -c NONE"),
        ("tfds", "--tfds"),
        ("dali", "--index -c NONE"),
    ],
)
def test_a_trainer_stands_for_some_flags(trainer, flags):
    cli("data.csv", "-o", "out", "--for", trainer)
    assert json.loads(cli("data.csv", "-o", "out", "--json", *flags.split()).stdout)["status"] == "unchanged"


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("grain --format tfrecord", "Grain has random access only to ArrayRecord"),
        ("maxtext --format tfrecord", "Pass --format arrayrecord, or drop --for maxtext"),
        ("maxtext -c gzip", "ArrayRecord has no compression GZIP"),
        ("tfds -c gzip", "uncompressed"),
        ("tfds --format arrayrecord", "TFRecords"),
        ("tfds --append", "--for tfds"),
        ("dali -c zlib", "uncompressed"),
        ("dali --no-index", "have an index"),
        ("maxtext --column text=tokens,tokenizer=words,length=8,pack=whole", "across the borders"),
        ("maxtext --column text=tokens,tokenizer=words,length=8", "takes padding for text"),
        ("maxtext --column text=tokens,tokenizer=words,completion=id", "learn the prompts"),
        ("maxtext --column text=str,skip", "one column of text or token ids"),
        ("jax", "'grain', 'maxtext'"),
    ],
)
def test_a_contradiction_is_refused_with_the_reason(flags, reason):
    words()
    assert reason in cli("data.csv", "-o", "out", "--for", *flags.split(), code=2).stderr
    assert snapshot().keys() <= {"data.metadata.json"}


def test_packed_shards_are_refused_as_the_input_of_maxtext():
    words()
    packed = "text=tokens,tokenizer=words,length=8,pack=concat"
    cli("data.csv", "-o", "packed", "--column", packed, "--column", "id=int,skip")
    for _ in range(2):
        assert "one document" in cli("packed", "-o", "out", "--for", "maxtext", code=2).stderr
        for path in Path("packed").glob("*.json"):  # as another tool's
            path.unlink()


def test_ids_that_were_packed_elsewhere_are_refused_for_maxtext():
    with pytest.raises(tfr.UsageError, match="are packed"):
        tfr.write([{"input_ids": [5, 6, 7], "segment_ids": [1, 1, 2]}], "out", for_="maxtext")


def test_the_document_of_another_tools_shards_can_be_named():
    cli("data.csv", "-o", "theirs")
    for path in Path("theirs").glob("*.json"):
        path.unlink()
    arguments = ["theirs", "-o", "out", "--for", "maxtext"]
    assert "--column text=str,source=FEATURE" in cli(*arguments, code=2).stderr
    assert "tokenize_train_data=true" in cli(*arguments, "--column", "text=str,source=text").stdout
    assert tfr.read_arrow("out").read_all()["text"].to_pylist() == [text for _, text in ROWS]


def test_a_row_without_a_document_is_bad_for_maxtext():
    rows = [{"text": "a", "n": 1}, {"text": None, "n": 2}, {"text": "b", "n": None}]
    result = tfr.write(rows, "out", for_="maxtext", max_error=1)
    assert (result.rows, ["MaxText" in own["reason"] for own in rejects()]) == (2, [True])
    tfr.write(rows, "plain")
    assert (
        "MaxText stops at a record without 'text'"
        in cli("plain", "-o", "new", "--for", "maxtext", code=1).stderr
    )


def test_the_lines_name_the_bucket_and_come_again_with_a_rerun(cloud):
    arguments = ["data.csv", "-o", "out", "--for", "maxtext", "--split", "train=0.9,validation=0.1", "--json"]
    first, again = (json.loads(cli(*arguments, "--destination", f"{cloud.url}/set").stdout) for _ in range(2))
    assert (again["status"], again["trainer"]) == ("unchanged", first["trainer"])
    assert f"grain_eval_files='{cloud.url}/set/data-validation.array_record-*'" in first["trainer"]


def test_the_saved_metadata_keeps_the_trainer():
    cli("data.csv", "-o", "out", "--for", "grain")
    before = manifest()
    assert "ArrayRecordDataSource" in cli("out/data.metadata.json", "--only-convert").stdout
    assert manifest() == before
