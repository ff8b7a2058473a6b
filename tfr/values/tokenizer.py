"""One interface to both lines of the `tokenizers` library, 0.x and 1.x, whose APIs differ."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tfr.errors import UsageError, import_extra

Texts = Sequence[str | tuple[str, str]]
Encodings = Iterator[tuple[list[int], list[int], bool]]  # the ids, the type ids, and whether they were cut

_OLDEST = (0, 22)
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")


class Padding(NamedTuple):
    id: int
    type_id: int = 0
    left: bool = False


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
    """A tokenizer that never pads, and truncates only when asked, whatever its file says.

    It uses one thread, since the pool has a process per core.
    """

    def __init__(self, text: str) -> None:
        self._library, self._text, file = import_tokenizers(), text, json.loads(text)
        self._is_old = self._library.__version__.startswith("0.")
        if self._is_old and file.get("version") == "2.0":
            raise UsageError(
                f"tokenizers {self._library.__version__} can't read a tokenizer that 1.x saved. Give the "
                "original tokenizer.json, or run `pip install -U tokenizers` on each machine."
            )
        self._encoder = self._library.Tokenizer.from_str(text)
        if self._is_old:
            self._encoder.no_padding()
            self._encoder.no_truncation()
        else:
            self._library.set_max_threads(1)
            self._encoder = self._encoder.compile()
        if own := file.get("padding"):
            self.padding = Padding(own["pad_id"], own["pad_type_id"], own["direction"] == "Left")
        else:
            self.padding = Padding(next((n for n in map(self.id_of, _PAD_TOKENS) if n is not None), 0))

    def id_of(self, token: str) -> int | None:
        found: int | None = self._encoder.token_to_id(token)
        return found

    def to_json(self) -> str:
        """The tokenizer as the library writes it. The two lines write different text."""
        return str(self._library.Tokenizer.from_str(self._text).to_str())

    def encode(self, texts: Texts, length: int | None = None) -> Encodings:
        """Encode texts or pairs. One of over `length` tokens loses the end of its longer text first."""
        return (self._encode_old if self._is_old else self._encode_new)(texts, length)

    def _encode_new(self, texts: Texts, length: int | None) -> Encodings:
        # An encoding doesn't tell whether it was cut, so encode whole, and again only what is too long.
        wholes = self._encoder.encode_batch(texts, padding=None, truncation=None)
        for text, encoding in zip(texts, wholes, strict=True):
            if too_long := length is not None and len(encoding) > length:
                encoding = self._encoder.encode(
                    text, padding=None, truncation=self._library.Truncation(length)
                )
            yield encoding.ids, encoding.type_ids, too_long

    def _encode_old(self, texts: Texts, length: int | None) -> Encodings:
        # Not `encode_batch`, which starts threads, nor `encode_batch_fast`, which can lose a pair's type ids.
        for text in texts:
            encoding = self._encoder.encode(*([text] if isinstance(text, str) else text))
            if length is None or len(encoding) <= length:
                yield encoding.ids, encoding.type_ids, False
            else:
                ids, type_ids = np.delete(
                    [encoding.ids, encoding.type_ids], _excess(encoding, length), axis=1
                )
                yield ids.tolist(), type_ids.tolist(), True


load_tokenizer = lru_cache(maxsize=8)(Tokenizer)


def _excess(encoding: Any, length: int) -> list[int]:
    """The places of the tokens that the library's `longest_first` drops.

    0.x would also build every combination of the dropped pieces of a pair, which can take gigabytes.
    """
    owners = encoding.sequence_ids  # None for a special token
    shorter, longer = sorted(
        ([n for n, owner in enumerate(owners) if owner == text] for text in (0, 1)), key=len
    )
    room = length - owners.count(None)
    kept = min(len(shorter), room // 2)
    return shorter[kept:] + longer[room - kept :]
