"""Check at the start that every node of a cluster can reach what its tasks will need."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from tfr.errors import TfrError
from tfr.execution.ray.cluster import Cluster
from tfr.storage import Access, Entry, LocalStore, is_remote, join, store_for

Needs = Sequence[Callable[[], object]]  # each function raises if an optional package is missing

_CREDENTIALS_HINT = "Each node uses its own credentials: -g applies only to this machine."


def check_input(
    cluster: Cluster, entries: list[Entry], roots: list[str], needs: Needs, access: Access
) -> None:
    """Raise unless each node sees the input and has the packages that it needs. Tries only a few files."""
    samples = list({os.path.dirname(entry.url): entry for entry in entries}.values())[:8]
    cluster.check_nodes(partial(_input_problem, samples, roots, needs, access))


def check_shared(cluster: Cluster, folder: str, remedy: str, access: Access) -> None:
    """Raise unless each node reaches this same folder or prefix. A local folder of that name won't do."""
    if is_remote(folder):
        cluster.check_nodes(partial(_bucket_problem, folder, access))
        return
    probe = LocalStore().write(join(folder, f".{os.urandom(8).hex()}.partial"), b"")
    try:
        cluster.check_nodes(partial(_folder_problem, probe.url, remedy))
    finally:
        LocalStore().delete(probe.url)


def _input_problem(samples: list[Entry], roots: list[str], needs: Needs, access: Access) -> str | None:
    remedy = "Put the input in a bucket, or on a disk that all nodes mount at the same path."
    try:
        for need in needs:
            need()
    except TfrError as error:
        return f"lacks a package. {error}"
    for entry in samples:
        try:
            if entry.link:  # only this machine knows which commit or query the URL stands for
                store_for(entry.url, access).open(entry, 0, 1).read()
                continue
            found = store_for(entry.path, access).stat(entry.path)
        except TfrError as error:
            return f"can't read the input. {error} {_CREDENTIALS_HINT if is_remote(entry.path) else remedy}"
        if found is None:
            return f"can't see {entry.path}. {remedy}"
        if found.version != entry.version:
            return f"sees another version of {entry.url}: it has just changed, or is a copy. {remedy}"
    return next((f"can't see {root}. {remedy}" for root in roots if not os.path.isdir(root)), None)


def _bucket_problem(url: str, access: Access) -> str | None:
    try:
        store_for(url, access).check_writable(url)
    except TfrError as error:
        return f"can't write to {url}. {error} {_CREDENTIALS_HINT}"
    return None


def _folder_problem(probe: str, remedy: str) -> str | None:
    return (
        None
        if os.path.exists(probe)
        else f"doesn't share {os.path.dirname(probe)} with this machine. {remedy}"
    )
