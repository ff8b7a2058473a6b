"""Run other people's readers, each in a process of its own."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.network import needs_loopback_only
from tests.support.run import ROOT

# Each reader gets a process that can't connect: TFDS looks for Google's buckets, and the `tfrecord`
# package can't be imported beside TensorFlow.
OFFLINE = """
import pickle, socket, sys

def refuse(event, arguments):
    # PyTorch's workers hand tensors over through Unix sockets.
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        raise OSError("This test stays off the network.")

sys.addaudithook(refuse)
"""
NO_TENSORFLOW = """
assert "tensorflow" not in sys.modules
"""
NO_BUCKETS = """
from tensorflow_datasets.core.utils import gcs_utils
gcs_utils._is_remote_disabled = True
"""
_TORCH = ROOT / ".venv/torch-2.13"
TORCH = f"sys.path.append({str(_TORCH)!r})\n"
needs_torch = pytest.mark.skipif(not _TORCH.exists(), reason="`make test` installs PyTorch")


def run_offline(script, python=sys.executable):
    """The `result` of a script, run with no network but loopback."""
    script += "\nopen('result', 'wb').write(pickle.dumps(result))"
    command = [*needs_loopback_only(), python, "-c", OFFLINE + script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pickle.loads(Path("result").read_bytes())
