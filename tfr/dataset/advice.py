"""Advice on the size of shards, for whoever writes or inspects a dataset."""

from tfr.words import readable_size

_SMALL_SHARD = 10_000_000  # TensorFlow's guidance is 10 MB and up


def small_shards(sizes: list[int], many: int) -> str | None:
    """What to do about shards of these sizes, if they are small and there are `many` or more."""
    if len(sizes) < many or (mean := sum(sizes) // len(sizes)) >= _SMALL_SHARD:
        return None
    return (
        f"The {len(sizes):,} shards are small, {readable_size(mean)} on average, and opening each takes "
        "time, most of all in a bucket. Convert with `--shard-size 100MB`, or with `--num-shards` of ten "
        "for each reading host."
    )
