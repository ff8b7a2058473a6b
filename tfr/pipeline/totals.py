"""Add up the workers' reports, enforce the limits on bad rows, and make the manifest."""

from collections.abc import Callable, Mapping

from tfr.batch import Tally
from tfr.dataset.advice import small_shards
from tfr.dataset.manifest import Manifest
from tfr.dataset.rejects import first_rejects
from tfr.dataset.task_report import TaskReport
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.features import Feature, TokenizerFacts
from tfr.inputs.spans import Opened
from tfr.metadata.model import Metadata
from tfr.metadata.units import allowed_errors
from tfr.records.containers import DEFAULT_FORMAT
from tfr.stages.stage import Stage
from tfr.words import count_of, some

_MANY_SHARDS = 100


class Totals:
    """A run that converts calls `begin`, `add` and `manifest`. One that doesn't calls `check_earlier`."""

    def __init__(self, metadata: Metadata, tell: Listener) -> None:
        self._metadata, self._tell = metadata, tell
        self._reports: dict[int, TaskReport] = {}
        self.remedy = ""  # extra advice to add to an error about bad rows
        self.tally = Tally()
        self.rejected = 0
        self.rejects_path: str | None = None  # set if bad rows failed the run

    def check_earlier(self, manifest: Manifest, path: str) -> None:
        """Raise if an existing dataset has more bad rows than this run allows. `path` lists its rejects."""
        if manifest.rejected > allowed_errors(self._metadata.convert.max_error, manifest.rows_read):
            self.rejected, self.rejects_path = manifest.rejected, path
            examples = "".join(f"\n  {reject}" for reject in first_rejects(path, 1))
            raise InputError(too_many(manifest.rejected, self._metadata) + examples)

    def begin(self, opened: Opened, keep_rejects: Callable[[], str]) -> None:
        """`keep_rejects` saves the bad rows if they fail the run, and returns their path."""
        self._opened, self._keep_rejects = opened, keep_rejects
        self.tally.add(opened.known)
        self.allowed = allowed_errors(self._metadata.convert.max_error, opened.rows)

    def add(self, report: TaskReport) -> None:
        """Count a report, and raise if the bad rows are now too many."""
        for column, warning in report.tally.warnings.items():
            if column not in self.tally.warnings:
                self._tell(Note(warning, "warning"))
        self.tally.add(report.tally)
        self.rejected += report.rejected
        if report.shards:
            self._reports[report.position] = TaskReport(report.position, report.shards, report.extras)
        if self.rejected > self.allowed:
            raise self._bad_rows(too_many(self.rejected, self._metadata))
        for url in report.tally.rejected:
            if self.tally.rejected[url] == self._opened.file_rows.get(url):
                raise self._bad_rows(f"Every row of {url} is bad. Check the columns and their types.", url)

    def manifest(
        self,
        fingerprint: str,
        features: tuple[Feature, ...],
        tokenizers: Mapping[str, TokenizerFacts],
        stage: Stage | None,
    ) -> Manifest:
        reports = [self._reports[position] for position in sorted(self._reports)]
        shards = tuple(shard for report in reports for shard in report.shards)
        rows = sum(shard.rows for shard in shards)
        convert, duplicates = self._metadata.convert, self.tally.duplicates
        source_rows = self.tally.source_rows if stage or convert.record_per else None
        written = rows if source_rows is None else source_rows
        if written + self.rejected + duplicates != self._opened.rows:
            counts = f"{written} written, {self.rejected} rejected and {duplicates} dropped"
            raise RuntimeError(f"{self._opened.rows} rows were read, {counts}")
        if stage:
            stage.check(self.tally, rows)
        return Manifest(
            rules=self._metadata.rules,
            name=self._metadata.name,
            fingerprint=fingerprint,
            format=convert.format or DEFAULT_FORMAT,
            compression=convert.write_settings.compression,
            rows=rows,
            source_rows=source_rows,
            rejected=self.rejected,
            duplicates=duplicates,
            seed=convert.seed if convert.shuffle else None,
            features=features,
            missing={f.name: self.tally.missing[f.name] for f in features if self.tally.missing.get(f.name)},
            missing_by_split=dict(sorted(self.tally.missing_by_split.items())),
            truncated=dict(sorted(self.tally.truncated.items())),
            unknown={name: count for name, count in sorted(self.tally.unknown.items()) if count},
            reencoded={name: count for name, count in sorted(self.tally.reencoded.items()) if count},
            rewritten={name: count for name, count in sorted(self.tally.rewritten.items()) if count},
            tokens=dict(sorted(self.tally.tokens.items())),
            tokenizers=dict(tokenizers),
            skipped=self._opened.skipped,
            inputs=self._opened.inputs,
            shards=shards,
            extras=tuple(extra for report in reports for extra in report.extras),
        )

    def advise(self, manifest: Manifest) -> None:
        """Show the notes about a dataset that was just written, such as how many rows were truncated."""
        for column, rows in manifest.truncated.items():
            if rows:
                unit = "tokens" if column in manifest.tokenizers else "items"
                text = f"Column {column}: {count_of(rows, 'row')} truncated to `length` {unit}."
                self._tell(Note(text, "warning"))
        for column, rows in manifest.unknown.items():
            self._tell(Note(f"Column {column}: {count_of(rows, 'row')} with a value that became `unknown`."))
        for column, rows in manifest.reencoded.items():
            why = "to fit `max_side`, to be upright, or for TensorFlow to read"
            self._tell(Note(f"Column {column}: re-encoded {count_of(rows, 'image')} {why}."))
        for column, rows in manifest.rewritten.items():
            why = "because the chat template rewrites the earlier turns"
            text = f"Column {column}: in {count_of(rows, 'row')}, only the last turn is trained on, {why}."
            self._tell(Note(text, "warning"))
        for problem, rows in sorted(self.tally.doubtful.items()):
            if rows:
                self._tell(Note(f"{problem}: {rows:,}.", "warning"))
        if empty := [name for name, rows in manifest.missing.items() if rows == manifest.rows]:
            self._tell(
                Note(f"No row has a value for {some(empty, 3)}. Check the name or `source`.", "warning")
            )
        convert = self._metadata.convert
        by_default = not (convert.batch_size or convert.shard_size or convert.num_shards)
        if by_default and (advice := small_shards([shard.bytes for shard in manifest.shards], _MANY_SHARDS)):
            self._tell(Note(advice))

    def _bad_rows(self, problem: str, url: str | None = None) -> InputError:
        self.rejects_path = self._keep_rejects()
        [first] = first_rejects(self.rejects_path, 1, lambda reject: url in (None, reject.file))
        return InputError(
            f"{problem}{self.remedy} The bad rows so far are in {self.rejects_path}:\n  {first}"
        )


def too_many(rejected: int, metadata: Metadata) -> str:
    if metadata.convert.max_error is None:
        return (
            f"Found {count_of(rejected, 'bad row')}, over a tenth of all rows. Check the columns and their "
            "types. To convert the good rows anyway, pass --max-error with a limit, or -1 for none."
        )
    return (
        f"Found {count_of(rejected, 'bad row')}, and --max-error is {metadata.convert.max_error}. "
        "Fix the input or the metadata, or raise the limit: -1 lists all bad rows, and writes the others."
    )
