"""The kernel reads flat rows of JSON exactly as Python's decoders do."""

import json
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.native.test_same_as_python import any_number, mutated, near_ties, same_both_ways
from tests.support.run import metadata, snapshot
from tfr.inference.typed.objects import ObjectEvidence
from tfr.inputs.objects.elements import Elements
from tfr.inputs.objects.flat import cut_flat
from tfr.inputs.objects.json_input import decode_rows

KEYS = ["a", "b", "é", "", 'q"', "a.b", "a longer key than a word"]
TEXTS = [
    "",
    "x",
    "2024-01-02",
    "2024-02-30",
    "03/04/2024",
    "NA",
    "7",
    'a "b"\\/\b\f\n\r\t\0',
    "é漢😀\u2028\x7f",
]
NUMBERS = [
    0,
    -1,
    7,
    2**23,
    2**24 + 1,
    -(2**53),
    2**63 - 1,
    -(2**63),
    0.5,
    -0.0,
    1e20,
    1700000007.25,
    float("nan"),
]


def rows_of(lines):
    encoded = [line.encode(errors="surrogatepass") for line in lines]
    ends = np.cumsum([len(line) + 1 for line in encoded]) - 1
    starts = np.append(0, ends[:-1] + 1)
    return Elements("x", b"\n".join(encoded), 0, starts, ends, np.arange(len(lines)) + 1)


def any_line(chance, pools):
    keys = [key for key in pools if chance.random() < 0.9] or list(pools)
    keys = chance.sample(keys, len(keys)) if chance.random() < 0.1 else keys
    separators = chance.choice([(",", ":"), (", ", ": "), (" ,\t", "\r: ")])
    row = {key: chance.choice(pools[key]) for key in keys}
    return json.dumps(row, ensure_ascii=chance.random() < 0.5, separators=separators)


def any_pools(chance):
    values = [TEXTS, TEXTS[2:3], NUMBERS, NUMBERS[:3], [True, False], [None]]
    return {
        key: [
            value
            for kind in chance.sample(values, chance.choice([1, 1, 2, 3]))
            for value in chance.choices(kind, k=2)
        ]
        for key in chance.sample(KEYS, chance.randint(1, 5))
    }


def exactly(value):
    return struct.pack("d", value) if type(value) is float and value == value else repr(value)


def is_cut(lines):
    """Assert that the kernel's block, if it makes one, has the values, problems and evidence of Python's."""
    rows = rows_of(lines)
    if not (flat := cut_flat(rows, decode_rows, ["unseen"])):
        return False
    block, blank = decode_rows(rows), ObjectEvidence({"x": 0})
    assert flat.problems == block.problems
    values = flat.columns(np.arange(len(flat.keys))).to_pylist()
    assert list(map(exactly, values)) == [exactly(row.get(key)) for row in block.rows for key in flat.keys]
    for key, column in flat.keys.items():
        cells = flat.columns(np.array([column])).to_pylist()
        assert list(map(exactly, cells)) == [exactly(row.get(key)) for row in block.rows]
    assert blank.after(flat, None) == blank.after(block, None)
    return True


def test_plain_rows_need_no_python():
    chance = random.Random(0)
    for _ in range(300):
        pools = any_pools(chance)
        assert is_cut([any_line(chance, pools) for _ in range(chance.randint(1, 30))])


def test_damaged_rows():
    chance, outcomes = random.Random(0), []
    for _ in range(4000):
        pools = any_pools(chance)
        damaged = mutated(chance, any_line(chance, pools), '{}[],:"\\ 0-+.eEu\t\x0c\ud800')
        outcomes.append(is_cut([any_line(chance, pools), damaged]))
    assert 0.5 < np.mean(outcomes) < 1


def test_numbers():
    chance = random.Random(0)
    numbers = [
        *(any_number(chance) for _ in range(2000)),
        *near_ties(chance, 500),
        "-0",
        "-0e0",
        "1E+2",
        "-NaN",
    ]
    numbers += [str(sign * 2**bits + step) for sign in (1, -1) for bits in (63, 64) for step in (-1, 0, 1)]
    assert 0.5 < np.mean([is_cut(['{"a":null}', f'{{"a":{number}}}']) for number in numbers]) < 1


@pytest.mark.parametrize(
    "line",
    [
        '{"a":[1]}',
        '{"a":{}}',
        "{}",
        '{"a":1,"a":2}',
        '{"a":"\\ud83d"}',
        '{"a":"\\udc00\\udc00"}',
        '{"a":1e400}',
    ],
)
def test_what_is_left_to_python(line):
    assert not is_cut(['{"a":1}', line])


@pytest.mark.parametrize("seed", range(12))
def test_whole_datasets(seed, monkeypatch):
    monkeypatch.setattr("tfr.inference.draft.SAMPLE_BYTES", 200)
    monkeypatch.setattr("tfr.inputs.csv.input.READ_BYTES", 500)
    chance = random.Random(seed)
    lines = [any_line(chance, pools) for pools in [any_pools(chance)] * 40 + [any_pools(chance)] * 40]
    lines[50] = lines[50][:-1]
    Path("b=7").mkdir()
    Path(file := "b=7/x.jsonl" if seed % 3 else "x.jsonl").write_text("\n".join(lines))
    declared = metadata(
        None, f"a:str b:float é:{'json' if seed % 2 else 'bool'} a.b:int", file=file, file_type="jsonl"
    )
    for source in (file, declared):

        def convert(source=source):
            shutil.rmtree("out", ignore_errors=True)
            result = tfr.convert(source, to_path="out", only_convert=True, max_error=-1)
            return snapshot(), [note for note in result.notes if "first guess" not in note]

        same_both_ways(convert)
