"""One interface to versions 0.x and 1.x of the `tokenizers` library, whose APIs differ."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from msgspec.structs import asdict

from tfr.arrays import Mask, Numbers
from tfr.errors import UsageError, import_extra

_OLDEST = (0, 22)
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")
# Manifests store a hash of this text's ids, so it must not change.
_PROBE_TEXT = "Hello,  World! It's 12345.\n\tCaf\xe9 cafe\u0301 \ufb01n \u4f60\u597d \U0001f600 "
_LONG = 100  # ids per text; above this, an array is faster to get than a list


class Padding(NamedTuple):
    id: int
    type_id: int = 0
    left: bool = False


class Piece(NamedTuple):
    """One piece of a document's template: a special token, or all tokens of a text."""

    id: int | None  # of the special token
    text: int | None = None  # 0 for the first text, 1 for the second
    type_id: int = 0


class AddedToken(msgspec.Struct):
    """A token that is matched in a text before the model runs."""

    content: str
    special: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None

    def __post_init__(self) -> None:
        self.normalized = not self.special if self.normalized is None else self.normalized


class _Model(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None


def import_tokenizers() -> Any:
    """Import the library, or say how to install a version that works."""
    library = import_extra("tokenizers", "tokens", "The type `tokens`")
    if tuple(map(int, library.__version__.split(".")[:2])) < _OLDEST:
        raise UsageError(
            f"The type `tokens` needs tokenizers 0.22 or later, not {library.__version__}. "
            "Run `pip install -U tokenizers`."
        )
    return library


class Tokenizer:
    """A tokenizer that never pads or truncates, whatever its file says.

    It uses one thread, since the pool has a process per core.
    """

    def __init__(self, text: str) -> None:
        library, self._sections = import_tokenizers(), msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        self._is_old = library.__version__.startswith("0.")
        if self._is_old and self.section("version") == "2.0":
            raise UsageError(
                f"tokenizers {library.__version__} can't read a tokenizer that 1.x saved. Give the "
                "original tokenizer.json, or run `pip install -U tokenizers` on each machine."
            )
        self._encoder = library.Tokenizer.from_str(text)
        self.json: str = self._encoder.to_str()  # 0.x and 1.x write different text
        if self._is_old:
            self._encoder.no_padding()
            self._encoder.no_truncation()
        else:
            library.set_max_threads(1)
            self._encoder = self._encoder.compile()
        self.size: int = self._encoder.get_vocab_size()
        if padding := self.section("padding"):
            self.padding = Padding(padding["pad_id"], padding["pad_type_id"], padding["direction"] == "Left")
        else:
            self.padding = Padding(self.first_of(_PAD_TOKENS) or 0)
        added = self._encoder.get_added_tokens_decoder() if self._is_old else self._encoder.added_tokens
        self.added = {
            token_id: msgspec.convert(added[token_id], AddedToken, from_attributes=True)
            for token_id in sorted(added)
        }
        model = msgspec.json.decode(self._sections["model"], type=_Model)
        self.unknown = model.unk_id if model.unk_token is None else self.id_of(model.unk_token)

    def section(self, name: str) -> Any:
        """A part of the tokenizer's file, or None."""
        return msgspec.json.decode(self._sections.get(name, b"null"))

    def edited(self, steps: dict[str, Any], tokens: dict[int, AddedToken]) -> str:
        """The text of the tokenizer's file, with some sections replaced and some tokens added."""
        added = [
            {"id": token_id, **asdict(token)} for token_id, token in sorted((self.added | tokens).items())
        ]
        return msgspec.json.encode(self._sections | steps | {"added_tokens": added}).decode()

    @cached_property
    def is_special(self) -> Mask:
        """Whether each id is a special token. The last entry stands for all higher ids."""
        found = np.zeros(max(self.added, default=0) + 2, bool)
        found[[token_id for token_id, token in self.added.items() if token.special]] = True
        return found

    @cached_property
    def widths(self) -> Numbers:
        """The length of each token, by id. For a byte-level tokenizer, this is its length in bytes."""
        tokens = list(map(self._encoder.id_to_token, range(self.size)))
        if None in tokens:  # the ids have gaps
            last = max(*self._encoder.get_vocab().values(), *self.added)
            tokens = list(map(self._encoder.id_to_token, range(last + 1)))
        widths = np.array([len(token or "?") for token in tokens])
        widths[list(self.added)] = [len(token.content.encode()) for token in self.added.values()]
        return widths

    @cached_property
    def is_byte_level(self) -> bool:
        return (self.section("decoder") or {}).get("type") == "ByteLevel"

    def decode(self, ids: list[int]) -> str:
        return str(self._encoder.decode(ids, skip_special_tokens=False))

    def hash(self) -> str:
        """A hash of the vocabulary, and of the ids of some probe texts.

        The texts cover the normalizer and other steps, which 0.x and 1.x serialise differently.
        """
        tokens = list(map(self._encoder.id_to_token, range(self.size)))
        words = " ".join(filter(None, tokens[:: self.size // 100 + 1]))
        ids = []
        for text in (words, words.upper(), _PROBE_TEXT):
            with suppress(Exception):  # the library raises a bare Exception for a word with no token
                ids.append(self._encodings([text], False)[0].ids)
        if None in tokens:  # the ids have gaps. Only then pay for `get_vocab`, which takes five times as long
            tokens = sorted(self._encoder.get_vocab().items())
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([tokens, ids]))

    def id_of(self, token: str) -> int | None:
        found: int | None = self._encoder.token_to_id(token)
        return found

    def id_of_text(self, text: str) -> int | None:
        """The id of the one token that stands for a text, such as a line break, which GPT-2 calls `Ċ`."""
        ids = self._encodings([text], False)[0].ids
        return ids[0] if len(ids) == 1 and self._encoder.decode(ids) == text else None

    def first_of(self, tokens: Sequence[str]) -> int | None:
        """The id of the first of `tokens` that is in the vocabulary."""
        return next((found for found in map(self.id_of, tokens) if found is not None), None)

    def encode(self, texts: list[str], split_special: bool) -> tuple[Numbers, Numbers]:
        """Return the concatenated ids of all texts, without the template's tokens, and the length of each.

        With `split_special`, a special token in a text is tokenised as plain text.
        """
        encodings = self._encodings(texts, False, split_special)
        lengths = np.fromiter(map(len, encodings), np.int64, len(texts))
        if not self._is_old and lengths.sum() > _LONG * len(texts):
            return np.concatenate([np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]), lengths
        ids = array("I")
        for encoding in encodings:
            ids.fromlist(encoding.ids)
        return np.array(ids, np.int64), lengths

    def template(self, texts: int) -> list[Piece]:
        """Return the pieces that the tokenizer makes of one or two texts, with its special tokens.

        They are found by encoding an example, since the library has several ways to declare a template.
        """
        words = dict(zip(range(texts), self._probe_words(), strict=False))
        if len(words) < texts:
            raise UsageError("the tokenizer's vocabulary has too few words. Check its file.")
        example = tuple(word for word, _ in words.values())
        [encoding] = self._encodings([example if texts > 1 else example[0]], True)
        text_of = {token_id: text for text, (_, ids) in words.items() for token_id in ids}
        pieces = (
            Piece(None, text_of[token_id], type_id) if token_id in text_of else Piece(token_id, None, type_id)
            for token_id, type_id in zip(encoding.ids, encoding.type_ids, strict=True)
        )
        return [kept for piece, run in groupby(pieces) for kept in (run if piece.text is None else [piece])]

    def _probe_words(self) -> Iterator[tuple[str, set[int]]]:
        """Yield words with their ids. No id belongs to a special token or to an earlier word."""
        taken = {token_id for encoding in self._encodings(["", ("", "")], True) for token_id in encoding.ids}
        for token in filter(None, map(self._encoder.id_to_token, reversed(range(self.size)))):
            ids = set(self._encodings([token], False)[0].ids)
            if ids and ids.isdisjoint(taken):
                taken |= ids
                yield token, ids

    def _encodings(
        self, texts: Sequence[str | tuple[str, ...]], special: bool, split: bool = False
    ) -> list[Any]:
        if not self._is_old:
            keys = {"add_special_tokens": special, "encode_special_tokens": split}
            return list(self._encoder.encode_batch(texts, padding=None, truncation=None, **keys))
        encoder = self._splitting if split else self._encoder
        # Not `encode_batch`, which starts threads.
        arguments = ([text] if isinstance(text, str) else text for text in texts)
        return [encoder.encode(*inputs, add_special_tokens=special) for inputs in arguments]

    @cached_property
    def _splitting(self) -> Any:
        """A copy of the encoder that splits special tokens. In 0.x that is a setting, shared by threads."""
        encoder = deepcopy(self._encoder)
        encoder.encode_special_tokens = True
        return encoder


load_tokenizer = lru_cache(maxsize=8)(Tokenizer)
