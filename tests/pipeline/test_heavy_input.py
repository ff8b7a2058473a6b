"""What keeps memory and time in step with the bytes. The benchmark suite `limits` measures both."""

import re
from pathlib import Path

import pytest

import tfr
from tests.support.job import Interrupted, clean, interrupt, run, shards_written
from tests.support.run import bad_lines, convert, metadata, snapshot
from tests.support.small import watch
from tfr.dataset.resume_log import ResumeLog
from tfr.inputs import encoded
from tfr.inputs.csv import quotes
from tfr.stages.shuffle import spiller
from tfr.stages.shuffle.spill import BinReader

BLOCK_ROWS = 10


@pytest.fixture
def _small_batches(monkeypatch):
    monkeypatch.setattr("tfr.inputs.columns._MOST_ROWS", BLOCK_ROWS)


def mostly_bad(rows):
    return "".join(f"row,{'x' * (n % 10 > 0)}{n}\n" for n in range(rows))


@pytest.mark.usefixtures("_small_batches")
@pytest.mark.parametrize("shuffle", [False, True])
class TestRejects:
    def test_they_leave_a_task_block_by_block(self, monkeypatch, shuffle):
        held = watch(monkeypatch, ResumeLog, "record", lambda _, log, report: report.rejects.count(b"\n"))
        found = convert(mostly_bad(500), num_shards=1, max_error=-1, shuffle=shuffle)
        assert sorted(row["y"] for row in found) == list(range(0, 500, 10))
        assert bad_lines() == [n + 1 for n in range(500) if n % 10]
        assert max(held) <= BLOCK_ROWS

    def test_too_many_stop_the_run_within_a_block(self, shuffle):
        with pytest.raises(tfr.InputError, match="max-error is 25") as failure:
            convert(mostly_bad(500), num_shards=1, max_error=25, shuffle=shuffle)
        assert 25 < len(bad_lines()) == failure.value.result.rejected <= 25 + BLOCK_ROWS


@pytest.mark.usefixtures("_small_batches")
def test_a_run_stopped_amid_a_shards_rejects_counts_each_once(monkeypatch):
    metadata(mostly_bad(300), num_shards=3, max_error=-1)
    wanted = clean()
    with monkeypatch.context() as patch:
        seen = watch(patch, ResumeLog, "record", lambda *_: len(seen) == 15 and interrupt())
        with pytest.raises(Interrupted):
            run(chunksize=1)
    with shards_written() as names:
        assert run(chunksize=1).rejected == 270
    assert (len(names), snapshot()) == (2, wanted)


def test_a_batch_holds_only_so_many_bytes_of_files(monkeypatch):
    monkeypatch.setattr("tfr.inputs.batches.REFERENCED_BYTES", 1000)
    for name, size in [("small", 100), ("medium", 400), ("large", 3000)]:
        Path(name).write_text(name[0] * size)
    names = ["medium"] * 3 + ["large", "absent", "small,extra", "small", "medium", "medium", "medium"]
    rows = watch(monkeypatch, encoded, "encode_batch", lambda result, batch: len(result.records))
    found = convert("".join(f"{n},{name}\n" for n, name in enumerate(names)), "y:int f:file")
    assert rows == [2, 1, 1, 5, 1]
    assert bad_lines() == [5, 6]
    assert found == [
        {"y": n, "f": Path(name).read_text()} for n, name in enumerate(names) if n + 1 not in bad_lines()
    ]


@pytest.mark.parametrize("regroup_files", [2, 512])
def test_a_shuffle_reads_a_large_bin_in_parts(monkeypatch, regroup_files):
    for n in range(60):
        Path(f"{n}.bin").write_text(str(n) * 1000)
    metadata("".join(f"{n},{n}.bin\n" for n in range(60)), "y:int f:file", shuffle=True, batch_size=25)
    wanted = clean()
    monkeypatch.setattr("tfr.inputs.batches.REFERENCED_BYTES", 4000)
    monkeypatch.setattr(spiller, "SPILL_BYTES", 6000)
    monkeypatch.setattr(spiller, "_MAX_BINS", 2)
    monkeypatch.setattr(spiller, "REGROUP_FILES", regroup_files)
    sizes = watch(monkeypatch, BinReader, "read", lambda result, *_: result[0].nbytes)
    run()
    assert snapshot() == wanted
    assert max(sizes) < 10_000 < sum(sizes) / 10


def test_each_column_gets_its_own_default_and_keeps_its_place_in_the_record():
    defaults = {"a": 1, "b": 2.5, "c": 3, "d": 1, "e": 4.5, "f": 2.5, "g": 300_000}
    columns = [
        {"name": f"_{name}_", "feature_type": type(default).__name__, "default": default}
        for name, default in defaults.items()
    ]
    found = convert(",,,,,,9\n9,9,9,9,9,9,\n", columns, compression_type="NONE")
    assert [[row[column["name"]] for column in columns] for row in found] == [
        [1, 2.5, 3, 1, 4.5, 2.5, 9],
        [9, 9, 9, 9, 9, 9, 300_000],
    ]
    # A split without `group_by` follows a record's bytes, so this released order must stay.
    [shard] = Path("out").glob("*.tfrecord-*")
    assert b"".join(re.findall(rb"_(\w)_", shard.read_bytes())) == b"adbfceg" * 2


def test_a_scan_that_starts_inside_a_long_cell_gives_up(monkeypatch):
    monkeypatch.setattr("tfr.inputs.csv.row_index.survey.SCAN_RANGE_BYTES", 5000)
    monkeypatch.setattr("tfr.inputs.csv.row_index.scan._LOOKBACK_BYTES", 200)
    cell = '"a","b"\n' * 4000
    broken = watch(monkeypatch, quotes, "Quotes", lambda result, *_: len(result.broken))
    found = convert('x,1\n"{}",2\ny,3\n'.format(cell.replace('"', '""')))
    assert [row["t"] for row in found] == ["x", cell, "y"]
    assert 0 < sum(broken) < 1000
