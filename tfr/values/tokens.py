"""The type `tokens`: text, or a pair of texts, through a Hugging Face tokenizer."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Mask
from tfr.errors import UsageError
from tfr.metadata.model import Column
from tfr.values.tokenizer import Padding, import_tokenizers, load_tokenizer

_TOKENIZER_FILE, _CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"


class TokenizerSpec(NamedTuple):
    """A tokenizer, as it is sent to the workers."""

    text: str  # as in its file, since tokenizers 0.x can't read what 1.x writes
    padding: Padding
    digest: str  # for the fingerprint


def fetch_tokenizer(column: Column, path: str) -> TokenizerSpec:
    """Read a column's tokenizer once, so that all workers use the one that was fingerprinted."""
    import_tokenizers()
    path = os.path.join(path, _TOKENIZER_FILE) if os.path.isdir(path) else path
    hub_name = None if os.path.exists(path) or path.endswith(".json") else column.tokenizer
    try:
        text = (_download(hub_name, _TOKENIZER_FILE) if hub_name else Path(path)).read_text("utf-8")
        tokenizer = load_tokenizer(text)
        [(special, _, _)] = tokenizer.encode([("", "") if column.pair else ""])
    except UsageError as error:
        raise UsageError(f"Column {column.name!r}: {error}") from None
    except Exception as error:  # the hub's client raises many kinds
        raise UsageError(
            f"Column {column.name!r}: can't load the tokenizer {column.tokenizer!r} ({error!s:.300}). "
            "Give a name on huggingface.co, or the path of a tokenizer.json."
        ) from None
    if column.length and column.length <= len(special):
        raise UsageError(
            f"Column {column.name!r}: special tokens fill all of `length`. Make it above {len(special)}."
        )

    padding, content = tokenizer.padding, tokenizer.to_json()
    pad_token = _configured_pad_token(column, path, hub_name) if column.length else None
    pad_id = tokenizer.id_of(pad_token) if pad_token else None
    # The config enters the fingerprint only where it changes the records.
    if pad_id is not None and pad_id != padding.id:
        padding, content = padding._replace(id=pad_id), f"{content}pad_id={pad_id}"
    return TokenizerSpec(text, padding, xxhash.xxh3_128_hexdigest(content.encode()))


def tokenize(
    texts: pa.Array, pairs: pa.Array | None, spec: TokenizerSpec, length: int | None
) -> tuple[list[pa.Array], Mask]:
    """Lists of ids, attention masks and type ids; and which rows were truncated."""
    tokenizer, padding = load_tokenizer(spec.text), spec.padding
    inputs = [(text or b"").decode() for text in texts.to_pylist()]
    if pairs is not None:
        inputs = list(zip(inputs, ((text or b"").decode() for text in pairs.to_pylist()), strict=True))
    ids: list[int] = []
    types: list[int] = []
    lengths, truncated = np.zeros(len(inputs), np.int64), np.zeros(len(inputs), bool)
    for row, (own_ids, own_types, cut) in enumerate(tokenizer.encode(inputs, length)):
        ids += own_ids
        types += own_types
        lengths[row], truncated[row] = len(own_ids), cut

    parts = [np.array(ids, np.int64), np.ones(len(ids), np.int64), np.array(types, np.int64)]
    if length:
        used = np.arange(length) < lengths[:, None]
        used = used[:, ::-1] if padding.left else used
        for number, pad in enumerate([padding.id, 0, padding.type_id]):
            matrix = np.full(used.shape, pad, np.int64)
            matrix[used] = parts[number]
            parts[number] = matrix
        lengths[:] = length
    return [arrays.lists(arrays.offsets_from(lengths), arrays.to_arrow(part)) for part in parts], truncated


def _configured_pad_token(column: Column, path: str, hub_name: str | None) -> str | None:
    """The pad token that the tokenizer's config names, if it has a config."""
    try:
        file = _hub_config(hub_name) if hub_name else Path(path).with_name(_CONFIG_FILE)
        token = json.loads(file.read_bytes()).get("pad_token") if file and file.exists() else None
        token = token["content"] if isinstance(token, dict) else token
        if not isinstance(token, str | None):
            raise ValueError(f"its pad_token is {token!r}")
    except Exception as error:  # the hub's client raises many kinds
        remedy = (
            "Try again, or set HF_HUB_OFFLINE=1 to use only cached files" if hub_name else "Mend or remove it"
        )
        raise UsageError(
            f"Column {column.name!r}: can't read the {_CONFIG_FILE} of {column.tokenizer!r}, which names the "
            f"pad token ({error!s:.300}). {remedy}."
        ) from None
    return token


def _hub_config(name: str) -> Path | None:
    """Download a tokenizer's config, if it has one. Raise in an outage, lest that change the records."""
    from huggingface_hub import constants, try_to_load_from_cache
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return _download(name, _CONFIG_FILE)
    except LocalEntryNotFoundError:  # the hub is out of reach, but the cache may know that there is none
        if not constants.HF_HUB_OFFLINE and try_to_load_from_cache(name, _CONFIG_FILE) is None:
            raise
        return None
    except EntryNotFoundError:
        return None


def _download(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file))
