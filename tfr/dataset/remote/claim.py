"""The claim, which lists every object that may be a dataset's while no manifest does."""

import msgspec

from tfr.dataset.manifest import BAD_JSON
from tfr.storage.store import stays_inside


class Claim(msgspec.Struct, frozen=True):
    fingerprint: str
    run: str  # random, so that no two runs write the same bytes
    paths: tuple[str, ...]


def parse_claim(content: bytes) -> Claim | None:
    """Read a claim. Return None if it is damaged, or is something else."""
    try:
        claim = msgspec.json.decode(content, type=Claim)
    except BAD_JSON:
        return None
    return claim if all(map(stays_inside, claim.paths)) else None
