"""The kernel gives exactly what the Python code does, and falls back to that code only for unusual input."""

import os
import random
import struct
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.features import tables
from tests.support.protos import field, framed, varint
from tests.support.run import cli, metadata, snapshot
from tests.support.tables import FORMATS, write_table
from tfr import InputError, arrays, native
from tfr.columns.base import NULL_VALUES, Style, parse_plain
from tfr.columns.types import TYPES
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.repeats import data_rows
from tfr.inputs.csv.rows import split_rows
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.streams import TextFile
from tfr.records.block import RecordBlock
from tfr.records.columnar import decode_columns
from tfr.records.encode import encode, encode_framed
from tfr.records.tfrecord.read import RecordReader
from tfr.storage import Entry


def same_both_ways(function):
    """Assert that a function returns or raises the same without the kernel. Return that."""

    def outcome():
        try:
            return function()
        except InputError as error:
            return str(error)

    with_kernel = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "kernel", None)
        assert with_kernel == outcome()
    return with_kernel


def cells_of(texts):
    return arrays.binary_from([text.encode() for text in texts])


def parsed(texts, feature_type, style):
    """With floats as their bits, so that NaN equals itself and 0.0 differs from -0.0."""
    values, bad, inexact, *_ = TYPES[feature_type](name="x").parse(cells_of(texts), style)
    values = values.view(pa.int32()) if feature_type == "float" else values
    return list(zip(texts, values.to_pylist(), strict=True)), bad, inexact.tolist()


def digits(chance, most):
    return "".join(chance.choices(chance.choice(["0123456789", "09", "0"]), k=chance.randint(0, most)))


def any_number(chance):
    text = chance.choice(["", "", "", "-", "-", "+", " "]) + digits(chance, chance.choice([3, 9, 22]))
    if chance.random() < 0.6:
        text += chance.choice(".,") + digits(chance, chance.choice([3, 9, 22]))
    if chance.random() < 0.2:
        text += chance.choice("eE") + chance.choice(["", "-", "+"]) + digits(chance, 2)
    return text


def mutated(chance, text, characters):
    at = chance.randint(0, len(text))
    return text[:at] + chance.choice(["", *characters]) + text[at + chance.randint(0, 1) :]


def near_ties(chance, count):
    """Numbers of up to 19 digits that lie at or beside a tie between two float32s, or two float64s."""
    for _ in range(count):
        low = chance.choice([np.float32, np.float64])(chance.uniform(1, 10) * 10 ** chance.randint(-8, 25))
        tie = (Decimal(float(low)) + Decimal(float(np.nextafter(low, type(low)(np.inf))))) / 2
        yield f"{tie:.{chance.randint(14, 18)}e}"


EDGES = [
    *(str(sign * 2**bits + step) for sign in (1, -1) for bits in (24, 53, 63, 64) for step in (-1, 0, 1)),
    *["340282356779733661e21", "340282356779733662e21", "1e-46", "1e400", "0e999", "-0", "-0.0"],
    *[".", "-", "-.", "e5", "1e", "1e+", "0x10", "1_0"],
    *["NA", "nA", " NA", "NA ", "N/A", "nan", "-nan", "inf", "", " ", "-999", "-999.0", "?", "é", "É", "1\0"],
]
STYLES = [
    Style(),
    Style(","),
    Style(",", "."),
    Style(".", "", frozenset([""])),
    Style(nulls=frozenset(["", "-999", "0", "?", "é", "1e-46"])),
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("feature_type", ["int", "float"])
def test_numbers(feature_type, style):
    chance = random.Random(0)
    texts = [any_number(chance) for _ in range(15_000)]
    texts += [mutated(chance, text, " -+.,e/:x\xb9\t") for text in texts[:5000]]
    texts += [text.replace(".", style.decimal) for text in [*near_ties(chance, 3000), *EDGES]]
    same_both_ways(lambda: parsed(texts, feature_type, style))
    for last in [*EDGES, "1234567", "12345678", "-1234.567"]:  # near the end, the kernel can't read ahead
        same_both_ways(lambda last=last: parsed(["1", last], feature_type, style))


def test_floats_are_the_nearest_doubles_also_with_19_digits():
    chance = random.Random(1)
    texts = [*near_ties(chance, 20_000), *(repr(chance.gauss(0, 1000)) for _ in range(20_000))]
    values, valid, fallback = parse_plain(cells_of(texts), "float", Style())
    assert (values.tolist(), valid.all(), len(fallback)) == (list(map(float, texts)), True, 0)


@pytest.mark.parametrize(
    ("feature_type", "plain", "fallback"),
    [
        ("int", ["7", "-15", "+3", " 4", "12.0", str(-(2**63)), "", "NA"], ["1,000", "1.5", "x", str(2**63)]),
        ("float", ["1.5", "-.5", "8.692932128906250000e-01", "7", "null"], ["inf", "1e39", "1e-30", "1,5"]),
        (
            "timestamp",
            ["2024-02-29", "2024-01-01 10:00", "2024-01-01T10:00:00.5Z", ""],
            ["2023-02-29", "2024"],
        ),
    ],
)
def test_only_unusual_cells_are_left_to_python(feature_type, plain, fallback):
    left = parse_plain(cells_of(plain + fallback), feature_type.removesuffix("stamp"), Style())[2]
    assert [(plain + fallback)[cell] for cell in left] == fallback


@pytest.mark.parametrize("nulls", [NULL_VALUES, frozenset(["", "1900-01-01"])])
def test_times(nulls):
    chance = random.Random(0)
    texts = [
        f"{year}-{day}" for year in ("0999", 1900, 2000, 2023, 2024) for day in ("01-01", "02-29", "04-31")
    ]
    for _ in range(6000):
        time = datetime(900, 1, 1) + timedelta(days=chance.uniform(0, 9099 * 365))
        text = time.isoformat(chance.choice("T T t"), "microseconds") + digits(chance, 3)
        text = text[: chance.choice([10, 13, 16, 19, 19, 20, 21, 23, 26, 29])]
        text += chance.choice(["", "", "Z", "z", " UTC", "+01:00", "-23:59", "+24:00", "+0100", "-00:60"])
        texts += [text, mutated(chance, text, "0123456789 -:.,Z")]
    same_both_ways(lambda: parsed([*texts, *EDGES], "timestamp", Style(nulls=nulls)))


DIALECTS = st.builds(
    Dialect,
    delimiter=st.sampled_from([",", ",", ",", "::", "whitespace"]),
    quoting=st.sampled_from([True, True, False]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    escape=st.sampled_from(["", "", "\\"]),
    trim=st.booleans(),
)
CELLS = st.sampled_from(["", "a", "x" * 61, '""', '"q"', '"a,""b""\n"', f'"{"," * 70}"', ' "s" ', "\\,", "é"])
STRAYS = st.sampled_from(['"', ",", "\r", "\n", "\r\n", '\r\n"', "\\", " ", "\ufeff", "\0"])


@settings(max_examples=1000)
@given(DIALECTS, st.integers(1, 3), st.none() | st.integers(3, 4), st.integers(1, 300), st.data())
def test_cells(dialect, width, most_cells, chunk, data):
    delimiter = dialect.delimiter_bytes.decode()
    row = st.lists(CELLS, min_size=width, max_size=width) | st.lists(CELLS, max_size=5)
    text = dialect.newline.join(map(delimiter.join, data.draw(st.lists(row, min_size=1, max_size=8))))
    for at, stray in data.draw(st.lists(st.tuples(st.integers(0, len(text)), STRAYS), max_size=2)):
        text = text[:at] + stray + text[at:]
    content = text.encode()
    source = CsvSource(TextFile(Entry("input.csv", len(content), "")), dialect, width, most_cells=most_cells)

    def cut():
        chunks = (content[at : at + chunk] for at in range(0, len(content), chunk))
        blocks = [split_cells(rows) for rows in map(data_rows, split_rows(chunks, source, 0, 1)) if len(rows)]
        assert all((np.diff(block.bounds.ravel()) >= 0).all() for block in blocks)
        return [(b.lines.tolist(), b.problems, b.columns(np.arange(width)[::-1]).to_pylist()) for b in blocks]

    same_both_ways(cut)


@settings(max_examples=300)
@given(tables(), st.data())
def test_records(table, data):
    groups, rows = table[0], len(table[1])
    skip = data.draw(st.integers(0, rows - 1))  # so that the arrays are slices
    groups = [group._replace(values=group.values[skip * len(group.names) :]) for group in groups]
    if data.draw(st.booleans()):
        ranks = (data.draw(st.lists(st.integers(0, 5), min_size=6)) for _ in groups)
        groups = [
            g._replace(ranks=np.array(drawn[: len(g.names)])) for g, drawn in zip(groups, ranks, strict=True)
        ]
    kept = np.array([data.draw(st.booleans()) for _ in range(rows - skip)])
    same_both_ways(lambda: (encode(groups, len(kept)).to_pylist(), encode_framed(groups, kept).to_pylist()))


def any_feature(chance, dtype):
    """A tf.train.Feature whose numbers are packed, unpacked or both."""
    items = []
    for _ in range(chance.choice([0, 1, 1, 1, 3])):
        number = varint(chance.getrandbits(chance.choice([3, 14, 64])))
        real = struct.pack("<f", chance.uniform(-9, 9))
        forms = [
            [field(1, chance.randbytes(chance.choice([0, 5, 200])))],
            [field(1, real * 2), b"\x0d" + real],
            [field(1, number * 2), b"\x08" + number],
        ]
        items.append(chance.choice(forms[dtype - 1]))
    return field(dtype, b"".join(items))


def any_example(chance, fallback_share):
    entries = []
    for name in chance.sample(range(40), chance.choice([0, 3, 40])):
        key = field(1, f"{'né' * (name % 7)}{name}".encode())
        value = field(2, any_feature(chance, name % 3 + 1) if chance.random() < 0.9 else b"")
        other = field(2, any_feature(chance, chance.randint(1, 3)))
        unusual = [
            [value + key],
            [key + other],
            [key + value, key + other],
            [key + value + b"\x18\x01"],
            [value],
        ]
        entries += chance.choice(unusual) if chance.random() < fallback_share else [key + value]
    return field(1, b"".join(field(1, entry) for entry in entries))


def decoded(shard):
    blocks = RecordReader(pa.BufferReader(shard), "shard").frames()
    return [
        {
            (name, dtype): (lists.rows.tolist(), lists.offsets.tolist(), repr(lists.items.to_pylist()))
            for name, column in decode_columns(RecordBlock.of(frames, "shard")).columns.items()
            for dtype, lists in column.items()
        }
        for frames in blocks
    ]


@pytest.mark.parametrize("fallback_share", [0, 0.02, 0.5])
def test_decoded_columns(fallback_share):
    chance = random.Random(0)
    records = [any_example(chance, fallback_share) for _ in range(400)]
    shard = same_both_ways(lambda: framed(records))
    assert len(same_both_ways(lambda: decoded(shard))[0]) >= 40
    fallback = native.kernel.decode_records((*native.kernel.find_frames(shard), shard))[1]
    assert bool(bytes(fallback)) == bool(fallback_share)


def test_damaged_records_and_frames():
    chance, outcomes = random.Random(0), set()
    for _ in range(1500):
        records = [any_example(chance, 0) for _ in range(2)]
        damaged = bytearray(records[1] if (in_record := chance.random() < 0.8) else framed(records))
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 8, 10, 18, 128, 255])
        shard = framed([records[0], damaged]) if in_record else bytes(damaged[: chance.choice([None, -3])])
        outcome = same_both_ways(lambda shard=shard: decoded(shard))
        outcomes.add(outcome.split()[2] if isinstance(outcome, str) else "decoded")
    assert outcomes >= {"decoded", "damaged", "truncated", "a"}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "tfrecord"])
def test_whole_datasets(kind):
    chance, rows = random.Random(0), range(3000)
    table = {
        "n": [chance.choice([None, -row, row**5]) for row in rows],
        "x": [chance.choice([None, chance.gauss(0, 1), 0.25]) for _ in rows],
        "t": [chance.choice(["", 'a "b",\n', "é" * (row % 99)]) for row in rows],
        "at": [chance.choice(["2024-01-02T03:04:05Z", "20240102", "soon"]) for _ in rows],
        "ns": [list(range(-1, row % 9)) for row in rows],
    }
    file = write_table("input", kind, pa.table(table))
    keys = {"file_type": FORMATS[kind], "skip_header": kind == "csv", "shuffle": True, "max_error": -1}
    splits = {"splits": {"fractions": {"train": 0.7, "test": 0.3}, "group_by": "*"}}
    path = metadata(None, "n:int x:float t:str at:timestamp ns:int_list", file=file, top=splits, **keys)
    for folder, setting in {"native": "1", "python": "0"}.items():
        cli(path, "--only-convert", "-o", folder, env=os.environ | {"TFR_NATIVE": setting})
    assert snapshot("native") == snapshot("python")
    assert len(snapshot("native")) == 6  # three shards, two lists of bad rows and the manifest
