"""The saved state of `tfr.batches`: what it reads, with which settings, and how far it has read.

The field names of these structs are the keys of saved states, so they must not change.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
import xxhash
from msgspec.structs import asdict

from tfr.dataset.shards import FoundShard
from tfr.errors import UsageError
from tfr.readers.sample import Sample
from tfr.readers.windows import Bookmark

T = TypeVar("T")

VERSION = 2  # of the order of rows, and of the state's keys
ALL_MEMORY = 16  # the datasets of a mixture divide the buffer memory in sixteenths


class Settings(msgspec.Struct, frozen=True):
    """The arguments that have to be the same when a state is restored."""

    split: str | None
    shuffle: bool
    seed: int
    epochs: int | None
    drop_remainder: bool
    columns: str  # a digest, since there may be thousands
    worker: tuple[int, int] = (0, 1)  # the index and count of PyTorch DataLoader workers
    set_epoch: int = 0


class Layout(msgspec.Struct, frozen=True, array_like=True):
    """What decides each host's slice of a dataset, and its order, besides the settings.

    Its repr is hashed into `Mark.stream`, so the names of the class and its fields must not change.
    """

    digest: str  # of the shards
    appends: tuple[int, ...] | None  # the last included append of each dataset in a list; None in version 1
    hosts: int
    memory: int = ALL_MEMORY  # the dataset's share of a mixture's buffers
    version: int = VERSION

    @property
    def is_mixed(self) -> bool:
        return self.memory < ALL_MEMORY


class Run(msgspec.Struct, frozen=True, array_like=True):
    """A period of reading during which the layout stayed the same."""

    layout: Layout
    rows: int = 0  # how many rows each host took


class Mark(msgspec.Struct, frozen=True):
    """The start of a window. It is only a shortcut: the host that reads this stream can resume there."""

    stream: str  # a digest of its layout and host
    row: int = 0  # in the stream
    epoch: int = 0
    round: int = 0  # the index of the shard group
    window: int = 0
    bookmark: Bookmark = Bookmark()


class Progress(msgspec.Struct, frozen=True):
    """How far all hosts have read in one dataset."""

    runs: tuple[Run, ...]
    epoch: int = 0  # the first epoch that `runs[0]` started
    behind: int = 0  # the rows of earlier epochs that `runs[0]` read before that epoch
    mark: Mark | None = None


class Position(msgspec.Struct, frozen=True):
    """The position after a batch."""

    batches: int  # returned so far
    rows: int  # the turns of the mixture so far
    datasets: tuple[Progress, ...]


BEGINNING = Position(0, 0, ())


class _State(msgspec.Struct, frozen=True):
    version: int
    settings: Settings
    position: Position
    checksum: str


class _AnyVersion(msgspec.Struct, frozen=True):
    """The keys that states of all versions have."""

    settings: Settings


class _SettingsV1(msgspec.Struct, frozen=True):
    batch_size: int
    shard: tuple[int, int]


class _PositionV1(msgspec.Struct, frozen=True):
    batches: int
    epoch: int
    window: int
    bookmark: Bookmark
    rows: int  # returned from that window


class _StateV1(msgspec.Struct, frozen=True):
    dataset: str
    settings: _SettingsV1
    position: _PositionV1
    checksum: str

    def upgraded(self) -> Position:
        (host, hosts), old = self.settings.shard, self.position
        layout, rows = Layout(self.dataset, None, hosts, version=1), old.batches * self.settings.batch_size
        mark = Mark(digest([layout, host]), rows - old.rows, old.epoch, 0, old.window, old.bookmark)
        return Position(old.batches, rows, (Progress((Run(layout, rows),), mark=mark),))


def digest(content: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(content).encode())


def first_hashes(sample: Sample | None) -> list[str]:
    """Hash the sampled shards' first records, which replace checksums if there is no manifest."""
    return [start.first_hash for start in sample.starts if start.first_hash] if sample else []


def shards_digest(shards: Iterable[FoundShard], hashes: list[str]) -> str:
    """Identify a dataset by its content, so that a copy at another path counts as the same dataset."""
    return digest([[(shard.size, shard.listed and shard.listed.crc32c) for shard in shards], hashes])


def save_state(settings: Settings, position: Position) -> dict[str, Any]:
    """Return the state as plain dicts, lists, numbers and strings, which survive a trip through JSON."""
    state = _State(VERSION, settings, position, _checksum(position))
    return dict(msgspec.json.decode(msgspec.json.encode(state)))


def load_state(saved: Mapping[str, Any], settings: Settings) -> Position:
    """Return the position in a state. Raise unless the state was saved with these settings."""
    version = saved.get("version", VERSION) if isinstance(saved, Mapping) else VERSION
    if version not in (1, VERSION):
        raise UsageError(f"The state has version {version!r:.20}, not {VERSION}. Upgrade tfr.")
    state = _parsed(saved, _StateV1) if version == 1 else _parsed(saved, _State)
    if state.checksum != _checksum(state.position):
        raise UsageError("The state was changed or damaged after it was saved. Pass it unchanged.")
    before, now = asdict(_parsed(saved, _AnyVersion).settings), asdict(settings)
    if before["worker"] != now["worker"]:
        raise UsageError(
            "The state is from worker {} of {}, but this is worker {} of {}. Use StatefulDataLoader, with "
            "the same num_workers as before.".format(*before["worker"], *now["worker"])
        )
    if differences := [
        "other columns" if key == "columns" else f"{key}={before[key]!r}, not {now[key]!r}"
        for key in now
        if before[key] != now[key]
    ]:
        raise UsageError(
            f"The state was saved with other settings: {'; '.join(differences)}. Use those, or start "
            "without it."
        )
    return state.upgraded() if isinstance(state, _StateV1) else state.position


def set_epoch_of(saved: Mapping[str, Any]) -> int:
    return _parsed(saved, _AnyVersion).settings.set_epoch


def _parsed(saved: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(saved, kind)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"This is not a saved state ({error}). Pass the dict that get_state() or state_dict() returned."
        ) from None


def _checksum(position: Position | _PositionV1) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(position))
