"""Check at the start that every node of a cluster can reach what its tasks will need."""

import os
from functools import partial
from typing import TYPE_CHECKING

from tfr.errors import TfrError, import_extra
from tfr.storage import Access, Entry, LocalStore, is_gcs, join, store_for

if TYPE_CHECKING:
    from tfr.pipeline.cluster import Cluster


def check_input(
    cluster: "Cluster", entries: list[Entry], roots: list[str], tokens: bool, access: Access
) -> None:
    """One file of each of the first folders stands for the rest."""
    samples = list({os.path.dirname(entry.url): entry for entry in entries}.values())[:8]
    cluster.check_nodes(partial(_input_complaint, samples, roots, tokens, access))


def check_shared(cluster: "Cluster", folder: str, remedy: str, access: Access) -> None:
    """A folder of the same name on each node's own disk would scatter the output."""
    if is_gcs(folder):
        cluster.check_nodes(partial(_bucket_complaint, folder, access))
        return
    probe = LocalStore().write(join(folder, f".{os.urandom(8).hex()}.partial"), b"")
    try:
        cluster.check_nodes(partial(_folder_complaint, probe.url, remedy))
    finally:
        LocalStore().delete(probe.url)


def _input_complaint(samples: list[Entry], roots: list[str], tokens: bool, access: Access) -> str | None:
    remedy = "Put the input in a bucket that each node's own credentials can read, or on a shared disk."
    try:
        if tokens:
            import_extra("tokenizers", "tokens", "The type `tokens`")
        unseen = [entry.url for entry in samples if store_for(entry.url, access).stat(entry.url) != entry]
    except TfrError as error:
        return f"can't read the input. {error}"
    unseen += [root for root in roots if not os.path.isdir(root)]
    return f"can't see {unseen[0]} as this machine does. {remedy}" if unseen else None


def _bucket_complaint(url: str, access: Access) -> str | None:
    try:
        store_for(url, access).stat(join(url, "probe"))
    except TfrError as error:
        return f"can't reach {url} with its own credentials. {error}"
    return None


def _folder_complaint(probe: str, remedy: str) -> str | None:
    return (
        None
        if os.path.exists(probe)
        else f"doesn't share {os.path.dirname(probe)} with this machine. {remedy}"
    )
