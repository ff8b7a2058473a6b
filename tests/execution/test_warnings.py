"""Each run gets its warnings, from whichever thread or worker they come, and never another run's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import tfr
from tests.support.job import PATIENCE, on
from tests.support.run import metadata
from tfr.dataset.find import find_dataset
from tfr.events import Note, listening, warn
from tfr.execution.pool import Pool
from tfr.execution.threads import Prefetcher, in_threads, map_ahead
from tfr.readers.windows import read_in_order
from tfr.storage import Access, retries
from tfr.storage.gcs.objects import GcsStore


def say(text):
    warn(text)
    return text


def in_workers(texts):
    with closing(Pool(1)) as pool:
        list(pool.run(in_threads, say, [texts]))


WAYS = {
    "directly": lambda texts: list(map(say, texts)),
    "in_threads": lambda texts: in_threads(say, texts),
    "Prefetcher": lambda texts: list(Prefetcher(map(say, texts))),
    "map_ahead": lambda texts: list(map_ahead(say, iter(texts))),
    "in the threads of a worker": in_workers,
}


@pytest.mark.parametrize("way", WAYS)
def test_two_threads_hear_only_what_they_started(way):
    both = threading.Barrier(2, timeout=PATIENCE)

    def hear(name):
        heard = []
        with listening(heard.append):
            both.wait()
            WAYS[way]([f"{name}1", f"{name}2"])
            both.wait()
        return sorted(note.text for note in heard)

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(hear, "ab")) == [["a1", "a2"], ["b1", "b2"]]


def test_a_thread_that_outlives_its_listener_speaks_to_the_outer_one():
    outer, inner, ended = [], [], threading.Event()
    with listening(outer.append):
        with listening(inner.append):
            late = Prefetcher(say(text) for text in ["late"] if ended.wait(PATIENCE))
        ended.set()
        list(late)
    assert (outer, inner) == ([Note("late", "warning")], [])


@pytest.fixture
def outage(cloud, monkeypatch):
    """Fail all requests of a kind. Gives a listener that ends the outage, and the warnings it got."""
    monkeypatch.setattr(retries, "WARN_AFTER", 0.3)
    monkeypatch.setattr(retries, "RETRY_LIMIT", 10)
    heard = []

    def hear(text):
        if "Retrying" in text:
            heard.append(text)
            cloud.proxy.heal()

    def start(kind):
        cloud.proxy.fail(503, kind=kind, name="tfrecord", forever=True)
        return hear, heard

    return start


def test_a_conversion_does_not_get_the_warnings_of_another(cloud, outage):
    """The second starts later, and waits halfway until the first has ended."""
    path = metadata("a,1\n")
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))
    hear, _ = outage("upload")

    def on_first(event):
        first_began.set()
        second_began.wait(PATIENCE)
        hear(getattr(event, "text", ""))

    def hold():
        second_began.set()
        first_ended.wait(PATIENCE)

    def second():
        first_began.wait(PATIENCE)
        return tfr.convert(path, to_path="second", only_convert=True, on_event=on("Converted", hold))

    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(second)
        try:
            first = tfr.convert(path, destination=f"{cloud.url}/set", on_event=on_first)
        finally:
            first_ended.set()
    assert [sum("Retrying" in note for note in result.notes) for result in (first, other.result())] == [1, 0]


def test_the_threads_that_read_ahead_are_heard(cloud, outage):
    tfr.convert(metadata("a,1\n"), destination=f"{cloud.url}/set")
    dataset = find_dataset(f"{cloud.url}/set")
    hear, heard = outage("download")
    with listening(lambda note: hear(note.text)):
        assert sum(map(len, read_in_order(dataset))) == 1
    assert len(heard) == 1


def test_a_download_is_heard_where_it_was_opened_though_a_library_reads_it_in_a_thread(cloud, outage):
    cloud.put("a.tfrecord", "content")
    store = GcsStore(Access())
    hear, heard = outage("download")
    with listening(lambda note: hear(note.text)), ThreadPoolExecutor(1) as thread:
        stream = store.open(store.stat(f"{cloud.url}/a.tfrecord"))
        assert thread.submit(stream.read).result() == b"content"
    assert len(heard) == 1
