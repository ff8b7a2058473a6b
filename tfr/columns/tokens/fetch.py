"""Load a column's tokenizer, and choose its special tokens."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import xxhash

from tfr.columns.chat.fetch import chat_spec, read_template_file, read_templates
from tfr.columns.tokens.config import Config, changed_steps, changed_tokens, read_config
from tfr.columns.tokens.control import with_breaks
from tfr.columns.tokens.library import Piece, Tokenizer, import_tokenizers, load_tokenizer
from tfr.columns.tokens.spec import TokenizerSpec
from tfr.columns.types.tokens import Tokens
from tfr.errors import UsageError
from tfr.features import FIRST_RULES, TokenizerFacts
from tfr.storage import Access, is_remote, store_for

_TOKENIZER_FILE = "tokenizer.json"
_REMEDY = "Give a name on huggingface.co, or the path of a tokenizer.json"
# Tried if a tokenizer's config does not name these tokens. GPT-2 uses one token for both.
_USUAL_TOKENS = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "<|endoftext|>"),
    "eos": ("<eos>", "<|end_of_text|>", "<|endoftext|>", "</s>"),
}


class _Saved(msgspec.Struct, omit_defaults=True):
    """A tokenizer as it is saved in a dataset: its tokenizer.json, and the config keys that affect ids."""

    name: str
    config: Config
    tokenizer: msgspec.Raw
    chat_templates: dict[str, str] = {}


def fetch_tokenizer(column: Tokens, path: str, rules: int, access: Access) -> TokenizerSpec:
    """Read a column's tokenizer once, so that all workers use the one that was fingerprinted.

    `path` locates the tokenizer. A relative path in `chat` starts at the working directory.
    """
    import_tokenizers()
    try:
        saved = _read(column, path, rules, access)
        if column.chat is not True:
            saved.chat_templates = read_template_file(column.chat) if column.chat else {}
        return _spec(column, saved, rules)
    except UsageError as error:
        raise UsageError(f"Column {column.name!r}: {error}") from None


def _read(column: Tokens, path: str, rules: int, access: Access) -> _Saved:
    """Read a tokenizer from the hub, from its file or folder, or from the file that a dataset holds."""
    path = os.path.join(path, _TOKENIZER_FILE) if os.path.isdir(path) else path
    store = store_for(path, access)
    hub_name = None if is_remote(path) or os.path.exists(path) or path.endswith(".json") else column.tokenizer
    with _loading(column, _REMEDY):
        content = store.read(_download(hub_name) if hub_name else path)
        if content is None:
            raise FileNotFoundError("no such file")
        if "tokenizer" in msgspec.json.decode(content, type=dict[str, msgspec.Raw]):
            return msgspec.json.decode(content, type=_Saved)
    if is_remote(path):
        raise UsageError(
            f"{path} is not the tokenizer of a dataset. Download its folder, and give the local path."
        )
    # The first rules take only the config's pad, bos and eos, and change no token.
    wanted = {"pad": bool(column.length), "bos": column.bos is True, "eos": column.eos is True}
    roles = [role for role in wanted if wanted[role]] if rules == FIRST_RULES else None
    name = hub_name or "/".join(Path(os.path.abspath(path)).parts[-2:])  # leave out this machine's paths
    templates = read_templates(path, hub_name, bool(column.tools)) if column.chat is True else {}
    return _Saved(name, read_config(path, hub_name, roles), msgspec.Raw(content.strip()), templates)


def _spec(column: Tokens, saved: _Saved, rules: int) -> TokenizerSpec:
    config, has_first_rules = saved.config, rules == FIRST_RULES
    with _loading(column, _REMEDY):
        tokenizer = plain = load_tokenizer(text := bytes(saved.tokenizer).decode())
        template = [Piece(None, 0)] if column.chat else plain.template(2 if column.pair else 1)
    steps, tokens = changed_steps(config, plain), {} if has_first_rules else changed_tokens(config, plain)
    if steps or tokens:
        with _loading(column, "Its tokenizer_config.json causes this. Use a copy with another config"):
            tokenizer = load_tokenizer(text := plain.edited(steps, tokens))

    named = {role: tokenizer.id_of(token.content) for role, token in config.roles.items()}
    pieces = _pieces(column, tokenizer, plain, template, named)
    special = sum(piece.text is None for piece in pieces)
    if column.length and column.length <= special and column.pack != "concat":
        raise UsageError(f"special tokens fill all of `length`. Make it above {special}.")
    padding = plain.padding
    if column.length and (pad_id := named.get("pad")) is not None:
        padding = padding._replace(id=pad_id)
    if column.length and not column.pack and (side := column.pad_side or config.padding_side):
        padding = padding._replace(left=side == "left")
    cuts_start = not has_first_rules and _cuts_start(column, config, plain)
    mode = column.special_tokens or (
        "parse" if has_first_rules else "text" if config.split_special_tokens else None
    )

    # The config enters the fingerprint only where it changes the records.
    content = plain.json + (f"pad_id={padding.id}" if padding.id != plain.padding.id else "")
    if column.bos or column.eos:
        content += f"ends={pieces[0].id},{pieces[-1].id}"
    changes = {
        "steps": steps,
        "tokens": {token_id: token for token_id, token in tokens.items() if mode or not token.special},
        "pad_side": padding.left != plain.padding.left,
        "truncate": cuts_start,
        "special_tokens": config.split_special_tokens and not has_first_rules,
    }
    if any(changes.values()):
        content += msgspec.json.encode(changes).decode()
    chat = None
    if column.chat:
        chat = chat_spec(column, saved.chat_templates, _role_texts(config, tokenizer), tokenizer)
        content += msgspec.json.encode(chat).decode()
        text = with_breaks(tokenizer) if mode == "text" else text
    ids = pieces[0].id, pieces[-1].id, column.length and padding.id
    facts = TokenizerFacts(saved.name, tokenizer.size, *ids, None if has_first_rules else tokenizer.hash())
    # A prompt keeps its end, since the completion continues from there.
    truncate = column.truncate or ("start" if cuts_start or column.completion else "end")
    digest = xxhash.xxh3_128_hexdigest(content.encode())
    return TokenizerSpec(
        column, text, pieces, padding, truncate, mode, digest, facts, msgspec.json.encode(saved), chat
    )


@contextmanager
def _loading(column: Tokens, remedy: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        raise UsageError(
            f"can't load the tokenizer {column.tokenizer!r} ({error!s:.300}). {remedy}."
        ) from None


def _role_texts(config: Config, tokenizer: Tokenizer) -> dict[str, str]:
    """The text of each token role. If the config has no `eos`, usual tokens fill in `eos` and `bos`."""
    usual = {
        role: [text for text in texts if tokenizer.id_of(text) is not None]
        for role, texts in _USUAL_TOKENS.items()
    }
    guessed = {role: found[0] for role, found in usual.items() if found and "eos" not in config.roles}
    return guessed | {role: token.content for role, token in config.roles.items()}


def _cuts_start(column: Tokens, config: Config, tokenizer: Tokenizer) -> bool:
    """Whether the tokenizer's files ask to truncate on the left, and the column does not override that."""
    if not column.length or column.truncate or column.completion or column.chat or column.pack == "concat":
        return False
    side = config.truncation_side or (tokenizer.section("truncation") or {}).get("direction")
    return side in ("left", "Left")


def _pieces(
    column: Tokens,
    tokenizer: Tokenizer,
    plain: Tokenizer,
    template: list[Piece],
    named: dict[str, int | None],
) -> list[Piece]:
    """Add `completion`, `bos` and `eos` to the tokenizer's template. No token is added twice."""
    pieces = list(template)
    if column.completion:
        pieces.insert(1 + [piece.text for piece in pieces].index(0), Piece(None, 1))
    for role, key, end in (("bos", column.bos, template[0]), ("eos", column.eos, template[-1])):
        if not key:
            continue
        if key is True:
            candidates = [named.get(role), end.id, tokenizer.first_of(_USUAL_TOKENS[role])]
        else:
            candidates = [tokenizer.id_of(key), plain.id_of_text(key)]  # `plain` puts no space before it
        found = next((token_id for token_id in candidates if token_id is not None), None)
        if found is None:
            problem = f"names no {role} token" if key is True else f"has no token {key!r:.80}"
            raise UsageError(f"the tokenizer {problem}. Give `{role}` the text of one of its tokens.")
        if found != end.id:
            pieces.insert(0 if role == "bos" else len(pieces), Piece(found, None, end.type_id))
    return pieces


def _download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(name, _TOKENIZER_FILE))
