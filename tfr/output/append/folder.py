"""The place of a dataset that grows, in a local folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from tfr.errors import StorageError
from tfr.manifest import Manifest
from tfr.output.append.manifests import leftovers, new_files
from tfr.output.local.folder import DatasetFolder
from tfr.output.naming import INDEX_FOLDER, appended
from tfr.output.ownership import entries_like, other_owners
from tfr.output.resume_log import ResumeLog
from tfr.storage import Entry, LocalStore
from tfr.storage.local import replacing, sync

_store = LocalStore()
_TAGGED = re.compile(rb',"append":"([^"]*)"\}\s*$')


class GrowingFolder(DatasetFolder):
    _tag = ""
    _is_first = False

    def begin(self, tag: str, is_first: bool) -> None:
        """Start on the append with this tag, and forget any earlier attempt of this run."""
        self._tag, self._is_first, self.resume_log = tag, is_first, ResumeLog(self.work)

    def entries(self) -> dict[str, Entry]:
        """By path, the files that are named like the dataset's."""
        return entries_like(_store, self.path, [self._name, f"{INDEX_FOLDER}/{self._name}"])

    def can_commit(self, manifest: Manifest) -> bool:
        """Whether all files that the dataset in place lacks are here, as after a kill before its commit."""
        return all(self.has_staged(f) or self.holds(f) for f in new_files(manifest, self.manifest()))

    def keep_rejects_of_failure(self) -> str:
        self.resume_log.gather_rejects(path := self.work.file("rejects.jsonl"))
        return path

    def stage(self, manifest: Manifest) -> None:
        """Add this append's rejects to those in place.

        That comes before publishing, since a run that is killed after it would never write them. Each line
        names its append, so the next one can drop the lines of an append that didn't get that far.
        """
        parts = self.resume_log.reject_files()
        if not (parts or os.path.exists(self.rejects_path)):
            return
        ending = b',"append":"%s"}\n' % self._tag.encode()
        with replacing(self._staged(self._rejects)) as whole:
            whole.writelines(() if self._is_first else self._earlier_rejects(manifest))
            for part in parts:
                with open(part, "rb") as lines:
                    whole.writelines(line.removesuffix(b"}\n") + ending for line in lines)
            is_empty = not whole.tell()
        if is_empty:
            _store.delete(self.rejects_path)
        else:
            self._committer.move([self._synced(self._rejects).path])

    def commit(self, manifest: Manifest) -> None:
        """Move the new files in, and then replace the manifest."""
        files = new_files(manifest, self.manifest())
        self._committer.move([file.path for file in files if self.has_staged(file)])
        # Once the manifest counts an input file, nothing would convert it again after a power cut.
        paths = [self._placed(file.path) for file in files]
        for path in (*paths, *set(map(os.path.dirname, paths))):
            sync(path)
        _store.write(self._staged(self._manifest), manifest.to_json())
        sync(self._staged(self._manifest))
        self._committer.move([self._manifest])
        sync(self.path)
        self.resume_log.cancel_force()
        self.sweep(manifest)

    def commit_rejects(self, uploaded: Manifest) -> None:
        """`stage` has put them in place."""

    def sweep(self, manifest: Manifest) -> None:
        """Delete the leftovers of stopped appends."""
        with suppress(StorageError):  # the next append tries again
            if paths := leftovers(manifest, self.entries()):
                for path in paths - other_owners(_store, self.path, self._name).keys():
                    _store.delete(self._placed(path))

    def _earlier_rejects(self, manifest: Manifest) -> Iterator[bytes]:
        names = filter(None, (appended(shard.path) for shard in manifest.shards))
        published = {name.tag.encode() for name in names if name.tag != self._tag}
        with suppress(FileNotFoundError), open(self.rejects_path, "rb") as lines:
            for line in lines:
                if not (tagged := _TAGGED.search(line[-64:])) or tagged[1] in published:
                    yield line.removesuffix(b"\n") + b"\n"
