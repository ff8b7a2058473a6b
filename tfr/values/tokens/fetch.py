"""Find a column's tokenizer, and settle its special tokens."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from tfr.errors import UsageError
from tfr.manifest import FIRST_RULES, TokenizerFacts
from tfr.metadata.model import Column
from tfr.values.tokens.library import Padding, Slot, Tokenizer, import_tokenizers, load_tokenizer

_TOKENIZER_FILE, _CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
# For a tokenizer that names none. GPT-2 has one token for both.
_USUAL = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "<|endoftext|>"),
    "eos": ("<eos>", "<|end_of_text|>", "<|endoftext|>", "</s>"),
}


class TokenizerSpec(NamedTuple):
    """A tokenizer, as it is sent to the workers."""

    text: str  # as in its file, since tokenizers 0.x can't read what 1.x writes
    slots: list[Slot]  # of each document
    padding: Padding
    digest: str  # for the fingerprint
    facts: TokenizerFacts  # for the manifest


def fetch_tokenizer(column: Column, path: str, rules: int) -> TokenizerSpec:
    """Read a column's tokenizer once, so that all workers use the one that was fingerprinted."""
    import_tokenizers()
    try:
        return _fetch(column, os.path.join(path, _TOKENIZER_FILE) if os.path.isdir(path) else path, rules)
    except UsageError as error:
        raise UsageError(f"Column {column.name!r}: {error}") from None


def _fetch(column: Column, path: str, rules: int) -> TokenizerSpec:
    hub_name = None if os.path.exists(path) or path.endswith(".json") else column.tokenizer
    try:
        text = (_download(hub_name, _TOKENIZER_FILE) if hub_name else Path(path)).read_text("utf-8")
        tokenizer = load_tokenizer(text)
        template = tokenizer.template(2 if column.pair else 1)
    except UsageError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        raise UsageError(
            f"can't load the tokenizer {column.tokenizer!r} ({error!s:.300}). "
            "Give a name on huggingface.co, or the path of a tokenizer.json."
        ) from None
    wanted = {"pad": bool(column.length), "bos": column.bos is True, "eos": column.eos is True}
    named = _configured_tokens(column, path, hub_name, [role for role in wanted if wanted[role]])
    configured = {role: tokenizer.id_of(token) for role, token in named.items()}
    slots = _slots(column, tokenizer, template, configured)
    special = sum(slot.text is None for slot in slots)
    if column.length and column.length <= special and column.pack != "concat":
        raise UsageError(f"special tokens fill all of `length`. Make it above {special}.")

    padding, content = tokenizer.padding, tokenizer.json
    # The config enters the fingerprint only where it changes the records.
    if (pad_id := configured.get("pad")) is not None and pad_id != padding.id:
        padding, content = padding._replace(id=pad_id), f"{content}pad_id={pad_id}"
    if column.bos or column.eos:
        content += f"ends={slots[0].id},{slots[-1].id}"
    name = hub_name or "/".join(Path(os.path.abspath(path)).parts[-2:])  # no path of this machine
    vocabulary = None if rules == FIRST_RULES else tokenizer.vocabulary_hash()
    ids = slots[0].id, slots[-1].id, column.length and padding.id
    facts = TokenizerFacts(name, tokenizer.size, *ids, vocabulary)
    return TokenizerSpec(text, slots, padding, xxhash.xxh3_128_hexdigest(content.encode()), facts)


def _slots(
    column: Column, tokenizer: Tokenizer, template: list[Slot], configured: dict[str, int | None]
) -> list[Slot]:
    """Add `completion`, `bos` and `eos` to the tokenizer's own template. No token is added twice."""
    slots = list(template)
    if column.completion:
        slots.insert(1 + [slot.text for slot in slots].index(0), Slot(None, 1))
    for role, key, end in (("bos", column.bos, template[0]), ("eos", column.eos, template[-1])):
        if not key:
            continue
        if key is True:
            candidates = [configured.get(role), end.id, tokenizer.first_of(_USUAL[role])]
        else:
            candidates = [tokenizer.id_of(key), tokenizer.id_of_text(key)]
        found = next((own for own in candidates if own is not None), None)
        if found is None:
            problem = f"names no {role} token" if key is True else f"has no token {key!r:.80}"
            raise UsageError(f"the tokenizer {problem}. Give `{role}` the text of one of its tokens.")
        if found != end.id:
            slots.insert(0 if role == "bos" else len(slots), Slot(found, None, end.type_id))
    return slots


def _configured_tokens(column: Column, path: str, hub_name: str | None, roles: list[str]) -> dict[str, str]:
    """The tokens that the tokenizer's config names for some roles, if it has a config."""
    if not roles:
        return {}
    tokens = {}
    try:
        file = _hub_config(hub_name) if hub_name else Path(path).with_name(_CONFIG_FILE)
        config = json.loads(file.read_bytes()) if file and file.exists() else {}
        for role in roles:
            token = config.get(f"{role}_token")
            tokens[role] = token["content"] if isinstance(token, dict) else token
            if not isinstance(tokens[role], str | None):
                raise ValueError(f"its {role}_token is {token!r}")
    except Exception as error:  # the hub's client raises many kinds
        remedy = (
            "Try again, or set HF_HUB_OFFLINE=1 to use only cached files" if hub_name else "Mend or remove it"
        )
        raise UsageError(
            f"can't read the {_CONFIG_FILE} of {column.tokenizer!r}, which names the special tokens "
            f"({error!s:.300}). {remedy}."
        ) from None
    return {role: token for role, token in tokens.items() if token}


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
