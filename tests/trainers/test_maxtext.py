"""MaxText's own input pipeline, with the printed keys. docs/architecture.md says how to install it."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest

from tests.support.offline import run_offline
from tests.support.run import cli
from tests.support.words import EOS, spelled, words

PYTHON = os.environ.get("MAXTEXT_PYTHON")
LENGTH = 32
PIPELINE = """
import pathlib
import jax, numpy as np
from maxtext.configs import pyconfig
from maxtext.input_pipeline import grain_data_processing as data

base = pathlib.Path(pyconfig.__file__).with_name("base.yml")
config = pyconfig.initialize(["train", str(base), *keys])
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), [1] * len(config.mesh_axes)), config.mesh_axes)
result = []
for make in (data.make_grain_train_iterator, data.make_grain_eval_iterator):
    segments = []
    for batch in make(config, mesh, [0]).dataloader:
        assert batch["inputs"].dtype.kind == "i"
        for ids, numbers in zip(batch["inputs"], batch["inputs_segmentation"]):
            segments += [ids[numbers == n].tolist() for n in dict.fromkeys(numbers.tolist()) if n]
    result.append(segments)
"""
# Only the keys needed to run without a TPU, and to stop.
OTHER_KEYS = f"""
run_name=test base_output_directory=runs skip_jax_distributed_system=true enable_checkpointing=false
per_device_batch_size=1 max_target_length={LENGTH} enable_data_shuffling=false num_epoch=1 eval_interval=1
grain_worker_count=0 grain_worker_count_eval=0
"""

pytestmark = pytest.mark.skipif(not PYTHON, reason="MAXTEXT_PYTHON names no Python that has MaxText")


def documents(split):
    """Some are longer than a sequence. The first id tells them apart."""
    chance = random.Random(split)
    return [[5 + n, *chance.choices(range(500, 999), k=chance.choice([2, 9, 20, 70]))] for n in range(200)]


def segments_from(*flags, more_keys=""):
    words()
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>", "eos_token": "</s>"}
    Path("words/tokenizer_config.json").write_text(json.dumps(config))
    Path("in").mkdir()
    for split in ("train", "validation"):
        rows = ({"n": n, "body": spelled(ids), "input_ids": ids} for n, ids in enumerate(documents(split)))
        Path(f"in/{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    out = cli("in", "-o", "my data", "--for", "maxtext", "--num-shards", 3, *flags).stdout
    keys = shlex.split(out.partition("To read it:\n")[2] + OTHER_KEYS + more_keys, comments=True)
    return run_offline(f"keys = {keys}" + PIPELINE, PYTHON)


TOKENIZER = "tokenizer_type=huggingface tokenizer_path=words"


def test_text_comes_whole_and_each_segment_is_of_one_document():
    found = segments_from("--column", "input_ids=int_list,skip", more_keys=TOKENIZER)
    for segments, split in zip(found, ("train", "validation"), strict=True):
        ended = [[*ids, EOS] for ids in documents(split)]  # by MaxText
        pieces = [ids[n : n + LENGTH] for ids in ended for n in range(0, len(ids), LENGTH)]
        assert sorted(segments) == sorted(pieces)


@pytest.mark.parametrize(
    ("column", "more_keys", "end"),
    [("body=tokens,tokenizer=words,eos=</s>", "", [EOS]), ("body=str,skip", TOKENIZER, [])],
)
def test_ids_come_whole_and_each_segment_is_of_one_document(column, more_keys, end):
    found = segments_from("--column", column, more_keys=more_keys)
    for segments, split in zip(found, ("train", "validation"), strict=True):
        joined = []
        for segment in segments:
            assert all(n >= 500 or n == EOS for n in segment[1:])
            if EOS < segment[0] < 500:
                joined.append([])
            joined[-1] += segment
        assert joined == [ids + end for ids in documents(split)]
