"""What the user is told about an outage. Each outage lasts until tfr has warned, so nothing here is timed."""

import json
import subprocess
import sys
import threading

import pytest

from tests.support.job import PATIENCE, flags, job, on, run
from tests.support.run import metadata
from tfr.events import listening, warn
from tfr.execution.pool import Pool
from tfr.storage import Access, retries
from tfr.storage.gcs.objects import GcsStore

IMPATIENT = "from tfr.storage import retries; retries.WARN_AFTER = 1; from tfr.cli.main import run; run()"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(retries, "WARN_AFTER", 0.5)


def until_warned(cloud, *arguments):
    """Run a command, and end the outage once it says that it is retrying. Return its output and warnings."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", IMPATIENT, *arguments], **pipes) as process:
        warnings = []
        for line in process.stderr:
            if "Retrying" in line:
                warnings.append(line.rstrip())
                cloud.proxy.heal()
        out = process.stdout.read()
    assert process.returncode == 0
    return out, warnings


def test_the_user_hears_within_ten_seconds():
    assert retries.WARN_AFTER < 10


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("fault", "why"), [(503, "HTTP 503"), ("reset", "the connection failed")])
def test_an_outage_is_one_note_however_many_uploads_it_stops(cloud, fault, why):
    cloud.proxy.fail(fault, kind="upload", name="tfrecord", forever=True)
    job()
    result = run(cloud, on_event=on("A request to GCS failed", cloud.proxy.heal))
    [note] = [note for note in result.notes if "Retrying" in note]
    assert (result.status, why in note) == ("written", True)


@pytest.mark.usefixtures("impatient")
def test_a_connection_that_hangs_is_named(cloud):
    heard = threading.Event()
    cloud.proxy.before = lambda request: "tfrecord" in request.name and heard.wait(PATIENCE)
    job()
    result = run(cloud, on_event=on("A request to GCS has taken", heard.set))
    assert sum("slow or hangs" in note for note in result.notes) == 1


def test_a_transient_fault_says_nothing_and_leaves_no_thread(cloud, caplog):
    cloud.proxy.fail(503, "reset", kind="stat")
    assert GcsStore(Access()).stat(f"{cloud.url}/a") is None
    assert "GCS" not in caplog.text
    assert not any(isinstance(thread, threading.Timer) for thread in threading.enumerate())


def test_an_outage_in_the_workers_is_a_warning_with_quiet_and_a_note_with_json(cloud):
    cloud.put("big.csv", "".join(f"{'text ' * 200},{n}\n" for n in range(4500)))  # enough for two workers
    metadata(from_path=f"{cloud.url}/big.csv")
    cloud.proxy.fail(503, kind="download", forever=True)
    out, [warning] = until_warned(cloud, *flags(quiet=True, json=True), "--max-pool-size", "2")
    assert warning == "Warning: A request to GCS failed: HTTP 503, Scripted fault. Retrying for up to 120 s."
    assert warning.removeprefix("Warning: ") in json.loads(out)["notes"]


def test_a_command_that_reads_warns_too(cloud):
    job(30)
    run(cloud)
    cloud.proxy.fail(503, kind="download", name="tfrecord", forever=True)
    out, [warning] = until_warned(cloud, "verify", f"{cloud.url}/set", "--json")
    assert (json.loads(out)["ok"], warning.startswith("Warning: A request to GCS failed")) == (True, True)


def test_with_no_listener_a_warning_goes_to_the_logger(caplog):
    warn("Some trouble.")
    assert [(r.name, r.levelname, r.message) for r in caplog.records] == [("tfr", "WARNING", "Some trouble.")]


@pytest.mark.parametrize(("reminder", "times"), [(60, 1), (0, 3)])
def test_the_parent_hears_a_warning_of_its_workers_once_a_minute(monkeypatch, reminder, times):
    monkeypatch.setattr("tfr.events.REPEAT_SECONDS", reminder)
    heard, pool = [], Pool(3)
    try:
        with listening(heard.append):
            assert len(list(pool.run(map, warn, [["a", "b"]] * 3))) == 6
    finally:
        pool.close()
    assert sorted(note.text for note in heard) == ["a"] * times + ["b"] * times
