"""Add up the workers' reports, enforce the limits on bad rows, and make the manifest."""

from itertools import islice

import msgspec

from tfr.batch import Reject, Tally
from tfr.errors import InputError
from tfr.inputs.base import Opened
from tfr.manifest import FORMAT_VERSION, Feature, Manifest
from tfr.metadata.model import Metadata
from tfr.metadata.units import allowed_errors, count_of
from tfr.output.local.folder import Workspace
from tfr.pipeline.result import Listener, Note
from tfr.pipeline.shard_task import Report


class Ledger:
    def __init__(self, metadata: Metadata, opened: Opened, workspace: Workspace, tell: Listener) -> None:
        self._metadata, self._opened, self._workspace, self._tell = metadata, opened, workspace, tell
        self._allowed = allowed_errors(metadata.convert.max_error, opened.rows)
        self._reports: dict[int, Report] = {}
        self.tally = Tally()
        self.rejected = 0
        self.rejects_path: str | None = None  # set if bad rows failed the run

    def add(self, report: Report) -> None:
        for column, warning in report.tally.warnings.items():
            if column not in self.tally.warnings:
                self._tell(Note(warning, "warning"))
        self.tally.add(report.tally)
        self.rejected += sum(report.tally.rejected.values())
        if report.shards:
            self._reports[report.position] = Report(report.position, report.shards, report.extras)
        if self.rejected > self._allowed:
            raise self._bad_rows(too_many(self.rejected, self._metadata))
        for url in report.tally.rejected:
            if self.tally.rejected[url] == self._opened.file_rows.get(url):
                raise self._bad_rows(f"Every row of {url} is bad. Check the columns and their types.", url)

    def manifest(self, fingerprint: str, features: tuple[Feature, ...]) -> Manifest:
        reports = [self._reports[position] for position in sorted(self._reports)]
        shards = tuple(shard for report in reports for shard in report.shards)
        rows = sum(shard.rows for shard in shards)
        if rows + self.rejected != self._opened.rows:
            raise RuntimeError(
                f"{self._opened.rows} rows were read, {rows} written and {self.rejected} rejected"
            )
        convert = self._metadata.convert
        return Manifest(
            format_version=FORMAT_VERSION,
            name=self._metadata.name,
            fingerprint=fingerprint,
            compression=convert.compression_type,
            rows=rows,
            rejected=self.rejected,
            seed=convert.seed if convert.shuffle else None,
            features=features,
            missing={f.name: self.tally.missing[f.name] for f in features if f.name in self.tally.missing},
            truncated=dict(sorted(self.tally.truncated.items())),
            skipped=self._opened.skipped,
            inputs=self._opened.inputs,
            shards=shards,
            extras=tuple(extra for report in reports for extra in report.extras),
        )

    def _bad_rows(self, problem: str, url: str | None = None) -> InputError:
        self.rejects_path = self._workspace.keep_rejects_of_failure()
        [first] = first_rejects(self.rejects_path, 1, url)
        return InputError(f"{problem} The bad rows so far are in {self.rejects_path}:\n  {first}")


def too_many(rejected: int, metadata: Metadata) -> str:
    return (
        f"Found {count_of(rejected, 'bad row')}, and --max-error is {metadata.convert.max_error}. "
        "Mend the input or the metadata, or raise the limit."
    )


def first_rejects(path: str, count: int, url: str | None = None) -> tuple[str, ...]:
    try:
        with open(path, "rb") as lines:
            rejects = map(msgspec.json.Decoder(Reject).decode, lines)
            return tuple(islice((str(reject) for reject in rejects if url in (None, reject.file)), count))
    except (OSError, msgspec.DecodeError):  # the file is the user's to edit or remove
        return ()
