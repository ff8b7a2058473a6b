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
    """An `IterableDataset` of the batches of `tfr.batches`, which divides the rows among ranks and workers.

        dataset = tfr.torch_dataset("out/", 32, shuffle=True)
        loader = DataLoader(dataset, batch_size=None, num_workers=2)
        for epoch in range(3):
            dataset.set_epoch(epoch)
            for batch in loader:
                ...

    The arguments are those of `tfr.batches`, and `epochs` counts for one pass over the loader. By default,
    `shard` is the rank and the world size of `torch.distributed`.
    """
    import_extra("torch", "torch", "tfr.torch_dataset()")
    from tfr.readers.training.torch_batches import TorchBatches

    host = (0, 1) if shard is None else shard
    plan = make_plan(path, batch_size, split, columns, shuffle, seed, host, epochs, drop_remainder, defaults)
    return TorchBatches(plan, follows_ranks=shard is None)
