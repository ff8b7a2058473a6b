"""The saved state of `tfr.batches`: what it reads, how, and how far it has come."""

from collections.abc import Mapping
from typing import Any

import msgspec
import xxhash

from tfr.dataset.shards import Dataset
from tfr.errors import UsageError
from tfr.readers.sample import Sample
from tfr.readers.windows import Bookmark

_VERSION = 1  # of the order of rows, and of this layout


class BatchSettings(msgspec.Struct, frozen=True):
    """The arguments that decide the batches."""

    batch_size: int
    split: str | None
    shuffle: bool
    seed: int
    shard: tuple[int, int]
    epochs: int | None
    drop_remainder: bool
    columns: str  # this and the next are digests, since there may be thousands
    defaults: str


class Position(msgspec.Struct, frozen=True):
    """The place after a batch. To go on from it, one window is read again."""

    batches: int = 0  # given so far
    epoch: int = 0
    window: int = 0  # its number in the epoch
    bookmark: Bookmark = Bookmark()  # of that window's start
    rows: int = 0  # given from that window


class _State(msgspec.Struct, frozen=True):
    version: int
    dataset: str
    settings: BatchSettings
    position: Position
    checksum: str


def digest(content: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(content).encode())


def dataset_digest(dataset: Dataset, sample: Sample | None) -> str:
    """Know a dataset by its content, so that a copy in another place counts as the same.

    Without a manifest there are no checksums, so the first record of each sampled shard stands in for them.
    """
    shards = [(part.size, part.listed and part.listed.crc32c) for part in dataset.parts]
    starts = sample.starts if sample else []
    return digest([shards, [start.first_hash for start in starts if start.first_hash]])


def save_state(dataset: str, settings: BatchSettings, position: Position) -> dict[str, Any]:
    """Plain dicts, lists, numbers and text, which JSON keeps as they are."""
    state = _State(_VERSION, dataset, settings, position, _checksum(position))
    return dict(msgspec.json.decode(msgspec.json.encode(state)))


def load_state(saved: Mapping[str, Any], dataset: str, settings: BatchSettings, path: str) -> Position:
    """The position in a state. Raise unless it was saved with this dataset and these settings."""
    if isinstance(saved, Mapping) and saved.get("version", _VERSION) != _VERSION:
        raise UsageError(f"The state has version {saved['version']!r:.20}, not {_VERSION}. Upgrade tfr.")
    try:
        state = msgspec.convert(saved, _State)
    except msgspec.ValidationError as error:
        raise UsageError(f"That is no state of tfr.batches ({error}). Give what get_state() gave.") from None
    if state.checksum != _checksum(state.position):
        raise UsageError("The state was changed or damaged after it was saved. Give what get_state() gave.")
    then, now = msgspec.structs.asdict(state.settings), msgspec.structs.asdict(settings)
    others = [
        f"other {key}" if key in ("columns", "defaults") else f"{key}={then[key]!r}, not {now[key]!r}"
        for key in now
        if then[key] != now[key]
    ]
    if state.dataset != dataset and then["split"] == now["split"]:
        raise UsageError(
            f"The state belongs to another dataset than {path}, or to an earlier version of it. "
            "Read the dataset that it was saved with, or start without the state."
        )
    if others:
        raise UsageError(
            f"The state was saved with other settings: {'; '.join(others)}. Use those, or start without it."
        )
    return state.position


def _checksum(position: Position) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(position))
