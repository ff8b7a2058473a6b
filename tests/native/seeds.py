"""Write the first inputs of a fuzz target: python -m tests.native.seeds TARGET FOLDER"""

import sys
from pathlib import Path

import pyarrow as pa

from tfr import arrays
from tfr.batch import Features
from tfr.records.encode import encode
from tfr.records.frame import frame

TEXT = (
    b'-12,"a ""b""",1.5e-3,NA\n0.30000000000000004,2024-02-29T23:59:59.25+01:00,"9223372036854775807",7.0,\n'
)


def cells():
    """The first bytes choose the way, the width, the delimiter and the decimal mark."""
    return [b"\0\3,\0" + TEXT, b"\0\3;\1" + TEXT.replace(b",", b";").replace(b".", b",")]


def objects():
    return [
        b'\0{"a": -12, "b":"x\\n\\ud83d\\ude00", "\\u00e9": 1.5e-3}\n{"":null,"b":true,"a":false}\n{"a":NaN}'
    ]


def records():
    groups = [
        Features(("int",), pa.array([-1, None, 300])),
        Features(("floats",), pa.array([[0.5, 2], [], None], pa.large_list(pa.float32()))),
        Features(("texts",), pa.array([[b"a"], [b"", b"b" * 130], []], pa.large_list(pa.large_binary()))),
    ]
    examples = encode(groups, 3)
    return [b"\0" + b"\xfe\xfe".join(examples.to_pylist()), b"\1" + bytes(arrays.bytes_of(frame(examples)))]


if __name__ == "__main__":
    for number, seed in enumerate({"cells": cells, "objects": objects, "records": records}[sys.argv[1]]()):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
