"""The place of a dataset that grows, in a local folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from tfr.dataset.append.manifests import new_files
from tfr.dataset.local.folder import DatasetFolder
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import appended
from tfr.storage import LocalStore
from tfr.storage.local import disk_errors, replacing, sync

_store = LocalStore()
_TAGGED = re.compile(rb',"append":"([^"]*)"\}\s*$')


class GrowingFolder(DatasetFolder):
    _tag = ""
    _is_first = False

    def begin(self, tag: str, is_first: bool) -> None:
        self._tag, self._is_first = tag, is_first

    def can_commit(self, manifest: Manifest) -> bool:
        """Whether all files that the dataset in place lacks are here, as after a kill before its commit."""
        return all(self.has_staged(f) or self.holds(f) for f in new_files(manifest, self.manifest()))

    def keep_rejects_of_failure(self) -> str:
        self.resume_log.gather_rejects(path := self.work.file("rejects.jsonl"))
        return path

    def stage(self, manifest: Manifest) -> None:
        """Add this append's rejects to those in place.

        That comes before publishing, since a run that is killed after it would never write them. Each line
        names its append, so a later one can drop the lines of an append that is still pending.
        """
        parts, tag = self.resume_log.reject_files(), self._tag.encode()
        names = filter(None, (appended(shard.path) for shard in manifest.shards))
        dropped = set(self.work.read("pending").split()) - {name.tag.encode() for name in names}
        if not (parts or dropped or self._is_first):
            return
        self.work.write("pending", b" ".join({*dropped, tag}))
        with disk_errors("write to", self.work.path):
            os.makedirs(self.work.staging, exist_ok=True)
        with replacing(self._staged(self._rejects)) as whole:
            whole.writelines(self._earlier_rejects({*dropped, tag}))
            for part in parts:
                with open(part, "rb") as lines:
                    whole.writelines(b'%s,"append":"%s"}\n' % (line[:-2], tag) for line in lines)
            is_empty = not whole.tell()
        if is_empty:
            _store.delete(self.rejects_path)
        else:
            self._place(self._rejects)

    def commit(self, manifest: Manifest) -> None:
        """Move the new files in, and then replace the manifest."""
        files = new_files(manifest, self.manifest())
        self._committer.move([file.path for file in files if self.has_staged(file)])
        # Once the manifest counts an input file, nothing would convert it again after a power cut.
        paths = [self._placed(file.path) for file in files]
        for path in (*paths, *set(map(os.path.dirname, paths))):
            sync(path)
        _store.write(self._staged(self._manifest), manifest.to_json())
        self._place(self._manifest)
        sync(self.path)
        self.sweep(manifest)
        self.work.remove("forced")

    def commit_rejects(self, uploaded: Manifest) -> None:
        """`stage` has put them in place."""

    def end(self) -> None:
        """Drop the work of this append, and of any that stopped before it."""
        self.resume_log.end()
        self.work.remove("pending")

    def _place(self, path: str) -> None:
        """Move a staged file in, once it would outlast a power cut."""
        sync(self._staged(path))
        self._committer.move([path])

    def _earlier_rejects(self, dropped: set[bytes]) -> Iterator[bytes]:
        """The lines in place. For a new dataset, those with no tag are another's."""
        with suppress(FileNotFoundError), open(self.rejects_path, "rb") as lines:
            for line in lines:
                tagged = _TAGGED.search(line[-64:])
                if tagged[1] not in dropped if tagged else not self._is_first:
                    yield line.removesuffix(b"\n") + b"\n"
