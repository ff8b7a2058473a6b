import json
import random
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, convert, manifest, metadata, read_rows
from tests.support.words import EOS, PAD, spelled, words

NAMES = {part: part for part in ("input_ids", "segment_ids", "positions")}


def documents(count, longest, seed=0):
    chance = random.Random(seed)
    return [chance.choices(range(5, 999), k=chance.randrange(1, longest)) for _ in range(count)]


def packed(docs, options=None, **keys):
    content = "".join(f"{spelled(document)}\n" for document in docs)
    return convert(content, [words(**{"eos": True, "outputs": NAMES} | keys)], options=options)


def segments(records, part="input_ids"):
    """Each segment's values, after a check of the record's layout."""
    for record in records:
        runs = [(number, len(list(same))) for number, same in groupby(record["segment_ids"])]
        padding = runs.pop()[1] if runs[-1][0] == 0 else 0
        assert [number for number, _ in runs] == list(range(1, len(runs) + 1)) != []
        assert record["positions"] == [n for _, size in runs for n in range(size)] + [0] * padding
        values = iter(record[part])
        yield from ([next(values) for _ in range(size)] for _, size in runs)
        assert list(values) == [PAD] * padding


@pytest.mark.usefixtures("small_bundles")
@pytest.mark.parametrize(("length", "longest"), [(2, 9), (16, 100), (64, 9), (100_000, 9)])
def test_concat_gives_back_every_document_in_order(length, longest):
    docs = documents(20_000 // longest, longest)
    records = packed(docs, pack="concat", length=length)
    stream = [token for document in docs for token in (*document, EOS)]
    pieces = list(segments(records))
    assert [token for piece in pieces for token in piece] == stream
    assert not any(EOS in piece[:-1] for piece in pieces)
    assert {len(record["input_ids"]) for record in records} == {length}
    listed = manifest()
    assert (listed["rows"], listed["source_rows"]) == (len(records), len(docs))
    padding = length * len(records) - len(stream)
    assert listed["tokens"] == {"t": {"real": len(stream), "padding": padding, "cut": 0}}
    assert padding < 4 * length  # a record for each bundle


@pytest.mark.usefixtures("small_bundles")
@pytest.mark.parametrize(("length", "longest", "fill"), [(64, 30, 0.97), (32, 40, 0.9), (2, 3, 1)])
def test_whole_cuts_only_what_is_too_long(length, longest, fill):
    docs = documents(1000, longest)
    records = packed(docs, pack="whole", length=length)
    wanted = [[*document[: length - 1], EOS] for document in docs]
    assert sorted(segments(records)) == sorted(wanted)
    assert sum(map(len, wanted)) >= fill * length * len(records)
    assert manifest()["truncated"] == {"t": sum(len(document) >= length for document in docs)}
    assert manifest()["tokens"]["t"]["cut"] == sum(map(len, docs)) + len(docs) - sum(map(len, wanted))
    assert next(segments(records)) == wanted[0]  # and not the longest


@pytest.mark.parametrize("pack", ["concat", "whole"])
def test_the_mask_is_exactly_the_completions(pack):
    prompts, answers = documents(300, 12), documents(300, 6, seed=1)
    content = "".join(f"{spelled(p)},{spelled(a)}\n" for p, a in zip(prompts, answers, strict=True))
    column = words(completion="a", eos=True, pack=pack, length=32, outputs=NAMES | {"loss_mask": "mask"})
    records = convert(f"t,a\n{content}", [column], skip_header=True)
    pairs = (
        zip(*record, strict=True) for record in zip(segments(records), segments(records, "mask"), strict=True)
    )
    runs = [
        (mask, [token for token, _ in run])
        for mask, run in groupby((p for record in pairs for p in record), lambda p: p[1])
    ]
    found = [(prompt, answer) for (_, prompt), (_, answer) in zip(runs[::2], runs[1::2], strict=True)]
    assert sorted(found) == sorted((p, [*a, EOS]) for p, a in zip(prompts, answers, strict=True))


@pytest.mark.usefixtures("small_bundles")
def test_rows_are_split_before_packing_and_records_shuffled_after():
    docs, options = documents(1500, 12), {"split": "train=0.8,test=0.2"}
    packed(docs, options, length=32, outputs={"input_ids": "input_ids"})
    wanted = Counter(tuple(filter(None, row["input_ids"])) for row in read_rows(split="test"))
    in_order = packed(docs, options, length=32, pack="whole")
    assert Counter(map(tuple, segments(read_rows(split="test")))) == wanted
    shuffled = packed(docs, options | {"shuffle": True}, length=32, pack="whole")
    assert shuffled != in_order
    assert sorted(map(str, shuffled)) == sorted(map(str, in_order))


def test_rows_without_a_token_are_counted():
    column = words(pack="whole", length=4)
    result = tfr.convert(metadata('{"t": "5"}\n{"t": ""}\n{}\n', [column], file="a.jsonl"), only_convert=True)
    assert (result.rows, result.source_rows) == (1, 3)
    assert result.notes[-1].endswith("are in no record (`eos` would add one): 2.")
    with pytest.raises(tfr.InputError, match="No row has a token"):
        convert('{"t": ""}\n', [column], file="a.jsonl")
    with pytest.raises(tfr.InputError, match="'t'"):  # and no line of JSON is taken for a text
        convert('{"text": "5"}\n', [column], file="a.jsonl")


def test_a_dry_run_counts_the_padding_of_whole():
    metadata("5 6 7\n" * 1000, [words(pack="whole", length=5)])
    assert tfr.convert("m.json", only_convert=True, dry_run=True).rows == 1000


def test_other_columns_have_to_be_skipped_unless_they_were_inferred():
    words()
    with pytest.raises(tfr.UsageError, match="Give 'y' the key"):
        convert("5,1\n", [words(pack="whole", length=4), {"name": "y", "feature_type": "int"}])
    Path("a.jsonl").write_text('{"t": "5 6", "y": 1}\n' * 5000)
    arguments = ["a.jsonl", "-o", "out", "--column", "t=tokens,tokenizer=words,length=6,pack=concat,eos"]
    planned = json.loads(cli(*arguments, "--dry-run", "--json").stdout)
    assert (planned["rows"], planned["source_rows"]) == (2500, 5000)
    assert "Wrote 2,500 records, packed from 5,000 rows" in cli(*arguments).stdout
    assert list(tfr.feature_spec("out")) == ["t/input_ids", "t/segment_ids", "t/positions"]
