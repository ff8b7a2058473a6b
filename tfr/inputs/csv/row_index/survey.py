"""Sniff and scan all input files, in parallel also within one file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

from tfr.events import Note
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.header import check_headers_agree
from tfr.inputs.csv.detect.sniff import settle_quoting, sniff
from tfr.inputs.csv.detect.totals import is_footer, may_be_totals
from tfr.inputs.csv.row_index.scan import ScanJob, Scanned, Stretch, scan
from tfr.inputs.csv.row_index.settle import last_row, settle
from tfr.inputs.csv.source import Source
from tfr.inputs.spans import IndexedFile
from tfr.storage import Access, Entry
from tfr.words import count_of

STRETCH_BYTES = 16 << 20
WAYPOINT_SPACING = 16 << 10
# Both grow with the input, so that the index of a terabyte stays within tens of megabytes.
_MOST_STRETCHES = 10_000
_MOST_WAYPOINTS = 1_000_000


def survey(
    entries: Sequence[Entry],
    columns: ColumnSet,
    access: Access,
    executor: Executor,
    on_bytes: Callable[[int], None],
) -> list[IndexedFile[Source]]:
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
    sources: list[Source], scans: list[list[Scanned]], footer: str | None, access: Access, executor: Executor
) -> set[int]:
    """The numbers of the files whose last row is a footer. To find that out may take a pass over a file."""
    lasts = enumerate(map(last_row, scans))
    ends = {n: (last, sources[n]) for n, last in lasts if footer or may_be_totals(last)}
    sizes = [sources[n].file.entry.size for n in ends]
    answers = apply_all(executor, _is_footer, (footer, access), list(ends.values()), sizes)
    return set(compress(ends, answers))


def adaptations(sources: Sequence[Source]) -> Iterator[Note]:
    """What tfr adapted to, each thing said once."""
    urls, rows = defaultdict(list), Counter[str]()
    for source in sources:
        for remark in source.remarks:
            urls[remark.text, remark.doubtful].append(source.url)
            rows[remark.text] += remark.rows
    for (text, doubtful), (first, *others) in urls.items():
        files = f"{first} and {count_of(len(others), 'other file')}" if others else first
        text = text.replace("{}", count_of(rows[text], "row"), 1) if rows[text] else text
        yield Note(f"{files}: {text}.", "warning" if doubtful else "info")


def _sniff(context: tuple[ColumnSet, Access], entry: Entry) -> Source:
    columns, access = context
    return sniff(entry, columns.fields, columns.convert, access)


def _is_footer(context: tuple[str | None, Access], end: tuple[bytes, Source]) -> bool:
    return is_footer(*end, *context)


def _stretches(source: Source, size: int) -> list[Stretch]:
    later = range(source.start + size, source.file.entry.size - size // 4, size) if source.seekable else ()
    return [
        Stretch(source, start, end, source.line if start == source.start else None)
        for start, end in zip([source.start, *later], [*later, None], strict=True)
    ]


def scan_files(
    sources: Sequence[Source],
    columns: ColumnSet,
    access: Access,
    executor: Executor,
    on_bytes: Callable[[int], None] = lambda _: None,
) -> list[list[Scanned]]:
    """What the stretches of each file hold, in order."""
    size = sum(source.file.entry.size * (4 if source.file.compression else 1) for source in sources)
    job = ScanJob(columns, access, max(WAYPOINT_SPACING, size // _MOST_WAYPOINTS))
    by_file = [_stretches(source, max(STRETCH_BYTES, size // _MOST_STRETCHES)) for source in sources]
    stretches = [stretch for own in by_file for stretch in own]
    sizes = [(s.end or s.source.file.entry.size) - (0 if s.line else s.start) for s in stretches]
    guesses = iter(apply_all(executor, scan, job, stretches, sizes, on_bytes))
    scans = []
    for source, own in zip(sources, by_file, strict=True):
        parts: list[Scanned] = []
        offset, line = source.start, source.line
        for stretch, part in zip(own, guesses, strict=False):
            if stretch.end and offset >= stretch.end:  # no row starts in it
                continue
            if part is None or part.start != offset:  # the guess was wrong, and now the start is known
                [part] = apply_all(executor, scan, job, [Stretch(source, offset, stretch.end, line)], [0])
            assert part is not None
            parts.append(part)
            offset, line = part.end, line + part.lines
        scans.append(parts)
    return scans
