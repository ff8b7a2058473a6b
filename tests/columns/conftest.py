import os

import pytest

from tests.support.run import ROOT


@pytest.fixture(params=["0.22", "0.23"])
def old_tokenizers(request):
    """The environment of a process that imports an older tokenizers."""
    folder = ROOT / f".venv/tokenizers-{request.param}"
    if not folder.is_dir():
        pytest.skip(f"needs `make {folder.relative_to(ROOT)}`")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
