"""A column's tokenizer, as it is sent to the workers."""

from typing import Literal, NamedTuple

from tfr.columns.tokens.library import Padding, Piece
from tfr.columns.types.tokens import Tokens
from tfr.features import TokenizerFacts


class ChatSpec(NamedTuple):
    templates: dict[str, str]  # "default", and maybe "tool_use" for the rows that have tools
    variables: tuple[tuple[str, str], ...]  # such as `eos_token`
    tokens: tuple[str, ...]  # the added tokens, any of which may end a turn


class TokenizerSpec(NamedTuple):
    column: Tokens
    text: str  # tokenizer.json in its original format, since tokenizers 0.x can't read what 1.x writes
    pieces: list[Piece]  # the template of each document
    padding: Padding
    truncate: Literal["start", "end"]  # the side at which a text is cut, unless it is a completion
    special_tokens: Literal["text", "parse"] | None
    digest: str  # for the fingerprint
    facts: TokenizerFacts  # for the manifest
    saved: bytes  # the file that the dataset keeps
    chat: ChatSpec | None = None
