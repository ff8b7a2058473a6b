"""The type `tokens`. Its parser returns the text, which `columns/tokens/` then tokenises."""

from collections.abc import Callable
from typing import Annotated, Literal

import pyarrow as pa
from msgspec import Meta
from msgspec.structs import replace

from tfr.columns.base import Parsed, Style
from tfr.columns.column import NOTHING_IS_CUT, Keys, Length, Text, without
from tfr.columns.types.text import Verbatim
from tfr.errors import UsageError
from tfr.features import Feature
from tfr.storage.urls import check_url
from tfr.words import repeated

TokenPart = Literal[
    "input_ids", "attention_mask", "token_type_ids", "segment_ids", "positions", "loss_mask",
    "chosen/input_ids", "chosen/attention_mask", "chosen/token_type_ids", "chosen/loss_mask",
    "rejected/input_ids", "rejected/attention_mask", "rejected/token_type_ids", "rejected/loss_mask",
]  # fmt: skip
_EXCLUSIVE = [
    *({"pair", key} for key in ("completion", "pack", "chat", "rejected")),
    *({"chat", key} for key in ("bos", "eos")),  # the chat template adds these
    {"rejected", "pack"},
]


class Tokens(Verbatim, frozen=True, kw_only=True, tag="tokens"):
    """Text or a chat, stored as the ids of its tokens, with masks."""

    length: Length | None = None
    tokenizer: Text | None = None
    pair: Text | None = None
    bos: bool | Text | None = None
    eos: bool | Text | None = None
    completion: Text | None = None
    pack: Literal["concat", "whole"] | None = None
    outputs: Annotated[dict[TokenPart, Text], Meta(min_length=1)] | None = None
    truncate: Literal["start", "end"] | None = None
    special_tokens: Literal["text", "parse"] | None = None
    pad_side: Literal["left", "right"] | None = None
    chat: bool | Text = False
    tools: Text | None = None
    rejected: Text | None = None
    system: Text | None = None

    stored, holds = "int64", "ids"

    @property
    def others(self) -> dict[str, str]:
        """The other input columns that this column reads, by key."""
        return {
            key: header
            for key in ("pair", "completion", "rejected", "tools", "system")
            if (header := getattr(self, key))
        }

    @property
    def token_parts(self) -> list[str]:
        """The names of the lists that the column can write, such as "input_ids"."""
        parts = ["input_ids", *(["segment_ids", "positions"] if self.pack else ["attention_mask"])]
        parts += [] if self.pack or self.chat else ["token_type_ids"]
        parts += ["loss_mask"] if self.completion or self.chat else []
        return (
            [f"{side}/{part}" for side in ("chosen", "rejected") for part in parts]
            if self.rejected
            else parts
        )

    @property
    def token_features(self) -> dict[str, str]:
        """The parts that the column writes, each with its feature's name."""
        names = {part: f"{self.name}/{part}" for part in self.token_parts}
        given = {str(part): name for part, name in (self.outputs or {}).items()} or names
        return {part: given[part] for part in names if part in given}

    @property
    def features(self) -> list[Feature]:
        shape = (self.length,) if self.length else None
        return [Feature(name, self.feature_type, self.stored, shape) for name in self.token_features.values()]

    @property
    def cost(self) -> int:
        return (6 if self.rejected else 3) * (super().cost + (0 if self.pack else 8 * (self.length or 0)))

    @property
    def is_parsed_alone(self) -> bool:
        return True

    def shaping(self) -> Keys:
        return without(super().shaping(), ["tokenizer"]) | ({"chat": True} if self.chat else {})

    def ready(self, resolve: Callable[[str], str]) -> "Tokens":
        return replace(self, chat=resolve(self.chat)) if isinstance(self.chat, str) else self

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        parsed = super().cast(values, style)
        if not pa.types.is_nested(values.type):
            return parsed
        return parsed._replace(
            bad=dict.fromkeys(parsed.bad, "the value is not text. For messages, add `chat`")
        )

    def check(self) -> None:
        self._check_keys(["pad_side", "truncate", "pack"], _EXCLUSIVE)
        super().check()
        if not self.tokenizer:
            raise UsageError("a tokens column needs `tokenizer`.")
        for path in (self.tokenizer, str(self.chat)):
            check_url(path)
        if (self.tools or self.system) and not self.chat:
            raise UsageError(f"`{'tools' if self.tools else 'system'}` needs `chat`.")
        if self.rejected and not (self.completion or self.chat):
            raise UsageError("`rejected` needs `completion`, the column of the chosen text.")
        if self.chat and self.truncate == "start":
            raise UsageError("a chat is always cut at the end, never the start. Remove `truncate`.")
        if self.truncate and self.pack == "concat":
            raise UsageError(NOTHING_IS_CUT)
        if self.pad_side and self.pack:
            raise UsageError("`pad_side` has no effect with `pack`, which pads on the right. Remove it.")
        for part in sorted(set(self.outputs or ()) - set(self.token_parts)):
            raise UsageError(
                f"`outputs` names {part}, but with these keys the column has {', '.join(self.token_parts)}."
            )
        if twice := repeated((self.outputs or {}).values()):
            raise UsageError(f"`outputs` has the name {twice!r:.80} twice. Rename one.")
