"""The spool: temporary files for input that can be read only once, such as a pipe. They last one run."""

import fcntl
import glob
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from msgspec.structs import replace

from tfr.errors import UsageError
from tfr.storage import Entry, LocalStore
from tfr.storage.local import disk_errors
from tfr.storage.snapshot import new_snapshot

STDIN, STDIN_NAME = "-", "stdin"
_PREFIX = ".tfr-spool-"


class Spool(ExitStack):
    """Makes files in a folder, by default the system's temporary one, and removes them on exit.

    Its `with` block is one run, and has one `Snapshot` of the stores.
    """

    def __init__(self, folder: str | None = None) -> None:
        super().__init__()
        self._folder = os.path.abspath(os.path.expanduser(folder or tempfile.gettempdir()))
        self._pipes: dict[str, Entry] = {}

    def __enter__(self) -> Self:
        self.enter_context(new_snapshot(self.write))
        return self

    def of_pipe(self, pattern: str, path: str) -> Entry | None:
        """Copy standard input or a pipe to a file, on the first call. Return None for any other path."""
        is_stdin = pattern == STDIN and not os.path.lexists(path)
        if pattern not in self._pipes and (is_stdin or Path(path).is_fifo()):
            if is_stdin and (sys.stdin is None or sys.stdin.isatty()):
                raise UsageError("`-` stands for standard input, and nothing is piped to it. Give a file.")
            with disk_errors("read", path), open(0 if is_stdin else path, "rb", closefd=not is_stdin) as pipe:
                name = STDIN_NAME if is_stdin else path
                self._pipes[pattern] = self.write(name, lambda file: shutil.copyfileobj(pipe, file))
        return self._pipes.get(pattern)

    def write(self, name: str, fill: Callable[[BinaryIO], object]) -> Entry:
        """Create a file, and call `fill` to write it. Messages and rejects call the file `name`."""
        with disk_errors("write to", self._folder):
            os.makedirs(self._folder, exist_ok=True)
            self._remove_leftovers()
            descriptor, path = tempfile.mkstemp(dir=self._folder, prefix=_PREFIX)
            self.callback(LocalStore().delete, path)
            self.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with io.BufferedWriter(_SpoolFile(path, "w"), 1 << 16) as file:
            fill(file)
        return replace(LocalStore().require(path), url=name, spooled=path)

    def _remove_leftovers(self) -> None:
        """Remove the files of killed runs. A live run locks each of its files before writing to it."""
        for path in glob.glob(os.path.join(glob.escape(self._folder), f"{_PREFIX}*")):
            with suppress(OSError), open(path, "rb") as file:
                if os.path.getsize(path):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.unlink(path)


class _SpoolFile(io.FileIO):
    """Reports failed writes as disk errors. Errors from the source of the data are left unchanged."""

    def write(self, data: Any) -> int:
        with disk_errors("write", str(self.name)):
            return super().write(data)
