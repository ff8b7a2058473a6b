"""The rows of a workload in the formats that have types."""

from dataclasses import replace

import msgspec
import pyarrow as pa
import pyarrow.csv as pv
import pyarrow.parquet as pq

from benchmarks.workloads import Counts, Workload, cached

_TYPES = {"int": pa.int64(), "float": pa.float64(), "str": pa.string()}


def as_parquet(source: Workload, megabytes: float, times: int = 1, group_rows: int | None = None) -> Workload:
    """With pyarrow's defaults: Snappy, dictionaries and, unless given, about a million rows to a group."""

    def write(work: Workload) -> Counts:
        table = pa.concat_tables([_read(source)] * times)
        pq.write_table(table, work.file, row_group_size=group_rows)
        return _counts(source, times)

    name = f"{source.name}-parquet-x{times}" + (f"-groups-of-{group_rows}" if group_rows else "")
    return cached(name, megabytes, replace(source.table, file_type="parquet"), write)


def as_jsonl(source: Workload, megabytes: float, times: int = 1) -> Workload:
    """With no spaces, which leaves the most work for each byte."""

    def write(work: Workload) -> Counts:
        batches = _read(source).to_batches(10_000)
        chunks = [msgspec.json.Encoder().encode_lines(batch.to_pylist()) for batch in batches]
        with work.file.open("wb") as file:
            file.writelines(chunks * times)
        return _counts(source, times)

    return cached(f"{source.name}-jsonl-x{times}", megabytes, replace(source.table, file_type="jsonl"), write)


def as_json_list(source: Workload, megabytes: float, times: int) -> Workload:
    """One list on one line, as `json.dump` writes it."""

    def write(work: Workload) -> Counts:
        chunks = [msgspec.json.encode(batch.to_pylist())[1:-1] for batch in _read(source).to_batches(10_000)]
        with work.file.open("wb") as file:
            for number, chunk in enumerate(chunks * times):
                file.writelines([b"," if number else b"[", chunk])
            file.write(b"]")
        return _counts(source, times)

    return cached(f"{source.name}-json-x{times}", megabytes, replace(source.table, file_type="json"), write)


def _counts(source: Workload, times: int) -> Counts:
    return Counts(source.counts.rows * times, missing=source.counts.missing * times)


def _read(source: Workload) -> pa.Table:
    types = source.table.types
    return pv.read_csv(
        source.file,
        pv.ReadOptions(column_names=list(types)),
        pv.ParseOptions(delimiter=source.delimiter),
        pv.ConvertOptions(column_types={name: _TYPES[kind] for name, kind in types.items()}),
    )
