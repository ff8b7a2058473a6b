"""Datasets on the Hugging Face Hub, as `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

from collections.abc import Callable, Iterator
from posixpath import dirname
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import huggingface_hub as hub
from huggingface_hub import errors, utils

from tfr.errors import TfrError, UsageError
from tfr.storage import retries
from tfr.storage.cards import CARD, described_by
from tfr.storage.remote import RemoteStore
from tfr.storage.replies import range_header, ranged_bytes, refusal
from tfr.storage.retries import failure, network_failure, retried
from tfr.storage.snapshot import snapshot
from tfr.storage.store import Access, Description, Entry
from tfr.storage.urls import root_of

T = TypeVar("T")

_LOG_IN = "set HF_TOKEN or run `hf auth login`"
# A repository has these beside its data.
_NOT_DATA = (CARD, "LICENSE", "dataset_infos.json", "config.json")


class _Repository(NamedTuple):
    url: str
    name: str
    revision: str | None


class HubStore(RemoteStore):
    """Files that can only be read. A run sees one commit, and the version of a file is its hash in Git."""

    def __init__(self, access: Access) -> None:
        self._once = snapshot().once

    def stat(self, url: str) -> Entry | None:
        repository, path = _locate(url)
        return self._tree(repository, dirname(path), False).get(url) if path else None

    def glob(self, pattern: str) -> Iterator[Entry]:
        found = super().glob(pattern)
        return (own for own in found if own.url == pattern or own.url.rpartition("/")[2] not in _NOT_DATA)

    def describe(self, url: str) -> Description | None:
        repository, path = _locate(url)
        return self._once(url.rstrip("/"), lambda: described_by(self, repository.url, path.rstrip("/")))

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        repository, path = _locate(start)
        return (
            own
            for url, own in self._tree(repository, dirname(path), recursive).items()
            if url.startswith(start)
        )

    def _tree(self, repository: _Repository, folder: str, recursive: bool) -> dict[str, Entry]:
        """The files in a folder, by URL."""
        name, api = repository.name, hub.HfApi()

        def resolve() -> str:
            return str(
                api.dataset_info(
                    name, revision=repository.revision, expand=["sha"], timeout=retries.TIMEOUT
                ).sha
            )

        def entry(file: Any) -> Entry:
            link = hub.hf_hub_url(name, file.path, repo_type="dataset", revision=commit)
            return Entry(
                f"{repository.url}/{file.path}",
                file.size,
                file.blob_id,
                None,
                f"git:{file.blob_id}",
                link=link,
            )

        def files() -> dict[str, Entry]:
            listed = api.list_repo_tree(
                name, folder or None, recursive=recursive, revision=commit, repo_type="dataset"
            )
            try:
                return {own.url: own for own in (entry(file) for file in listed if hasattr(file, "blob_id"))}
            except errors.EntryNotFoundError:
                return {}

        commit = self._once(
            (name, repository.revision or "main"), lambda: _ask(repository.url, resolve, True)
        )
        return self._once((repository, folder, recursive), lambda: _ask(repository.url, files))

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        def request() -> bytes:
            headers = {"Range": range_header(first, count), "Accept-Encoding": "identity"}
            headers |= utils.build_hf_headers()
            with hub.get_session().stream(
                "GET", entry.link, headers=headers, timeout=retries.TIMEOUT
            ) as reply:
                if reply.is_error:
                    reply.read()
                    utils.hf_raise_for_status(reply)
                return ranged_bytes(entry, first, count, reply, reply.read)

        return _ask(entry.url, request)


def _locate(url: str) -> tuple[_Repository, str]:
    if not (root := root_of(url)):
        raise UsageError(f"{url} names no dataset. Write it as hf://datasets/OWNER/NAME.")
    name, _, revision = root.removeprefix("hf://datasets/").partition("@")
    return _Repository(root, name, unquote(revision) or None), url[len(root) + 1 :]


def _ask(url: str, call: Callable[[], T], first_contact: bool = False) -> T:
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
    page = f"{hub.constants.ENDPOINT}/datasets/{_locate(url)[0].name}".rpartition("://")[2].rpartition("@")[2]
    known = {
        errors.GatedRepoError: ("the dataset is gated", f"Ask for access at https://{page}, and {_LOG_IN}."),
        errors.RepositoryNotFoundError: (
            "the Hub shows no such dataset",
            f"Check the name. For a private one, {_LOG_IN}.",
        ),
        errors.RevisionNotFoundError: (
            "it has no such revision",
            "After the @, give a branch, tag or commit.",
        ),
    }
    if isinstance(error, errors.HfHubHTTPError):
        status, said = error.response.status_code, error.response.headers.get("X-Error-Message")
        usual = "Run again later." if status in retries.BUSY else f"Check the URL, and {_LOG_IN}."
        reason, remedy = known.get(
            type(error), (f"HTTP {status}, {said or error.response.reason_phrase}", usual)
        )
        return refusal(url, error.response, reason.rstrip("."), remedy)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return failure("read", url, "HF_HUB_OFFLINE is set", "Unset it.")
    if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        return network_failure("read", url, error, "Check the network, and HF_ENDPOINT if it is set.")
    return failure("read", url, type(error).__name__, "Check the URL, and HF_ENDPOINT if it is set.")
