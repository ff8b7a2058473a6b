"""Compute what needs all rows before any record is written: duplicates, `stratify` and vocabularies."""

from typing import NamedTuple

from msgspec.structs import replace

from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.names import tokenizer_path
from tfr.dataset.stored_vocabularies import store_vocabularies
from tfr.events import Advanced, Began, Listener
from tfr.execution.executor import Executor
from tfr.features import Feature
from tfr.inputs.file_input import FileInput
from tfr.inputs.spans import Opened
from tfr.metadata.model import Metadata
from tfr.stages.shuffle.spiller import Spiller
from tfr.stages.shuffle.splits import Strata
from tfr.storage import Access


class Prepared(NamedTuple):
    opened: Opened  # with the reader for writing
    strata: Strata | None
    features: tuple[Feature, ...]
    files: dict[str, bytes]  # of large vocabularies, of tokenizers and of the trainer, by path
    spiller: Spiller | None


class Preparation:
    """Runs the passes before writing. `values_from` is read at once, because the fingerprint covers it."""

    def __init__(self, metadata: Metadata, source: FileInput, access: Access) -> None:
        self._metadata, self._source, self._listed = metadata, source, {}
        for column in metadata.categories:
            if column.values_from and column.shares_with is None:
                from tfr.stages.counting.listed import listed_vocabulary  # the readers are slow to import

                self._listed[column.name] = listed_vocabulary(column, source.base, access)
        self._kept: dict[str, Vocabulary] = {}

    def keep(self, fitted: dict[str, Vocabulary]) -> None:
        """Use an existing dataset's fitted vocabularies, by column name, instead of counting values."""
        self._kept = fitted

    def content(self, input_content: object) -> object:
        """Add the `values_from` vocabularies to the input's content for the fingerprint."""
        digests = [[name, vocabulary.unknown, vocabulary.digest] for name, vocabulary in self._listed.items()]
        return [input_content, digests] if digests else input_content

    def check_missing(self, executor: Executor, access: Access, tell: Listener) -> None:
        """Raise if a file lacks more values than a column's `max_missing` allows."""
        if limited := [column for column in self._metadata.columns if column.max_missing is not None]:
            from tfr.stages.counting.missing import check_missing

            known = self._with_shared(self._listed | self._kept)
            opened = self._source.open(executor, access).reading("missing", known)
            tell(Began("count", opened.rows))
            check_missing(opened, limited, executor, lambda n: tell(Advanced("count", n)))

    def finish(
        self, opened: Opened, executor: Executor, spiller: Spiller | None, tell: Listener, tag: str = ""
    ) -> Prepared:
        """Run the passes that the metadata needs: dedup, stratify, then `fit`. An append passes `tag`."""
        metadata, source, strata = self._metadata, self._source, None
        known = self._listed | self._kept
        fitting = [column for column in metadata.fitted if column.name not in known]
        splits, trainer = metadata.splits, metadata.convert.trainer

        def count() -> Opened:
            tell(Began("count", opened.rows))
            return opened.reading("count", self._with_shared(known))

        if metadata.convert.dedup and spiller:
            from tfr.stages.dedup import find_duplicates

            tell(Began("dedup", opened.rows))
            comparing = opened.reading("dedup", self._with_shared(known))
            if duplicates := find_duplicates(comparing, spiller, lambda n: tell(Advanced("dedup", n))):
                opened = opened.without(duplicates.masks)
        if splits and splits.stratify:
            from tfr.stages.counting.strata import stratify

            strata = stratify(count(), splits, executor, lambda n: tell(Advanced("count", n)))
        if fitting:
            from tfr.stages.counting.count import count_values
            from tfr.stages.counting.fit import fitted

            counts = count_values(count(), metadata, strata, executor, lambda n: tell(Advanced("count", n)))
            known |= {column.name: fitted(column, counts.pop(column.name)) for column in fitting}
        if known := self._with_shared(known):
            opened = opened.reading("write", known)
        features = tuple(
            replace(f, unknown=known[f.name].unknown) if f.name in known else f for f in source.features
        )
        entries = {**source.vocabularies, **{name: vocabulary.entries for name, vocabulary in known.items()}}
        listed = {f.name: Vocabulary.of(f.values, None).entries for f in features if f.values and trainer}
        files = trainer.files(listed | entries) if trainer else {}
        features, stored = store_vocabularies(metadata.name, features, entries, tag)
        files |= stored | {
            tokenizer_path(metadata.name, tokenizer.digest): tokenizer.saved
            for tokenizer in source.columns.tokenizers.values()
        }
        return Prepared(opened, strata, features, files, spiller)

    def _with_shared(self, known: dict[str, Vocabulary]) -> dict[str, Vocabulary]:
        """Add the columns that share another column's vocabulary, if it is in `known` or `values`."""
        shared, features = {}, {feature.name: feature for feature in self._source.features}
        for column in self._metadata.categories:
            if (name := column.shares_with) is None:
                continue
            if values := features[name].values:
                shared[column.name] = column.extend_vocabulary(Vocabulary.of(values, features[name].unknown))
            elif name in known:
                shared[column.name] = column.extend_vocabulary(known[name])
        return known | shared
