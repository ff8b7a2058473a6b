"""The names of the files that make a dataset. They are part of the format."""

import posixpath
import re

from tfr.features import LABEL_MAP, Compression
from tfr.records.container import Container
from tfr.records.containers import CONTAINERS

SUFFIX = ".manifest.json"
INDEX_FOLDER = "index"
REJECTS_SUFFIX = ".rejects.jsonl"
METADATA_SUFFIX = ".metadata.json"  # the metadata that a run without a metadata file inferred
TFDS_FILES = ("dataset_info.json", "features.json")
FIXED_NAMES = (*TFDS_FILES, LABEL_MAP)  # the only outputs without the dataset's name

_DIGITS = 5  # the minimum width of the numbers in a shard's name
_EXTENSION = "(?:{})".format("|".join(container.extension for container in CONTAINERS.values()))
_TAG = r"add(\d{5,})-[0-9a-f]{8}"
_SHARD = re.compile(rf"\.(tfrec\w*|array_?records?)((-{_TAG})?-\d+-of-\d+)?(\.(gz|gzip|zlib|z))?$")
_APPENDED = re.compile(
    rf"\.(?:{_EXTENSION}|bad-rows)-{_TAG}(?:-\d+-of-\d+(?:\.gz|\.zlib)?(?:\.idx)?|\.jsonl)$"
)
_SHARED = rf"\.vocabulary-({_TAG}-)?\d+\.json$|\.tokenizer-[0-9a-f]{{16}}\.json$"
_BAD_ROWS = rf"\.bad-rows(-{_TAG})?\.jsonl$"
_OUTPUT = re.compile(rf"\.{_EXTENSION}-({_TAG}-)?\d+-of-\d+|{_BAD_ROWS}|{_SHARED}")


def append_tag(number: int, digest: str) -> str:
    """Return the tag in the file names of one append. `digest` separates appends that race for a number."""
    return f"add{number:05}-{digest[:8]}"


def append_of(path: str) -> int:
    """The number of the append that wrote a shard, an index or a list of bad rows, or 0 if none did."""
    return int(match[1]) if (match := _APPENDED.search(path)) else 0


def is_shared(path: str) -> bool:
    """Whether a file is a vocabulary or a tokenizer, which all appends share."""
    return bool(re.search(_SHARED, path))


def shard_stem(name: str, container: Container, split: str | None = None) -> str:
    """The start of the names of a split's shards, before their numbers."""
    return f"{name if split is None else f'{name}-{split}'}.{container.extension}-"


def shard_path(
    name: str,
    split: str | None,
    number: int,
    count: int,
    container: Container,
    compression: Compression,
    tfds: bool = False,
    tag: str = "",
) -> str:
    """A shard's name. With `tfds`, the number has as many digits as the count, as TFDS expects."""
    digits = max(_DIGITS, len(str(count))) if tfds else _DIGITS
    stem = shard_stem(name, container, split) + (tag and f"{tag}-")
    return f"{stem}{number:0{digits}}-of-{count:0{_DIGITS}}{container.suffixes[compression]}"


def index_path(shard: str) -> str:
    return f"{INDEX_FOLDER}/{shard}.idx"


def vocabulary_path(name: str, number: int, tag: str) -> str:
    """The file for the vocabulary of a dataset's feature with this number."""
    return f"{name}.vocabulary-{tag and f'{tag}-'}{number}.json"


def tokenizer_path(name: str, digest: str) -> str:
    return f"{name}.tokenizer-{digest[:16]}.json"


def bad_rows_path(name: str, tag: str) -> str:
    return f"{name}.bad-rows{tag and f'-{tag}'}.jsonl"


def is_bad_rows(path: str) -> bool:
    return bool(re.search(_BAD_ROWS, path))


def is_shard_name(url: str) -> bool:
    """Whether a file is named like a shard, by tfr or by most other tools."""
    return bool(_SHARD.search(url))


def is_shard_of(name: str, path: str) -> bool:
    """Whether a dataset of this name could have a shard at this path."""
    return bool(
        re.fullmatch(rf"{re.escape(name)}(-.+)?\.{_EXTENSION}-({_TAG}-)?\d+-of-\d+(\.gz|\.zlib)?", path)
    )


def is_output(url: str) -> bool:
    """Whether tfr writes files of this name, for any dataset."""
    name = posixpath.basename(url)
    is_named = name.endswith((SUFFIX, REJECTS_SUFFIX, METADATA_SUFFIX)) or name in FIXED_NAMES
    return is_named or bool(_OUTPUT.search(name))
