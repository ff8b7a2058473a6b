"""Objects in Google Cloud Storage. Nothing here needs more than object permissions."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO

from tfr.checksum import crc_of, file_crc
from tfr.errors import StorageError
from tfr.storage.gcs.buckets import prepare_bucket
from tfr.storage.gcs.client import client_for
from tfr.storage.gcs.failures import GcsError, gcs_errors
from tfr.storage.gcs.retries import retry_options
from tfr.storage.gcs.tensorflow import warn_of_unusable_credentials
from tfr.storage.local import disk_errors
from tfr.storage.remote import (
    ATTEMPTS,
    Progress,
    RemoteStore,
    bucket_and_name,
    content_type,
    is_file,
    local_file_changed,
    unless_missing,
)
from tfr.storage.store import ConflictError, Content, Entry, changed
from tfr.storage.urls import join

CHUNK = 8 << 20  # held in memory, and must be sent within one time-out

_LOCKS = "temporaryHold,eventBasedHold,retentionExpirationTime,retention"
_LISTED = f"items(name,size,generation,crc32c,md5Hash,{_LOCKS}),nextPageToken"


class GcsStore(RemoteStore):
    """A `Store`. The version of an object is its generation."""

    def stat(self, url: str) -> Entry | None:
        bucket, name = self._locate(url)
        if not is_file(name):
            return None
        with gcs_errors("read", url):
            blob = bucket.get_blob(name, **retry_options())
            return None if blob is None else _entry(blob)

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        blob = self._blob(entry.url, generation=int(entry.version))
        with unless_missing(), gcs_errors("read", entry.url):
            # GCS has no checksum for a range.
            content: bytes = blob.download_as_bytes(
                start=first, end=first + count - 1, raw_download=True, checksum=None, **retry_options()
            )
            if len(content) == count:
                return content
        raise changed(entry.url)

    def read(self, url: str) -> bytes | None:
        bucket, name = self._locate(url)
        if is_file(name):
            with unless_missing(), gcs_errors("read", url):
                return bytes(bucket.blob(name).download_as_bytes(raw_download=True, **retry_options()))
        return None

    def write(self, url: str, content: Content, *, if_version: str | None = None) -> Entry:
        whole = content if isinstance(content, bytes) else b"".join(content)
        return self._put(lambda: io.BytesIO(whole), url, len(whole), crc_of(whole), if_version)

    def copy(self, entry: Entry, url: str, *, if_version: str) -> Entry:
        source, blob, token = self._blob(entry.url, generation=int(entry.version)), self._blob(url), None
        blob.content_type = content_type(url)
        try:
            with gcs_errors("write", url):
                while True:  # a large object may take several requests
                    token, _, _ = blob.rewrite(
                        source, token, if_generation_match=int(if_version), **retry_options()
                    )
                    if not token:
                        return _entry(blob) if blob.size is not None else self.require(url)
        except GcsError as error:
            found = self._after_lost_reply(error, url, entry.size, self.checksum(entry))
            if not found or found.version == if_version:
                raise
            return found

    def delete(self, url: str, *, if_version: str | None = None) -> None:
        with unless_missing(), gcs_errors("delete", url):
            self._blob(url).delete(if_generation_match=_generation(if_version), **retry_options())

    def connect(self, start: str, location: str | None, create: bool, guessed: bool) -> bool:
        return prepare_bucket(*bucket_and_name(start), self._access, location, create=create, guessed=guessed)

    def check_for_tensorflow(self, url: str) -> None:
        warn_of_unusable_credentials()

    def check_writable(self, folder: str, deleting: bool = False) -> None:
        url = join(folder, f".{os.urandom(8).hex()}.probe")
        if deleting:
            with unless_missing(), gcs_errors("delete or replace objects in", folder):
                self._blob(url).delete(**retry_options())
            return
        with suppress(ConflictError):
            self.write(url, b"probe", if_version="1")  # no object has that generation, so none is written
            self.discard(url)  # an emulator may ignore the condition

    def upload(
        self,
        path: str,
        url: str,
        content: tuple[int, str],
        sent: Callable[[int], None] | None = None,
        stop: threading.Event | None = None,
        *,
        if_version: str,
    ) -> Entry:
        (size, crc), progress = content, Progress(url, sent, stop)

        def source() -> io.FileIO:
            progress.before_chunk(0)
            with disk_errors("read", path):
                if os.path.getsize(path) != size:
                    raise local_file_changed(path)
                return _WatchedFile(path, progress.before_chunk)

        try:
            entry = self._put(source, url, size, crc, if_version, stop)
        except GcsError as error:
            with disk_errors("read", path):
                if error.status == 400 and file_crc(path) != crc:
                    raise local_file_changed(path) from error
            raise
        progress.reached(size)
        return entry

    def _put(
        self,
        source: Callable[[], BinaryIO],
        url: str,
        size: int,
        crc: str,
        if_version: str | None,
        stop: threading.Event | None = None,
    ) -> Entry:
        failure: StorageError
        damaged = None
        for _ in range(ATTEMPTS):
            blob = self._blob(url, chunk_size=CHUNK)
            blob.crc32c = crc  # the server refuses any other body, so the client needn't hash it again
            try:
                with source() as stream, gcs_errors("write", url):
                    blob.upload_from_file(
                        stream,
                        size=size,
                        content_type=content_type(url),
                        checksum=None,
                        if_generation_match=_generation(if_version),
                        **retry_options(stop),
                    )
            except GcsError as error:
                if found := self._after_lost_reply(error, url, size, crc):
                    return found
                if not _needs_fresh_start(error):
                    raise
                failure = error
                continue
            entry = _entry(blob) if blob.crc32c and blob.size is not None else self.require(url)
            if (entry.size, entry.crc32c) == (size, crc):
                return entry
            if_version = damaged = entry.version
            failure = StorageError(f"{url} arrived damaged each time. Check the network and run again.")
        if damaged:
            self.delete(url, if_version=damaged)
        raise failure

    def _after_lost_reply(self, error: GcsError, url: str, size: int, crc: str | None) -> Entry | None:
        """Return the object if a retry was refused only because the first try had already written it."""
        with suppress(GcsError):
            found = self.stat(url) if isinstance(error, ConflictError) or error.status == 403 else None
            return found if found and (found.size, found.crc32c) == (size, crc) else None
        return None

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        bucket, prefix = self._locate(start)
        with unless_missing(), gcs_errors("list", start):
            delimiter = None if recursive else "/"
            for blob in bucket.list_blobs(
                prefix=prefix, delimiter=delimiter, fields=_LISTED, **retry_options()
            ):
                if not is_file(blob.name):
                    continue
                if blob.size is not None:
                    yield _entry(blob)
                elif entry := self.stat(_url(blob)):
                    yield entry

    def _locate(self, url: str) -> tuple[Any, str]:
        bucket, name = bucket_and_name(url)
        return client_for(self._access).bucket(bucket, user_project=self._access.billing_project), name

    def _blob(self, url: str, **options: int) -> Any:
        bucket, name = self._locate(url)
        with gcs_errors("use", url):
            return bucket.blob(name, **options)


class _WatchedFile(io.FileIO):
    """Reports its offset before each read, since the client has no hook between chunks."""

    def __init__(self, path: str, before_read: Callable[[int], None]) -> None:
        super().__init__(path)
        self._before_read = before_read

    def read(self, size: int | None = -1, /) -> bytes:
        self._before_read(self.tell())
        with disk_errors("read", str(self.name)):
            return super().read(size)


def _needs_fresh_start(error: GcsError) -> bool:
    """Whether to restart the whole upload, for errors that retrying one request can't fix."""
    # The checksum differs (400), the session is lost (404, 410), or the server kept too little of a chunk.
    return error.status in (308, 400, 404, 410) or isinstance(error.__cause__, ValueError)


def _generation(version: str | None) -> int | None:
    return None if version is None else int(version)


def _url(blob: Any) -> str:
    return f"gs://{blob.bucket.name}/{blob.name}"


def _entry(blob: Any) -> Entry:
    # Treating any other object without a size as empty would silently drop its rows.
    if blob.size is None and blob.crc32c != crc_of(b""):
        raise StorageError(f"GCS gives no size for {_url(blob)}. Run again, or write that object again.")
    ends = (blob.retention_expiration_time, blob.retention.retain_until_time)
    locked = blob.temporary_hold or blob.event_based_hold or any(e and e > datetime.now(UTC) for e in ends)
    digest = blob.md5_hash and f"md5:{blob.md5_hash}"
    return Entry(_url(blob), blob.size or 0, str(blob.generation), blob.crc32c, digest, locked)
