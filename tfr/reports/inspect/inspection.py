"""What `tfr inspect` finds out about a dataset."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from tfr.batch import Change
from tfr.dataset.advice import small_shards
from tfr.dataset.growth import AppendFacts, appends_of
from tfr.dataset.shards import Dataset
from tfr.features import TokenCounts, TokenizerFacts
from tfr.readers.sample import Sample, take_sample
from tfr.readers.spec import Schema, declared_schema, inferred_schema, with_vocabularies
from tfr.reports.inspect.blocks import decoded_blocks, rows_by_split
from tfr.reports.inspect.overlap import Overlap
from tfr.reports.inspect.sortedness import Labels, clumping, labels_of
from tfr.reports.inspect.spec_source import spec_source
from tfr.reports.inspect.statistics import Statistics, Summaries
from tfr.words import count_of

_FEW_SHARDS = 32  # this many shards are quick to open, whatever their size
# How many records (key None), or images of a feature, are in several splits, and whether the count is exact.
_Shared = dict[str | None, tuple[int, bool]]
_MANIFEST_KEYS = ("source_rows", "duplicates", *get_args(Change), "tokens", "tokenizers")
_BROKEN_SHOWN = 5


class ShardFacts(msgspec.Struct, frozen=True):
    path: str
    split: str | None
    rows: int | None  # None if there is no manifest and the shard was not sampled
    bytes: int


class Advice(msgspec.Struct, frozen=True):
    kind: Literal["sorted", "small_shards", "mixed_dtypes", "other_files", "broken_images", "split_overlap"]
    feature: str | None
    message: str


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """The result as `--json` prints it."""

    path: str
    name: str | None  # from the manifest
    format: str
    compression: str
    rows: int
    rows_exact: bool  # if not, all counts of rows are estimates
    bytes: int
    rejected: int | None
    splits: dict[str, int]
    sampled: bool
    sample_rows: int
    sample_shards: int
    basis: str  # the three fields above, as a sentence
    missing_of: int  # the rows among which missing values were counted
    features: list[Statistics]
    feature_lists: list[Statistics]  # of SequenceExample records, whose context is in `features`
    feature_spec: str
    warnings: list[Advice]
    shards: list[ShardFacts]
    appends: list[AppendFacts]  # of the whole dataset
    in_several_splits: int | None = None  # distinct records; counted with --all
    # As in the manifest, if all of the dataset is inspected.
    source_rows: int | None = None
    duplicates: int = 0
    truncated: dict[str, int] = {}
    unknown: dict[str, int] = {}
    reencoded: dict[str, int] = {}
    rewritten: dict[str, int] = {}
    tokens: dict[str, TokenCounts] = {}
    tokenizers: dict[str, TokenizerFacts] = {}


class Inspection(msgspec.Struct, frozen=True):
    facts: Facts
    schema: Schema
    sample: Sample
    labels: list[Labels]  # the most likely label first


def inspect(dataset: Dataset, every_row: bool = False) -> Inspection:
    """Summarise a sample, or `every_row`. A sample is always taken, to show records and to detect sorting."""
    summaries, manifest = Summaries(every_image=every_row), dataset.manifest
    # Read all rows first and then take a smaller sample, since the process keeps some of the freed memory.
    rows, shared = _read_all(dataset, summaries) if every_row else ({}, {})
    sample = take_sample(dataset, sequences=True, halved=every_row)
    declared = declared_schema(dataset)
    if not every_row:
        # As floats, a whole sample of arrays would fill the memory.
        has_raw = declared and any(feature.raw for feature in declared.features.values())
        for block in (
            decoded_blocks(dataset, True, sample.records) if has_raw else [(sample.records, sample.table)]
        ):
            summaries.add(*block)
        rows = {start.shard.url: start.rows for start in sample.starts}
    sampled = not (every_row or sample.complete)
    traits = {name: summary.traits for name, summary in summaries.columns.items()}
    schema = declared or inferred_schema(traits, summaries.rows, not sampled)
    schema = with_vocabularies(dataset, schema)
    features, lists = schema.features.values(), _lists_schema(summaries)
    shards = [
        ShardFacts(
            shard.url, shard.split, shard.listed.rows if shard.listed else rows.get(shard.url), shard.size
        )
        for shard in dataset.shards
    ]
    counts = _estimated_rows(shards, sample)
    # A manifest's counts are for the whole dataset, and don't hold for a part of it.
    if manifest and manifest.features and manifest.rows == sum(counts):
        missing, missing_of = manifest.missing, manifest.rows
        from_manifest = {key: getattr(manifest, key) for key in _MANIFEST_KEYS}
    else:
        missing = {f.name: summaries.rows - summaries.columns[f.name].traits.rows for f in features}
        missing_of, from_manifest = summaries.rows, {}
    labels = list(filter(None, (labels_of(feature, sample.table) for feature in features)))
    sorted_warnings = list(_sorted_advice(labels, sample, dataset.path))
    sorted_features = {advice.feature for advice in sorted_warnings}
    labels.sort(key=lambda label: (label.feature.name not in sorted_features, not _named_as_label(label)))
    facts = Facts(
        path=dataset.path,
        name=manifest.name if manifest else None,
        format=", ".join(sorted({start.title for start in sample.starts if start.shard.size})),
        compression=", ".join(sorted({start.compression for start in sample.starts if start.shard.size})),
        rows=sum(counts),
        rows_exact=dataset.rows is not None or sample.all_read or every_row,
        bytes=sum(shard.bytes for shard in shards),
        rejected=manifest.rejected if manifest else None,
        splits=rows_by_split(dataset, counts),
        sampled=sampled,
        sample_rows=summaries.rows,
        sample_shards=len(rows),
        basis=_basis(sample if sampled else None, schema, len(shards)),
        missing_of=missing_of,
        features=[summaries.columns[f.name].statistics(f, missing.get(f.name, 0), sampled) for f in features],
        feature_lists=[
            summary.statistics(lists.features[name], summaries.rows - summary.steps.count, sampled)
            for name, summary in sorted(summaries.feature_lists.items())
        ],
        feature_spec=spec_source(schema, lists),
        warnings=[*sorted_warnings, *_other_advice(dataset, summaries), *_overlap_advice(shared)],
        shards=shards,
        appends=appends_of(manifest) if manifest else [],
        in_several_splits=shared[None][0] if shared else None,
        **from_manifest,
    )
    if not sampled and any(stats.images and stats.images.sampled for stats in facts.features):
        facts = replace(facts, basis=f"{facts.basis} Only some images were decoded, and --all decodes all.")
    facts.warnings.extend(filter(None, map(_broken_images, facts.features + facts.feature_lists)))
    return Inspection(facts, schema, sample, labels)


def _read_all(dataset: Dataset, summaries: Summaries) -> tuple[dict[str, int], _Shared]:
    """Add every row to the summaries. Return the row count of each shard by URL, and the split overlaps."""
    dataset.check_sizes()
    splits = {shard.url: shard.split for shard in dataset.shards if shard.split is not None}
    overlaps = defaultdict[str | None, Overlap](lambda: Overlap(splits))
    rows = Counter(dict.fromkeys((shard.url for shard in dataset.shards), 0))
    for records, table in decoded_blocks(dataset, sequences=True):
        rows.update(records.urls.tolist())
        summaries.add(records, table)
        if len(dataset.splits) > 1:
            overlaps[None].add(records.frames, records.urls)
            # Compare images too: two copies of an image have different paths, so their records differ.
            for name, column in table.columns.items():
                if summaries.columns[name].has_images and (lists := column.get("bytes")):
                    overlaps[name].add(lists.items, records.urls.take(np.repeat(lists.rows, lists.lengths)))
    summaries.close()
    return rows, {name: (overlap.count(), overlap.is_exact) for name, overlap in overlaps.items()}


def _overlap_advice(shared: _Shared) -> Iterator[Advice]:
    for name, (count, is_exact) in shared.items():
        if count and (name is None or count > shared[None][0]):
            what = f"{count_of(count, 'image')} of {name!r:.80}" if name else count_of(count, "record")
            flags = "With one row per image, convert with `--dedup-by`" if name else "Convert with `--dedup`"
            found = f"More than one split has {'' if is_exact else 'about '}{what}"
            yield Advice("split_overlap", name, f"{found}, which inflates a model's test score. {flags}.")


def _lists_schema(summaries: Summaries) -> Schema:
    """The schema of one step of each feature list. If any step lacks a dtype, the shape is not fixed."""
    features = {}
    for name, summary in sorted(summaries.feature_lists.items()):
        feature = summary.traits.infer(name)
        features[name] = feature if summary.traits.rows == summary.all_steps else replace(feature, shape=None)
    return Schema(features, {}, inferred=True, certain=True)


def _estimated_rows(shards: list[ShardFacts], sample: Sample) -> list[int]:
    """The row count of each shard. An unknown count is estimated from the sample's rows per byte."""
    density = sum(start.rows for start in sample.starts) / sum(start.shard.size for start in sample.starts)
    return [round(shard.bytes * density) if shard.rows is None else shard.rows for shard in shards]


def _basis(sample: Sample | None, schema: Schema, shards: int) -> str:
    what = "Features and statistics" if schema.inferred else "Statistics"
    if sample is None:
        return f"{what} cover every row."
    source = "the one shard" if shards == 1 else f"all {shards:,} shards"
    if len(sample.starts) < shards:
        source = f"{len(sample.starts):,} evenly spaced shards of {shards:,}"
    if not all(start.whole for start in sample.starts):
        source = f"the start of {source}"
    rows = count_of(sample.table.size, "row")
    return f"{what} come from a sample of {rows}, taken at random from {source}. --all reads all."


def _named_as_label(labels: Labels) -> bool:
    name = labels.feature.name.lower()
    return name == "y" or any(word in name for word in ("label", "class", "target", "category"))


def _sorted_advice(labels: list[Labels], sample: Sample, path: str) -> Iterator[Advice]:
    # Check each split separately: splits may differ, and are never read together.
    splits: dict[str | None, list[range]] = {}
    for start, span in zip(sample.starts, sample.spans, strict=True):
        splits.setdefault(start.shard.split, []).append(span)
    for candidate in labels:
        for split, spans in splits.items():
            if evidence := clumping(candidate, spans):
                name = candidate.feature.name
                rows = "Rows" if split is None else f"Rows of split {split!r}"
                message = (
                    f"{rows} look sorted by {name!r}: {evidence}. "
                    "A reader's shuffle buffer is too small to mix them. To train on them, run "
                    f"`tfr {shlex.quote(path)} -o shuffled --shuffle --shard-size 100MB`."
                )
                yield Advice("sorted", name, message)
                break


def _broken_images(stats: Statistics) -> Advice | None:
    if not (stats.images and (count := stats.images.broken)):
        return None
    shown = stats.images.first_broken[:_BROKEN_SHOWN]
    more = f"; and {count - len(shown):,} more (--json lists up to 100)" if count > len(shown) else ""
    rest = " Only a sample was checked. `--all` checks every image." if stats.images.sampled else ""
    message = (
        f"{stats.name!r} has {count_of(count, 'broken image')}: {'; '.join(map(str, shown))}{more}.{rest}"
    )
    return Advice("broken_images", stats.name, message)


def _other_advice(dataset: Dataset, summaries: Summaries) -> Iterator[Advice]:
    many = _FEW_SHARDS * max(1, len(dataset.splits)) + 1
    if message := small_shards([shard.size for shard in dataset.shards], many):
        yield Advice("small_shards", None, message)
    for name, summary in [*sorted(summaries.columns.items()), *sorted(summaries.feature_lists.items())]:
        if len(summary.traits.dtypes) > 1:
            dtypes = " and ".join(summary.traits.dtypes)
            message = (
                f"{name!r} is stored as {dtypes}, so TensorFlow can't parse it. Write it with one dtype."
            )
            yield Advice("mixed_dtypes", name, message)
    if skipped := dataset.strays + dataset.others:
        message = (
            f"Skipped, as not part of this dataset: {count_of(len(skipped), 'file')}, such as {skipped[0]}. "
            "To read such a file, give its path."
        )
        yield Advice("other_files", None, message)
