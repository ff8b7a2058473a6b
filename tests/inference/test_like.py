"""--like takes the columns, vocabularies and tokenizers of a dataset."""

import json
import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.run import ROOT, cli, manifest, metadata, read_rows
from tests.support.words import words

ROW = {"t/input_ids": [7, 8], "t/attention_mask": [1, 1], "t/token_type_ids": [0, 0], "price": 2.0}
NEW = {"label": "v2", "t": "7 8", "price": 2, "when": "02/01/2025"}


def model(size=3, **options):
    """Make `model`, remove all that it was made of, and return the record that NEW has to become."""
    rows = "".join(f"5 6,v{n},1.5,01/02/2025\n" for n in [*range(size), 2])
    Path("all.csv").write_text(f"t,label,price,when\n{rows}")
    columns = [
        f"t=tokens,tokenizer={words()['tokenizer']}",
        "label=category,fit,unknown=?",
        "when=timestamp,format=%d/%m/%Y",
    ]
    made = tfr.convert("all.csv", to_path="model", column=columns, split="train=1", **options)
    shutil.rmtree("words")
    return ROW | {"label": tfr.vocabulary(made.manifest, "label").index("v2"), "when": 1735776000_000000}


@pytest.mark.parametrize("size", [3, 1500])
@pytest.mark.parametrize("way", ["csv", "jsonl", "metadata", "init", "write"])
def test_every_way_in_gives_the_same_record_and_no_split(way, size):
    wanted = model(size)
    Path("new.csv").write_text(";".join(NEW) + "\n" + ";".join(map(str, NEW.values())))
    Path("new.jsonl").write_text(json.dumps(NEW))
    if way == "write":
        tfr.write([NEW], "out", like="model")
    elif way == "metadata":
        tfr.convert(
            metadata(None, "x:int", file="new.csv", skip_header=True), like="model", only_convert=True
        )
    elif way == "init":
        cli("init", "new.csv", "--like", "model", "--name", "data", "-o", "m.json")
        tfr.convert("m.json", only_convert=True)
    else:
        tfr.convert(f"new.{way}", to_path="out", name="data", like="model")
    assert (read_rows(), manifest()["shards"][0]["split"]) == ([wanted], None)
    assert manifest()["tokenizers"] == manifest("model", "all")["tokenizers"]
    assert len(tfr.read_dataframe(["model", "out"])) == size + 2  # so they are compatible
    shutil.rmtree("model")
    assert tfr.write([NEW | {"label": "unseen"}], "out", append=True).rows == 2


def test_from_a_bucket_and_with_a_column_changed(cloud):
    wanted = model(destination=f"{cloud.url}/set", delete_after_upload=True)
    Path("new.jsonl").write_text(json.dumps(NEW))
    cli("new.jsonl", "-o", "out", "--name", "data", "--like", f"{cloud.url}/set", "--column", "price=int")
    assert read_rows() == [wanted | {"price": 2}]
    assert [feature["dtype"] for feature in manifest()["features"] if feature["name"] == "price"] == ["int64"]


def test_a_damaged_tokenizer_is_named():
    model()
    [path] = Path("model").glob("*.tokenizer-*")
    path.write_text(path.read_text().replace('"7": 7', '"7": 9'))
    with pytest.raises(tfr.InputError, match=f"{path.name} is damaged"):
        tfr.write([NEW], "out", like="model")


def test_a_dataset_that_records_no_columns_gets_the_remedy():
    shutil.copytree(ROOT / "tests/fixtures/v1", ".", dirs_exist_ok=True)
    with pytest.raises(tfr.UsageError, match="run the command that made it once more"):
        tfr.convert("input.csv", to_path="out", like="dataset")
    tfr.convert("metadata.json", only_convert=True)
    assert tfr.convert("input.csv", to_path="out", like="dataset", max_error=1).rows == 3


def test_an_append_stops_if_its_dataset_is_not_like_the_other():
    model()
    Path("new.jsonl").write_text(json.dumps(NEW))
    for to_path, like in (("alike", "model"), ("guessed", None)):
        tfr.convert("new.jsonl", to_path=to_path, like=like, append=True)
    Path("more.jsonl").write_text(json.dumps(NEW | {"price": 3}))
    assert tfr.convert("more.jsonl", to_path="alike", like="model", append=True).rows == 2
    assert tfr.write([NEW | {"price": 4}], "alike", like="model", append=True).rows == 3
    with pytest.raises(tfr.UsageError, match="made with other settings"):
        tfr.convert("more.jsonl", to_path="guessed", like="model", append=True)
    with pytest.raises(tfr.UsageError, match="made with other settings"):
        tfr.write([NEW], "guessed", like="model", append=True)


def test_a_dataset_that_other_rules_tokenised_is_refused():
    with pytest.raises(tfr.UsageError, match="An earlier release tokenised"):
        tfr.write([NEW], "out", like=ROOT / "tests/fixtures/v2-first-rules/grown")
