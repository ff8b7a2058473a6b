"""The `IterableDataset` that `tfr.torch_dataset` returns."""

import dataclasses
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import msgspec
import torch
from torch.utils.data import IterableDataset, get_worker_info

from tfr.errors import UsageError
from tfr.readers.training.batches import Batches, ReadPlan
from tfr.readers.training.state import BEGINNING, load_state, set_epoch_of


class TorchBatches(IterableDataset):  # type: ignore[misc]
    """Each worker index has a part of the rows, and the ranks divide that part.

    The workers of one loader are at different batches, but workers with the same index are at the same batch
    on all ranks. So a state can be restored on another number of ranks.
    """

    def __init__(self, plan: ReadPlan, follows_ranks: bool) -> None:
        for corpus in plan.corpora:  # once, and not in each worker of each epoch
            corpus.count()
        self._plan, self._follows_ranks = plan, follows_ranks
        # Shared, so that persistent workers see the epoch change, and this process sees if workers read.
        self._epoch, self._is_in_workers = (
            torch.zeros((), dtype=torch.int64).share_memory_() for _ in range(2)
        )
        self._saved: Mapping[str, Any] | None = None  # for the next pass
        self._batches: Batches | None = None  # of the latest pass

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle of the next pass. Each number gives another order."""
        if not (isinstance(epoch, Integral) and int(epoch) >= 0):
            raise UsageError(f"epoch must be a whole number of 0 or more, not {epoch!r}.")
        self._epoch.fill_(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Return this process's position. `StatefulDataLoader` collects it from each worker."""
        if self._is_in_workers and not get_worker_info() and self._saved is None:
            raise UsageError(
                "Only the workers know their positions. Save the state of torchdata's StatefulDataLoader."
            )
        return (self._batches or self._next_pass()).get_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from `state`, unless `set_epoch` is given a later epoch."""
        set_epoch_of(state)  # raises if it is not a state
        self._saved, self._batches = state, None

    def __iter__(self) -> Batches:
        self._batches, self._saved = self._next_pass(), None
        self._is_in_workers.fill_(bool(get_worker_info()))
        return self._batches

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return vars(self) | {"_plan": dataclasses.replace(self._plan, shard=self._shard), "_batches": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._epoch.share_memory_()
        self._is_in_workers.share_memory_()

    @property
    def _shard(self) -> tuple[int, int]:
        """Looked up late, since a trainer may start its process group after the dataset is made."""
        if self._follows_ranks and torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._plan.shard

    def _next_pass(self) -> Batches:
        epoch, saved, info = int(self._epoch), self._saved, get_worker_info()
        if saved is not None and set_epoch_of(saved) < epoch:
            saved = None
        settings = msgspec.structs.replace(
            self._plan.settings,
            worker=(info.id, info.num_workers) if info else (0, 1),
            set_epoch=epoch if saved is None else set_epoch_of(saved),
        )
        plan = dataclasses.replace(self._plan, settings=settings, shard=self._shard)
        return Batches(plan, plan.start(BEGINNING if saved is None else load_state(saved, settings)))
