import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import tfr
from tests.support.run import cli, metadata

FRACTIONS = [
    {"train": 0.9, "test": 0.1},
    {"test": 0.05, "a": 0.3333333, "b": 0.2, "c": 0.01, "train": 0.4066667},
    {"train": 1},
]


@pytest.fixture(autouse=True)
def _many_tasks(monkeypatch):
    monkeypatch.setattr("tfr.stages.counting.strata._TASK_BYTES", 500)


def by_split(fractions, folder="out"):
    present = tfr.convert("m.json", only_convert=True).splits if folder == "out" else fractions
    return {name: tfr.read_dataframe(folder, name) for name in fractions if name in present}


def assert_within_a_row(splits, fractions, column="y"):
    counts = {name: Counter(map(str, frame[column])) for name, frame in splits.items()}
    for label, size in sum(counts.values(), Counter()).items():
        for name, share in fractions.items():
            assert abs(counts.get(name, Counter())[label] - size * share) < 1, (label, name)


def job(labels, fractions, kind="int", **splits):
    content = "".join(f"{n},{label}\n" for n, label in enumerate(labels))
    metadata(content, f"n:int y:{kind}", top={"splits": {"fractions": fractions, "stratify": "y", **splits}})


@pytest.mark.parametrize("fractions", FRACTIONS)
@pytest.mark.parametrize("order", [list, sorted])
def test_each_class_gets_its_share_of_its_good_rows(fractions, order):
    chance = random.Random(0)
    labels = [
        chance.choice(["bad", "", "7.0", *[str(int(chance.paretovariate(0.5)))] * 9]) for _ in range(3000)
    ]
    job(order(labels), fractions)
    splits = by_split(fractions)
    assert sum(map(len, splits.values())) == 3000 - labels.count("bad")
    assert_within_a_row(splits, fractions)


def test_the_rows_are_drawn_at_random_by_the_seed():
    drawn = []
    for seed in (0, 1):
        job(["a", " a"] * 1000, FRACTIONS[0], "str", seed=seed)
        drawn.append(set(by_split(FRACTIONS[0])["test"]["n"]))
    assert (len(drawn[0]), len(drawn[1])) == (200, 200)
    assert len(drawn[0] & drawn[1]) < 40
    assert min(Counter(n // 500 for n in drawn[0]).values()) > 30


@pytest.mark.parametrize(("size", "tested"), [(5, range(195, 206)), (1, [0])])
def test_small_classes_add_up_to_the_fractions_and_all_are_trained_on(size, tested):
    job([*range(2000 // size)] * size, FRACTIONS[0])
    splits = by_split(FRACTIONS[0])
    assert len(splits.get("test", ())) in tested
    assert splits["train"]["y"].nunique() == 2000 // size


def test_classes_of_any_bytes_and_a_tie_that_train_wins():
    splits = {"fractions": {"test": 0.5, "train": 0.5}, "stratify": "y"}
    assert tfr.write([{"y": bytes([n])} for n in range(200, 210)], "out", splits=splits).splits == {
        "train": 10
    }


def test_fit_counts_just_the_rows_that_train_gets():
    job([n % 3 for n in range(500)], FRACTIONS[0])
    tfr.convert("m.json", only_convert=True, column="n=category,fit,unknown=?")
    train, test = (tfr.read_dataframe("out", split)["n"] for split in ("train", "test"))
    assert (set(test), len(train)) == ({"?"}, 500 - len(test))
    assert sorted(tfr.vocabulary("out", "n")) == sorted(["?", *train])


@pytest.mark.parametrize("form", ["file", "write", "write_dataframe", "records"])
def test_equal_rows_stay_together(form):
    chance = random.Random(0)
    rows = [{"n": n, "y": n % 4} for n in range(1000) for _ in range(chance.choice([1, 1, 2, 5]))]
    chance.shuffle(rows)
    options = {"to_path": "out", "split": "train=0.8,test=0.2", "stratify": "y"}
    if form == "file":
        pd.DataFrame(rows).to_csv("a.csv", index_label="id")
        tfr.convert("a.csv", column="id=int,skip", **options)
    elif form == "records":
        tfr.write(rows, "first")
        tfr.convert("first", **options)
    else:
        getattr(tfr, form)(pd.DataFrame(rows), **options)
    train, test = (tfr.read_dataframe("out", split) for split in ("train", "test"))
    assert (len(train) + len(test), set(train["n"]) & set(test["n"])) == (len(rows), set())
    for label, size in Counter(row["y"] for row in rows).items():
        assert abs((test["y"] == label).sum() - 0.2 * size) < 3  # half of the five equal rows, and rounding


def test_a_class_of_equal_rows_is_trained_on():
    rows = [{"n": n % 50, "y": n % 50} for n in range(1000)]
    assert tfr.write(rows, "out", split="train=0.4,a=0.3,b=0.3", stratify="y").splits == {"train": 1000}


@pytest.mark.parametrize("fractions", FRACTIONS)
def test_rounded_hashes_keep_the_shares_whatever_the_order_of_the_rows(fractions, monkeypatch):
    monkeypatch.setattr("tfr.stages.counting.strata._MAX_COUNTS", 8000)
    monkeypatch.setattr("tfr.stages.counting.strata._TASK_BYTES", 10_000)
    found = []
    for order in (list, reversed):
        content = "".join(f"{n},{n % 2}\n" for n in order(range(40_000)))
        metadata(
            content,
            "n:int y:int",
            batch_size=10**5,
            top={"splits": {"fractions": fractions, "stratify": "y"}},
        )
        assert_within_a_row(splits := by_split(fractions), fractions)
        found.append({name: set(frame["n"]) for name, frame in splits.items()})
    assert found[0] == found[1]


def test_the_flag_and_dataframes():
    frame, fractions = pd.DataFrame({"n": range(600), "y": ["a", "b", "b", None] * 150}), FRACTIONS[0]
    frame.to_csv("a.csv", index=False)
    cli("a.csv", "-o", "flag", "--split", "train=0.9,test=0.1", "--stratify", "y")
    assert '"group_by"' not in Path("flag/a.metadata.json").read_text()
    results = [
        write(frame, write.__name__, splits={"fractions": fractions, "stratify": "y"})
        for write in (tfr.write, tfr.write_dataframe)
    ]
    assert [result.notes for result in results] == [(), ()]
    for folder in ("flag", "write", "write_dataframe"):
        assert_within_a_row(by_split(fractions, folder), fractions)


def test_what_can_not_be_stratified(monkeypatch):
    job(range(50), FRACTIONS[0], group_by="n")
    with pytest.raises(tfr.UsageError, match="exclude each other"):
        by_split({})
    with pytest.raises(tfr.UsageError, match="Add --split"):
        tfr.convert(metadata("a,1\n"), stratify="y")
    monkeypatch.setattr("tfr.stages.counting.strata.MAX_CLASSES", 10)
    job(range(50), FRACTIONS[0])
    with pytest.raises(tfr.InputError, match="more than 10 classes"):
        by_split({})
