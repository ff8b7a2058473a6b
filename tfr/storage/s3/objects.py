"""Objects in S3."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Event
from typing import Any, BinaryIO

from tfr.checksum import Sum, crc_of
from tfr.errors import StorageError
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
from tfr.storage.replies import range_header
from tfr.storage.retries import RequestError
from tfr.storage.s3.client import ask, code_of
from tfr.storage.store import ABSENT, ConflictError, Content, Entry, changed
from tfr.storage.urls import join

PART = 8 << 20  # held in memory, and must be sent within one time-out
LARGEST_COPY = 5 << 30  # in one request
COPIED_PART = 256 << 20
_MAX_PARTS = 10_000
_LOST_UPLOAD = ("NoSuchUpload", "ConditionalRequestConflict")  # all parts have to be sent again

Reply = dict[str, Any]


class S3Store(RemoteStore):
    """A `Store`. The version of an object is its ETag, which follows from its content."""

    repeats_versions = True
    other_account = "set AWS_PROFILE"

    def stat(self, url: str) -> Entry | None:
        if is_file(bucket_and_name(url)[1]):
            with unless_missing():
                reply = ask("head_object", "read", url, ChecksumMode="ENABLED")
                return _entry(url, reply, reply["ContentLength"])
        return None

    def read(self, url: str) -> bytes | None:
        if is_file(bucket_and_name(url)[1]):
            with unless_missing():
                return bytes(ask("get_object", "read", url)["Body"])
        return None

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        bucket, options = bucket_and_name(start)[0], {} if recursive else {"Delimiter": "/"}
        while True:
            page = ask("list_objects_v2", "list", start, None, **options)
            for listed in page.get("Contents", ()):
                if is_file(listed["Key"]):
                    yield Entry(f"s3://{bucket}/{listed['Key']}", listed["Size"], listed["ETag"].strip('"'))
            if not page["IsTruncated"]:
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        with suppress(ConflictError):
            reply = _ask_if_version(
                entry.version, "get_object", "read", entry.url, Range=range_header(first, count)
            )
            if len(content := bytes(reply["Body"])) == count and reply["ETag"].strip('"') == entry.version:
                return content
        raise changed(entry.url)

    def write(self, url: str, content: Content, *, if_version: str | None = None) -> Entry:
        whole = content if isinstance(content, bytes) else b"".join(content)
        pair = len(whole), crc_of(whole)
        return self._put(
            url, pair, if_version, _Upload(io.BytesIO(whole), url, url, pair, Progress(url)).send
        )

    def upload(
        self,
        path: str,
        url: str,
        content: tuple[int, str],
        sent: Callable[[int], None] | None = None,
        stop: Event | None = None,
        *,
        if_version: str,
    ) -> Entry:
        progress = Progress(url, sent, stop)
        with disk_errors("read", path), open(path, "rb") as file:
            entry = self._put(url, content, if_version, _Upload(file, path, url, content, progress).send)
        progress.reached(entry.size)
        return entry

    def copy(self, entry: Entry, url: str, *, if_version: str) -> Entry:
        bucket, key = bucket_and_name(entry.url)
        source = {"CopySource": {"Bucket": bucket, "Key": key}, "CopySourceIfMatch": f'"{entry.version}"'}
        if not (crc := self.checksum(entry)):
            raise changed(entry.url)

        def part(start: int, size: int, **upload: Any) -> Reply:
            wanted = range_header(start, size)
            reply = _ask_if_version(
                None, "upload_part_copy", "write", url, CopySourceRange=wanted, **source, **upload
            )
            return dict(reply["CopyPartResult"])

        def send(version: str | None) -> Reply:
            if entry.size > LARGEST_COPY:
                return _multipart_upload(url, (entry.size, crc), version, part, COPIED_PART)
            described = {"ContentType": content_type(url), "MetadataDirective": "REPLACE"}
            return dict(
                _ask_if_version(version, "copy_object", "write", url, **source, **described)[
                    "CopyObjectResult"
                ]
            )

        try:
            return self._put(url, (entry.size, crc), if_version, send)
        except ConflictError:  # the refusal doesn't say which of the two objects it is about
            if (now := self.stat(entry.url)) and now.version == entry.version:
                raise
            raise changed(entry.url) from None

    def delete(self, url: str, *, if_version: str | None = None) -> None:
        condition: Reply = {"IfMatch": f'"{if_version}"'} if if_version else {}
        try:
            ask("delete_object", "delete", url, **condition)
        except RequestError as error:
            if error.status not in (404, 412):
                raise
            if error.status == 412 and self.stat(url):
                raise _conflict(url) from error

    def connect(self, start: str, location: str | None, create: bool, guessed: bool) -> bool:
        ask("list_objects_v2", "use", start, MaxKeys=1)
        return True

    def check_writable(self, folder: str, deleting: bool = False) -> None:
        url, version = join(folder, f".{os.urandom(8).hex()}.probe"), "0" * 32  # which no object has
        with suppress(ConflictError):
            if deleting:
                _ask_if_version(version, "delete_object", "delete or replace objects at", url)
                return
            _ask_if_version(
                version, "put_object", "write", url, Body=b"probe", ChecksumCRC32C=crc_of(b"probe")
            )
            self.discard(url)
            raise StorageError(
                f"The server of {folder} ignores If-Match, so two runs could damage each other's dataset. "
                "Upgrade it, or use another."
            )

    def _put(
        self, url: str, content: tuple[int, str], version: str | None, send: Callable[[str | None], Reply]
    ) -> Entry:
        """Call `send` to write an object if it is at `version`, and check that it then has this content."""
        for _ in range(ATTEMPTS):
            try:
                entry = _entry(url, send(version), content[0])
            except ConflictError as error:  # perhaps with our first try, whose reply was lost
                if (found := self.stat(url)) and (found.size, self.checksum(found)) == content:
                    return found
                is_unmet = version not in (None, found.version if found else ABSENT)
                if is_unmet or code_of(error.__cause__) not in _LOST_UPLOAD:
                    raise
                continue
            if self.checksum(entry) in (content[1], None):  # None if another run has replaced it already
                return entry
            version = entry.version
        raise StorageError(
            f"{url} arrived damaged, or not at all, each time. Check the network and run again."
        )


class _Upload:
    """Sends a file in one request or in parts, each with its CRC32C, so that S3 refuses any other bytes."""

    def __init__(
        self, file: BinaryIO, path: str, url: str, content: tuple[int, str], progress: Progress
    ) -> None:
        self._file, self._path, self._url, self._content = file, path, url, content
        self._progress, self._read = progress, Sum()

    def send(self, version: str | None) -> Reply:
        url, size = self._url, self._content[0]
        self._file.seek(0)
        self._read = Sum()
        if size > PART:
            return _multipart_upload(url, self._content, version, self._part, PART)
        body = self._next(size)
        return _ask_if_version(
            version,
            "put_object",
            "write",
            url,
            stop=self._progress.stop,
            ContentType=content_type(url),
            **body,
        )

    def _part(self, start: int, size: int, **upload: Any) -> Reply:
        body = self._next(size)
        reply = ask("upload_part", "write", self._url, self._progress.stop, **body, **upload)
        return reply | {"ChecksumCRC32C": body["ChecksumCRC32C"]}

    def _next(self, size: int) -> Reply:
        self._progress.before_chunk(self._read.size)
        chunk = Sum([data := self._file.read(size)])
        self._read.extend(chunk)
        is_last = chunk.size < size or self._read.size == self._content[0]
        if is_last and (self._read.pair != self._content or self._file.read(1)):
            raise local_file_changed(self._path)
        return {"Body": data, "ChecksumCRC32C": chunk.pair[1]}


def _multipart_upload(
    url: str, content: tuple[int, str], version: str | None, send: Callable[..., Reply], min_part_size: int
) -> Reply:
    """Upload in parts, with one checksum for the whole object. `send` sends one part."""
    (size, crc), whole = content, {"ChecksumType": "FULL_OBJECT"}
    kinds: Reply = {"ContentType": content_type(url), "ChecksumAlgorithm": "CRC32C", **whole}
    upload = {"UploadId": ask("create_multipart_upload", "write", url, **kinds)["UploadId"]}
    try:
        parts, step = [], max(min_part_size, -(-size // _MAX_PARTS))
        for number, start in enumerate(range(0, size, step), 1):
            reply = send(start, min(step, size - start), PartNumber=number, **upload)
            parts.append(
                {"PartNumber": number} | {k: reply[k] for k in ("ETag", "ChecksumCRC32C") if k in reply}
            )
        ending = {"MultipartUpload": {"Parts": parts}, "ChecksumCRC32C": crc, **whole, **upload}
        return _ask_if_version(version, "complete_multipart_upload", "write", url, **ending)
    except StorageError:
        with suppress(StorageError):  # the parts are billed until a lifecycle rule removes them
            ask("abort_multipart_upload", "write", url, **upload)
        raise


def _ask_if_version(version: str | None, operation: str, action: str, url: str, **arguments: Any) -> Reply:
    """Make a request on condition that the object is at a version."""
    if version:
        arguments |= {"IfNoneMatch": "*"} if version == ABSENT else {"IfMatch": f'"{version}"'}
    try:
        return ask(operation, action, url, **arguments)
    except RequestError as error:
        if error.status in (404, 409, 412) and code_of(error) != "NoSuchBucket":
            raise _conflict(url) from error
        raise


def _conflict(url: str) -> ConflictError:
    return ConflictError(f"Another run has changed {url}. Let it finish, and run again.")


def _entry(url: str, reply: Reply, size: int) -> Entry:
    etag, crc = reply["ETag"].strip('"'), reply.get("ChecksumCRC32C")
    is_composite = reply.get("ChecksumType") == "COMPOSITE" or "-" in (crc or "")
    # The ETag is not an MD5 after a multipart upload, under a KMS key, or in a directory bucket.
    is_plain = reply.get("ServerSideEncryption", "AES256") == "AES256" and "--x-s3/" not in url
    digest = f"etag-md5:{etag}" if is_plain and re.fullmatch("[0-9a-f]{32}", etag) else f"etag:{etag}"
    return Entry(url, size, etag, None if is_composite else crc, digest)
