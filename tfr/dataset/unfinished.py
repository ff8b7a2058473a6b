"""Find the datasets that a run is writing, replacing or deleting, so that nothing takes them for whole."""

from collections.abc import Iterator
from posixpath import basename, dirname
from typing import NamedTuple

from tfr.dataset.local.commit import parse_commit
from tfr.dataset.manifest import SUFFIX
from tfr.dataset.names import CLAIM_SUFFIX, WORK_SUFFIX, is_shard_of
from tfr.dataset.ownership import other_owners
from tfr.dataset.remote.claim import parse_claim
from tfr.errors import InputError
from tfr.storage import Store, join


class Unfinished(NamedTuple):
    """A dataset with a claim or a commit's record, and no manifest."""

    folder: str
    name: str
    record: str  # the URL of the one or the other
    paths: set[str]  # of its files in the folder, also those that are gone or yet to come

    def error(self, advice: str = "") -> InputError:
        return InputError(
            f"The dataset {self.name!r} in {self.folder or '.'} is unfinished: it has no manifest, and "
            f"{self.record} shows that a run stopped while writing or deleting it, or is still at work. Its "
            "shards may be incomplete, or of two versions. Wait for that run, or run the same command "
            f"again.{advice}"
        )


def unfinished_in(store: Store, folders: str) -> Iterator[Unfinished]:
    """The unfinished datasets in the folders that match a glob.

    Both kinds of record count on a disk and in a bucket, since a copy of a folder takes them along.
    """
    for entry in store.glob(join(folders, f".*{CLAIM_SUFFIX}")):
        claim = parse_claim(store.read(entry.url) or b"")
        paths = list(claim.paths) if claim else None
        yield from _unless_whole(store, entry.url, entry.url, CLAIM_SUFFIX, paths)
    for entry in store.glob(join(folders, f".*{WORK_SUFFIX}/commit")):
        commit = parse_commit(store.read(entry.url) or b"")
        paths = [*(file.path for file in commit.delete), *commit.move] if commit else None
        yield from _unless_whole(store, entry.url, dirname(entry.url), WORK_SUFFIX, paths)


def _unless_whole(
    store: Store, record: str, named: str, suffix: str, paths: list[str] | None
) -> Iterator[Unfinished]:
    """The dataset of a record, unless it has a manifest. `named` is the path that ends in `.NAME{suffix}`."""
    folder, name = dirname(named), basename(named)[1:].removesuffix(suffix)
    if store.stat(join(folder, name + SUFFIX)):
        return
    if paths is None:  # the record is damaged, so only names can tell
        names = (basename(entry.url) for entry in store.list(folder, name))
        if not (paths := [path for path in names if is_shard_of(name, path)]) and suffix == CLAIM_SUFFIX:
            return  # another tool's file
    own = {path for path in paths if "/" not in path} - other_owners(store, folder, name).keys()
    yield Unfinished(folder, name, record, {*own, name + SUFFIX})
