import pytest

from tfr import native


@pytest.fixture(autouse=True)
def _needs_the_kernel():
    if native.turned_off:
        pytest.skip("TFR_NATIVE is 0")
    assert native.kernel, "The kernel is not built. Run `make test`."
