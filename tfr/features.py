"""What the records of a dataset hold, as its manifest describes them."""

from typing import Literal

import msgspec

# Versions of the built-in rules for splitting and tokenising rows. An append uses its dataset's version.
FIRST_RULES, RULES = 1, 2

LABEL_MAP = "label_map.pbtxt"  # the classes of a detection dataset

Format = Literal["tfrecord", "arrayrecord"]  # the name of a `Container`
Compression = Literal["GZIP", "ZLIB", "ZSTD", "NONE"]
FoundCompression = Compression | Literal["BROTLI", "SNAPPY"]  # other tools write these too
NumberDtype = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
]  # fmt: skip
Dtype = NumberDtype | Literal["bytes"]  # a record itself holds only int64, float32 and bytes


class StoredVocabulary(msgspec.Struct, frozen=True):
    """A vocabulary that is too large for the manifest."""

    path: str  # of a JSON array, which is among the `extras`
    size: int  # the number of entries
    digest: str  # equal for equal vocabularies


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    type: str  # the column's `feature_type`
    dtype: Dtype
    shape: tuple[int, ...] | None  # () for one value, (n,) for a fixed list, None if the length varies
    values: tuple[str, ...] | None = None  # a category's vocabulary
    unknown: str | None = None  # the entry that stands for all values outside the vocabulary
    vocabulary: StoredVocabulary | None = None  # instead of `values`
    raw: bool = False  # whether a record holds the numbers as one `bytes`, little-endian and in C order

    @property
    def is_real(self) -> bool:
        """Whether reports treat the values as real numbers, and so don't count distinct values."""
        return self.raw or self.dtype == "float32"


def example_default(dtype: Dtype, shape: tuple[int, ...] | None, raw: bool) -> object:
    """Return a value that a reader's `defaults` accepts for such a feature, to show in messages."""
    return [] if shape is None else "" if dtype == "bytes" else 0 if raw else -1


class TokenizerFacts(msgspec.Struct, frozen=True):
    name: str
    size: int
    bos: int | None  # the ids that start a document, end it, and pad a record; None if unused
    eos: int | None
    pad: int | None
    hash: str | None = None  # of the tokens, their ids and the splitting rules; None under `FIRST_RULES`


class TokenCounts(msgspec.Struct, frozen=True):
    real: int = 0  # special tokens included
    padding: int = 0
    cut: int = 0  # dropped to fit `length`

    def __add__(self, other: "TokenCounts") -> "TokenCounts":
        return TokenCounts(self.real + other.real, self.padding + other.padding, self.cut + other.cut)

    def __str__(self) -> str:
        padding = self.padding / max(self.real + self.padding, 1)
        cut = self.cut / max(self.real + self.cut, 1)
        return f"{self.real:,} real, {self.padding:,} padding ({padding:.1%}), {self.cut:,} cut ({cut:.1%})"


def without_vocabulary_path(feature: Feature) -> Feature:
    """The feature without its vocabulary's path, so that features of two datasets can be compared."""
    stored = feature.vocabulary and msgspec.structs.replace(feature.vocabulary, path="")
    return msgspec.structs.replace(feature, vocabulary=stored)
