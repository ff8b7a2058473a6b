"""Released metadata gives the released dataset, and released calls still work.

fixtures/released.json holds what commit 473320f gave. Never change an entry.
"""

import hashlib
import inspect
import json
from pathlib import Path
from unittest.mock import ANY

import pandas as pd
import pytest

import tfr
from tests.support.run import ROOT, manifest, metadata, read_rows
from tfr.cli.main import main

RELEASED = json.loads(Path(ROOT, "tests/fixtures/released.json").read_text())
SIGNATURES = {path.rpartition(".")[2]: then for path, then in RELEASED["signatures"].items()}
FRACTIONS = {"fractions": {"train": 0.6, "test": 0.3, "dev": 0.1}}
JOBS = {
    "plain": {},
    "zlib": {"compression_type": "ZLIB", "compression_level": 6},
    "num_shards": {"batch_size": None, "num_shards": 3},
    "shard_size": {"batch_size": None, "shard_size": "100MB"},
    "default size": {"batch_size": None},
    "extras": {"compression_type": "NONE", "index": True, "tfds": True, "splits": FRACTIONS},
    "as init writes it": {"file_type": "csv", "delimiter": ",", "quoting": True, "encoding": "utf-8"},
    "spellings": {"decimal": ".", "thousands": ",", "null_values": ["NA", "-1"]},
    "two files": {"from_path": ["input.csv", "more.tsv"]},
    "shuffle": {"shuffle": True},
    "shuffle with a seed": {"shuffle": True, "seed": -7, "from_path": ["input.csv", "more.tsv"]},
    "fractions": {"splits": FRACTIONS},
    "fractions with a seed": {"splits": FRACTIONS | {"seed": 3}, "shuffle": True},
    "fractions, required": {"splits": FRACTIONS, "n": {"required": True}},
    "fractions, required and never missing": {"splits": FRACTIONS, "id": {"required": True}},
    "fractions, default": {"splits": FRACTIONS, "n": {"default": 5}, "text": {"default": "none"}},
    "group_by text": {"splits": FRACTIONS | {"group_by": "user"}},
    "group_by numbers": {"splits": FRACTIONS | {"group_by": ["n", "score"]}},
    "group_by a category and a time": {"splits": FRACTIONS | {"group_by": ["kind", "when"]}},
    "group_by an undeclared column": {"splits": FRACTIONS | {"group_by": "fold"}},
    "group_by, required": {"splits": FRACTIONS | {"group_by": "n"}, "n": {"required": True}},
    "group_by, default": {"splits": FRACTIONS | {"group_by": "n"}, "n": {"default": 5}},
    "split column": {"splits": {"column": "fold"}},
    "split files": {"from_path": None, "splits": {"files": {"train": "input.csv", "test": "more.tsv"}}},
}
DATAFRAME_JOBS = {
    "plain": {},
    "shuffle": {"shuffle": True},
    "split column": {"splits": {"column": "fold"}},
}


def table(start, stop):
    rows = [
        {
            "id": n,
            "user": f"u{n * 7 % 13}",
            "n": None if n % 5 == 0 else n * n % 11,
            "text": "" if n % 9 == 0 else f'"{n}", 안녕',
            "score": None if n % 7 == 0 else n % 8 / 4,
            "kind": "abc"[n % 3],
            "ids": f"[{n}, {n % 4}]",
            "when": f"2024-01-{n % 9 + 1:02}",
            "fold": "xy"[n % 4 // 3],
        }
        for n in range(start, stop)
    ]
    return pd.DataFrame(rows).astype({"n": "Int64"})


def dataset():
    """All that a user can tell of the dataset in out/, apart from how well it is compressed."""
    listed = manifest()
    splits = dict.fromkeys(shard["split"] for shard in listed["shards"])
    return {
        "fingerprint": listed["fingerprint"],
        "files": " ".join(
            file["path"] for file in listed["shards"] + listed["extras"] if "bad-rows" not in file["path"]
        ),
        "ids": {s or "": " ".join(str(row["id"]) for row in read_rows(split=s)) for s in splits},
        "records": hashlib.sha256(json.dumps(read_rows(), sort_keys=True).encode()).hexdigest()[:16],
    }


def converted(job):
    table(0, 60).to_csv("input.csv", index=False, lineterminator="\n")
    table(60, 80).to_csv("more.tsv", index=False, lineterminator="\n", sep="\t")
    types = {"id": "int", "user": "str", "n": "int", "text": "str", "score": "float", "kind": "category"}
    types |= {"ids": "int_list", "when": "timestamp"}
    keys = {"skip_header": True, "batch_size": 25, "kind": {"values": ["a", "b", "c"]}} | job
    columns = [{"name": name, "feature_type": kind} | keys.pop(name, {}) for name, kind in types.items()]
    tfr.convert(metadata(None, columns, top={"splits": keys.pop("splits", None)}, **keys), only_convert=True)
    return dataset()


def written(job):
    tfr.write_dataframe(table(0, 60), "out", batch_size=25, **job)
    return dataset()


def parameters(name):
    found = getattr(tfr, name)
    if isinstance(found, type) and issubclass(found, Exception):
        return [base.__name__ for base in found.__mro__]
    return [
        f"{p.kind.name} {p.name}" + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(found).parameters.values()
    ]


def flags(command):
    return [flag for option in main.get_command(None, command).params for flag in option.opts]


@pytest.mark.parametrize("name", JOBS)
def test_files(name, monkeypatch):
    if JOBS[name].get("splits", {}).keys() - {"seed"} == {"fractions"} or name == "group_by numbers":
        # The hash of the record, or of a float32, now picks a split only in datasets that were made so.
        monkeypatch.setattr("tfr.metadata.model.Metadata.rules", 1)
    assert converted(JOBS[name]) == RELEASED["files"][name]


@pytest.mark.parametrize("name", DATAFRAME_JOBS)
def test_dataframes(name):
    """The fingerprint is now that of `tfr.write`."""
    assert written(DATAFRAME_JOBS[name]) == RELEASED["dataframes"][name] | {"fingerprint": ANY}


@pytest.mark.parametrize("splits", [FRACTIONS, FRACTIONS | {"group_by": ["user", "score"]}])
def test_dataframes_that_are_now_split_as_by_write_keep_their_rows(splits):
    ids = written({"splits": splits})["ids"]
    assert sorted(map(int, " ".join(ids.values()).split())) == list(range(60))
    tfr.write(table(0, 60), "out", splits=splits)
    assert dataset()["ids"] == ids


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_only_gain_optional_parameters(name):
    then, now = SIGNATURES[name], parameters(name)
    added = [parameter for parameter in now if parameter not in then]
    assert [parameter for parameter in now if parameter in then] == then
    assert all("=" in parameter for parameter in added)
    by_position = [parameter for parameter in then if parameter.startswith("POSITIONAL")]
    assert now[: len(by_position)] == by_position


def test_names_and_flags_stay():
    assert all(getattr(tfr, name) and name in tfr.__all__ for name in RELEASED["exports"])
    for command, then in RELEASED["flags"].items():
        assert set(then) <= set(flags(command))


def test_events_are_exported():
    events = []
    tfr.convert(metadata("a;1\n"), only_convert=True, on_event=events.append)
    assert set(map(type, events)) == {tfr.Note, tfr.Began, tfr.Advanced}
