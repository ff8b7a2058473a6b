"""An inspection as plain text."""

import textwrap
from collections.abc import Iterator
from itertools import takewhile

from tfr.reports.inspect.captions import column_details, details, missing_text, top_text, type_text
from tfr.reports.inspect.inspection import Facts, ShardFacts
from tfr.words import count_of, printable, readable_size, some

_SHARDS_SHOWN = 12
_TOP_SHOWN = 5


def as_text(facts: Facts) -> str:
    return "\n".join(_lines(facts))


def short_paths(shards: list[ShardFacts]) -> list[str]:
    """The shards' paths, without the folder that they share."""
    paths = [shard.path.split("/") for shard in shards]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [printable("/".join(path[shared:])) for path in paths]


def _lines(facts: Facts) -> Iterator[str]:
    about = "" if facts.rows_exact else "about "
    compression = "uncompressed" if facts.compression == "NONE" else facts.compression
    rejected = f", {count_of(facts.rejected, 'row')} rejected" if facts.rejected else ""
    how = "packed" if facts.tokens else "grouped"
    source = "" if facts.source_rows is None else f", {how} from {facts.source_rows:,}"
    dropped = f", {count_of(facts.duplicates, 'duplicate')} dropped" if facts.duplicates else ""
    yield (
        f"{printable(facts.name or facts.path)}: {about}{count_of(facts.rows, 'row')} in "
        f"{count_of(len(facts.shards), 'shard')}, {readable_size(facts.bytes)}, {compression} {facts.format}"
        f"{source}{rejected}{dropped}"
    )
    yield facts.basis
    if facts.splits:
        yield "\nSplits"
        width = max(len(printable(split)) for split in facts.splits)
        for split, rows in facts.splits.items():
            yield f"  {printable(split):{width}}  {about}{count_of(rows, 'row')} ({rows / facts.rows:.1%})"

    for title, features in (("Features", facts.features), ("Feature lists", facts.feature_lists)):
        if features:
            yield f"\n{title}"
        for stats in features:
            header = [f"{printable(stats.name)}: {type_text(stats)}", missing_text(stats, facts)]
            yield "  " + ", ".join(filter(None, header))
            top = [("top", top_text(stats, _TOP_SHOWN))] if stats.top else []
            yield from (f"    {name:10}  {text}" for name, text in details(stats) + top)

    if columns := column_details(facts):
        yield "\nColumns, as they were converted"
    for column, lines in columns.items():
        yield f"  {printable(column)}"
        yield from (f"    {name:10}  {text}" for name, text in lines)

    if facts.appends:
        yield "\nAppends, which `tfr drop` can undo"
    if earlier := facts.appends[:-_SHARDS_SHOWN]:
        yield f"  {len(earlier):,} earlier ones, which --json lists"
    for append in facts.appends[-_SHARDS_SHOWN:]:
        files = some([printable(path or "a pipe or a stream") for path in append.files], 3)
        yield f"  {append.number:5}  {count_of(append.rows, 'row'):>16}  {files}"

    yield "\nShards"
    shown = facts.shards[:_SHARDS_SHOWN]
    paths = short_paths(facts.shards)[:_SHARDS_SHOWN]
    for path, shard in zip(paths, shown, strict=True):
        count = "not sampled" if shard.rows is None else about + count_of(shard.rows, "row")
        yield f"  {path:{max(map(len, paths))}}  {count:>12}  {readable_size(shard.bytes):>8}"
    if len(facts.shards) > len(shown):
        yield f"  and {len(facts.shards) - len(shown):,} more, which --json lists"

    yield "\n" + facts.feature_spec
    for advice in facts.warnings:
        message = f"Warning: {printable(advice.message)}"
        yield "\n" + textwrap.fill(message, 100, break_long_words=False, break_on_hyphens=False)
