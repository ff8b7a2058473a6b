"""Keeps other people's programs, which may ask outside hosts on their own, on this machine.

python -m tests.support.network COMMAND...
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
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


def is_loopback_only():
    """Whether this process has no other network. Unused tunnels exist in every namespace."""
    return all(name == "lo" or not _is_up(name) for _, name in socket.if_nameindex())


def _is_up(interface):
    with socket.socket() as probe:
        reply = fcntl.ioctl(probe, 0x8913, struct.pack("16s24x", interface.encode()))  # SIOCGIFFLAGS
    return struct.unpack_from("H", reply, 16)[0] & 1


def needs_loopback_only():
    """That prefix. Skips the test if there is none."""
    import pytest

    return loopback_only() or pytest.skip(NO_NAMESPACE)


if __name__ == "__main__":
    command = [*loopback_only(), *sys.argv[1:]]
    os.execvp(command[0], command)
