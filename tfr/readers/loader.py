"""Build a `tf.data` input pipeline in one call, with its steps in an order that is correct and fast."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, compress
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tfr.dataset.find import DatasetPath, DatasetPaths, find_and_warn
from tfr.dataset.shards import Dataset, FoundShard, as_one
from tfr.errors import InputError, UsageError, import_extra
from tfr.readers.buffers import Buffers, estimate_record_sizes, size_buffers
from tfr.readers.mixture import Mixture, Weighted, find_mixture
from tfr.readers.ranges import count_rows
from tfr.readers.sample import Sample
from tfr.readers.spec import (
    TF_DTYPES,
    Rule,
    check_count,
    chosen_schema,
    rule_for,
    rules_for,
    scanned_schema,
    schema_of,
)
from tfr.readers.tf_mixture import TfMixture
from tfr.readers.tf_shards import TfShards, tf_shards
from tfr.readers.training.state import digest
from tfr.readers.training.tf_guard import refuse_others
from tfr.storage.urls import absolute

if TYPE_CHECKING:
    import tensorflow

_MAX_CACHES = 64  # each takes milliseconds to build, so with more shards, neighbours share a cache
_CAVEAT = ", and the shards were not checked for truncation; `tfr verify` does that"


def feature_spec(path: DatasetPaths, *, columns: Iterable[str] | None = None) -> dict[str, Any]:
    """Return the features of a dataset as a spec for `tf.io.parse_example`.

    A missing float parses as NaN. Lists of varying length are ragged, and so are other features that some
    rows lack. A `float64` or an `array` parses as its bytes, for `tf.io.decode_raw`.

    Without a manifest and without `columns`, every row is read, so that no feature is left out.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in a bucket, or a list of those.
        columns: Include only these features.

    Example:
        >>> _ = tfr.write({"x": [1, 2, 3]}, "out")
        >>> tfr.feature_spec("out")
        {'x': FixedLenFeature(shape=[], dtype=tf.int64, default_value=None)}
    """
    tf = import_extra("tensorflow", "tensorflow", "tfr.feature_spec()")
    dataset = find_and_warn(path, None if columns is None else ())
    if columns is None:
        schema, _ = schema_of(dataset)
        schema = schema if schema.certain else scanned_schema(dataset)
    else:
        schema, _ = chosen_schema(dataset, columns, caveat=_CAVEAT)
    return {name: _feature_config(tf, rule_for(feature, schema)) for name, feature in schema.features.items()}


def load(
    path: Weighted,
    *,
    split: str | None = None,
    batch_size: int | None = None,
    shuffle: bool | int = False,
    seed: int | None = None,
    columns: Iterable[str] | None = None,
    label: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    map_fn: Callable[..., Any] | None = None,
    cache: bool | DatasetPath = False,
    repeat: bool | int = False,
    drop_remainder: bool = False,
    input_context: "tensorflow.distribute.InputContext | None" = None,
) -> "tensorflow.data.Dataset":
    """Load a dataset as a `tf.data.Dataset` of dicts of tensors, or of `(features, label)`.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in GCS; a list of those;
            or a dict of weights.
        split: Read only this split. By default, all rows are read.
        batch_size: Rows per batch. Without it, the dataset yields single rows.
        shuffle: Shuffle shards and rows, differently each epoch. A number sets the rows in the buffer.
        seed: Makes the shuffle repeatable.
        columns: Parse only these features.
        label: The feature to yield separately, as the label.
        defaults: Feature name -> the value for rows that lack it. Floats get NaN by default.
        map_fn: Applied in parallel to each element, after batching.
        cache: Keep the records in memory after the first epoch, or in files that start with this path.
        repeat: Repeat forever, or this many times. A mixture ends with the first dataset that runs out.
        drop_remainder: Drop a last, smaller batch, so that shapes are static.
        input_context: From `distribute_datasets_from_function`; gives each host different shards.

    Example:
        >>> _ = tfr.write({"x": [1, 2, 3], "y": [0, 1, 0]}, "out")
        >>> features, label = next(iter(tfr.load("out", batch_size=2, label="y")))
        >>> features["x"].numpy().tolist(), label.numpy().tolist()
        ([1, 2], [0, 1])
    """
    tf = import_extra("tensorflow", "tensorflow", "tfr.load()")
    _check_options(batch_size, shuffle, repeat, drop_remainder)
    if label is not None and not isinstance(label, str):
        raise UsageError(f"label must be one feature's name, not {label!r}. For several, use map_fn.")
    datasets, mixture = find_mixture(path, split)
    schema, sample = chosen_schema(dataset := as_one(datasets), columns, defaults, label, _CAVEAT)
    rules = rules_for(dataset, schema, defaults)
    spec = {name: _feature_config(tf, rule) for name, rule in rules.items()}
    weights = list(filter(None, mixture.weights))
    host_shards = [
        _shards_of_host(member, sample, input_context) for member in compress(datasets, mixture.weights)
    ]
    buffers = size_buffers(estimate_record_sizes(dataset.access, list(chain(*host_shards))), batch_size)
    size, epochs = int(batch_size or buffers.chunk), None if repeat is True else int(repeat or 1)

    def records(shards: list[FoundShard], weight: float, epochs: int | None, size: int, drop: bool) -> Any:
        """Batches of serialized records. In a mixture, a dataset's buffers are scaled by its weight."""
        readable = tf_shards(tf, dataset.access, shards)
        scaled = buffers._replace(width=math.ceil(buffers.width * weight))
        cache_name = None if not cache else "" if cache is True else _cache_name(cache, shards)
        if shuffle:
            data = _mixed_chunks(tf, readable, scaled, cache_name, seed).unbatch()
            data = data.shuffle(math.ceil((buffers.shuffle if shuffle is True else shuffle) * weight), seed)
        else:
            data = _ordered_chunks(tf, readable, scaled, cache_name)
        data = data if epochs == 1 else data.repeat(epochs)
        return (data.batch if shuffle else data.rebatch)(size, drop)

    rows: int | None
    if mixture.is_mixed:
        pattern, pairs = TfMixture(Mixture(weights), buffers.chunk), zip(host_shards, weights, strict=True)
        chunks = pattern.chunks(
            tf, [records(shards, weight, None, buffers.chunk, False) for shards, weight in pairs]
        )
        rows = epochs and pattern.length(
            [epochs * sum(count_rows(dataset.access, shards)) for shards in host_shards]
        )
        data = _first_rows(tf, chunks, buffers.chunk, rows).rebatch(size, drop_remainder)
    else:
        data, listed = (
            records(host_shards[0], 1, epochs, size, drop_remainder),
            [shard.listed for shard in host_shards[0]],
        )
        rows = epochs * sum(shard.rows for shard in listed if shard) if epochs and all(listed) else None

    def parse(records: Any) -> Any:
        guards = [refuse_others(tf, records, spec, dataset.path)] if schema.refuses_others else []
        with tf.control_dependencies(guards):
            features = tf.io.parse_example(records, spec)
        features |= {name: _decode_raw(tf, features[name], rule) for name, rule in rules.items() if rule.raw}
        if label is None:
            return features
        return {name: tensor for name, tensor in features.items() if name != label}, features[label]

    # `parse` has no control flow on tensors, so AutoGraph would only slow the call down.
    data = data.map(tf.autograph.experimental.do_not_convert(parse), buffers.ahead)
    if batch_size is None:
        data = data.unbatch()
    if rows is not None:  # for `len()`, and Keras's progress bar
        length = rows // (batch_size or 1) if drop_remainder else -(-rows // (batch_size or 1))
        data = data.apply(tf.data.experimental.assert_cardinality(length))
    if map_fn is not None:
        data = data.map(map_fn, tf.data.AUTOTUNE)
    if input_context is not None:
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        data = data.with_options(options)
    # Not AUTOTUNE, which may fill half of the free memory.
    return data.prefetch(buffers.ahead)


def _check_options(batch_size: int | None, shuffle: int, repeat: int, drop_remainder: bool) -> None:
    if batch_size is not None:
        check_count("batch_size", batch_size)
    for name, value in (("shuffle", shuffle), ("repeat", repeat)):
        if value and not (isinstance(value, Integral) and value > 0):
            raise UsageError(f"{name} must be True, False or a whole number above 0, not {value!r}.")
    if drop_remainder and batch_size is None:
        raise UsageError("drop_remainder needs a batch_size.")


def _feature_config(tf: Any, rule: Rule) -> Any:
    rule = rule.stored
    dtype = getattr(tf, TF_DTYPES[rule.dtype])
    if rule.shape is None:
        # Row splits are int64 everywhere else in TensorFlow, and the two kinds don't combine.
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature(list(rule.shape), dtype, rule.default)


def _decode_raw(tf: Any, values: Any, rule: Rule) -> Any:
    """Decode a batch of raw values into numbers."""
    # `decode_raw` lacks two dtypes.
    decoded = {"uint32": "int32", "uint64": "int64"}.get(rule.dtype, rule.dtype)
    numbers = tf.io.decode_raw(values, getattr(tf, decoded))
    numbers = numbers if decoded == rule.dtype else tf.bitcast(numbers, getattr(tf, rule.dtype))
    shape = list(rule.shape or ())
    return tf.ensure_shape(tf.reshape(numbers, [tf.shape(values)[0], *shape]), [values.shape[0], *shape])


def _shards_of_host(dataset: Dataset, sample: Sample | None, context: Any) -> list[FoundShard]:
    """Return this host's shards. Empty shards are skipped, so that no host gets only empty shards."""
    empty = {start.shard.url for start in sample.starts if not start.first_hash} if sample else set()
    shards = [s for s in dataset.shards if (s.listed.rows if s.listed else s.size) and s.url not in empty]
    if not shards:
        raise InputError(f"The chosen shards of {dataset.path} hold no records.")
    if context is None:
        return shards
    hosts = context.num_input_pipelines
    if len(shards) < hosts:
        raise UsageError(
            f"{dataset.path} has fewer shards with rows ({len(shards)}) than there are hosts ({hosts}), so "
            f"some would read nothing. Convert again with `--num-shards {10 * hosts}`."
        )
    return shards[context.input_pipeline_id :: hosts]


def _cache_name(prefix: DatasetPath, shards: list[FoundShard]) -> str:
    """Name a cache after its shards, since TensorFlow reuses any cache file with the same name."""
    versions = [
        (
            absolute(shard.url),
            shard.size,
            shard.listed.crc32c if shard.listed else shard.entry and shard.entry.version,
        )
        for shard in shards
    ]
    return f"{os.fspath(prefix)}-{digest(versions)}"


def _reader(tf: Any, shards: TfShards, chunk: int) -> Any:
    return tf.autograph.experimental.do_not_convert(lambda key: shards.chunks(key, chunk))


def _ordered_chunks(tf: Any, shards: TfShards, buffers: Buffers, cache: str | None) -> Any:
    """Chunks of serialized records, in order. `cache` is the start of its files' names, or "" for memory."""
    files = tf.data.Dataset.from_tensor_slices(tf.constant(shards.keys))
    # A cycle of one keeps the order, while the next shards are still opened and read ahead.
    data = files.interleave(
        _reader(tf, shards, buffers.chunk), 1, block_length=buffers.width, num_parallel_calls=1
    )
    return data if cache is None else data.cache(cache)


def _mixed_chunks(tf: Any, shards: TfShards, buffers: Buffers, cache: str | None, seed: int | None) -> Any:
    """Chunks of serialized records from several shards at once, which come in a new order each epoch."""
    sources, read = tf.constant(shards.keys), _reader(tf, shards, buffers.chunk)
    if cache is not None:
        # One cache of all shards would replay the first epoch's order, so the caches are what is shuffled.
        keys, count, sources = shards.keys, min(len(shards.keys), _MAX_CACHES), []
        for n in range(count):
            group = keys[n * len(keys) // count : (n + 1) * len(keys) // count]
            chunks = shards.to_cache(group, buffers.chunk)
            sources.append(chunks.cache(cache and f"{cache}-{n}-of-{count}"))
        # A dataset in a tensor doesn't keep its Python functions alive, so this function holds on to them.
        read = tf.autograph.experimental.do_not_convert(lambda cached, _alive=sources: cached)
    width = min(len(sources), buffers.width)
    data = tf.data.Dataset.from_tensor_slices(sources).shuffle(len(sources), seed)
    return data.interleave(read, width, num_parallel_calls=width)


def _first_rows(tf: Any, chunks: Any, chunk: int, rows: int | None) -> Any:
    if rows is None:
        return chunks
    cut = tf.autograph.experimental.do_not_convert(
        lambda n, records: records[: tf.minimum(rows - n * chunk, chunk)]
    )
    return chunks.take(-(-rows // chunk)).enumerate().map(cut)
