"""Find the files of each split, hash them, and check that they don't change during the run."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from tfr.checksum import Sum, crc_text
from tfr.errors import UsageError
from tfr.events import Listener, Note
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.discover import NoFilesError, find_files, identities, resolve
from tfr.inputs.folders.images import are_images, listing
from tfr.inputs.spool import Spool
from tfr.inputs.streams import read_stored
from tfr.metadata.model import Metadata, listed
from tfr.storage import Access, Entry, LocalStore, is_remote
from tfr.storage.snapshot import snapshot
from tfr.storage.store import changed
from tfr.words import some

_PIECE_BYTES = 32 << 20  # part of the format: another size would change every fingerprint


class FoundFiles(NamedTuple):
    by_split: dict[str | None, list[Entry]]  # all under None, unless files decide the splits
    base: str = ""  # the folder that relative paths start at
    access: Access = Access()

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.by_split.values() for entry in entries]


def patterns_by_split(metadata: Metadata) -> dict[str | None, list[str]]:
    if metadata.splits and metadata.splits.files:
        if not any(metadata.splits.files.values()):
            raise UsageError("splits.files names no file. Give each split a path or a glob.")
        return {split: public_patterns(paths) for split, paths in metadata.splits.files.items() if paths}
    if not metadata.convert.from_path:
        raise UsageError("convert needs the key from_path.")
    return {None: public_patterns(metadata.convert.from_path)}


def public_patterns(patterns: str | Sequence[str]) -> list[str]:
    """Remove the secrets from URLs, and keep them in the run's snapshot. All input must pass here."""
    return list(map(snapshot().name_of, listed(patterns)))


def files_by_split(
    metadata: Metadata,
    access: Access,
    tell: Listener,
    spool: Spool,
    base: str = "",
    path: str | None = None,
    beside: str | None = None,
    every_split: bool = True,
) -> FoundFiles:
    """Find each split's files, except the metadata file at `path`.

    Relative paths start at `base`. If nothing matches there, they start at `beside`, the metadata's folder.
    Unless `every_split`, it is enough that one split has files.
    """

    def find(base: str) -> dict[str | None, list[Entry]]:
        files, failures = {}, []
        for split, patterns in patterns_by_split(metadata).items():
            try:
                files[split], notes = find_files(
                    patterns, access, metadata.convert.file_type, base, path, spool
                )
            except NoFilesError as error:
                # With several patterns, another one may have matched files, which must not be lost.
                if every_split or len(patterns) > 1:
                    raise
                failures.append(error)
                continue
            if not metadata.splits and len(stated := {entry.split for entry in files[split]} - {None}) > 1:
                raise UsageError(
                    f"{patterns[0]} has the splits {some(sorted(map(str, stated)), 10)}. To keep them, have "
                    "`tfr init` write splits.files. To mix all rows, pass --split train=1."
                )
            kind = metadata.convert.file_type
            if kind == "images" or (kind is None and are_images(files[split])):
                if split:
                    raise UsageError(
                        "splits.files doesn't work for images. Give their folder as the input, and set "
                        'splits.column to "split".'
                    )
                files[split] = [
                    listing([resolve(pattern, base) for pattern in patterns], files[split], spool, notes)
                ]
            for note in notes:
                tell(Note(note, "warning"))
        if not files:
            raise failures[0]
        for failure in failures:
            tell(Note(f"{failure} Its split gets no new rows."))
        splits, identity = dict[str, str | None](), identities()
        for split, entries in files.items() if len(files) > 1 else ():
            for entry in entries:
                if (first := splits.setdefault(identity(entry.url), split)) != split:
                    raise UsageError(
                        f"splits.files puts {entry.url} into two splits, {first!r} and {split!r}, "
                        "perhaps under two names. Make the patterns distinct."
                    )
        return files

    try:
        return FoundFiles(find(base), base, access)
    except NoFilesError as error:
        if not beside:
            raise
        base = os.path.join(base, beside)
        try:
            files = find(base)
        except NoFilesError:
            raise error from None
    tell(Note(f"from_path matches nothing here, so paths start beside the metadata, in {base}."))
    return FoundFiles(files, base, access)


def confirm_files(entries: Sequence[Entry]) -> None:
    """Raise if a local file has changed since it was found. Remote reads are pinned to one version."""
    for entry in entries:
        if not (is_remote(entry.url) or entry.spooled) and LocalStore().stat(entry.url) != entry:
            raise changed(entry.url)


def file_digests(entries: Sequence[Entry], access: Access, executor: Executor) -> list[tuple[str, str]]:
    """Each file's hash and CRC32C. A file whose store has a hash is not read, so its CRC may be empty."""
    unknown = [entry for entry in entries if not (entry.crc32c or entry.digest)]
    read = dict(zip(unknown, read_digests(unknown, access, executor), strict=True))
    return [
        read.get(entry)
        or (
            f"{entry.size} {entry.crc32c} {entry.digest and entry.digest.partition(':')[2]}",
            entry.crc32c or "",
        )
        for entry in entries
    ]


def read_digests(entries: Sequence[Entry], access: Access, executor: Executor) -> list[tuple[str, str]]:
    """Read each file for its hash and CRC32C."""
    pieces = [(entry, start) for entry in entries for start in range(0, entry.size, _PIECE_BYTES)]
    sizes = [min(entry.size - start, _PIECE_BYTES) for entry, start in pieces]
    digests = {entry.url: f"{entry.size} None None" for entry in entries}
    sums = {entry.url: Sum() for entry in entries}
    for (entry, _), (digest, piece_sum) in zip(
        pieces, apply_all(executor, _digest, access, pieces, sizes), strict=True
    ):
        digests[entry.url] = xxhash.xxh3_128_hexdigest((digests[entry.url] + digest).encode())
        sums[entry.url].extend(piece_sum)
    return [(digests[entry.url], crc_text(sums[entry.url].crc)) for entry in entries]


def _digest(access: Access, piece: tuple[Entry, int]) -> tuple[str, Sum]:
    entry, start = piece
    digest, summed = xxhash.xxh3_128(), Sum()
    for chunk in read_stored(entry, access, start, start + _PIECE_BYTES, size=1 << 18):
        digest.update(chunk)
        summed.add(chunk)
    return digest.hexdigest(), summed
