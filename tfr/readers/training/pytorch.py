"""`tfr.torch_dataset`, which imports PyTorch only when it is called."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tfr.errors import import_extra
from tfr.readers.mixture import Weighted
from tfr.readers.training.batches import make_plan

if TYPE_CHECKING:
    from tfr.readers.training.torch_batches import TorchBatches


def torch_dataset(
    path: Weighted,
    batch_size: int,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    shard: tuple[int, int] | None = None,
    epochs: int | None = 1,
    drop_remainder: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> "TorchBatches":
    """Return a PyTorch `IterableDataset` of batches, which divides the rows among ranks and workers.

    The arguments are the same as for `tfr.batches`. `epochs` is the number of epochs in one pass over the
    loader. By default, `shard` is the rank and the world size of `torch.distributed`.

    Give the `DataLoader` `batch_size=None`, since the rows are already batched. With `shuffle`, call
    `set_epoch(n)` before each pass to get a new order.

    Example:
        >>> from torch.utils.data import DataLoader
        >>> _ = tfr.write({"x": [1, 2, 3]}, "out")
        >>> dataset = tfr.torch_dataset("out", 2)
        >>> dataset.set_epoch(0)
        >>> [batch["x"] for batch in DataLoader(dataset, batch_size=None)]
        [tensor([1, 2]), tensor([3])]
    """
    import_extra("torch", "torch", "tfr.torch_dataset()")
    from tfr.readers.training.torch_batches import TorchBatches

    host = (0, 1) if shard is None else shard
    plan = make_plan(path, batch_size, split, columns, shuffle, seed, host, epochs, drop_remainder, defaults)
    return TorchBatches(plan, follows_ranks=shard is None)
