"""Sniff and scan all input files. Large files are cut into scan ranges, which are scanned in parallel."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

from tfr.events import Note
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.header import check_headers_agree
from tfr.inputs.csv.detect.sniff import settle_quoting, sniff
from tfr.inputs.csv.detect.totals import is_footer, may_be_totals
from tfr.inputs.csv.row_index.scan import ScanJob, Scanned, ScanRange, scan
from tfr.inputs.csv.row_index.settle import last_row, settle
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.spans import IndexedFile
from tfr.storage import Access, Entry
from tfr.words import count_of

SCAN_RANGE_BYTES = 16 << 20
SEEK_POINT_SPACING = 16 << 10
# The two sizes above grow with the input, so that the index of a terabyte stays within tens of megabytes.
_MOST_SCAN_RANGES = 10_000
_MOST_SEEK_POINTS = 1_000_000


def survey(
    entries: Sequence[Entry],
    columns: ColumnSet,
    access: Access,
    executor: Executor,
    on_bytes: Callable[[int], None],
) -> list[IndexedFile[CsvSource]]:
    sources = apply_all(executor, _sniff, (columns, access), entries, [0] * len(entries))
    check_headers_agree(sources)
    scans = scan_files(sources, columns, access, executor, on_bytes)

    # A TSV file whose first quote comes late was scanned as if quotes were text.
    late = [
        n for n, s in enumerate(sources) if s.dialect.quoting is None and any(p.has_quote for p in scans[n])
    ]
    sizes = [sources[n].file.entry.size for n in late]
    settled = apply_all(executor, settle_quoting, access, [sources[n] for n in late], sizes)
    for n, source in zip(late, settled, strict=True):
        sources[n] = source
    quoted = [n for n in late if sources[n].dialect.quoting]
    rescans = scan_files([sources[n] for n in quoted], columns, access, executor)
    for n, parts in zip(quoted, rescans, strict=True):
        scans[n] = parts
    footers = _with_footers(sources, scans, columns.convert.footer, access, executor)
    return [settle(source, scans[n], columns, n in footers) for n, source in enumerate(sources)]


def _with_footers(
    sources: list[CsvSource],
    scans: list[list[Scanned]],
    footer: str | None,
    access: Access,
    executor: Executor,
) -> set[int]:
    """The indices of the files whose last row is a footer. Finding out may take a pass over a file."""
    lasts = enumerate(map(last_row, scans))
    ends = {n: (last, sources[n]) for n, last in lasts if footer or may_be_totals(last)}
    sizes = [sources[n].file.entry.size for n in ends]
    answers = apply_all(executor, _is_footer, (footer, access), list(ends.values()), sizes)
    return set(compress(ends, answers))


def notes_of(sources: Sequence[CsvSource]) -> Iterator[Note]:
    """Turn the files' remarks into notes, with one note for all files that have the same remark."""
    urls, rows = defaultdict(list), Counter[str]()
    for source in sources:
        for remark in source.remarks:
            urls[remark.text, remark.doubtful].append(source.url)
            rows[remark.text] += remark.rows
    for (text, doubtful), (first, *others) in urls.items():
        files = f"{first} and {count_of(len(others), 'other file')}" if others else first
        text = text.replace("{}", count_of(rows[text], "row"), 1) if rows[text] else text
        yield Note(f"{files}: {text}.", "warning" if doubtful else "info")


def _sniff(context: tuple[ColumnSet, Access], entry: Entry) -> CsvSource:
    columns, access = context
    return sniff(entry, columns.fields, columns.convert, access)


def _is_footer(context: tuple[str | None, Access], end: tuple[bytes, CsvSource]) -> bool:
    return is_footer(*end, *context)


def _scan_ranges(source: CsvSource, size: int) -> list[ScanRange]:
    later = range(source.start + size, source.file.entry.size - size // 4, size) if source.seekable else ()
    return [
        ScanRange(source, start, end, source.line if start == source.start else None)
        for start, end in zip([source.start, *later], [*later, None], strict=True)
    ]


def scan_files(
    sources: Sequence[CsvSource],
    columns: ColumnSet,
    access: Access,
    executor: Executor,
    on_bytes: Callable[[int], None] = lambda _: None,
) -> list[list[Scanned]]:
    """For each file, the results of its scan ranges, in order."""
    size = sum(source.file.entry.size * (4 if source.file.compression else 1) for source in sources)
    job = ScanJob(columns, access, max(SEEK_POINT_SPACING, size // _MOST_SEEK_POINTS))
    by_file = [_scan_ranges(source, max(SCAN_RANGE_BYTES, size // _MOST_SCAN_RANGES)) for source in sources]
    scan_ranges = [scan_range for file_ranges in by_file for scan_range in file_ranges]
    sizes = [(s.end or s.source.file.entry.size) - (0 if s.line else s.start) for s in scan_ranges]
    guesses = iter(apply_all(executor, scan, job, scan_ranges, sizes, on_bytes))
    scans = []
    for source, file_ranges in zip(sources, by_file, strict=True):
        parts: list[Scanned] = []
        offset, line = source.start, source.line
        for scan_range, part in zip(file_ranges, guesses, strict=False):
            if scan_range.end and offset >= scan_range.end:  # no row starts in it
                continue
            if part is None or part.start != offset:  # the guess was wrong, and now the start is known
                [part] = apply_all(
                    executor, scan, job, [ScanRange(source, offset, scan_range.end, line)], [0]
                )
            assert part is not None
            parts.append(part)
            offset, line = part.end, line + part.lines
        scans.append(parts)
    return scans
