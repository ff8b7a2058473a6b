"""`pack` on ids and masks that were made elsewhere."""

import json
import random
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, convert, manifest, metadata, read_rows, rejects, snapshot

PADS = {"ids": 7, "labels": -100, "weights": 0.5}


def columns(**keys):
    kinds = {"ids": "int_list", "labels": "int_list", "weights": "float_list"}
    return [{"name": name, "feature_type": kinds[name], "pad": pad, **keys} for name, pad in PADS.items()]


def row(ids):
    return {"ids": ids, "labels": [-token for token in ids], "weights": [token / 4 for token in ids]}


def lines(rows):
    return "".join(json.dumps(fields) + "\n" for fields in rows)


def segments(records):
    for record in records:
        for number in range(1, max(record["segment_ids"]) + 1):
            indices = [n for n, segment in enumerate(record["segment_ids"]) if segment == number]
            assert [record["positions"][n] for n in indices] == list(range(len(indices)))
            yield {name: [record[name][n] for n in indices] for name in PADS}
        for n in (n for n, segment in enumerate(record["segment_ids"]) if not segment):
            assert {name: record[name][n] for name in PADS} == PADS


@pytest.mark.parametrize("pack", ["whole", "concat"])
def test_all_lists_of_a_row_stay_side_by_side(pack):
    chance = random.Random(0)
    rows = [row(chance.choices(range(10, 999), k=chance.randrange(1, 17))) for _ in range(500)]
    records = convert(lines(rows), columns(length=16, pack=pack), file="a.jsonl")
    found = list(segments(records))
    assert found == [row(document["ids"]) for document in found]
    if pack == "whole":
        assert sorted(document["ids"] for document in found) == sorted(document["ids"] for document in rows)
    else:
        assert [n for document in found for n in document["ids"]] == [
            n for document in rows for n in document["ids"]
        ]
    real = sum(len(document["ids"]) for document in rows)
    assert manifest()["tokens"] == {"ids": {"real": real, "padding": 16 * len(records) - real, "cut": 0}}
    assert manifest()["source_rows"] == 500
    assert {name: array.shape for name, array in next(tfr.batches("out", 2)).items()} == dict.fromkeys(
        [*PADS, "segment_ids", "positions"], (2, 16)
    )


@pytest.mark.parametrize("splits", [None, {"fractions": {"train": 0.5, "test": 0.5}, "stratify": "labels"}])
def test_lists_that_differ_or_do_not_fit_are_bad_rows(splits):
    rows = [row([1, 2]), row([3, 4]) | {"labels": [1]}, row([1] * 5), row([5]) | {"weights": None}, row([])]
    keys = {"file": "a.jsonl", "max_error": -1, "top": {"splits": splits}}
    assert list(segments(convert(lines(rows), columns(length=4, pack="whole"), **keys))) == [row([1, 2])]
    assert [reject["reason"].partition(".")[0] for reject in rejects()] == [
        "the list has 2 values, and 'labels' has 1",
        "the list has 5 values, and `length` is 4 (`truncate` would cut it)",
        "the list has 1 values, and 'weights' has 0",
    ]


@pytest.mark.parametrize(("side", "left"), [("start", [3, 4, 5]), ("end", [1, 2, 3])])
def test_truncate_cuts_all_alike(side, left):
    declared = columns(length=3, pack="whole", truncate=side)
    assert list(segments(convert(lines([row([1, 2, 3, 4, 5])]), declared, file="a.jsonl"))) == [row(left)]
    assert (manifest()["truncated"], manifest()["tokens"]["ids"]["cut"]) == ({"ids": 1}, 2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pad": None}, "`pack` needs `pad`"),
        ({"length": None, "pad": None}, "`pack` needs `length`"),
        ({"length": 5}, "Give 'weights' the same `pack`, `length` and `truncate`"),
        ({"pack": None}, "Give 'weights' the same"),
        ({"name": "positions"}, "Packing makes the feature 'positions'"),
        ({"pad": "x"}, "its `pad`"),
    ],
)
def test_keys_that_do_not_go_together(change, words):
    *first, last = columns(length=4, pack="whole")
    with pytest.raises(tfr.UsageError, match=words):
        tfr.convert(metadata(lines([row([1])]), [*first, last | change], file="a.jsonl"), only_convert=True)


def test_a_run_without_metadata_leaves_no_mask_out_unasked():
    Path("a.jsonl").write_text(lines([{"ids": [1, 2], "mask": [0, 1], "url": "x"}] * 3))
    command = ["a.jsonl", "-o", "out", "--column", "ids=int_list,length=4,pack=whole,pad=9"]
    assert "pass --column mask=int_list,skip" in cli(*command, code=2).stderr
    cli(*command, "--column", "mask=int_list,length=4,pack=whole,pad=0")
    assert [record["mask"] for record in read_rows(name="a")] == [[0, 1, 0, 1], [0, 1, 0, 0]]
    before = snapshot()
    Path("b.jsonl").write_text(lines([{"ids": [3], "mask": [1], "url": "x"}]))
    cli("b.jsonl", "-o", "out", "--append")
    assert read_rows(name="a")[-1]["ids"] == [3, 9, 9, 9]
    assert before.keys() < snapshot().keys()


def test_a_dataset_of_tokens_can_be_packed_later():
    tfr.write([row([1, 2]), row([3])], "first", only_convert=True)
    flags = [f"{c['name']}={c['feature_type']},length=3,pack=whole,pad={c['pad']}" for c in columns()]
    cli("first", "-o", "out", "--name", "data", *(word for flag in flags for word in ("--column", flag)))
    assert list(segments(read_rows())) == [row([1, 2]), row([3])]
