"""Decode token ids to text. The tokens that the loss mask covers are shown as ⟦text⟧."""

from collections.abc import Iterator
from itertools import groupby
from posixpath import dirname
from typing import Any, NamedTuple

from msgspec.structs import replace

from tfr.columns.tokens.fetch import fetch_tokenizer
from tfr.columns.tokens.library import Tokenizer, load_tokenizer
from tfr.columns.types import tokenised
from tfr.dataset.names import tokenizer_path
from tfr.dataset.shards import Dataset, read_extra
from tfr.errors import TfrError, UsageError
from tfr.events import warn
from tfr.metadata.spelling import column_of
from tfr.storage import join
from tfr.words import common_prefix_length

_ESCAPES = str.maketrans({"⟦": "\\⟦", "⟧": "\\⟧"})  # so that brackets in the data differ from ours


class Text(NamedTuple):
    """Decodes a `tokens` column, or its chosen or rejected side."""

    key: str
    features: dict[str, str]  # by part
    tokenizer: Tokenizer

    def of(self, row: dict[str, Any]) -> str | list[str]:
        """The text of a row, without padding. A packed record gives a list, with a text per document."""
        ids = row.get(self.features["input_ids"], [])

        def part(name: str, default: int) -> list[int]:
            return row.get(self.features.get(name, "")) or [default] * len(ids)

        is_packed = "segment_ids" in self.features
        numbers = part("segment_ids" if is_packed else "attention_mask", 1)
        tokens = zip(numbers, part("loss_mask", 0), ids, strict=False)
        texts = [
            "".join(self._pieces(document))
            for number, document in groupby(tokens, lambda token: token[0])
            if number
        ]
        return texts if is_packed else "".join(texts)

    def _pieces(self, tokens: Iterator[tuple[int, int, int]]) -> Iterator[str]:
        before: list[int] = []
        for is_learnt, same in groupby(tokens, lambda token: token[1]):
            ids = [token_id for _, _, token_id in same]
            text = self.tokenizer.decode(before + ids)  # alone, `ids` might lose a leading space
            text = text[common_prefix_length(text, self.tokenizer.decode(before)) :].translate(_ESCAPES)
            yield f"⟦{text}⟧" if is_learnt else text
            before = ids


def texts_of(dataset: Dataset) -> list[Text]:
    """A decoder for each tokenised column. If the ids can't be decoded, warn and return no decoders."""
    try:
        return list(_texts(dataset))
    except TfrError as error:
        warn(f"--decode shows no text for the token ids. {error}")
        return []


def _texts(dataset: Dataset) -> Iterator[Text]:
    if not any(manifest.tokenizers for manifest in dataset.manifests.values()):
        return
    (url, manifest), *others = dataset.manifests.items()
    stored = manifest.growth.settings["columns"] if manifest.growth and not others else []
    files = {
        keys["name"]: manifest.extra(tokenizer_path(manifest.name, keys.get("tokenizer", "")))
        for keys in stored
    }
    if not all(map(files.get, manifest.tokenizers)) or others:
        raise UsageError(
            "It needs a single dataset that stores its tokenizer, as one converted from text does."
        )
    taken = {feature.name for feature in manifest.features}
    for column in tokenised(column_of(keys) for keys in stored if keys["name"] in manifest.tokenizers):
        file = files[column.name]
        assert file
        read_extra(dataset.access, path := join(dirname(url), file.path), file)  # raises if it is damaged
        plain = replace(column, chat=False, length=None)  # no template has to run
        tokenizer = load_tokenizer(fetch_tokenizer(plain, path, manifest.rules, dataset.access).text)
        for side in ("chosen/", "rejected/") if column.rejected else ("",):
            parts = column.token_features.items()
            features = {part.removeprefix(side): name for part, name in parts if part.startswith(side)}
            key = f"{column.name}/{side}text"
            while key in taken:
                key += "_"
            if "input_ids" in features:
                yield Text(key, features, tokenizer)
