"""Convert a workload the way a user would without tfr: python peer.py PEER METADATA OUT_DIR

recipe   csv module + tf.train.Example + TFRecordWriter, one process per core
ptars    pyarrow + ptars' protobuf encoder in Rust + the C++ writer of `tfrecords`, one process per core
tfx      pyarrow + TFX's C++ Example encoder + TFRecordWriter, one process per core
ray      Ray Data: read_csv or read_parquet, write_tfrecords
floor    pyarrow parse + ISA-L gzip of the input, one process per core; encodes nothing

All write GZIP and get evenly shared work. `floor` is no converter: it is the cost of parsing and
compressing alone. They assume no header and no bad row, and `NA` for a missing number.
`ptars`, `tfx` and `ray` read only the workloads of the suite `peers`.
This file runs in the peers' environments, so it imports nothing of the project.
"""

import csv
import glob
import gzip
import io
import json
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

BLOCK_BYTES = 4 << 20
CORES = len(os.sched_getaffinity(0))


class Workload:
    def __init__(self, metadata: Path, out: Path) -> None:
        spec = json.loads(metadata.read_text())
        self.paths = sorted(glob.glob(spec["convert"]["from_path"]))
        self.delimiter = "\t" if spec["convert"]["file_type"] == "tsv" else ","
        self.multiline = spec["_multiline"]
        self.types = {column["name"]: column["feature_type"] for column in spec["columns"]}
        self.out = out

    def blocks(self, part: int, open_gzip: Callable[..., Any] = gzip.open) -> Iterator[bytes]:
        """Whole rows of one core's share of the input."""
        opener = open_gzip if self.paths[0].endswith(".gz") else open
        if len(self.paths) > 1:
            for path in self.paths[part::CORES]:
                with opener(path, "rb") as file:
                    yield from self._rest(file)
        elif opener is open_gzip:
            # A gzip stream can't be entered midway, so each core inflates it all and takes its turns.
            with opener(self.paths[0], "rb") as file:
                yield from islice(self._rest(file), part, None, CORES)
        else:
            yield from self._byte_range(self.paths[0], part)

    def _rest(self, file: BinaryIO) -> Iterator[bytes]:
        while block := self._rows(file, BLOCK_BYTES):
            yield block

    def _byte_range(self, path: str, part: int) -> Iterator[bytes]:
        size = os.path.getsize(path)
        start, end = size * part // CORES, size * (part + 1) // CORES
        with open(path, "rb") as file:
            if start and self.multiline:
                # Only the quotes before it tell whether a line break ends a row.
                while file.tell() <= start:
                    self._rows(file, min(BLOCK_BYTES, start - file.tell()))
            elif start:
                file.seek(start)
                file.readline()
            while file.tell() <= end and (block := self._rows(file, min(BLOCK_BYTES, end - file.tell()))):
                yield block

    def _rows(self, file: BinaryIO, size: int) -> bytes:
        """`size` bytes from the start of a row, and on to the end of the row that they stop in."""
        lines = [file.read(size), file.readline()]
        if self.multiline:
            quotes = sum(line.count(b'"') for line in lines)
            while quotes % 2 and lines[-1]:
                lines.append(file.readline())
                quotes += lines[-1].count(b'"')
        return b"".join(lines)

    def arrow_options(self) -> dict[str, Any]:
        import pyarrow as pa
        import pyarrow.csv as pv

        kinds = {"int": pa.int64(), "float": pa.float32(), "str": pa.binary(), "int_list": pa.string()}
        return {
            "read_options": pv.ReadOptions(column_names=list(self.types), use_threads=False),
            "parse_options": pv.ParseOptions(delimiter=self.delimiter, newlines_in_values=self.multiline),
            "convert_options": pv.ConvertOptions(column_types={n: kinds[t] for n, t in self.types.items()}),
        }


def recipe(work: Workload, part: int) -> None:
    import tensorflow as tf

    train = tf.train
    makers = {
        "int": lambda v: train.Feature(int64_list=train.Int64List(value=[int(v)])),
        "float": lambda v: train.Feature(float_list=train.FloatList(value=[float(v)])),
        "str": lambda v: train.Feature(bytes_list=train.BytesList(value=[v.encode()])),
        "int_list": lambda v: train.Feature(int64_list=train.Int64List(value=list(map(int, v.split())))),
    }
    columns = [(name, makers[kind], None if kind == "str" else "NA") for name, kind in work.types.items()]
    with tf.io.TFRecordWriter(str(work.out / f"{part}.tfrecord"), "GZIP") as writer:
        for block in work.blocks(part):
            for row in csv.reader(io.StringIO(block.decode()), delimiter=work.delimiter):
                cells = zip(columns, row, strict=True)
                feature = {name: make(cell) for (name, make, null), cell in cells if cell != null}
                writer.write(train.Example(features=train.Features(feature=feature)).SerializeToString())


def tfx(work: Workload, part: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv as pv
    import tensorflow as tf
    from tfx_bsl.coders.example_coder import RecordBatchToExamples

    def as_lists(column: Any, offsets: Any) -> Any:
        mask = column.is_null() if column.null_count else None
        return pa.ListArray.from_arrays(offsets, column, mask=mask)

    options = work.arrow_options()
    with tf.io.TFRecordWriter(str(work.out / f"{part}.tfrecord"), "GZIP") as writer:
        for block in work.blocks(part):
            for batch in pv.read_csv(pa.BufferReader(block), **options).to_batches():
                offsets = pa.array(np.arange(batch.num_rows + 1, dtype=np.int32))
                lists = [as_lists(column, offsets) for column in batch.columns]
                for example in RecordBatchToExamples(pa.record_batch(lists, names=batch.schema.names)):
                    writer.write(example)


def example_encoders() -> dict[str, Any]:
    """By type, a ptars encoder of messages that have the wire form of an Example with one feature."""
    from google.protobuf import descriptor_pb2, descriptor_pool
    from ptars import HandlerPool

    field = descriptor_pb2.FieldDescriptorProto
    kinds = {"str": field.TYPE_BYTES, "float": field.TYPE_FLOAT, "int": field.TYPE_INT64}
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for number, (kind, item) in enumerate(kinds.items(), 1):
        inner = file.message_type.add(name=f"{kind}List")
        inner.field.add(name="value", number=1, type=item, label=field.LABEL_REPEATED)
        for name, place in (("Feature", number), ("Entry", 2), ("Features", 1), ("Example", 1)):
            outer = file.message_type.add(name=kind + name)
            if name == "Entry":
                outer.field.add(name="key", number=1, type=field.TYPE_STRING)
            outer.field.add(name="value", number=place, type=field.TYPE_MESSAGE, type_name=f".{inner.name}")
            inner = outer
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    built = pool.FindFileByName(file.name)
    handlers = HandlerPool([built])
    return {kind: handlers.get_for_message(built.message_types_by_name[f"{kind}Example"]) for kind in kinds}


def ptars(work: Workload, part: int) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as pv
    import tfrecords

    def message(mask: Any = None, **fields: Any) -> Any:
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)

    encoders, options = example_encoders(), work.arrow_options()
    gzipped = tfrecords.TFRecordOptions(compression_type="GZIP")
    with tfrecords.TFRecordWriter(str(work.out / f"{part}.tfrecord"), options=gzipped) as writer:
        for block in work.blocks(part):
            for batch in pv.read_csv(pa.BufferReader(block), **options).to_batches():
                offsets, examples = pa.array(range(batch.num_rows + 1), pa.int32()), []
                for (name, kind), column in zip(work.types.items(), batch.columns, strict=True):
                    missing = column.is_null() if column.null_count else None
                    feature = message(value=message(missing, value=pa.ListArray.from_arrays(offsets, column)))
                    features = message(value=message(key=pa.repeat(name, batch.num_rows), value=feature))
                    examples.append(
                        encoders[kind].record_batch_to_array(pa.record_batch([features], ["value"]))
                    )
                # Protobuf merges messages that follow each other, so these join into one Example.
                writer.write_batch(pc.binary_join_element_wise(*examples, b"").to_pylist())


def floor(work: Workload, part: int) -> None:
    import pyarrow as pa
    import pyarrow.csv as pv
    from isal import igzip

    options = work.arrow_options()
    lists = [name for name, kind in work.types.items() if kind == "int_list"]
    rows = 0
    with igzip.open(work.out / f"{part}.gz", "wb", compresslevel=2) as out:
        for block in work.blocks(part, igzip.open):
            table = pv.read_csv(pa.BufferReader(block), **options)
            for name in lists:
                import pyarrow.compute as pc  # slow to import, and only lists need it

                pc.split_pattern(table[name], " ").cast(pa.list_(pa.int64()))
            rows += table.num_rows
            out.write(block)
    (work.out / f"{part}.json").write_text(str(rows))  # lets the harness see that it parsed every row


def ray(work: Workload) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # stay on loopback
    import ray as engine

    # "local" starts a new instance, where the default would join one that is running.
    engine.init("local", num_cpus=CORES, include_dashboard=False, _node_ip_address="127.0.0.1")
    if work.paths[0].endswith(".parquet"):
        rows = engine.data.read_parquet(work.paths)
    else:
        rows = engine.data.read_csv(work.paths, file_extensions=None, **work.arrow_options())
    rows.write_tfrecords(str(work.out), arrow_open_stream_args={"compression": "gzip"})


def main(peer: str, metadata: str, out: str) -> None:
    work = Workload(Path(metadata), Path(out).resolve())
    work.out.mkdir(parents=True, exist_ok=True)
    if peer == "ray":
        ray(work)
    else:
        convert = {"recipe": recipe, "ptars": ptars, "tfx": tfx, "floor": floor}[peer]
        with multiprocessing.get_context("fork").Pool(CORES) as pool:
            pool.starmap(convert, [(work, part) for part in range(CORES)])


if __name__ == "__main__":
    main(*sys.argv[1:])
