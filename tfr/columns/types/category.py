"""The type `category`, and what it shares with `category_list`."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from msgspec import Meta
from msgspec.structs import asdict, replace

from tfr import arrays
from tfr.arrays import Mask, pc
from tfr.columns.base import Parsed, Style, as_text, null_cells
from tfr.columns.column import Column, Keys, Positive, Section, Text, without
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import UsageError
from tfr.features import Feature
from tfr.storage.urls import check_url
from tfr.words import repeated

_NO_INDEX = Vocabulary.of(["-1"], None)


class Fit(Section, frozen=True, kw_only=True):
    """Which of a category's values get into its vocabulary."""

    min_count: Positive = 1
    max_values: Positive | None = None


class Categorical(Column, frozen=True, kw_only=True):
    """A type with a vocabulary. Until its entries are known, `parse` returns the texts for `fit` to count."""

    values: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    fit: bool | Fit | None = None
    values_from: Text | None = None
    unknown: Text | None = None
    by_index: bool = False  # a number in a cell is the index of its value, or -1 for none

    stored, holds = "int64", "names"

    @property
    def vocabulary(self) -> Vocabulary | None:
        return None

    @property
    def shares_with(self) -> str | None:
        """The column whose vocabulary this one uses, if `values_from` is `#NAME`."""
        return self.values_from[1:] if self.values_from and self.values_from[0] == "#" else None

    @property
    def added_entries(self) -> list[str]:
        """The entries that `unknown` and `pad` add to the vocabulary."""
        return [] if self.unknown is None else [self.unknown]

    @property
    def features(self) -> list[Feature]:
        """The feature has `values` only if the column's keys list them."""
        values = self.values and (*self.values, *(e for e in self.added_entries if e not in self.values))
        return [Feature(self.name, self.feature_type, self.stored, (), values, self.unknown)]

    @property
    def has_unlisted_vocabulary(self) -> bool:
        return self.vocabulary is not None and not self.values

    @property
    def is_parsed_alone(self) -> bool:
        return bool(self.fit or self.values_from)

    @classmethod
    def from_flag(cls, keys: Keys) -> Keys:
        return keys | {"values": keys["values"].split(",")} if isinstance(keys.get("values"), str) else keys

    def shaping(self) -> Keys:
        keys = super().shaping()
        return (
            keys | {"values_from": self.shares_with} if self.shares_with else without(keys, ["values_from"])
        )

    def check(self) -> None:
        super().check()
        check_url(self.values_from or "")
        if sum(map(bool, (self.values, self.fit, self.values_from))) != 1:
            raise UsageError(
                f"a {self.feature_type} column needs `values`, `fit` or `values_from`, and only one of them."
            )
        if self.values and (twice := repeated(self.values)) is not None:
            raise UsageError(f"`values` lists {twice!r:.80} twice. Remove one.")
        if self.by_index and self.fit:
            raise UsageError("`by_index` needs the names in their order. Give `values` in place of `fit`.")
        max_values = self.fit.max_values if isinstance(self.fit, Fit) else None
        if max_values and max_values <= len(self.added_entries):
            raise UsageError("`unknown` and `pad` count among `max_values`, and leave no room. Raise it.")

    def ready(self, resolve: Callable[[str], str]) -> Column:
        values = self.features[0].values
        return self.with_vocabulary(Vocabulary.of(values, self.unknown)) if values else self

    def with_vocabulary(self, vocabulary: Vocabulary) -> "Categorical":
        """A copy of the column that stores indices into this vocabulary."""
        raise NotImplementedError

    def extend_vocabulary(self, vocabulary: Vocabulary) -> Vocabulary:
        """Extend another column's vocabulary with this column's `unknown` and `pad`."""
        return vocabulary.with_entries(self.added_entries, self.unknown)

    def parse_defaults(self, cells: pa.Array) -> Parsed:
        # A default must be an entry: it never maps to `unknown`, and is never read as an index.
        parsed = Column.parse_defaults(replace(self, unknown=None, by_index=False), cells)
        if self.has_unlisted_vocabulary:
            return parsed._replace(bad=dict.fromkeys(parsed.bad, "is not in the vocabulary"))
        return parsed

    def parse_entries(self, cells: pa.Array, style: Style) -> Parsed:
        """Parse each cell to its index. Without a vocabulary, return the texts for `fit` to count."""
        if (vocabulary := self.vocabulary) is None:
            return Parsed(_labels(cells, style), {})
        known = _numbers(len(vocabulary.entries)) if self.by_index else vocabulary
        indices = known.find(cells)
        others = np.flatnonzero(indices < 0)
        if not len(others):
            return Parsed(arrays.to_arrow(indices), {})
        texts = _stripped(arrays.take(cells, others))
        indices[others] = known.find(texts)
        is_missing = null_cells(as_text(texts), style)
        if self.by_index:
            indices[others] = np.where(indices[others] < 0, vocabulary.find(texts), indices[others])
            is_missing = is_missing | (_NO_INDEX.find(texts) == 0)
        others = others[(indices.take(others) < 0) & ~is_missing]
        if self.unknown is not None:
            indices[others] = vocabulary.index(self.unknown)
            return Parsed(arrays.to_arrow(indices, indices >= 0), {}, changed={"unknown": others})
        problem = (
            f"is not one of the column's {len(vocabulary.entries):,} values, or the index of one"
            if self.by_index
            else "is not among the column's `values`"
            if self.values
            else "is not in the vocabulary (`unknown` would take it)"
        )
        shown = (text.decode(errors="replace") for text in arrays.each(arrays.take(cells, others)))
        bad = {cell: f"{text!r:.80} {problem}" for cell, text in zip(others.tolist(), shown, strict=True)}
        return Parsed(arrays.to_arrow(indices, indices >= 0), bad)

    def which_are_entries(self, cells: pa.Array, style: Style) -> Mask:
        """Which of these null-like cells, such as `NA`, are entries or may become entries by `fit`."""
        return self.vocabulary.find(cells) >= 0 if self.vocabulary else arrays.valid_of(_labels(cells, style))

    @classmethod
    def arrow_type(cls, feature: Feature) -> pa.DataType:
        return pa.int64() if feature.values is None else pa.dictionary(pa.int32(), pa.string())

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        return feature.values[value] if feature.values and 0 <= value < len(feature.values) else value


class Category(Categorical, frozen=True, kw_only=True, tag="category"):
    """One of a set of texts, stored as its index in a vocabulary."""

    aliases = ("categorical",)

    def with_vocabulary(self, vocabulary: Vocabulary) -> Categorical:
        return _KnownCategory(**asdict(replace(self, unknown=vocabulary.unknown)), known=vocabulary)

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return self.parse_entries(cells, style)


class _KnownCategory(Category, frozen=True, kw_only=True):
    known: Vocabulary

    @property
    def vocabulary(self) -> Vocabulary:
        return self.known

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        """A fast path for one plain text, as in a request to `tfr.transform`. It is ten times as fast."""
        text = values[0] if len(values) == 1 and not self.by_index else None
        if type(text) is str and text.isprintable() and text == text.strip() and not style.is_null(text):
            if (index := self.known.index(text)) >= 0:
                return Parsed(arrays.to_arrow(np.array([index])), {})
            if self.unknown is not None:
                indices = np.array([self.known.index(self.unknown)])
                return Parsed(arrays.to_arrow(indices), {}, changed={"unknown": np.zeros(1, np.int64)})
        return super().cast_objects(values, style)


@cache
def _numbers(count: int) -> Vocabulary:
    return Vocabulary.of(map(str, range(count)), None)


def _stripped(cells: pa.Array) -> pa.Array:
    """Strip white space from both ends of UTF-8 cells."""
    data = np.frombuffer(arrays.bytes_of(cells), np.int8)
    if data.min(initial=127) > ord(" "):  # as in most ids: all ASCII, and no space
        return cells
    return pc.utf8_trim(as_text(cells), _spaces()).view(pa.large_binary())


@cache
def _spaces() -> str:
    """What `str.strip` drops."""
    return "".join(filter(str.isspace, map(chr, range(0x3001))))


def _labels(cells: pa.Array, style: Style) -> pa.Array:
    """Strip cells. `None` and `NA` may be real labels, so they are missing only if in `null_values`."""
    texts = _stripped(cells)
    valid = (
        ~null_cells(as_text(texts), style) if style.declares_nulls else np.diff(arrays.offsets_of(texts)) > 0
    )
    return arrays.with_valid(texts, None if valid.all() else valid)
