"""`inspect --all`, the marks on sampled figures, and SequenceExample."""

import json
import statistics
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support.run import cli
from tests.support.shards import cut, ids, image, publish, sequence, write
from tfr.dataset.find import find_dataset
from tfr.reports.inspect.blocks import decoded_blocks
from tfr.reports.inspect.counts import ValueCounts
from tfr.reports.inspect.distribution import Distribution
from tfr.reports.inspect.html import as_page
from tfr.reports.inspect.inspection import inspect
from tfr.reports.inspect.text import as_text


def spread_of(blocks, dtype):
    distribution = Distribution()
    for block in blocks:
        distribution.add(np.array(block, dtype))
    return distribution.spread()


def test_the_mean_of_integers_is_exact_where_they_cancel():
    assert spread_of([[-(2**63), 2**63 - 1, 1000]], np.int64).mean == 333


def test_all_finds_what_the_sample_misses(monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.READ_BYTES", 20_000)
    monkeypatch.setattr("tfr.readers.windows.BLOCK_BYTES", 1)
    monkeypatch.setattr("tfr.readers.windows.READ_BLOCK_BYTES", 10_000)
    numbers = [n % 100 for n in range(9999)] + [30_131]
    rows = [{"n": n, "s": f"é{n % 3}"} for n in numbers]
    write("d/train-0.tfrec", rows[:7000], "GZIP")
    write("d/test-0.tfrec", [*rows[7000:], {"rare": image("PNG", 3, 2), "s": b"\xff"}], "GZIP")

    sampled = inspect(find_dataset("d"))
    assert [(f.name, f.type, f.sampled) for f in sampled.facts.features] == [
        ("n", "int", True),
        ("s", "str", True),
    ]
    figures = [
        line for line in as_text(sampled.facts).splitlines() if line.startswith("    ") and "tf." not in line
    ]
    assert len(figures) >= 6
    assert all(line.endswith("(sampled)") for line in figures)
    assert as_page(sampled).count("(sampled)") >= 5

    whole = inspect(find_dataset("d"), every_row=True)
    facts, (n, rare, s) = whole.facts, whole.facts.features
    assert (facts.rows, facts.rows_exact, facts.splits) == (10_001, True, {"test": 3001, "train": 7000})
    assert (n.range.min, n.range.max, n.missing, n.distinct, n.counts_exact) == (0, 30_131, 1, 101, True)
    assert (n.range.mean, n.range.std) == pytest.approx((np.mean(numbers), np.std(numbers)), rel=1e-12)
    assert n.range.quantiles["50"] == pytest.approx(49, abs=1)
    assert (rare.missing, rare.images.sizes[0].value, s.type, s.length.max) == (10_000, "3x2", "bytes", 3)
    assert [count.count for count in s.top] == [3399, 3301, 3300, 1]
    assert "sampled" not in as_text(facts) + as_page(whole)
    assert "(approximate)" in as_text(facts)


@given(
    st.lists(st.lists(st.integers(-999, 999)), min_size=1).filter(any),
    st.sampled_from([0, 2**62, 999 - 2**63]),
)
def test_integers_far_from_zero_keep_their_figures(blocks, base):
    blocks = [[base + value for value in block] for block in blocks]
    values = sorted(value for block in blocks for value in block)
    spread = spread_of(blocks, np.int64)
    assert (spread.min, spread.max, sum(spread.histogram)) == (values[0], values[-1], len(values))
    assert (spread.mean, spread.std) == pytest.approx((statistics.mean(values), statistics.pstdev(values)))
    assert (spread.quantiles["50"], spread.quantiles_exact) == (statistics.median_low(values), True)


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_quantiles_of_many_values_are_close(order):
    values = np.random.default_rng(0).lognormal(size=1_000_000).astype(np.float32)
    ranked = np.sort(values)
    spread = spread_of(np.array_split(ranked if order == "sorted" else values, 333), np.float32)
    assert (spread.quantiles_exact, sum(spread.histogram)) == (False, len(values))
    assert spread.std == pytest.approx(values.std(dtype=float), rel=1e-12)
    for percent, value in spread.quantiles.items():
        assert ranked.searchsorted(value) / len(values) == pytest.approx(int(percent) / 100, abs=0.002)


@pytest.mark.parametrize("budget", [2000, 10**9])
@pytest.mark.parametrize("kind", [pa.int64(), pa.large_binary()], ids=str)
def test_counts_are_exact_or_lower_bounds(budget, kind):
    numbers = np.random.default_rng(0).zipf(1.3, 30_000).tolist()
    values = numbers if kind == pa.int64() else [b"%d" % number for number in numbers]
    counts, truth = ValueCounts(), Counter(values)
    for start in range(0, len(values), 500):
        counts.add(pa.array(values[start : start + 500], kind), budget)
    distinct, top = counts.result(5)
    assert top == truth.most_common(5)
    assert counts.is_exact == (distinct == len(truth)) == (budget > 2000)
    assert distinct <= len(truth)


@pytest.mark.parametrize("as_text", [False, True])
@given(
    blocks=st.lists(st.lists(st.integers(-20, 20), max_size=60), min_size=1, max_size=12),
    most=st.integers(1, 50),
)
def test_counts_are_the_same_however_they_are_merged(as_text, blocks, most):
    blocks = [[b"x" * abs(n) + b"\0" * (n < 0) for n in block] for block in blocks] if as_text else blocks
    truth = Counter(value for block in blocks for value in block)
    for few, gathered in [(256, 1 << 16), (0, 1 << 16), (0, 0)]:
        with patch.multiple(
            "tfr.reports.inspect.counts", _FEW=few, _GATHERED_BYTES=gathered, _HASHED_BYTES=500
        ):
            counts = ValueCounts()
            for block in blocks:
                counts.add(pa.array(block, pa.large_binary() if as_text else pa.int64()), 10**6)
            counts.close(most)
            assert counts.result(most) == (len(truth), truth.most_common(most))


@pytest.mark.parametrize("length", [None, 8, 2000], ids=["integers", "short texts", "long texts"])
def test_distinct_values_stay_within_their_budget(length):
    budget, counts, sizes = 200_000, ValueCounts(), []
    for start in range(0, 30_000, 10):
        numbers = [*range(start, start + 10), 7]
        texts = length and pa.array([b"%*d" % (length, n) for n in numbers], pa.large_binary())
        counts.add(texts or pa.array(numbers), budget)
        buffers = (array for piece in counts._pieces for array in piece if array is not None)
        sizes.append(sum(array.nbytes for array in buffers))
    assert budget / 8 < max(sizes) <= 1.5 * budget
    distinct, [(_, commonest)] = counts.result(1)
    assert (counts.is_exact, distinct < 30_000, commonest) == (False, True, 3001)


@pytest.mark.parametrize(("features", "sizes"), [(1, [2] * 5), (100, [10])])
def test_only_records_of_many_features_are_summarised_in_large_blocks(features, sizes, monkeypatch):
    monkeypatch.setattr("tfr.reports.inspect.blocks.BLOCK_BYTES", 100_000)
    write("a.tfrec", [{f"f{n}": [1.0] * (10_000 // features) for n in range(features)}] * 10)
    blocks = list(decoded_blocks(find_dataset("a.tfrec")))
    assert [table.size for _, table in blocks] == sizes
    assert [number for records, _ in blocks for number in records.numbers] == list(range(1, 11))


def test_sequence_examples():
    records = [
        sequence(
            {"id": 1}, {"frame": [[1.0, 2.0], [3.0, 4.0]], "words": [["a"], ["b", "c"]], "gap": [[1], None]}
        ),
        sequence({"id": 2}, {"frame": [[5.0, 6.0]]}),
    ]
    write("a.tfrec", records)
    result = json.loads(cli("inspect", "a.tfrec", "--all", "--json", "--html", "page.html").stdout)
    assert [(f["name"], f["shape"], f["missing"], f["steps"]["max"]) for f in result["feature_lists"]] == [
        ("frame", [2], 0, 2),
        ("gap", None, 1, 2),
        ("words", None, 1, 2),
    ]
    assert result["feature_lists"][0]["range"]["mean"] == 3.5
    assert "Feature lists" in Path("page.html").read_text()
    assert "steps       1 to 2" in cli("inspect", "a.tfrec").stdout
    pasted = {"tf": tf}
    exec(result["feature_spec"], pasted)
    context, lists, _ = tf.io.parse_sequence_example(records, pasted["feature_spec"], pasted["sequence_spec"])
    assert (context["id"].numpy().tolist(), lists["frame"].shape) == ([1, 2], (2, 2, 2))
    assert lists["words"].to_list() == [[[b"a"], [b"b", b"c"]], []]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["inspect", "a.tfrec", "--all"], 1, "truncated at record 9"),
        (["inspect", "a.tfrec", "--split", "x"], 2, "no splits"),
        (["inspect", "nothing"], 1, "nothing"),
        (["verify", "out"], 2, "b.manifest.json"),
    ],
)
def test_json_is_printed_on_failure_too(arguments, code, cause):
    cut(write("a.tfrec", ids(9)), -1)
    publish([ids(1)], name="a")
    publish([ids(1)], name="b")
    done = cli(*arguments, "--json", code=code)
    result = json.loads(done.stdout)
    assert (result["status"], done.stderr) == ("failed", f"Error: {result['error']}\n")
    assert cause in result["error"]
