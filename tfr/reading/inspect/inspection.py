"""What `tfr inspect` finds out about a dataset."""

import shlex
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from tfr.output.advice import small_shards
from tfr.reading.columns import MIXED
from tfr.reading.dataset import Dataset
from tfr.reading.inspect.sortedness import Labels, clumping, labels_of
from tfr.reading.inspect.statistics import Statistics, summarise
from tfr.reading.sample import Sample, take_sample
from tfr.reading.spec import Schema, declared_schema, inferred_schema, spec_source
from tfr.words import count_of

_FEW_SHARDS = 32  # so many are quick to open, whatever their size


class ShardFacts(msgspec.Struct, frozen=True):
    path: str
    split: str | None
    rows: int | None  # None if there is no manifest and the shard was not sampled
    bytes: int


class Advice(msgspec.Struct, frozen=True):
    kind: Literal["sorted", "small_shards", "mixed_dtypes", "other_files"]
    feature: str | None
    message: str


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """The result as `--json` prints it."""

    path: str
    name: str | None  # from the manifest
    compression: str
    rows: int
    rows_exact: bool  # if not, all counts of rows are estimates
    bytes: int
    rejected: int | None
    splits: dict[str, int]
    sampled: bool
    sample_rows: int
    sample_shards: int
    basis: str  # the three above, in words
    missing_of: int  # the rows among which missing values were counted
    features: list[Statistics]
    feature_spec: str
    warnings: list[Advice]
    shards: list[ShardFacts]


class Inspection(msgspec.Struct, frozen=True):
    facts: Facts
    schema: Schema
    sample: Sample
    labels: list[Labels]  # the likeliest first

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self.facts))


def inspect(dataset: Dataset) -> Inspection:
    sample = take_sample(dataset)
    table, manifest = sample.table, dataset.manifest
    schema = declared_schema(dataset) or inferred_schema(sample)
    features = schema.features.values()
    shards = _shards(dataset, sample)
    # Shards that were not sampled are taken to be as dense as those that were.
    density = sum(start.rows for start in sample.starts) / sum(start.part.size for start in sample.starts)
    counts = [round(shard.bytes * density) if shard.rows is None else shard.rows for shard in shards]
    splits = dict.fromkeys(dataset.splits, 0)
    for shard, count in zip(shards, counts, strict=True):
        if shard.split is not None:
            splits[shard.split] += count
    # A manifest's counts are for the whole dataset, and don't hold for a part of it.
    if manifest and manifest.features and manifest.rows == sum(counts):
        missing, missing_of = manifest.missing, manifest.rows
    else:
        missing = {f.name: table.size - len(table.column(f).rows) for f in features}
        missing_of = table.size
    labels = list(filter(None, (labels_of(feature, table) for feature in features)))
    disorder = list(_sorted_by(labels, sample, dataset.path))
    clumped = {advice.feature for advice in disorder}
    labels.sort(key=lambda found: (found.feature.name not in clumped, not _named_as_label(found)))
    facts = Facts(
        path=dataset.path,
        name=manifest.name if manifest else None,
        compression=", ".join(sorted({start.compression for start in sample.starts if start.part.size})),
        rows=sum(counts),
        rows_exact=dataset.rows is not None or sample.all_read,
        bytes=sum(shard.bytes for shard in shards),
        rejected=manifest.rejected if manifest else None,
        splits=splits,
        sampled=not sample.complete,
        sample_rows=table.size,
        sample_shards=len(sample.starts),
        basis=_basis(sample, schema, len(shards)),
        missing_of=missing_of,
        features=[summarise(f, table.column(f), missing.get(f.name, 0)) for f in features],
        feature_spec=spec_source(schema),
        warnings=[*disorder, *_other_advice(dataset, schema, sample)],
        shards=shards,
    )
    return Inspection(facts, schema, sample, labels)


def _shards(dataset: Dataset, sample: Sample) -> list[ShardFacts]:
    rows = {start.part.url: start.rows for start in sample.starts}
    return [
        ShardFacts(part.url, part.split, part.listed.rows if part.listed else rows.get(part.url), part.size)
        for part in dataset.parts
    ]


def _basis(sample: Sample, schema: Schema, shards: int) -> str:
    what = "Features and statistics" if schema.inferred else "Statistics"
    if sample.complete:
        return f"{what} cover every row."
    source = "the one shard" if shards == 1 else f"all {shards:,} shards"
    if len(sample.starts) < shards:
        source = f"{len(sample.starts):,} evenly spaced shards of {shards:,}"
    if not all(start.whole for start in sample.starts):
        source = f"the start of {source}"
    rows = count_of(sample.table.size, "row")
    return f"{what} come from a sample of {rows}, taken at random from {source}."


def _named_as_label(labels: Labels) -> bool:
    name = labels.feature.name.lower()
    return name == "y" or any(word in name for word in ("label", "class", "target", "category"))


def _sorted_by(labels: list[Labels], sample: Sample, path: str) -> Iterator[Advice]:
    # Each split apart: splits may differ from one another, and are never read as one.
    splits: dict[str | None, list[range]] = {}
    for start, span in zip(sample.starts, sample.spans, strict=True):
        splits.setdefault(start.part.split, []).append(span)
    for candidate in labels:
        for split, spans in splits.items():
            if found := clumping(candidate, spans):
                name = candidate.feature.name
                rows = "Rows" if split is None else f"Rows of split {split!r}"
                message = (
                    f"{rows} look sorted by {name!r}: {found.window} neighbouring rows hold {found.seen:.1f} "
                    f"of its {found.labels:,} values, where shuffled rows would hold {found.expected:.1f}. "
                    "A reader's shuffle buffer is too small to undo that. To train on them, run "
                    f"`tfr {shlex.quote(path)} -o shuffled --shuffle --shard-size 100MB`."
                )
                yield Advice("sorted", name, message)
                break


def _other_advice(dataset: Dataset, schema: Schema, sample: Sample) -> Iterator[Advice]:
    many = _FEW_SHARDS * max(1, len(dataset.splits)) + 1
    if message := small_shards([part.size for part in dataset.parts], many):
        yield Advice("small_shards", None, message)
    for name, feature in schema.features.items():
        if feature.type == MIXED:
            dtypes = " and ".join(sample.table.columns[name].dtypes)
            message = (
                f"{name!r} is stored as {dtypes}, so TensorFlow can't parse it. Write it with one dtype."
            )
            yield Advice("mixed_dtypes", name, message)
    if beside := dataset.strays + dataset.others:
        message = (
            f"Left out, as no part of this dataset: {count_of(len(beside), 'file')}, such as {beside[0]}. "
            "To read such a file, give its path."
        )
        yield Advice("other_files", None, message)
