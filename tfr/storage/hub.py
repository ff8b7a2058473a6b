"""Datasets on the Hugging Face Hub, as `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

from collections.abc import Callable, Iterator
from functools import partial
from posixpath import dirname
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import huggingface_hub as hub
from huggingface_hub import errors, utils

from tfr.errors import TfrError, UsageError
from tfr.storage import retries
from tfr.storage.cards import CARD, describe_dataset
from tfr.storage.remote import RemoteStore
from tfr.storage.replies import range_header, ranged_bytes, refusal
from tfr.storage.retries import failure, network_failure, retried
from tfr.storage.snapshot import snapshot
from tfr.storage.store import Access, Description, Entry
from tfr.storage.urls import root_of

T = TypeVar("T")

_LOG_IN = "set HF_TOKEN or run `hf auth login`"
_NOT_DATA = (CARD, "LICENSE", "dataset_infos.json", "config.json")  # a repository has these beside its data
_REFUSALS = {
    errors.GatedRepoError: ("the dataset is gated", f"Ask for access on its page on the Hub, and {_LOG_IN}."),
    errors.RepositoryNotFoundError: ("the Hub shows no such dataset", f"Check the name, or {_LOG_IN}."),
    errors.RevisionNotFoundError: ("it has no such revision", "After the @, give a branch, tag or commit."),
}


class HubStore(RemoteStore):
    """A read-only store. A run sees one commit, and the version of a file is its Git hash."""

    def __init__(self, access: Access) -> None:
        self._once = snapshot().once

    def stat(self, url: str) -> Entry | None:
        root, path = _locate(url)
        return self._tree(root, dirname(path), False).get(url) if path else None

    def glob(self, pattern: str) -> Iterator[Entry]:
        found = super().glob(pattern)
        return (
            entry for entry in found if entry.url == pattern or entry.url.rpartition("/")[2] not in _NOT_DATA
        )

    def describe(self, url: str) -> Description | None:
        return self._once(url.rstrip("/"), partial(describe_dataset, self, *_locate(url.rstrip("/"))))

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        root, path = _locate(start)
        files = self._tree(root, dirname(path), recursive)
        return (entry for url, entry in files.items() if url.startswith(start))

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        headers = {"Range": range_header(first, count), "Accept-Encoding": "identity"}

        def request() -> bytes:
            with hub.get_session().stream("GET", entry.link, **_options(headers)) as reply:
                if reply.is_error:
                    reply.read()
                    utils.hf_raise_for_status(reply)
                return ranged_bytes(entry, first, count, reply, reply.read)

        return _request(entry.url, request)

    def _tree(self, root: str, folder: str, recursive: bool) -> dict[str, Entry]:
        """The files in a folder, by URL."""
        name, _, given = root.removeprefix("hf://datasets/").partition("@")
        revision = unquote(given) or "main"
        resolve = partial(
            hub.HfApi().dataset_info, name, revision=revision, expand=["sha"], timeout=retries.TIMEOUT
        )
        commit = self._once((name, revision), lambda: _request(root, resolve, first_contact=True).sha)

        def entries() -> Iterator[tuple[str, Entry]]:
            for file in _listing(root, name, commit, folder, recursive):
                url, version = f"{root}/{file['path']}", file["oid"]
                link = hub.hf_hub_url(name, file["path"], repo_type="dataset", revision=commit)
                yield url, Entry(url, file["size"], version, digest=f"git:{version}", link=link)

        return self._once((root, folder, recursive), lambda: dict(entries()))


def _listing(root: str, name: str, commit: str, folder: str, recursive: bool) -> Iterator[dict[str, Any]]:
    """Like `list_repo_tree`, which has no time-out and so would hang on a dead connection."""

    def page(url: str) -> tuple[list[dict[str, Any]], str | None]:
        reply = hub.get_session().get(url, **_options({}))
        try:
            utils.hf_raise_for_status(reply)
        except errors.EntryNotFoundError:
            return [], None
        return reply.json(), reply.links.get("next", {}).get("url")

    path = f"api/datasets/{name}/tree/{commit}/{quote(folder, safe='')}".rstrip("/")
    url: str | None = f"{hub.constants.ENDPOINT}/{path}?recursive={str(recursive).lower()}&expand=false"
    while url:
        items, url = _request(root, partial(page, url))
        yield from (item for item in items if item["type"] != "directory")


def _options(headers: dict[str, str]) -> dict[str, Any]:
    return {"headers": utils.build_hf_headers() | headers, "timeout": retries.TIMEOUT}


def _locate(url: str) -> tuple[str, str]:
    """The URL of the repository, and the path in it."""
    if not (root := root_of(url)):
        raise UsageError(f"{url} does not name a dataset. Write it as hf://datasets/OWNER/NAME.")
    return root, url[len(root) + 1 :]


def _request(url: str, call: Callable[[], T], first_contact: bool = False) -> T:
    def request() -> T:
        try:
            return call()
        except TfrError:
            raise
        except Exception as error:  # the client's HTTP library differs from one release to the next
            found = _failure(error, url)
        raise found from None  # the error may quote a signed URL

    return retried(request, "the Hub", first_contact=first_contact)


def _failure(error: Exception, url: str) -> TfrError:
    if isinstance(error, errors.HfHubHTTPError):
        status = (reply := error.response).status_code
        reason = f"HTTP {status}, {reply.headers.get('X-Error-Message') or reply.reason_phrase}".rstrip(".")
        remedy = "Run again later." if status in retries.BUSY else f"Check the URL, or {_LOG_IN}."
        return refusal(url, reply, *_REFUSALS.get(type(error), (reason, remedy)))
    if isinstance(error, errors.OfflineModeIsEnabled):
        return failure("read", url, "HF_HUB_OFFLINE is set", "Unset it.")
    if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        return network_failure("read", url, error, "Check the network, and HF_ENDPOINT if it is set.")
    return failure("read", url, type(error).__name__, "Check the URL, and HF_ENDPOINT if it is set.")
