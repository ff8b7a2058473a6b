"""MaxText, whose Grain pipeline takes one feature of each record as a document, and packs those itself."""

import glob
import json
import math
import shlex
from collections.abc import Iterator, Sequence
from typing import ClassVar, get_args

import numpy as np

from tfr.columns.column import Column
from tfr.columns.types import tokenised, type_of
from tfr.columns.types.tokens import TokenPart
from tfr.errors import UsageError
from tfr.features import Feature
from tfr.trainers.base import Contents, Demands, Target, Trainer
from tfr.words import some

_MASKS = ("attention_mask", "segment_ids", "loss_mask")
_PROBLEMS = {  # by the key of a column
    "pack": "takes each record as one document, so it would train across the borders of packed ones",
    "length": "would treat padding as text. It cuts and packs documents itself, at max_target_length",
    **dict.fromkeys(["chat", "completion"], "ignores a loss_mask, so it would learn the prompts too"),
}


class MaxText(Trainer):
    title, reads = "MaxText", "has random access only to ArrayRecord shards"
    settings: ClassVar = {"format": "arrayrecord"}
    has_demands = True

    def check(self, columns: Sequence[Column]) -> None:
        for column in tokenised(columns):
            for key in (key for key in _PROBLEMS if getattr(column, key)):
                remedy = "`pack` and `length`" if key == "pack" else f"`{key}`"
                remedy = f"Remove {remedy} from the column {column.name!r:.80}"
                remedy = "For a chat, drop --for" if key == "chat" else remedy
                raise UsageError(f"MaxText {_PROBLEMS[key]}. {remedy}.")

    def demands(self, contents: Contents) -> Demands:
        document = _document(contents)
        mask_names = {document.name.removesuffix(_part(document)) + mask for mask in _MASKS}
        is_text = document.dtype == "bytes" and _part(document) != "input_ids"
        masks = [feature for feature in contents.features if feature.name in mask_names and not is_text]
        source = next((column.header for column in contents.columns if document in column.features), None)
        inputs = (feature for feature in contents.stored if feature.name == source)
        for feature in (document, *masks, *inputs):
            if feature.shape:
                raise UsageError(
                    f"Each {feature.name!r:.80} has {math.prod(feature.shape):,} numbers, so the ids look "
                    "padded or packed. MaxText would treat them all as one document. Convert the texts, "
                    "without `length` or `pack`."
                )
        for feature in () if is_text else (document, *masks):
            if (feature.dtype, feature.shape) != ("int64", None):
                raise UsageError(
                    f"MaxText needs a list of integers in {feature.name!r:.80}, which has the type "
                    f"{feature.type}. Pass --column {shlex.quote(feature.name)}=int_list."
                )
        # The masks of a `tokens` column are all ones already: `check` and `_ids` refuse the rest.
        return Demands(document.name, tuple(mask.name for mask in masks if type_of(mask).holds != "ids"))

    def lines(self, target: Target) -> list[str]:
        document = _document(target.contents)
        is_text = document.dtype == "bytes"
        keys = {"dataset_type": "grain", "grain_file_type": "arrayrecord"}
        for use, split in target.splits.items():
            keys[f"grain_{use}_files"] = f"{glob.escape(target.folder)}/{target.globs[split]}"
            keys[f"{use}_data_columns"] = json.dumps([document.name], ensure_ascii=False)
            keys[f"tokenize_{use}_data"] = str(is_text).lower()
        # By default, MaxText truncates a long text, and fails on a long list of ids.
        if is_text:
            keys["use_truncation"] = "false"
        else:
            keys |= {"grain_packing_type": "concat_then_split", "add_bos": "false"}
        owners = (column for column in tokenised(target.contents.columns) if document in column.features)
        column = next((column.name for column in owners), document.name.rpartition("/")[0])
        if tokenizer := target.tokenizers.get(column):  # even for ids, it needs the pad token
            keys |= {"tokenizer_type": "huggingface", "tokenizer_path": tokenizer}
        lines = [f"{key}={shlex.quote(value)}" for key, value in keys.items()]
        return lines + ["# Add the tokenizer_type and tokenizer_path of your model."] * (not tokenizer)


def _document(contents: Contents) -> Feature:
    """Choose the feature to train on.

    In order of preference: the ids of a `tokens` column, `text`, `input_ids`, or the only text or list of
    integers.
    """
    if not contents.features:
        raise UsageError(
            "MaxText takes one feature of each record as one document, and no manifest says what these "
            "records hold. If `tfr cat` shows that they are neither packed nor padded, name the feature with "
            "--column text=str,source=FEATURE, or --column input_ids=int_list,source=FEATURE."
        )
    texts = [
        feature for feature in contents.features if type_of(feature).holds == "text" and feature.shape == ()
    ]
    integers = (
        feature
        for feature in contents.features
        if np.dtype(feature.dtype).kind in "iu" and feature.shape != ()
    )
    lists = [feature for feature in integers if _part(feature) not in _MASKS]
    named = (
        list(_ids(contents))
        or [feature for feature in texts if feature.name == "text"]
        or [feature for feature in contents.features if _part(feature) == "input_ids"]
    )
    if len(found := named or texts + lists) != 1:
        names = some([repr(feature.name) for feature in found], 5)
        problem = f"these records have several: {names}" if found else "these records have none"
        remedy = (
            "Give the others `skip`, as in --column NAME=str,skip"
            if named
            else "Name it with --column text=str,source=COLUMN, or --column input_ids=int_list,source=COLUMN"
        )
        raise UsageError(f"MaxText trains on one column of text or token ids, and {problem:.400}. {remedy}.")
    return found[0]


def _ids(contents: Contents) -> Iterator[Feature]:
    """Yield the `input_ids` of each `tokens` column. For copied records, only the names are known."""
    parts = {
        name: part for column in tokenised(contents.columns) for part, name in column.token_features.items()
    }
    for feature in (feature for feature in contents.features if type_of(feature).holds == "ids"):
        part = parts.get(feature.name) or _part(feature)
        if part == "loss_mask":
            raise UsageError(
                f"MaxText {_PROBLEMS['completion']}. Convert the texts, with no `completion` or `chat`."
            )
        if part == "input_ids" or part not in get_args(TokenPart):
            yield feature


def _part(feature: Feature) -> str:
    return feature.name.rpartition("/")[2]
