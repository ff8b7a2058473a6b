"""The type `tokens`: text, or a pair of texts, through a Hugging Face tokenizer."""

import os
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask
from tfr.errors import UsageError, import_extra
from tfr.metadata.model import Column

_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")


def _library() -> Any:
    tokenizers = import_extra("tokenizers", "tokens", "The type `tokens`")
    if not hasattr(tokenizers, "CompiledTokenizer"):
        raise UsageError("The type `tokens` needs tokenizers 1.0 or later. Run `pip install -U tokenizers`.")
    return tokenizers


def fetch_tokenizer(column: Column, path: str) -> str:
    """A tokenizer's JSON. It is fetched once, so that all workers use the one that was fingerprinted."""
    loader = _library().Tokenizer
    path = os.path.join(path, "tokenizer.json") if os.path.isdir(path) else path
    try:
        is_file = os.path.exists(path) or path.endswith(".json")
        tokenizer = loader.from_file(path) if is_file else loader.from_pretrained(column.tokenizer)
        spec: str = tokenizer.to_str()
        reserved = len(_compile(spec)[0].encode(("", "") if column.pair else "", padding=None))
    except Exception as error:  # the hub's client raises many kinds
        raise UsageError(
            f"Column {column.name!r}: can't load the tokenizer {column.tokenizer!r} ({error!s:.300}). "
            "Give a name on huggingface.co, or the path of a tokenizer.json."
        ) from None
    if column.length and column.length <= reserved:
        raise UsageError(
            f"Column {column.name!r}: special tokens fill all of `length`. Make it above {reserved}."
        )
    return spec


def tokenize(
    texts: pa.Array, pairs: pa.Array | None, spec: str, length: int | None
) -> tuple[list[pa.Array], Mask]:
    """Lists of ids, attention masks and type ids; and which rows were truncated."""
    library, (tokenizer, padding) = _library(), _compile(spec)
    inputs = [(text or b"").decode() for text in texts.to_pylist()]
    if pairs is not None:
        inputs = list(zip(inputs, map(bytes.decode, pairs.to_pylist()), strict=True))
    # An encoding doesn't tell whether it was cut, so encode whole, and again only what is too long.
    encodings = tokenizer.encode_batch(inputs, padding=None, truncation=None)
    lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
    truncated = lengths > (length or np.inf)
    if truncated.any():
        rows = np.flatnonzero(truncated).tolist()
        cut = tokenizer.encode_batch(
            [inputs[r] for r in rows], padding=None, truncation=library.Truncation(length)
        )
        for row, encoding in zip(rows, cut, strict=True):
            encodings[row], lengths[row] = encoding, len(encoding)

    ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int64)
    types = np.fromiter(chain.from_iterable(encoding.type_ids for encoding in encodings), np.int64)
    parts = [ids, np.ones_like(ids), types]
    if length:
        used = np.arange(length) < lengths[:, None]
        used = used[:, ::-1] if padding.direction == "left" else used
        for number, pad in enumerate([padding.pad_id, 0, padding.pad_type_id]):
            matrix = np.full(used.shape, pad, np.int64)
            matrix[used] = parts[number]
            parts[number] = matrix
        lengths[:] = length
    return [arrays.lists(arrays.offsets_from(lengths), arrays.to_arrow(part)) for part in parts], truncated


@lru_cache(maxsize=8)
def _compile(spec: str) -> tuple[Any, Any]:
    library = _library()
    library.set_max_threads(1)  # the pool has a process per core
    tokenizer = library.Tokenizer.from_str(spec)
    compiled = tokenizer.compile()
    # Most tokenizer files leave the padding token to a separate config, so it is found by name.
    pad_id = next((found for token in _PAD_TOKENS if (found := compiled.token_to_id(token)) is not None), 0)
    return compiled, tokenizer.padding or library.Padding(pad_id=pad_id)
