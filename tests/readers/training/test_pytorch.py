"""`tfr.torch_dataset`, judged by PyTorch's loaders and torchdata's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import tfr
from tests.support.network import needs_loopback_only
from tests.support.offline import TORCH, needs_torch, run_offline

HELPERS = """
import copy, itertools, json, tfr, torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

def ids(loader, steps=None):
    return [row for batch in itertools.islice(loader, steps) for row in batch["id"].tolist()]

def loaders(ranks, workers, state=None, path="out", epoch=None, persistent=False, **options):
    for rank in range(ranks):
        dataset = tfr.torch_dataset(path, 4, shuffle=True, shard=(rank, ranks), **options)
        loader = StatefulDataLoader(dataset, None, num_workers=workers, persistent_workers=persistent)
        if state:
            loader.load_state_dict(copy.deepcopy(state))
        if epoch is not None:
            dataset.set_epoch(epoch)
        yield loader
"""


def run(script):
    tfr.write({"id": list(range(203))}, "out", batch_size=30)
    return run_offline(TORCH + HELPERS + script)


def test_importing_tfr_imports_no_framework_and_a_missing_one_is_named():
    script = """if True:
        import sys
        from tfr import *
        assert not sys.modules.keys() & {"torch", "tensorflow"}
        sys.modules["torch"] = None
        torch_dataset("out", 2)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'needs torch, which is not installed. Run `pip install ".[torch]"`' in done.stderr


@needs_torch
def test_a_state_restores_on_other_ranks_and_after_an_append():
    script = """
result = []
for workers in (0, 2):
    rows, state = [], None
    for ranks, steps in ((4, 3), (2, 5), (3, None)):
        for loader in list(loaders(ranks, workers, state, epoch=5 if ranks == 4 else None)):
            rows += ids(loader, steps)
            state = loader.state_dict()
        if workers and ranks == 4:
            tfr.write({"id": list(range(203, 210))}, "out", append=True)
    result.append(rows)
result.append([row for loader in loaders(2, 2, state, epoch=6) for row in ids(loader)])
"""
    assert list(map(sorted, run(script))) == [list(range(203)), list(range(203)), list(range(210))]


@needs_torch
def test_a_restored_loader_gives_the_same_batches_in_this_epoch_and_the_next():
    script = """
result = []
for workers, persistent in ((0, False), (2, False), (2, True)):
    (loader,) = loaders(1, workers, epoch=1, persistent=persistent)
    ids(batches := iter(loader), 7)
    (again,) = loaders(1, workers, loader.state_dict(), epoch=1, persistent=persistent)
    pairs = [(ids(batches), ids(again))]
    (ended,) = loaders(1, workers, loader.state_dict(), epoch=2, persistent=persistent)
    loader.dataset.set_epoch(2), again.dataset.set_epoch(2)
    result += [*pairs, (second := ids(loader), ids(again)), (second, ids(ended))]
"""
    pairs = run(script)
    assert [len(one) for one, other in pairs if one == other] == [175, 203, 203] * 3


@needs_torch
def test_a_state_that_would_be_wrong_is_refused():
    script = """
(loader,) = loaders(1, 2)
ids(loader, 3)
result = []
other = tfr.torch_dataset("out", 4)
other.load_state_dict(other.state_dict())
for call in (loader.dataset.state_dict, lambda: ids(DataLoader(other, None, num_workers=2))):
    try:
        call()
    except tfr.UsageError as error:
        result.append(str(error))
"""
    in_main, other_worker = run(script)
    assert ("StatefulDataLoader" in in_main, "the same num_workers" in other_worker) == (True, True)


@needs_torch
def test_ranks_take_equal_steps_and_mix_by_weight():
    script = """
tfr.write({"id": list(range(1000, 1050))}, "small")
even = [[len(batch["id"]) for batch in loader] for loader in loaders(3, 2, drop_remainder=True)]
mixed = [ids(loader, 250) for loader in loaders(2, 2, path={"out": 0.7, "small": 0.3}, epochs=None)]
result = even, [sum(row >= 1000 for row in rows) for rows in mixed]
"""
    assert run(script) == ([[4] * 16] * 3, [pytest.approx(300, abs=2)] * 2)


@needs_torch
def test_a_process_group_gives_the_ranks_to_spawned_workers():
    tfr.write({"id": list(range(203))}, "out", batch_size=30)
    script = """
if __name__ == "__main__":
    dataset, rank = tfr.torch_dataset("out", 4, shuffle=True), int(sys.argv[1])
    store = torch.distributed.FileStore("group", 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
    loader = DataLoader(dataset, None, **options)
    epochs = [dataset.set_epoch(epoch) or ids(loader) for epoch in (0, 1, 0)]
    open(f"{rank}.json", "w").write(json.dumps(epochs))
    torch.distributed.barrier()
"""
    Path("job.py").write_text("import sys\n" + TORCH + HELPERS + script)
    both = f"{sys.executable} job.py 0 & {sys.executable} job.py 1 && wait $!"
    subprocess.run([*needs_loopback_only(), "env", "GLOO_SOCKET_IFNAME=lo", "sh", "-c", both], check=True)
    ranks = [json.loads(Path(f"{rank}.json").read_text()) for rank in range(2)]
    assert [sorted(one + other) for one, other in zip(*ranks, strict=True)] == [list(range(203))] * 3
    assert ranks[0][0] == ranks[0][2] != ranks[0][1]
