"""The saved state of `tfr.batches`: what it reads, how, and how far it has come."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
import xxhash
from msgspec.structs import asdict

from tfr.dataset.shards import Part
from tfr.errors import UsageError
from tfr.readers.sample import Sample
from tfr.readers.windows import Bookmark

T = TypeVar("T")

VERSION = 2  # of the order of rows, and of the state's keys
ALL_MEMORY = 16


class Settings(msgspec.Struct, frozen=True):
    """The arguments that have to be the same when a state is restored."""

    split: str | None
    shuffle: bool
    seed: int
    epochs: int | None
    drop_remainder: bool
    columns: str  # a digest, since there may be thousands
    worker: tuple[int, int] = (0, 1)  # of a PyTorch DataLoader
    set_epoch: int = 0


class Layout(msgspec.Struct, frozen=True, array_like=True):
    """What decides each host's share of a dataset, and its order, besides the settings."""

    digest: str  # of the shards
    appends: tuple[int, ...] | None  # the last that counts, for each dataset of a list; unknown in version 1
    hosts: int
    memory: int = ALL_MEMORY  # its part of a mixture's buffers
    version: int = VERSION

    @property
    def is_mixed(self) -> bool:
        return self.memory < ALL_MEMORY


class Run(msgspec.Struct, frozen=True, array_like=True):
    """A time in which the layout stayed the same."""

    layout: Layout
    rows: int = 0  # that each host took


class Mark(msgspec.Struct, frozen=True):
    """The start of a window. It is only a shortcut, for the host that comes to read this stream."""

    stream: str  # a digest of its layout and host
    row: int = 0  # in the stream
    epoch: int = 0
    round: int = 0
    window: int = 0
    bookmark: Bookmark = Bookmark()


class Progress(msgspec.Struct, frozen=True):
    """How far all hosts have come in one dataset."""

    runs: tuple[Run, ...]
    epoch: int = 0  # the first that the first run began
    behind: int = 0  # the rows of earlier epochs that it read before that
    mark: Mark | None = None


class Position(msgspec.Struct, frozen=True):
    """The place after a batch."""

    batches: int  # given so far
    rows: int  # the turns of the mixture so far
    datasets: tuple[Progress, ...]


BEGINNING = Position(0, 0, ())


class _State(msgspec.Struct, frozen=True):
    version: int
    settings: Settings
    position: Position
    checksum: str


class _Any(msgspec.Struct, frozen=True):
    """What the states of all versions have."""

    settings: Settings


class _FirstSettings(msgspec.Struct, frozen=True):
    batch_size: int
    shard: tuple[int, int]


class _FirstPosition(msgspec.Struct, frozen=True):
    batches: int
    epoch: int
    window: int
    bookmark: Bookmark
    rows: int  # given from that window


class _FirstState(msgspec.Struct, frozen=True):
    dataset: str
    settings: _FirstSettings
    position: _FirstPosition
    checksum: str

    def upgraded(self) -> Position:
        (host, hosts), old = self.settings.shard, self.position
        layout, rows = Layout(self.dataset, None, hosts, version=1), old.batches * self.settings.batch_size
        mark = Mark(digest([layout, host]), rows - old.rows, old.epoch, 0, old.window, old.bookmark)
        return Position(old.batches, rows, (Progress((Run(layout, rows),), mark=mark),))


def digest(content: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(content).encode())


def first_hashes(sample: Sample | None) -> list[str]:
    """Without a manifest there are no checksums, so the first record of each sampled shard stands in."""
    return [start.first_hash for start in sample.starts if start.first_hash] if sample else []


def shards_digest(parts: Iterable[Part], hashes: list[str]) -> str:
    """Know a dataset by its content, so that a copy in another place counts as the same."""
    return digest([[(part.size, part.listed and part.listed.crc32c) for part in parts], hashes])


def save_state(settings: Settings, position: Position) -> dict[str, Any]:
    """Plain dicts, lists, numbers and text, which JSON keeps as they are."""
    state = _State(VERSION, settings, position, _checksum(position))
    return dict(msgspec.json.decode(msgspec.json.encode(state)))


def load_state(saved: Mapping[str, Any], settings: Settings) -> Position:
    """The position in a state. Raise unless it was saved with these settings."""
    version = saved.get("version", VERSION) if isinstance(saved, Mapping) else VERSION
    if version not in (1, VERSION):
        raise UsageError(f"The state has version {version!r:.20}, not {VERSION}. Upgrade tfr.")
    state = _parsed(saved, _FirstState) if version == 1 else _parsed(saved, _State)
    if state.checksum != _checksum(state.position):
        raise UsageError("The state was changed or damaged after it was saved. Give it as it was.")
    then, now = asdict(_parsed(saved, _Any).settings), asdict(settings)
    if then["worker"] != now["worker"]:
        raise UsageError(
            "The state is that of worker {} of {}, and this is worker {} of {}. Use StatefulDataLoader, with "
            "the same num_workers as before.".format(*then["worker"], *now["worker"])
        )
    if others := [
        "other columns" if key == "columns" else f"{key}={then[key]!r}, not {now[key]!r}"
        for key in now
        if then[key] != now[key]
    ]:
        raise UsageError(
            f"The state was saved with other settings: {'; '.join(others)}. Use those, or start without it."
        )
    return state.upgraded() if isinstance(state, _FirstState) else state.position


def set_epoch_of(saved: Mapping[str, Any]) -> int:
    return _parsed(saved, _Any).settings.set_epoch


def _parsed(saved: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(saved, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"That is no state of this reader ({error}). Give the dict that it gave.") from None


def _checksum(position: Position | _FirstPosition) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(position))
