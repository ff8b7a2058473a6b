"""Show a conversion's events: bars on a terminal, and a line now and then in a log."""

import os
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

from tfr.cli.output import harmless, say
from tfr.events import Advanced, Began, Event, Note
from tfr.words import readable_size

BARS_AFTER = 0.3  # seconds; a shorter run never pays for importing rich
LINE_EVERY = 15.0
_TITLES = {
    "scan": "Scanning",
    "check": "Checking",
    "dedup": "Comparing",
    "count": "Counting",
    "shuffle": "Shuffling",
    "split": "Splitting",
    "pack": "Packing",
    "group": "Grouping",
    "join": "Joining",
    "convert": "Converting",
    "upload": "Uploading",
}


@dataclass
class Phase:
    name: str
    total: int
    count: int = 0
    bytes: int = 0
    began: float = 0
    latest: float = 0
    bar: Any = None

    @property
    def figures(self) -> str:
        seconds = max(self.latest - self.began, 1e-3)
        amount = f"{self.count:,} of {self.total:,} {'files' if self.name == 'upload' else 'rows'}"
        if self.name == "scan":
            amount = f"{readable_size(self.count)} of {readable_size(self.total)}"
        figures = (
            amount if self.name in ("check", "count") else f"{amount}, {self.bytes / seconds / 1e6:.1f} MB/s"
        )
        if 0 < self.count < self.total:
            minutes, rest = divmod(round(seconds * (self.total - self.count) / self.count), 60)
            return f"{figures}, {minutes}:{rest:02} left"
        return figures


class Display:
    def __init__(self, quiet: bool, verbose: bool) -> None:
        self._levels = (
            {"warning"} if quiet else {"warning", "info", "detail"} if verbose else {"warning", "info"}
        )
        self._quiet = quiet
        self._on_terminal = (
            sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        )
        self._phases: dict[str, Phase] = {}
        self._shown = time.monotonic()
        self._bars: Any = None
        self._lock = threading.Lock()  # uploads report from a thread of their own

    def on_event(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Began):
                if (earlier := self._phases.get(event.stage)) and earlier.bar is not None:
                    self._bars.remove_task(earlier.bar)
                self._phases[event.stage] = Phase(event.stage, event.total, began=time.monotonic())
            elif isinstance(event, Advanced):
                phase = self._phases[event.stage]
                phase.count, phase.bytes = phase.count + event.amount, phase.bytes + event.bytes
                phase.latest = time.monotonic()
                if not self._quiet:
                    self._draw() if self._on_terminal else self._log()
            elif event.level in self._levels:
                self._note(event)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _note(self, note: Note) -> None:
        text = f"Warning: {note.text}" if note.level == "warning" else note.text
        if self._bars:
            self._bars.console.out(harmless(text), highlight=False)
        else:
            say(text)

    def _log(self) -> None:
        if time.monotonic() - self._shown >= LINE_EVERY:
            self._shown = time.monotonic()
            for phase in self._phases.values():
                if phase.count < phase.total:
                    say(f"{_TITLES[phase.name]}: {phase.figures}")

    def _draw(self) -> None:
        if not self._bars:
            if time.monotonic() - self._shown < BARS_AFTER:
                return
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            columns = "{task.description:<10}", BarColumn(20), "{task.fields[figures]}"
            self._bars = Progress(*columns, console=Console(stderr=True), refresh_per_second=5)
            self._bars.start()
        for phase in self._phases.values():
            if phase.bar is None:
                phase.bar = self._bars.add_task(_TITLES[phase.name], total=phase.total, figures="")
            self._bars.update(phase.bar, completed=phase.count, figures=phase.figures)
