"""What a kill at any moment leaves in a folder."""

import os
import shutil
import threading
from pathlib import Path

from tests.support.run import snapshot


def states_of(action, monkeypatch):
    """Copy `out` before each rename and removal: that is what a kill there would leave."""
    states, busy = [], threading.Lock()

    def copying(operation):
        def call(*arguments, **options):
            with busy:
                if (state := snapshot()) not in states:
                    states.append(state)
                return operation(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        action()
    return states


def restore(state):
    shutil.rmtree("out", ignore_errors=True)
    for path, content in state.items():
        Path("out", path).parent.mkdir(parents=True, exist_ok=True)
        Path("out", path).write_bytes(content)
