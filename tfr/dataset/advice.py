"""Advice on shard sizes, shown when a dataset is written or inspected."""

from tfr.words import readable_size

_SMALL_SHARD = 10_000_000  # TensorFlow's guidance is 10 MB and up


def small_shards(sizes: list[int], many: int) -> str | None:
    """Return advice if there are at least `many` shards and their average size is small."""
    if len(sizes) < many or (mean := sum(sizes) // len(sizes)) >= _SMALL_SHARD:
        return None
    return (
        f"The {len(sizes):,} shards are small, {readable_size(mean)} on average, and opening each takes "
        "time, most of all in a bucket. Convert with `--shard-size 100MB`, or set `--num-shards` to ten "
        "times the number of hosts that read them."
    )
