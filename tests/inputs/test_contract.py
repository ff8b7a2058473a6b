"""What tables and their readers promise, for every format. To test a new one, add it to `INPUTS`."""

import gzip
import json
import pickle
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.small import small_blocks
from tests.support.tables import FORMATS, write_table
from tfr.batch import Tally
from tfr.execution.local import Inline
from tfr.features import RULES
from tfr.inputs.encoded import Encoder
from tfr.inputs.files import files_by_split
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.load import load
from tfr.pipeline.python_data import spool_data
from tfr.records.decode import decode
from tfr.storage import Access

COLUMNS = [{"name": "t", "feature_type": "str"}, {"name": "y", "feature_type": "int"}]
SCHEMA = pa.schema({"t": pa.string(), "y": pa.int64()})
SPOOLS = ExitStack()
ROWS = [{"t": f'row\n"{n}"', "y": n} for n in range(300)]


def metadata(**convert):
    return load({"name": "data", "convert": {"to_path": "out"} | convert, "columns": COLUMNS}, {})[0]


def csv_input(rows, folder):
    Path(folder).mkdir()
    for name, part, squeeze in [("a.csv", rows[:170], bytes), ("b.csv.gz", rows[170:], gzip.compress)]:
        Path(folder, name).write_bytes(squeeze(pd.DataFrame(part).to_csv(index=False).encode()))
    return input_in(folder, skip_header=True)


def input_in(folder, **convert):
    loaded = metadata(from_path=folder, **convert)
    return input_of(files_by_split(loaded, Access(), print, Spool()), loaded, print)


def typed_input(kind, rows, folder):
    Path(folder).mkdir()
    for number, part in enumerate([rows[:170], [], rows[170:]]):
        write_table(f"{folder}/{number}", kind, pa.Table.from_pylist(part, SCHEMA), rows_at_once=40)
    return input_in(folder, file_type=FORMATS[kind])


def python_input(kind, rows, folder):
    *_, make_input = spool_data(
        kind(rows), COLUMNS, {"name": "data", "convert": {}}, "", SPOOLS.enter_context(Spool(".")), RULES
    )
    return make_input(metadata(file_type="arrow"), tell=print)


INPUTS = {"csv": csv_input}
INPUTS |= {"dataframe": partial(python_input, pd.DataFrame), "dicts": partial(python_input, list)}
INPUTS |= {kind: partial(typed_input, kind) for kind in FORMATS if kind != "csv"}


@pytest.fixture(params=INPUTS.values(), ids=INPUTS)
def make(request):
    with small_blocks(), SPOOLS:
        yield request.param


def rows_of(blocks):
    records = (record for block in blocks for record in block.records.to_pylist())
    rows = (decode(record[12:-4], "", 0) for record in records)
    return [{"t": row["t"][1][0].decode(), "y": row["y"][1][0]} for row in rows]


def test_content_follows_the_rows_and_not_their_path(make):
    tables = {"a": ROWS, "b": ROWS, "changed": [*ROWS[:-1], {"t": "other", "y": 0}], "turned": ROWS[::-1]}
    a, b, *others = (
        json.dumps(make(rows, name).content(Inline(), Access())) for name, rows in tables.items()
    )
    assert a == b
    assert a not in others


def test_the_table_describes_its_rows(make):
    source = make(ROWS, "in")
    source.content(Inline(), Access())
    table = source.open(Inline(), Access()).tables[None]
    rows, sizes = table.profile
    assert (table.rows, rows[0], rows[-1], sizes[0]) == (len(ROWS), 0, len(ROWS), 0)
    assert (np.diff(rows) > 0).all()
    assert (np.diff(sizes) >= 0).all()
    assert all(0 <= table.seek_point_before(row) <= row for row in range(table.rows))
    source.confirm_unchanged(Tally())


def test_any_range_is_read_in_order_and_in_any_counts_after_pickling(make):
    opened, random = make(ROWS, "in").open(Inline(), Access()), np.random.default_rng(0)
    for _ in range(30):
        cuts = sorted(random.choice(len(ROWS) + 1, random.integers(2, 6), replace=False).tolist())
        reader, row_range = pickle.loads(
            pickle.dumps((opened.reader, opened.tables[None].locate(cuts[0], cuts[-1])))
        )
        found = [rows_of(blocks) for blocks in Encoder(reader).read(row_range, np.diff(cuts).tolist())]
        assert found == [ROWS[start:stop] for start, stop in pairwise(cuts)]
