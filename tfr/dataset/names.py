"""The names of the files that make a dataset. They are part of the format."""

import posixpath
import re
from typing import NamedTuple

from tfr.dataset.manifest import SUFFIX
from tfr.features import Compression

INDEX_FOLDER = "index"
REJECTS_SUFFIX = ".rejects.jsonl"
METADATA_SUFFIX = ".metadata.json"  # of what the direct form inferred
WORK_SUFFIX, CLAIM_SUFFIX = ".work", ".journal.json"  # after a dot and the dataset's name
TFDS_FILES = ("dataset_info.json", "features.json")  # the only outputs without the dataset's name

_DIGITS = 5  # the fewest in the numbers of a shard's name
_SUFFIXES: dict[Compression, str] = {"GZIP": ".gz", "ZLIB": ".zlib", "NONE": ""}
_TAG = r"add(\d{5,})-[0-9a-f]{8}"
_SHARD = re.compile(rf"\.tfrec\w*((-{_TAG})?-\d+-of-\d+)?(\.(gz|gzip|zlib|z))?$")
_APPENDED = re.compile(
    rf"(?:{INDEX_FOLDER}/)?(?P<stem>[^/]+)\.(?:tfrecord|vocabulary)-(?P<tag>{_TAG})-\d+(?:-of-\d+)?"
    r"(?:\.gz|\.zlib)?(?:\.idx|\.json)?"
)


class Appended(NamedTuple):
    """What the name of a file that an append wrote says."""

    stem: str  # NAME or NAME-SPLIT
    tag: str
    number: int  # of the append, from 1


def append_tag(number: int, digest: str) -> str:
    """What sets the files of one append apart. `digest` differs between appends that race for a number."""
    return f"add{number:05}-{digest[:8]}"


def appended(path: str) -> Appended | None:
    """Read a path from a dataset's folder. Return None unless an append wrote that file."""
    match = _APPENDED.fullmatch(path)
    return Appended(match["stem"], match["tag"], int(match[3])) if match else None


def file_stems(name: str) -> tuple[str, str]:
    """What the paths of a dataset's files start with, but for those of TFDS."""
    return name, f"{INDEX_FOLDER}/{name}"


def shard_stem(name: str, split: str | None = None) -> str:
    """What the names of a split's shards start with, before their numbers."""
    return f"{name}.tfrecord-" if split is None else f"{name}-{split}.tfrecord-"


def shard_path(
    name: str,
    split: str | None,
    number: int,
    count: int,
    compression: Compression,
    tfds: bool = False,
    tag: str = "",
) -> str:
    """A shard's name. With `tfds`, the number has as many digits as the count, since TFDS looks for that."""
    digits = max(_DIGITS, len(str(count))) if tfds else _DIGITS
    stem = shard_stem(name, split) + (tag and f"{tag}-")
    return f"{stem}{number:0{digits}}-of-{count:0{_DIGITS}}{_SUFFIXES[compression]}"


def index_path(shard: str) -> str:
    return f"{INDEX_FOLDER}/{shard}.idx"


def vocabulary_path(name: str, number: int, tag: str = "") -> str:
    """The file for the vocabulary of a dataset's feature with this number."""
    return f"{name}.vocabulary-{tag and f'{tag}-'}{number}.json"


def is_shard_name(url: str) -> bool:
    """Whether a name says that its file holds TFRecords, as tfr's names and most other tools' do."""
    return bool(_SHARD.search(url))


def is_shard_of(name: str, path: str) -> bool:
    """Whether a dataset of this name could have a shard at this path."""
    return bool(re.fullmatch(rf"{re.escape(name)}(-.+)?\.tfrecord-({_TAG}-)?\d+-of-\d+(\.gz|\.zlib)?", path))


def is_output(url: str) -> bool:
    """Whether tfr writes files of this name, for any dataset."""
    name = posixpath.basename(url)
    numbered = re.search(re.escape(shard_stem("")) + r"\d+-of-\d+|\.vocabulary-\d+\.json$", name)
    return (
        bool(numbered or appended(name))
        or name.endswith((SUFFIX, REJECTS_SUFFIX, METADATA_SUFFIX))
        or name in TFDS_FILES
    )
