"""The steps that all runs share: start the workers, prepare the input, write the shards, and publish."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any

from msgspec.structs import asdict, replace

from tfr import native
from tfr.dataset.delivery import Delivery
from tfr.dataset.manifest import Growth, Guessed, Manifest
from tfr.dataset.names import bad_rows_path
from tfr.dataset.outputs import Outputs
from tfr.dataset.rejects import bad_rows, commit_rejects, first_rejects, stage_rejects
from tfr.dataset.settings import settings_of
from tfr.dataset.task_report import TaskReport
from tfr.dataset.tfds import check_tfds, tfds_files
from tfr.errors import StorageError, TfrError, UsageError, import_extra
from tfr.events import Advanced, Began, Event, Listener, Note, listening
from tfr.execution.checked import CheckedExecutor
from tfr.execution.executor import Executor
from tfr.execution.local import local_executor
from tfr.inference.draft import Draft
from tfr.inputs.discover import resolve
from tfr.inputs.encoded import Encoder
from tfr.inputs.file_input import FileInput
from tfr.metadata.model import Metadata, Run
from tfr.metadata.units import allowed_errors
from tfr.pipeline.arrange import arrange
from tfr.pipeline.check import ContradictedError, GuessCheck, guess_record
from tfr.pipeline.joining import Joiner
from tfr.pipeline.plan import Plan
from tfr.pipeline.preparation import Preparation, Prepared
from tfr.pipeline.result import Result, Status
from tfr.pipeline.shard_task import ShardJob, write_file, write_shards
from tfr.pipeline.sizing import choose_cuts
from tfr.pipeline.totals import Totals
from tfr.pipeline.trainer import check_for_trainer, load_line, trainer_lines
from tfr.pipeline.uneven import new_columns, uneven_columns
from tfr.stages.choice import stage_of
from tfr.stages.shuffle.spiller import Spiller
from tfr.storage import Access
from tfr.storage.urls import absolute
from tfr.words import count_of

_LARGE_WORK = 50_000_000  # bytes of plain text; above this, the kernel saves noticeable time
_LABEL_REMEDY = " To allow a new label, add it to the end of its column's `values`."
_APPEND_REMEDY = (
    " An append keeps the dataset's columns and types. To change them, drop --append and convert all of the "
    "input with --overwrite."
)
_NO_KERNEL = (
    "tfr was installed without its native kernel, which converts large inputs up to twice as fast. Install "
    "it again where there are a C compiler and Python's headers, or set TFR_NATIVE=0 to hide this note."
)


class Conversion:
    """The state of one run, and its steps. `replace.py`, `append.py` and `upload.py` call them in order."""

    def __init__(self, metadata: Metadata, run: Run, listener: Listener) -> None:
        self.metadata, self.run, self._listener = metadata, run, listener
        upload = metadata.upload
        self.access = Access(run.google_application_credentials, upload.project, upload.billing_project)
        # Each node of a cluster uses its own credentials.
        self.worker_access = Access(None, upload.project, upload.billing_project) if run.ray else self.access
        self.totals = Totals(metadata, self.tell)
        self.outputs = self.outputs_from("")  # replaced once the input's base folder is known
        self.fingerprint = ""
        self.draft: Draft | None = None  # if the metadata is guessed
        self.check: GuessCheck | None = None  # until all rows have confirmed the guess
        self.guessed: Guessed | None = None
        self.has_written = False
        self.notes: list[str] = []
        self._base = ""

    def tell(self, event: Event) -> None:
        """Pass an event to the listener. Each note is shown once, and kept for the result."""
        if isinstance(event, Note) and event.level != "detail":
            if event.text in self.notes:  # guessing reads the files too, and a run may restart
                return
            self.notes.append(event.text)
        self._listener(event)

    def use_draft(self, draft: Draft) -> None:
        """Record that the metadata is a guess. Notes about its types wait until all rows confirm it."""
        told = self.draft.notes if self.draft else []
        notes = [note for note in draft.notes if note not in told]
        self.draft, self.check = draft, GuessCheck(draft, draft.evidence) if draft.evidence else None
        for note in notes + ([] if self.check else draft.remarks):
            self.tell(note)

    def confirm_guess(self, source: FileInput | None) -> None:
        """Check the guess on all rows not seen yet, and raise `ContradictedError` if it is wrong.

        Pass None if the guess is already known to be right.
        """
        if not (check := self.check):
            return
        if source:
            check.read_unseen_rows(source.open(self.executor, self.worker_access), self.executor, self.tell)
            if not check.is_unchanged:
                raise ContradictedError
        self.check = None
        self.use_draft(check.draft._replace(evidence=None, remarks=check.remarks if source else []))
        for note in check.pending_notes:
            self.tell(note)

    def outputs_from(self, base: str) -> Outputs:
        folder = resolve(self.metadata.convert.to_path, base)
        return Outputs(folder, self.metadata, self.run, self.access, self.worker_access, self.tell)

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Turn warnings into notes, and give any `TfrError` a `result` that says how far the run got."""
        try:
            with listening(self.tell):
                yield
        except TfrError as error:
            rejected, path = self.totals.rejected, self.totals.rejects_path
            error.result = self.result("failed", path, rejected=rejected, error=str(error))
            raise

    @contextmanager
    def started(self, source: FileInput) -> Iterator[None]:
        """Start the workers, connect to the destination, and lock the folder."""
        self.outputs, self._base = self.outputs_from(source.base), source.base
        if self.metadata.convert.tfds:
            check_tfds(self.metadata.name, (), source.features)
        self.metadata.convert.container.check_installed()
        if not self.check:
            check_for_trainer(self.metadata, source.features, {}, source.stored)
        if self.metadata.fitted:
            import_module("pyarrow.compute")  # once, for this process and the workers that it forks
        # Workers start first, so that they inherit neither the lock nor a connection.
        with closing(self._start_workers(source.work)) as workers, ExitStack() as stack:
            self.executor = workers
            self.outputs.connect()
            stack.enter_context(nullcontext() if self.run.dry_run else self.outputs.work.locked())
            stack.callback(workers.close)  # stop the workers before the work folder is cleaned
            if self.run.ray:
                self._check_nodes(source)
            yield

    def hash(self, source: FileInput) -> tuple[Preparation, object]:
        """Hash the input. Return a `Preparation` for it, and its content for the fingerprint."""
        preparation = Preparation(self.metadata, source, self.access)
        content = preparation.content(source.content(self.executor, self.worker_access))
        if self.draft and self.draft.guessed:
            self.guessed = guess_record(self.metadata, self.draft, content)
        return preparation, content

    def check_downloads(self, source: FileInput) -> None:
        """From now on, compare what the workers download with the input's checksums."""
        if objects := [entry for entry in source.entries if entry.crc32c]:
            self.executor = CheckedExecutor(self.executor, objects)

    def prepare(self, source: FileInput, preparation: Preparation, tag: str = "") -> Prepared:
        """Scan the input, and count its rows if that is needed."""
        opened = source.open(self.executor, self.worker_access)
        if isinstance(self.executor, CheckedExecutor):
            self.executor.confirm(self.worker_access, opened.ranges)  # before any shard is logged as done
        if note := uneven_columns(opened.unread):
            self.tell(note)
        try:
            check_for_trainer(self.metadata, source.features, opened.known.missing, source.stored)
        except UsageError:
            self.confirm_guess(source)  # later rows may give other types
            raise
        # Confirm early in two cases: a dry run converts too few rows to check the guess, and with a wrong
        # type, `until` could reject good rows.
        if self.run.dry_run or (self.metadata.splits and self.metadata.splits.until):
            self.confirm_guess(source)
        spiller = None
        if self.metadata.needs_spill and not self.run.dry_run:
            folder = self.outputs.work.new_spill(self._spill_parent())
            allowed = allowed_errors(self.metadata.convert.max_error, opened.rows)
            spiller = Spiller(folder, self.worker_access, self.executor, opened.size, allowed)
        return preparation.finish(opened, self.executor, spiller, self.tell, tag)

    def settings(self, source: FileInput) -> dict[str, Any]:
        return settings_of(self.metadata, source.columns.tokenizers, source.roots())

    def plan(
        self, source: FileInput, prepared: Prepared, tag: str = "", existing_splits: Collection[str] = ()
    ) -> Plan:
        """Put the records in order, and cut them into shards.

        An append passes its `tag`, and the splits that the dataset already has.
        """
        name, convert, splits = self.metadata.name, self.metadata.convert, self.metadata.splits
        if source.work >= _LARGE_WORK and not (native.kernel or native.turned_off):
            self.tell(Note(_NO_KERNEL))
        self.totals = Totals(self.metadata, self._tell_if_confirmed)
        if source.is_addition:
            has_labels = any(feature.values and not feature.unknown for feature in prepared.features)
            self.totals.remedy = (_LABEL_REMEDY if has_labels else "") + _APPEND_REMEDY
        self.totals.begin(prepared.opened, self.outputs.keep_rejects_of_failure)
        self.outputs.log.begin(self.fingerprint)
        tables, reader = arrange(self.metadata, prepared, self._add_spilled, self.tell)
        for split in splits.names if splits else ():
            if split not in tables and split not in existing_splits:
                self.tell(Note(f"The split {split!r} got no rows, and so has no shard.", "warning"))
        if convert.tfds:
            check_tfds(name, filter(None, tables), source.features)
        cuts = {
            split: choose_cuts(table, split, reader, convert, self.executor, bool(tag))
            for split, table in tables.items()
        }
        if self.outputs.bucket:  # shards are uploaded as they finish, so their types must be final
            self.confirm_guess(source)
        slowness = source.slowness if isinstance(reader, Encoder) else 1  # spilled records are encoded
        extra_paths = [*prepared.files, bad_rows_path(name, tag)]
        return Plan(name, convert, tables, cuts, extra_paths, tag, reader, slowness)

    def write(self, source: FileInput, prepared: Prepared, plan: Plan, delivery: Delivery) -> Manifest:
        """Write and deliver the plan's files, keeping those that a stopped run finished.

        Return a manifest of these files only. An append merges it with the dataset's manifest.
        """
        work = self.outputs.work
        self._write_shards(plan, delivery)
        self.confirm_guess(source)
        self.has_written = True
        manifest = self.totals.manifest(
            self.fingerprint, prepared.features, source.tokenizers, stage_of(source.columns)
        )
        ingested, rejected = (
            source.ingested_files(self.executor, self.worker_access),
            self.totals.tally.rejected,
        )
        contents = prepared.files | (tfds_files(manifest) if self.metadata.convert.tfds else {})
        extras = [write_file(work.staging, path, [content]) for path, content in contents.items()]
        if manifest.rejected:
            paths = {entry.url: file.path or entry.url for entry, file in ingested.items()}
            lines = bad_rows(self.outputs.log.rejects(), paths)
            extras.append(write_file(work.staging, bad_rows_path(manifest.name, plan.tag), lines))
        delivery.add(extras)
        work.remove_spill()
        try:
            source.confirm_unchanged(self.totals.tally)
        except StorageError:
            work.remove("log")
            raise
        files = tuple(replace(file, rejected=rejected.get(entry.url, 0)) for entry, file in ingested.items())
        unread, _ = new_columns(prepared.opened.unread, None)
        growth = Growth(0, self.settings(source), files, unread, source.header, guessed=self.guessed)
        return replace(manifest, extras=(*manifest.extras, *extras), growth=growth)

    def publish(
        self,
        delivery: Delivery,
        manifest: Manifest,
        tag: str = "",
        gate: Callable[[Manifest], None] | None = None,
    ) -> None:
        self.executor.close()
        stage_rejects(self.outputs.work, manifest, self.outputs.log.rejects(), tag)
        delivery.publish(manifest, gate)
        if not self.run.delete_after_upload:  # otherwise `end` does this, after the local dataset is deleted
            commit_rejects(self.outputs.work, manifest)
            self.outputs.work.end()

    def end(self, status: Status, manifest: Manifest, tag: str | None = None, **more: Any) -> Result:
        """Remove the work files once the dataset is published, and return the result. Appends pass `tag`."""
        work = self.outputs.work
        self.outputs.finish()
        if not (self.run.dry_run or self.run.only_upload):  # these must leave a stopped run resumable
            commit_rejects(work, manifest)
            work.end()
        self.fingerprint = manifest.fingerprint
        more["load"] = None if self.run.dry_run else load_line(manifest, self.outputs.main.manifest_url)
        more["trainer"] = trainer_lines(self.metadata, manifest, self.outputs.main.url, self._base)
        return self.result(
            status, work.rejects_path if manifest.rejected else None, tag, **self.figures(manifest), **more
        )

    def figures(self, manifest: Manifest) -> dict[str, Any]:
        return {
            "rows": manifest.rows,
            "rejected": manifest.rejected,
            "duplicates": manifest.duplicates,
            "shards": len(manifest.shards),
            "bytes": sum(shard.bytes for shard in manifest.shards),
            "splits": manifest.splits,
            "source_rows": manifest.source_rows,
            "tokens": {name: asdict(counts) for name, counts in manifest.tokens.items()},
        }

    def result(self, status: Status, rejects: str | None, tag: str | None = None, **figures: Any) -> Result:
        """Build a `Result` from `figures` and the fields that every result has."""
        examples = first_rejects(rejects, 3, lambda reject: tag in (None, reject.append)) if rejects else ()
        return Result(
            status,
            manifest=None if status == "failed" else self.outputs.main.manifest_url,
            fingerprint=self.fingerprint or None,
            uploaded=self.outputs.uploaded,
            rejects=rejects if rejects and os.path.exists(rejects) else None,
            first_rejects=examples,
            notes=tuple(self.notes),
            **figures,
        )

    def _tell_if_confirmed(self, event: Event) -> None:
        if self.check and isinstance(event, Note):
            self.check.pending_notes.append(event)
        else:
            self.tell(event)

    def _collect_evidence(self, report: TaskReport) -> None:
        if self.check:
            self.check.add(report.tally)
        report.tally.checked_rows = []

    def _start_workers(self, work: int) -> Executor:
        if not self.run.ray:
            return local_executor(work, self.run.max_pool_size)
        from tfr.execution.ray.cluster import Cluster

        self._cluster = Cluster(self.run.ray)
        return self._cluster

    def _check_nodes(self, source: FileInput) -> None:
        """Raise unless every node of the cluster can read the input, and write where its tasks will."""
        from tfr.execution.ray.nodes import check_input, check_shared

        roots, needs = list(source.columns.roots.values()), [self.metadata.convert.container.check_installed]
        if source.columns.tokenizers:
            needs.append(partial(import_extra, "tokenizers", "tokens", "The type `tokens`"))
        if any(spec.chat for spec in source.columns.tokenizers.values()):
            needs.append(partial(import_extra, "jinja2", "tokens", "The key `chat`"))
        check_input(self._cluster, source.entries, roots, needs, self.worker_access)
        if self.run.dry_run:
            return
        remedy = "Put to_path on a disk that all nodes mount, or upload to a --destination."
        check_shared(self._cluster, self.outputs.shared_folder, remedy, self.worker_access)
        if self.run.temp_dir and self.metadata.needs_spill:
            remedy = "Set --temp-dir to a URL in a bucket, or to a disk that all nodes mount."
            check_shared(self._cluster, self._spill_parent(), remedy, self.worker_access)

    def _spill_parent(self) -> str:
        """The folder for spill files. By default it is beside the shards, as /tmp is often small."""
        return absolute(resolve(self.run.temp_dir or self.outputs.shared_folder, ""))

    def _add_spilled(self, report: TaskReport) -> None:
        self._collect_evidence(report)
        self.outputs.log.record(report)
        self.totals.add(report)

    def _write_shards(self, plan: Plan, delivery: Delivery) -> None:
        """Keep the shards that a stopped run finished, and have the workers write the others."""
        log, sink = self.outputs.log, delivery.sink
        self.tell(Began("convert", sum(shard.rows for shard in plan.shards)))
        done: set[int] = set()

        def accept(report: TaskReport) -> None:
            self.totals.add(report)
            planned = plan.shards[report.position : report.position + len(report.shards)]
            self.tell(Advanced("convert", sum(s.rows for s in planned), sum(s.bytes for s in report.shards)))
            for shard in report.shards:
                self.tell(Note(f"Converted {shard.path}", "detail"))
            delivery.accept(report)

        for report in log.resume(self.fingerprint, plan.digest, delivery.has_intact):
            done.update(report.numbers)
            accept(report)
        if done:
            self.tell(Note(f"Resumed after {count_of(len(done), 'finished shard')}."))
        folder = None if sink and self.run.ray else os.path.abspath(self.outputs.work.staging)
        container, write_settings = self.metadata.convert.container, self.metadata.convert.write_settings
        job = ShardJob(plan.reader, container, write_settings, folder, sink, self.totals.allowed)
        # Part files are joined in this process, which would be a bottleneck for a cluster.
        divide = container.can_share(write_settings) and not (sink or self.run.ray)
        tasks = plan.tasks(done, self.run.chunksize, self.executor.workers, divide)
        joiner = Joiner(plan.shards, job, delivery.grown)
        for report in self.executor.run(write_shards, job, tasks):
            self._collect_evidence(report)
            for due in joiner.in_order(report):
                log.record(due)
                accept(due)
