"""Guess from file names alone what another tool's files are, when there is no manifest."""

import posixpath
import re
from collections.abc import Iterable, Iterator

_NUMBERED = re.compile(r"(.*?)([0-9]+)-of-([0-9]+)(.*)", re.DOTALL)
_SHARD = re.compile(r"tfrec|array_?record|\.records?\b|\.tfr\b|[0-9]-of-[0-9]|^part-", re.IGNORECASE)
_SIDECAR = re.compile(
    r"^[._]|\.(crc|csv|gstmp|html|idx|index|json|jsonl|lock|log|md|md5|partial|pbtxt|py|sha256|tfindex|tmp"
    r"|tsv|txt|yaml|yml)$",
    re.IGNORECASE,
)
_SPLIT = re.compile(
    r"(?ai)(?<![a-z])(train|training|val|valid|validation|dev|eval|test|testing)(?:set)?(?![a-z])"
)
_SPLIT_FOLDER = re.compile(r"(?:Split-|split=)(.+)")  # TFX's, and a partition of Spark's
_MOST_SHARDS = 1_000_000  # past this, the number in a name is something else


def is_sidecar(url: str) -> bool:
    """Whether a file is hidden, a marker such as _SUCCESS, an index, or the like."""
    return bool(_SIDECAR.search(posixpath.basename(url)))


def is_shard(url: str) -> bool:
    return not is_sidecar(url) and bool(_SHARD.search(posixpath.basename(url)))


def kind(url: str) -> str:
    """Return a key that files of one kind share: the extension, or else the name with its numbers masked."""
    stem, extension = posixpath.splitext(posixpath.basename(url))
    return extension or re.sub("[0-9]+", "0", stem)


def series(url: str) -> str | None:
    """`out/a.tfrecord-` for `out/a.tfrecord-00003-of-00008.gz`."""
    numbered = _numbered(url)
    return numbered[0] if numbered else None


def datasets(urls: Iterable[str]) -> list[str]:
    """Return a glob for each numbered series, or [] if the series are just the splits of one dataset."""
    globs = {f"{head}*-of-{total}{tail}" for head, _, total, tail in filter(None, map(_numbered, urls))}
    stems = {_SPLIT.sub("", posixpath.basename(glob).rpartition("*")[0]) for glob in globs}
    is_one_dataset = len(stems) <= 1 and len({glob.rpartition("*")[0] for glob in globs}) == len(globs)
    return [] if is_one_dataset else sorted(globs)


def gaps(urls: Iterable[str]) -> Iterator[str]:
    """Yield the missing shards of each series with names like `-00003-of-00008`."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for head, number, total, tail in filter(None, map(_numbered, urls)):
        found.setdefault((head, total, tail), []).append(number)
    for (head, total, tail), spelled in found.items():
        numbers, count = set(map(int, spelled)), int(total)
        first = 1 if count in numbers and 0 not in numbers else 0  # some writers count from 1
        for absent in sorted(set(range(first, first + count)) - numbers):
            yield f"{head}{absent:0{min(map(len, spelled))}}-of-{total}{tail}"


def splits(urls: Iterable[str]) -> dict[str, str | None]:
    """Find each file's split from its path. Return no splits unless every file has one."""
    found = {url: split_of(url) for url in urls}
    return found if all(found.values()) else dict.fromkeys(found)


def split_of(url: str) -> str | None:
    """Return the split named by a folder such as `Split-eval`, or else by a word such as `train`."""
    folder, name = posixpath.split(url)
    parent = posixpath.basename(folder)
    if named := _SPLIT_FOLDER.fullmatch(parent):
        return named[1]
    if words := _SPLIT.findall(name):
        return str(words[-1]).lower()
    return word[1].lower() if (word := _SPLIT.fullmatch(parent)) else None


def _numbered(url: str) -> tuple[str, str, str, str] | None:
    name = posixpath.basename(url)
    match = _NUMBERED.fullmatch(name)
    if not match or int(match[3]) > _MOST_SHARDS:
        return None
    return url.removesuffix(name) + match[1], match[2], match[3], match[4]
