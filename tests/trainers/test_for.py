"""`--for`: each trainer reads the dataset with the lines that were printed."""

import importlib.util
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.support.offline import NO_BUCKETS, run_offline
from tests.support.run import cli, manifest, rejects, snapshot
from tests.support.words import words

ROWS = [(n, f"row {n}") for n in range(2500)]
FOLDER = "my [new] data's"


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
        ("maxtext --column text=tokens,tokenizer=words,length=8", "treat padding as text"),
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


def test_a_column_of_packed_shards_is_refused_too():
    words()
    cli("data.csv", "-o", "padded", "--column", "text=tokens,tokenizer=words,length=8")
    column = "input_ids=int_list,source=text/input_ids"
    assert (
        "has 8 numbers" in cli("padded", "-o", "out", "--for", "maxtext", "--column", column, code=2).stderr
    )


def test_an_array_of_ids_is_refused_for_maxtext():
    with pytest.raises(tfr.UsageError, match="has 8 numbers"):
        tfr.write({"input_ids": np.ones((4, 8), int)}, "out", for_="maxtext")


@pytest.mark.parametrize(
    ("name", "mask"), [("attention_mask", [1, 1, 0]), ("segment_ids", [1, 1, 2]), ("loss_mask", [0, 1, 1])]
)
def test_a_mask_that_is_not_all_ones_makes_a_bad_row_for_maxtext(name, mask):
    rows = [{"input_ids": [5, 6], name: [1, 1]}, {"input_ids": [7, 8, 9], name: mask}] * 2
    assert tfr.write(rows, "out", for_="maxtext", max_error=2).rows == 2
    assert [(reject["line"], reject["column"]) for reject in rejects()] == [(2, name), (4, name)]
    tfr.write(rows, "plain")
    arguments = ["plain", "-o", "new", "--for", "maxtext"]
    remedy = cli(*arguments, code=2).stderr.partition("pass ")[2].strip(".\n").split()
    assert "not all ones" in cli(*arguments, *remedy, code=1).stderr


@pytest.mark.parametrize("name", ["input_ids", "attention_mask"])
def test_ids_that_were_guessed_as_text_are_not_tokenised(name):
    Path("ids.jsonl").write_text(json.dumps({"input_ids": [5, 6], name: "1 1"}) + "\n")
    arguments = ["ids.jsonl", "-o", "out", "--for", "maxtext"]
    assert f"Pass --column {name}=int_list" in cli(*arguments, code=2).stderr
    assert "tokenize_train_data=false" in cli(*arguments, "--column", f"{name}=int_list").stdout


def test_a_text_beside_a_list_of_integers_has_to_be_named():
    with pytest.raises(tfr.UsageError, match="several: 'url', 'tokens'"):
        tfr.write([{"url": "a", "tokens": [5, 6]}], "out", for_="maxtext")
    result = tfr.write([{"n": 1, "tokens": [5, 6]}], "out", for_="maxtext")
    assert """train_data_columns='["tokens"]'""" in result.trainer


@pytest.mark.parametrize(
    ("splits", "train", "evaluation"),
    [
        ("test=0.2,training=0.8", "training", "test"),
        ("Test=0.2,dev=0.2,Train=0.6", "Train", "dev"),
        ("validation=0.2,fit=0.8", "fit", "validation"),
        ("extra=0.2,train=0.8", "train", None),
        ("train=0.0000001,testing=0.9999999", None, "testing"),
    ],
)
def test_no_trainer_is_pointed_at_held_out_rows(splits, train, evaluation):
    keys = printed("maxtext", "--split", splits)
    found = dict(re.findall(r"grain_(\w+)_files=.*data-(\w+)\.array", keys))
    assert (found.get("train"), found.get("eval")) == (train, evaluation)
    code = printed("grain", "--split", splits)
    assert f"data-{train or evaluation}." in code
    assert code.startswith("# No rows are for training") == (not train)


def test_only_a_dataset_for_the_trainer_is_uploaded_for_it(cloud):
    upload = ["out/data.metadata.json", "--only-upload", "--destination", cloud.url, "--for", "maxtext"]
    cli("data.csv", "-o", "out", "--for", "grain")
    assert "not written for MaxText" in cli(*upload, code=2).stderr
    cli("data.csv", "-o", "out", "--for", "maxtext")
    assert f"grain_train_files='{cloud.url}/data.array_record-*'" in cli(*upload).stdout


def test_a_dry_run_counts_the_padding_of_arrayrecord():
    arguments = ["data.csv", "-o", "out", "--for", "grain", "--num-shards", 2, "--json"]
    planned, written = (json.loads(cli(*arguments, *flags).stdout)["bytes"] for flags in (["--dry-run"], []))
    assert planned == pytest.approx(written, rel=0.3)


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
    assert (result.rows, ["MaxText" in reject["reason"] for reject in rejects()]) == (2, [True])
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


@pytest.mark.parametrize("key", ["for", "for_"])
def test_both_spellings_of_the_option_name_the_flag(key):
    Path("a.csv").write_text("y\n1\n")
    wanted = r"^--for \(for\) has the unknown value 'no'"
    with pytest.raises(tfr.UsageError, match=wanted):
        tfr.convert("a.csv", to_path="out", **{key: "no"})
    with pytest.raises(tfr.UsageError, match=wanted):
        tfr.write([{"y": 1}], "out", **{key: "no"})
