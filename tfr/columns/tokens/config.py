"""Read the tokenizer_config.json beside a tokenizer, and apply it as transformers does."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from tfr.columns.tokens.library import AddedToken, Tokenizer
from tfr.errors import UsageError

T = TypeVar("T")

_CONFIG_FILE, _OLD_TOKENS_FILE = "tokenizer_config.json", "special_tokens_map.json"
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")  # in the order in which they get new ids
# For these classes, transformers splits text as tokenizer.json says, and ignores the config.
_PLAIN_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_BERT_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_STEPS = ("normalizer", "piece_normalizer", "pre_tokenizer")  # the steps that run before the model


class Config(msgspec.Struct, frozen=True):
    """The keys of tokenizer_config.json that affect the ids.

    `add_bos_token` and `add_eos_token` are left out: transformers ignores them if there is a tokenizer.json.
    """

    roles: dict[str, AddedToken] = {}  # by role, such as "pad" for `pad_token`
    extra: list[AddedToken] = []  # special tokens with no role
    added_tokens_decoder: dict[int, AddedToken] = {}
    padding_side: Literal["left", "right"] | None = None
    truncation_side: Literal["left", "right"] | None = None
    split_special_tokens: bool = False
    tokenizer_class: str | None = None
    add_prefix_space: bool | None = None
    do_lower_case: bool | None = None
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool | None = None


def read_config(path: str, hub_name: str | None, only_roles: list[str] | None) -> Config:
    """Read a tokenizer's config, which may be absent. With `only_roles`, read only those tokens."""
    keys = {} if only_roles == [] else read_beside(path, hub_name, _CONFIG_FILE, _keys) or {}
    if only_roles is not None:
        keys = {f"{role}_token": keys.get(f"{role}_token") for role in only_roles}
    with _reading(path, hub_name, _CONFIG_FILE):
        config = _parsed(keys)
    if only_roles is not None or "added_tokens_decoder" in keys:
        return config
    return (
        read_beside(path, hub_name, _OLD_TOKENS_FILE, lambda content: _parsed(keys | _keys(content)))
        or config
    )


def read_beside(path: str, hub_name: str | None, name: str, parse: Callable[[bytes], T]) -> T | None:
    """Parse the file `name` from a tokenizer's folder or hub repository. None if there is no such file."""
    with _reading(path, hub_name, name):
        file = _from_hub(hub_name, name) if hub_name else Path(path).parent / name
        return parse(file.read_bytes()) if file and file.exists() else None


@contextmanager
def _reading(path: str, hub_name: str | None, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises many kinds
        remedy = (
            "Try again, or set HF_HUB_OFFLINE=1 to use only cached files" if hub_name else "Fix or remove it"
        )
        raise UsageError(
            f"can't read the {name} of {hub_name or str(Path(path).parent)!r}, which affects the token ids "
            f"({error!s:.300}). {remedy}."
        ) from None


def _parsed(keys: dict[str, Any]) -> Config:
    def special(token: Any) -> AddedToken:
        fields = {"content": token} if isinstance(token, str) else token
        return msgspec.convert(fields | {"special": True}, AddedToken)

    extra = keys.get("extra_special_tokens") or keys.get("additional_special_tokens") or []
    named = {f"{role}_token": keys.get(f"{role}_token") for role in _ROLES}
    named |= {key: value for key, value in keys.items() if key.endswith("_token") and isinstance(value, str)}
    if isinstance(extra, dict):
        named, extra = named | extra, []
    given = {key: value for key, value in keys.items() if value is not None and key not in ("roles", "extra")}
    return replace(
        msgspec.convert(given, Config, str_keys=True),
        roles={
            key.removesuffix("_token"): special(value)
            for key, value in named.items()
            if value not in (None, "")
        },
        extra=list(map(special, extra)),
    )


def _keys(content: bytes) -> dict[str, Any]:
    return msgspec.convert(json.loads(content), dict[str, Any])


def _from_hub(hub_name: str, name: str) -> Path | None:
    """Download a file, or return None if the hub lacks it.

    An outage raises, since treating the file as absent would change the records.
    """
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(hub_name, name))
    except LocalEntryNotFoundError as error:
        # A mirror may answer with a bare 404. In an outage, the cache may know that there is no such file.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status != 404 and not constants.HF_HUB_OFFLINE and try_to_load_from_cache(hub_name, name) is None:
            raise
        return None
    except EntryNotFoundError:
        return None


def changed_tokens(config: Config, tokenizer: Tokenizer) -> dict[int, AddedToken]:
    """The added tokens that a config adds to a tokenizer or changes, by id."""
    tokens = {token.content: token for token in tokenizer.added.values()}
    tokens |= {token.content: token for _, token in sorted(config.added_tokens_decoder.items())}
    for token in config.roles.values():
        tokens[token.content] = replace(tokens.get(token.content, token), special=True)
    for token in config.extra:
        tokens.setdefault(token.content, token)
    changed, next_id = {}, tokenizer.size
    for content, token in tokens.items():
        if (token_id := tokenizer.id_of(content)) is None:
            token_id, next_id = next_id, next_id + 1
        if tokenizer.added.get(token_id) != token:
            changed[token_id] = token
    return changed


def changed_steps(config: Config, tokenizer: Tokenizer) -> dict[str, Any]:
    """The new content of each section of tokenizer.json that a config changes."""
    if config.tokenizer_class in _PLAIN_CLASSES:
        return {}
    steps = {name: tokenizer.section(name) for name in _STEPS}
    changed = {name: _configured(step, config) for name, step in steps.items()}
    if (
        tokenizer.section("version") == "2.0"
        and tokenizer.is_byte_level
        and config.add_prefix_space is not None
    ):
        changed["piece_normalizer"] = {"type": "PrefixSpace"} if config.add_prefix_space else None
    return {name: step for name, step in changed.items() if step != steps[name]}


def _configured(step: Any, config: Config) -> Any:
    """Apply a config's values to a step, or to a sequence of steps."""
    if isinstance(step, list):
        return [_configured(inner, config) for inner in step]
    if not isinstance(step, dict):
        return step
    step, space = {key: _configured(value, config) for key, value in step.items()}, config.add_prefix_space
    if step.get("type") == "BertNormalizer":
        given = {step_key: getattr(config, key) for key, step_key in _BERT_KEYS.items()}
        return step | {key: value for key, value in given.items() if value is not None}
    if space is None:
        return step
    if "add_prefix_space" in step:
        step["add_prefix_space"] = space
    if step.get("type") == "Metaspace":
        for key in step.keys() & {"prepend_scheme", "prepend"}:
            step[key] = "never" if not space else "always" if step[key] == "never" else step[key]
    return {"type": "Sequence", "normalizers": []} if step.get("type") == "Prepend" and not space else step
