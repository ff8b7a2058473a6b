"""Keeps other people's programs, which may ask outside hosts on their own, on this machine."""

import subprocess
from functools import cache

NO_NAMESPACE = "needs `unshare -n` and `ip`, to keep other people's programs off the open network"


@cache
def loopback_only():
    """A prefix that gives a command no network but loopback; empty if this machine has no way."""
    for flags in ("-n", "-rn"):  # as root; as a user
        prefix = ("unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
        try:
            subprocess.run([*prefix, "true"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return prefix
    return ()


def needs_loopback_only():
    """That prefix. Skips the test if there is none."""
    import pytest

    return loopback_only() or pytest.skip(NO_NAMESPACE)
