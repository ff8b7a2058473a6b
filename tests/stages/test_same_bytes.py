"""No stage's output depends on how the work was divided, or on a kill."""

import os
import signal

import pytest

import tfr
from tests.support.job import clean, drive, flags
from tests.support.prepared import KINDS, prepared_job
from tests.support.run import cli, manifest, snapshot
from tests.support.small import small_blocks


@pytest.mark.usefixtures("small_bundles")
@pytest.mark.parametrize("kind", KINDS)
def test_the_bytes_do_not_depend_on_how_work_is_divided(kind, monkeypatch):
    prepared_job(kind)
    wanted = clean()
    monkeypatch.setattr("tfr.execution.local.Inline.workers", 7)
    monkeypatch.setattr("tfr.stages.shuffle.spiller.SPILL_BYTES", 30_000)
    monkeypatch.setattr("tfr.stages.shuffle.spiller.REGROUP_FILES", 3)
    monkeypatch.setattr("tfr.stages.counting.count._MAX_COUNT_BYTES", 10_000)
    monkeypatch.setattr("tfr.stages.counting.fit._MIN_NEW_BYTES", 100)
    with small_blocks(chunk=3000, stretch=9000, spacing=2000, run_up=500):
        tfr.convert("m.json", only_convert=True)
    assert snapshot() == wanted
    made = manifest()
    assert (made["source_rows"] or made["rows"]) + made["rejected"] + made["duplicates"] == 3000
    assert bool(made["duplicates"]) == (kind in ("dedup", "record_per"))


@pytest.mark.parametrize("kind", ["dedup", "record_per"])
@pytest.mark.slow
def test_nor_on_the_pool_or_the_kernel(kind):
    prepared_job(kind)
    wanted = clean()
    for size in (2, 3):
        drive([*flags(force=True), "--max-pool-size", str(size)], 0, pool=True)
        assert snapshot() == wanted
    cli(*flags(force=True), env=os.environ | {"TFR_NATIVE": "0"})
    assert snapshot() == wanted


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.slow
def test_a_pool_that_is_killed_ends_with_the_same_bytes(kind):
    prepared_job(kind)
    wanted = clean()
    # By the log, since a worker may finish any shard before the parent has noted one.
    for at, nth in ((r"open .*\.spill", 1), (r"open .*\.work/log a", 2)):
        drive(flags(), -signal.SIGKILL, at=at, nth=nth, signal=9, target="group", pool=True)
    assert "Resumed after" in drive(flags(), 0, pool=True)[1]
    assert snapshot() == wanted
