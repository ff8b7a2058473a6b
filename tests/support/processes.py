"""End a child's process group without a chance of hitting another.

A group's number is its leader's PID, which the system may give out again once the leader is reaped.
"""

import os
import signal
from contextlib import suppress


def has_ended(process, wait=False):
    """Whether a `Popen` has ended. Unlike its `poll` and `wait`, this leaves it unreaped."""
    options = os.WEXITED | os.WNOWAIT | (0 if wait else os.WNOHANG)
    return os.waitid(os.P_PID, process.pid, options) is not None


def kill_group(process):
    """Kill the group that a `Popen` leads, unless it is reaped already, and return its exit code."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.wait()
