"""Load the C kernel, which speeds up the loops that are slow in NumPy.

The Python code next to each call defines the correct result. It handles the fallback cases, which are the
unusual cells, rows and records that the kernel leaves to it, and does all the work if `kernel` is None.
_kernel.pyi lists the functions.
"""

import os
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from tfr.native._kernel import Kernel

turned_off = os.environ.get("TFR_NATIVE") == "0"
kernel: "Kernel | None" = None

if not turned_off:
    with suppress(ImportError):  # it was not compiled
        kernel = cast("Kernel", import_module("tfr.native._kernel"))
