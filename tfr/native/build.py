"""Compile the kernel. hatchling loads this file as a build hook, and `make test` runs it with more flags."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCES = Path(__file__).parent
LIBRARY = "_kernel.abi3.so"


def compile_kernel(target: Path, more_flags: list[str]) -> None:
    """Compile the C files into `target`. Ignores Python's CFLAGS, which may be for another processor."""
    compiler = shlex.split(os.environ.get("CC", "")) or [
        next(filter(shutil.which, ["cc", "gcc", "clang"]), "cc")
    ]
    flags = ["-std=c11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    flags += ["-isystem", sysconfig.get_path("include"), *more_flags]
    subprocess.run([*compiler, *flags, *sorted(SOURCES.glob("*.c")), "-o", target], check=True)


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    """Puts the kernel into the wheel. If it doesn't compile, the wheel is pure Python."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        target = (SOURCES if editable else Path(self._scratch.name)) / LIBRARY
        try:
            compile_kernel(target, [])
            ctypes.CDLL(str(target))  # a compiler for another machine gives a library that doesn't load
        except (OSError, subprocess.CalledProcessError) as error:
            target.unlink(missing_ok=True)  # also a library left from older sources
            self.app.display_warning(f"tfr is built without its native kernel, and will be slower: {error}")
            return
        if not editable:
            platform = self.build_config.builder.get_best_matching_tag().rpartition("-")[2]
            build_data["force_include"][str(target)] = f"tfr/native/{LIBRARY}"
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__":
    compile_kernel(SOURCES / LIBRARY, sys.argv[1:])
