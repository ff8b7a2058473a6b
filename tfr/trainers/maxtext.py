"""MaxText, whose Grain pipeline takes one feature of each record as a document, and packs those itself."""

import glob
import json
import shlex
from collections.abc import Iterator, Sequence
from typing import ClassVar, get_args

from tfr.columns.column import Column
from tfr.columns.types import tokenised, type_of
from tfr.columns.types.tokens import TokenPart
from tfr.errors import UsageError
from tfr.features import Feature
from tfr.trainers.base import Contents, Target, Trainer
from tfr.words import some

_EVALUATION_SPLITS = ("validation", "valid", "val", "dev", "eval", "test")
_MISREAD = {  # by the key of a column
    "pack": "takes each record for one document, so it would train across the borders of packed ones",
    "length": "takes padding for text. It cuts and packs documents itself, at max_target_length",
    "completion": "has no use for a loss_mask, so it would learn the prompts too",
}


class MaxText(Trainer):
    title, reads = "MaxText", "has random access only to ArrayRecord shards"
    settings: ClassVar = {"format": "arrayrecord"}
    needs_a_feature = True

    def check(self, columns: Sequence[Column]) -> None:
        for column in tokenised(columns):
            for key in (key for key in _MISREAD if getattr(column, key)):
                remedy = "`pack` and `length`" if key == "pack" else f"`{key}`"
                raise UsageError(
                    f"MaxText {_MISREAD[key]}. Remove {remedy} from the column {column.name!r:.80}."
                )

    def needed(self, contents: Contents) -> str:
        return _document(contents).name

    def lines(self, target: Target) -> list[str]:
        document = _document(target.contents)
        is_text = document.dtype == "bytes"
        evaluation = next((split for split in _EVALUATION_SPLITS if split in target.globs), None)
        splits = {"train": target.training_split}
        splits |= {"eval": evaluation} if evaluation not in (None, target.training_split) else {}
        keys = {"dataset_type": "grain", "grain_file_type": "arrayrecord"}
        for use, split in splits.items():
            keys[f"grain_{use}_files"] = f"{glob.escape(target.folder)}/{target.globs[split]}"
            keys[f"{use}_data_columns"] = json.dumps([document.name], ensure_ascii=False)
            keys[f"tokenize_{use}_data"] = str(is_text).lower()
        # By default it drops the end of a long text, and stops at a long list of ids.
        if is_text:
            keys["use_truncation"] = "false"
        else:
            keys |= {"grain_packing_type": "concat_then_split", "add_bos": "false"}
        own = (column for column in tokenised(target.contents.columns) if document in column.features)
        column = next((column.name for column in own), document.name.rpartition("/")[0])
        if tokenizer := target.tokenizers.get(column):  # of ids, it needs the pad token
            keys |= {"tokenizer_type": "huggingface", "tokenizer_path": tokenizer}
        lines = [f"{key}={shlex.quote(value)}" for key, value in keys.items()]
        return lines + ["# Add the tokenizer_type and tokenizer_path of your model."] * (not tokenizer)


def _document(contents: Contents) -> Feature:
    """The ids of a tokens column, else `text`, else `input_ids`, else the only text."""
    if not contents.features:
        raise UsageError(
            "MaxText takes one feature of each record for one document, and no manifest says what these "
            "records hold. If `tfr cat` shows that they are neither packed nor padded, name the feature with "
            "--column text=str,source=FEATURE, or --column input_ids=int_list,source=FEATURE."
        )
    for feature in (own for own in contents.features if own.name.rpartition("/")[2] == "segment_ids"):
        raise UsageError(
            f"Rows with {feature.name!r:.80} are packed, and MaxText takes each for one document. Convert "
            "the texts, with no `pack`."
        )
    texts = [own for own in contents.features if type_of(own).holds == "text" and own.shape == ()]
    lists = [own for own in contents.features if own.dtype == "int64" and type_of(own).is_list]
    found = (
        list(_ids(contents))
        or [own for own in texts if own.name == "text"]
        or [own for own in lists if own.name.rpartition("/")[2] == "input_ids"]
        or texts
    )
    if len(found) != 1:
        names = some([repr(own.name) for own in found], 5)
        problem = f"these records have several: {names}" if found else "these records have none"
        is_ids = bool(found) and found[0].dtype != "bytes"
        remedy = (
            "Give the other columns `skip`, or name the one with --column"
            if is_ids
            else "Name it with --column text=str,source=COLUMN, or --column input_ids=int_list,source=COLUMN"
        )
        raise UsageError(f"MaxText trains on one column of text or token ids, and {problem:.400}. {remedy}.")
    if found[0].shape:
        raise UsageError(
            f"Each {found[0].name!r:.80} has {found[0].shape[0]:,} ids, as when they are padded or packed, "
            "and MaxText would take them all for one document. Convert the texts, with no `length` or `pack`."
        )
    return found[0]


def _ids(contents: Contents) -> Iterator[Feature]:
    """The `input_ids` of each tokens column. Of records that pass as they are, only the names tell."""
    parts = {name: part for own in tokenised(contents.columns) for part, name in own.token_features.items()}
    for feature in (own for own in contents.features if type_of(own).holds == "ids"):
        part = parts.get(feature.name) or feature.name.rpartition("/")[2]
        if part == "loss_mask":
            raise UsageError(f"MaxText {_MISREAD['completion']}. Convert the texts, with no `completion`.")
        if part == "input_ids" or part not in get_args(TokenPart):
            yield feature
