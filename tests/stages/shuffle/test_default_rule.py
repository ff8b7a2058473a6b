"""With no `group_by`, the source cells of the columns that are written pick a row's split."""

import pandas as pd
import pytest

import tfr
from tests.support.run import manifest, metadata
from tests.support.words import words

FRACTIONS = {"train": 0.5, "test": 0.5}
FRAME = pd.DataFrame({"id": range(400), "n": [n % 100 + 5 for n in range(400)], "t": "7"})
SKIPPED = {"name": "id", "feature_type": "int", "skip": True}


def numbers(split, folder="out"):
    return {int(float(n)) for n in tfr.read_dataframe(folder, split)["n"]}


def job(n=None, **splits):
    columns = [
        SKIPPED,
        {"name": "n", "feature_type": "int"} | (n or {}),
        {"name": "t", "feature_type": "str"},
    ]
    top = {"splits": {"fractions": FRACTIONS, **splits}}
    return metadata(FRAME.to_csv(index=False), columns, skip_header=True, top=top)


def test_every_form_has_the_same_splits_and_equal_records_share_one():
    assert tfr.convert(job(), only_convert=True).notes == ()
    train = numbers("train")
    assert (30 < len(train) < 70, train & numbers("test")) == (True, set())
    tfr.convert("input.csv", to_path="flag", split=FRACTIONS, column="id=int,skip")
    tfr.convert("flag/input.metadata.json", to_path="saved", only_convert=True)
    tfr.write(FRAME, "write", columns={"id": SKIPPED}, splits={"fractions": FRACTIONS})
    tfr.write(FRAME.drop(columns="id"), "without", split=FRACTIONS)
    assert [numbers("train", folder) for folder in ("flag", "saved", "write", "without")] == [train] * 4


@pytest.mark.parametrize(
    "keys",
    [
        {"feature_type": "float"},
        {"feature_type": "str"},
        {"default": 3},
        {"feature_type": "category", "values": list(map(str, range(105)))},
    ],
)
def test_another_type_moves_no_row(keys):
    tfr.convert(job(), only_convert=True)
    before = numbers("train")
    tfr.convert(job(keys), only_convert=True)
    assert numbers("train") == before


def test_a_star_still_hashes_the_skipped_columns():
    default = tfr.convert(job(), only_convert=True)
    assert tfr.convert(job(group_by="*"), only_convert=True).fingerprint != default.fingerprint
    assert len(numbers("train") & numbers("test")) > 50


def test_with_nothing_skipped_the_default_is_the_star_and_has_its_fingerprint():
    tfr.convert(job(group_by="*"), only_convert=True, column="id=int")
    assert tfr.convert(job(), only_convert=True, column="id=int").status == "unchanged"
    assert manifest()["rules"] == 2


def test_a_completion_counts_as_written():
    column = words(completion="n", outputs={"input_ids": "ids"})
    tfr.write(FRAME, "out", columns=[SKIPPED, column], split=FRACTIONS)
    train, test = ({tuple(ids) for ids in tfr.read_dataframe("out", split)["ids"]} for split in FRACTIONS)
    assert (30 < len(train) < 70, train & test) == (True, set())


def test_appends_split_as_one_conversion_does():
    tfr.convert(job(), only_convert=True, to_path="whole")
    for part in (FRAME[:50], FRAME[50:]):
        part.to_csv(path := f"{len(part)}.csv", index=False)
        tfr.convert(path, to_path="out", append=True, split=FRACTIONS, column="id=int,skip")
    assert (numbers("train"), numbers("test")) == (numbers("train", "whole"), numbers("test", "whole"))
