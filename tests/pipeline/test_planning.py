"""How the work grows with the size of a job, in counts."""

import os
import pickle
from collections import Counter
from pathlib import Path

import pytest

import tfr
from benchmarks.planning import plan_of, synthetic_table
from tests.support.corpus import dataset, local_run, on_disk
from tests.support.run import metadata
from tfr.inputs.ranges import size_of
from tfr.inputs.spans import Opened
from tfr.stages.shuffle import scatter, spill, spiller
from tfr.storage import LocalStore

TERABYTE = 10**12


@pytest.fixture
def spills(monkeypatch):
    """Counts the spill files written, the most that exist at once, and the reads of them."""
    counts, write, read = Counter(), LocalStore.write, spill.read_stored

    def writing(store, url, content, **options):
        entry = write(store, url, content, **options)
        if url.endswith(".spill"):
            counts["files"] += 1
            counts["at once"] = max(counts["at once"], len(os.listdir(os.path.dirname(url))))
        return entry

    def reading(*arguments, **options):
        counts["reads"] += 1
        return read(*arguments, **options)

    monkeypatch.setattr(LocalStore, "write", writing)
    monkeypatch.setattr(spill, "read_stored", reading)
    return counts


@pytest.mark.slow
def test_100_000_shards_over_10_000_files():
    table = synthetic_table(10_000)
    numbers, spans, rows, largest = [], 0, 0, 0
    for task in plan_of(table, 100_000).tasks((), 10, 1000):
        numbers += [shard.number for chunk in task.chunks for shard in chunk]
        spans += len(task.row_range)
        rows += sum(span.rows for span in task.row_range)
        if numbers[-1] % 97 == 0:
            largest = max(largest, len(pickle.dumps(task)))
    assert numbers == list(range(100_000))
    assert rows == table.rows
    assert spans <= 100_000 + 10_000  # a task names only its own files
    assert 0 < largest < 2000


def test_the_scatter_tasks_of_a_terabyte_do_not_depend_on_its_files():
    def count(files):
        opened = Opened({None: synthetic_table(files)}, None, {})
        return sum(1 for _ in scatter.scatter_tasks(opened, spiller.spill_bytes_for(TERABYTE), 1000))

    assert count(1) == count(10_000) == 7451  # the figure in docs/reference/scaling.md


def test_many_workers_do_not_each_read_half_of_one_compressed_file():
    table = synthetic_table(1, compression="gzip")
    tasks = list(plan_of(table, 10_000).tasks((), 10, 1000))
    assert len(tasks) > 100
    assert sum(span.end for task in tasks for span in task.row_range) < 35 * size_of(table)


def test_spill_files_depend_on_the_data_and_not_on_files_or_shards(spills, monkeypatch):
    monkeypatch.setattr(spiller, "SPILL_BYTES", 100_000)
    counts = []
    for files, shards in [(1, 2), (100, 200)]:
        os.mkdir(f"in{files}")
        for number in range(files):
            Path(f"in{files}/{number}.csv").write_text(f"{'x' * 300},1\n" * (2000 // files))
        spills.clear()
        path = metadata(from_path=f"in{files}", shuffle=True, num_shards=shards)
        assert tfr.convert(path, only_convert=True, max_pool_size=1).shards == shards
        counts.append(spills["files"])
    assert counts == [10, 10]


@pytest.mark.parametrize(
    "splits", [None, {"fractions": {"train": 0.99, "test": 0.01}}], ids=["all", "splits"]
)
@pytest.mark.slow
def test_regrouping_saves_reads_and_changes_no_byte(spills, monkeypatch, splits):
    wanted = local_run(on_disk(), {"splits": splits}, shuffle=True)
    monkeypatch.setattr(spiller, "SPILL_BYTES", 16_000)
    counts = {}
    for threshold in (10_000, 10):
        monkeypatch.setattr(spiller, "REGROUP_FILES", threshold)
        spills.clear()
        metadata(from_path="in", to_path=f"out{threshold}", top={"splits": splits}, shuffle=True)
        tfr.convert("m.json", only_convert=True, max_pool_size=1)
        assert dataset(f"out{threshold}") == wanted
        counts[threshold] = spills.copy()
    direct, regrouped = counts.values()
    assert regrouped["reads"] < direct["reads"] / 2
    assert regrouped["at once"] < 1.5 * direct["at once"]
