"""Upload finished shards while others still convert."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, Self

from tfr.dataset.manifest import File
from tfr.errors import StorageError
from tfr.events import with_listeners
from tfr.storage.local import disk_errors

CONSUMERS = 8  # within the client's pool of 10 connections
BACKLOG = 8  # queued files; beyond this, `put` blocks and so slows the conversion

Send = Callable[[str, File, Callable[[int], None], threading.Event], bool]


class UploadQueue:
    """A bounded asyncio queue, for synchronous code.

    Its event loop runs in a separate thread, so the caller may be inside another loop. `on_bytes` and
    `on_done` are called from that thread only, and never after the `with` block.
    """

    def __init__(
        self, send: Send, on_bytes: Callable[[int], None], on_done: Callable[[File, bool], None], delete: bool
    ) -> None:
        self._send = send
        self._on_bytes = on_bytes
        self._on_done = on_done
        self._delete = delete
        self._queue: asyncio.Queue[tuple[str, File]] = asyncio.Queue(BACKLOG)
        self._closing = asyncio.Event()
        self._stop = threading.Event()
        self._failure: Future[None] = Future()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=with_listeners(self._run), name="tfr-uploads", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.drain()
        finally:
            self._stop.set()
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def put(self, path: str, file: File) -> None:
        """Wait for room in the queue. Raises the first failure of any upload."""
        self._wait(self._queue.put((path, file)))

    def drain(self) -> None:
        """Wait for all uploads. Raises the first failure."""
        self._wait(self._queue.join())

    def _wait(self, step: Coroutine[Any, Any, None]) -> None:
        done = asyncio.run_coroutine_threadsafe(step, self._loop)
        # A signal that lands on another thread is handled only when this one wakes.
        while not wait([done, self._failure], timeout=0.1, return_when=FIRST_COMPLETED).done:
            pass
        if self._failure.done():
            self._failure.result()

    def _run(self) -> None:
        # On leaving, the runner cancels the tasks and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        consumers = [asyncio.create_task(self._consume()) for _ in range(CONSUMERS)]
        await self._closing.wait()
        for consumer in consumers:
            consumer.cancel()

    async def _consume(self) -> None:
        while True:
            path, file = await self._queue.get()
            try:
                if not self._stop.is_set():
                    await self._upload(path, file)
            except Exception as error:
                self._fail(error)
            self._queue.task_done()

    async def _upload(self, path: str, file: File) -> None:
        try:
            uploaded = await _in_daemon_thread(lambda: self._send(path, file, self._sent, self._stop))
        except StorageError as error:
            raise StorageError(
                f"The upload of {file.path} failed. {error} The shard is kept at {path}, and running "
                "again resumes."
            ) from error
        if self._delete:
            with disk_errors("delete", path), suppress(FileNotFoundError):
                os.unlink(path)
        self._on_done(file, uploaded)

    def _sent(self, count: int) -> None:
        def report() -> None:
            try:
                self._on_bytes(count)
            except Exception as error:
                self._fail(error)

        with suppress(RuntimeError):  # the loop has closed, and this upload was abandoned
            self._loop.call_soon_threadsafe(report)

    def _fail(self, error: Exception) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)
        self._stop.set()


async def _in_daemon_thread(call: Callable[[], bool]) -> bool:
    """Like `asyncio.to_thread`, but a stuck connection can't keep the process from exiting."""
    result: Future[bool] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

    threading.Thread(target=with_listeners(run), name="tfr-upload", daemon=True).start()
    return await asyncio.wrap_future(result)
