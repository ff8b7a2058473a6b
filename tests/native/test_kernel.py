"""The kernel refuses wrong offsets, lets other threads run, and can be done without."""

import ctypes
import os
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

import tfr
from tests.support.run import ROOT, cli, metadata
from tfr import native
from tfr.checksum import crc32c


def ints(*values):
    return np.array(values, np.int64)


NAME, ONE_ROW = (ints(0, 1), b"x"), (ints(0), b"\1", True)
WRONG_CALLS = {
    "row past the text": ("cut_cells", b"a,b", ints(0), ints(4), b"", 44, 2, 2),
    "negative start": ("cut_cells", b"a,b", ints(-1), ints(3), b"", 44, 2, 2),
    "an end too few": ("cut_cells", b"a,b", ints(0, 0), ints(3), b"", 44, 2, 2),
    "negative width": ("cut_cells", b"a,b", ints(0), ints(3), b"", 44, -1, 2),
    "no such column": ("gather_cells", (b"ab", ints(0, 1), 2, ints(1))),
    "cell that ends first": ("gather_cells", (b"ab", ints(1, 0), 2, ints(0))),
    "no such string": ("take_strings", (NAME, NAME), ints(2)),
    "negative index": ("take_strings", (NAME,), ints(-1)),
    "part past its data": ("take_strings", (NAME, (ints(0, 2), b"a")), ints(0)),
    "quote past the text": ("strip_quotes", b"ab", 34, ints(2, 3)),
    "dropped past the text": ("drop_bytes", b"ab", 0, ints(5), ints(0, 2)),
    "number past the data": ("parse_numbers", (b"12", ints(0, 3), 1, ints(0)), 0, 46, False, (b"", b"")),
    "entry past the data": ("index_texts", (ints(0, 3), b"12")),
    "no slots": ("find_texts", NAME, b"", NAME),
    "no empty slot": ("find_texts", NAME, ints(1), NAME),
    "record past the data": ("frame_records", (ints(0, 3), b"12")),
    "frame too short": ("decode_records", (ints(0, 15), bytes(15))),
    "no value for the row": ("encode_records", ((NAME, 3, b"", 0, b"", (b"", b"")),), *ONE_ROW),
    "bitmap too short": ("encode_records", ((NAME, 3, b"\1", 8, b"", (b"", ints(1))),), *ONE_ROW),
    "list past the items": ("encode_records", ((NAME, 3, b"", 0, ints(0, 2), (b"", ints(1))),), *ONE_ROW),
    "text past the data": ("encode_records", ((NAME, 1, b"", 0, b"", (ints(0, 2), b"a")),), *ONE_ROW),
    "no such dtype": ("encode_records", ((NAME, 4, b"", 0, b"", (b"", ints(1))),), *ONE_ROW),
    "no such feature": ("encode_records", (), *ONE_ROW),
    "an object too few": ("fill_with_bytes", np.empty(1, object), (ints(0, 1, 2), b"ab")),
    "numbers for objects": ("fill_with_bytes", ints(0), (ints(0, 1), b"a")),
    "string past the data": ("fill_with_bytes", np.empty(1, object), (ints(0, 2), b"a")),
}


@pytest.mark.parametrize("call", WRONG_CALLS.values(), ids=WRONG_CALLS)
def test_a_wrong_offset_is_refused(call):
    with pytest.raises(ValueError, match="out of bounds"):
        getattr(native.kernel, call[0])(*call[1:])


def test_arguments_are_let_go_also_after_a_failure():
    data = bytearray(b"a")
    group = (NAME, 1, b"", 0, b"", (ints(0, 1), data))
    native.kernel.encode_records((group,), *ONE_ROW)
    with pytest.raises(TypeError):
        native.kernel.encode_records((group, (NAME,)), *ONE_ROW)
    data += b"b"  # raises while anything borrows it
    assert data == b"ab"


@pytest.mark.parametrize("function", ["find_frames", "decode_records"])
def test_other_threads_run_meanwhile(function):
    offsets, shard = native.kernel.frame_records((np.arange(0, 400_001, 2), b"\n\0" * 200_000))
    argument = shard if function == "find_frames" else (offsets, shard)
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    sys.setswitchinterval(1000)  # so that only a call that gives the GIL up lets it run
    try:
        go.set()
        assert any(getattr(native.kernel, function)(argument) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


def test_the_code_for_other_processors_gives_the_same():
    sources = [ROOT / "tfr/native" / name for name in ("cells.c", "crc32c.c")]
    subprocess.run(
        ["cc", "-std=c11", "-U__SSE2__", "-shared", "-fPIC", *sources, "-o", "plain.so"], check=True
    )
    plain, chance = ctypes.CDLL("./plain.so"), random.Random(0)
    plain.choose_crc32c()
    for size in range(200):
        data, byte = bytes(chance.choices(b"\0\1,-\x7f\x80\xac\xff", k=size)), chance.choice(b"\0,\xff")
        assert plain.crc32c_in_software(Bytes(data, size)) % 2**32 == crc32c(data)
        found = (ctypes.c_size_t * 3)()  # a Buffer
        assert plain.find_byte(Bytes(data, size), byte, found) == 0
        assert ctypes.string_at(found[0], found[1]) == np.flatnonzero(np.array([*data]) == byte).tobytes()


@pytest.mark.parametrize(("setting", "said"), [("", True), ("1", True), ("0", False)])
def test_the_version_says_whether_it_is_in_use(setting, said):
    assert ("native" in cli("--version", env=os.environ | {"TFR_NATIVE": setting}).stdout) == said


@pytest.mark.parametrize(
    ("megabytes", "state", "notes"), [(50, "absent", 1), (1, "absent", 0), (50, "off", 0), (50, "on", 0)]
)
def test_a_large_run_without_it_says_so_once(megabytes, state, notes, monkeypatch):
    if state != "on":
        monkeypatch.setattr(native, "kernel", None)
        monkeypatch.setattr(native, "turned_off", state == "off")
    result = tfr.convert(metadata(f"{'a' * 9997},1\n" * 100 * megabytes), only_convert=True, max_pool_size=1)
    assert sum("without its native kernel" in note for note in result.notes) == notes
