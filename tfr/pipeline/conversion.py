"""One run from start to end: find out what is in place already, and do the rest."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from importlib import import_module
from typing import Any

from msgspec.structs import asdict, replace

from tfr import native
from tfr.dataset.adopt import existing_dataset
from tfr.dataset.append.manifests import extends
from tfr.dataset.local.folder import DatasetFolder
from tfr.dataset.manifest import Manifest
from tfr.dataset.ownership import has_grown
from tfr.dataset.routes import Route, ToFolder, choose_route, route_to
from tfr.dataset.task_report import TaskReport
from tfr.dataset.tfds import check_tfds, tfds_files
from tfr.errors import InputError, StorageError, TfrError
from tfr.events import Advanced, Began, Event, Listener, Note, listening
from tfr.execution.checked import CheckedExecutor
from tfr.execution.executor import Executor
from tfr.execution.local import local_executor
from tfr.inputs.base import Input, Place, Table
from tfr.inputs.columns import root_of
from tfr.inputs.discover import resolve
from tfr.inputs.encoded import EncodedReader, Encoder
from tfr.metadata.model import PATH_TYPES, Metadata, Run
from tfr.pipeline.dry_run import forecast
from tfr.pipeline.fingerprint import fingerprint
from tfr.pipeline.plan import Plan
from tfr.pipeline.preparation import Preparation, Prepared
from tfr.pipeline.result import Result, Status
from tfr.pipeline.shard_task import ShardJob, write_file, write_shards
from tfr.pipeline.sizing import choose_cuts
from tfr.pipeline.totals import Totals, first_rejects
from tfr.pipeline.uneven import uneven_columns
from tfr.stages.shuffle.scatter import needs_scatter, scatter
from tfr.storage import Access
from tfr.storage.store import absolute
from tfr.words import count_of, some

_LARGE_WORK = 50_000_000  # bytes of plain text, from which the kernel saves a noticeable time
_NO_KERNEL = (
    "tfr was installed without its native kernel, which converts large inputs up to twice as fast. Install "
    "it again where there are a C compiler and Python's headers, or set TFR_NATIVE=0 to hide this note."
)


class Conversion:
    """Call `convert` or `upload`, once."""

    _folder_kind = DatasetFolder

    def __init__(self, metadata: Metadata, run: Run, listener: Listener) -> None:
        self._metadata, self._run, self._listener = metadata, run, listener
        upload = metadata.upload
        self.access = Access(run.google_application_credentials, upload.project, upload.billing_project)
        # Each node of a cluster uses its own credentials.
        self._worker_access = Access(None, upload.project, upload.billing_project) if run.ray else self.access
        self._notes: list[str] = []
        self._totals = Totals(metadata, self.tell)
        self._folder = self._folder_at("")  # until the input says where paths start
        self._route: Route = ToFolder(self._folder)  # until the run has connected
        self._fingerprint = ""
        self._tag = ""  # these two are set by an append
        self._held_splits: Collection[str] = ()

    def tell(self, event: Event) -> None:
        if isinstance(event, Note) and event.level != "detail":
            if event.level == "warning" and event.text in self._notes:  # guessing looks at the files too
                return
            self._notes.append(event.text)
        self._listener(event)

    def convert(self, source: Input[Place]) -> Result:
        self._folder = self._folder_at(source.base)
        if self._metadata.convert.tfds:
            check_tfds(self._metadata.name, (), source.features)
        if any(column.fit for column in self._metadata.written):
            import_module("pyarrow.compute")  # once, for this process and the workers that it forks
        # Workers start first, so that they inherit neither the lock nor a connection.
        with closing(self._start_workers(source.work)) as workers, ExitStack() as stack:
            self._connect()
            stack.enter_context(nullcontext() if self._run.dry_run else self._folder.locked())
            stack.callback(workers.close)  # before the work folder is cleaned
            if self._run.ray:
                self._check_nodes(source)
            return self._convert(source, workers)

    def upload(self, bases: list[str]) -> Result:
        """Send the dataset that is in `to_path`, which is tried from each of `bases` in turn."""
        folders = [self._folder_at(base) for base in bases]
        self._folder = next((folder for folder in folders if os.path.isdir(folder.path)), folders[0])
        self._connect()
        # Shards may lie on a read-only disk, where no lock can be made.
        may_change = self._run.delete_after_upload or os.access(self._folder.path, os.W_OK)
        with self._folder.locked() if may_change and not self._run.dry_run else nullcontext():
            manifest = existing_dataset(self._folder, self._metadata.name, self.tell)
            self._fingerprint = manifest.fingerprint
            if (manifest.growth or self._run.append) and (later := self._follow_growth(manifest)):
                self._fingerprint = later.fingerprint
                return self._succeeded("unchanged", later)
            return self._complete(manifest)

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Give any `TfrError` a `result` that says how far the run got, and make notes of notices."""
        try:
            with listening(self.tell):
                yield
        except TfrError as error:
            rejected, path = self._totals.rejected, self._totals.rejects_path
            error.result = self._result("failed", path, rejected=rejected, error=str(error))
            raise

    def _convert(self, source: Input[Place], workers: Executor) -> Result:
        """Convert all of the input, unless the dataset is in place."""
        self._executor = executor = self._checking(workers, source)
        preparation, content = self._hashed(source)
        self._fingerprint = fingerprint(self._metadata, content)
        local = self._folder.manifest()
        if local and local.growth and local.fingerprint != self._fingerprint and not self._run.overwrite:
            raise has_grown(local, self._folder.path)
        force = self._forced()
        preparation.check_missing(executor, self._worker_access, self.tell)
        if manifest := self._route.find(self._fingerprint, force):
            self._totals.check_earlier(manifest, self._folder.rejects_path)
            return self._complete(manifest)
        prepared = self._prepare(source, preparation)
        if self._run.dry_run:
            planned = forecast(self._metadata, prepared.opened, executor, self.tell)
            return self._result("planned", None, manifest=self._route.manifest_url(), **planned)
        manifest = self._write(source, prepared)
        self._publish(source, manifest)
        self._totals.advise(manifest)
        return self._succeeded("written", manifest)

    def _hashed(self, source: Input[Place]) -> tuple[Preparation, object]:
        """Begin to prepare an input. Also return what stands for it in a fingerprint."""
        preparation = Preparation(self._metadata, source, self.access)
        return preparation, preparation.content(source.content(self._executor, self._worker_access))

    def _checking(self, workers: Executor, source: Input[Place]) -> Executor:
        objects = [entry for entry in source.entries if entry.crc32c]
        return CheckedExecutor(workers, objects) if objects else workers

    def _prepare(self, source: Input[Place], preparation: Preparation) -> Prepared:
        """Scan the input, and count its rows if that is needed."""
        opened = source.open(self._executor, self._worker_access)
        if isinstance(self._executor, CheckedExecutor):
            self._executor.confirm(self._worker_access, opened.ranges)  # before a shard is noted as finished
        if note := uneven_columns(opened.unread):
            self.tell(note)
        return preparation.finish(opened, self._executor, self._worker_access, self.tell, self._tag)

    def _follow_growth(self, manifest: Manifest) -> Manifest | None:
        """Choose to append, if this dataset grew from the bucket's. Return that one, if it grew from this."""
        from tfr.dataset.append.destination import GrowingDestination

        if self._run.overwrite:
            return None
        destination = GrowingDestination.connected(self._metadata, self.access, create=False)
        if not destination.published():
            return None
        there = destination.take_growth(manifest, self._run.dry_run)
        if there and there.appends > manifest.appends and extends(there, manifest):
            self.tell(Note(f"The dataset at {destination.url} has grown from this one, and holds all of it."))
            return there
        if there and there.appends < manifest.appends and extends(manifest, there):
            keep = not self._run.delete_after_upload
            self._route = route_to(destination, keep, self._folder, self._run, self._worker_access, self.tell)
        return None

    def _folder_at(self, base: str) -> DatasetFolder:
        return self._folder_kind(
            resolve(self._metadata.convert.to_path, base), self._metadata.name, self.access
        )

    def _connect(self) -> None:
        self._route = choose_route(
            self._metadata, self._run, self._folder, self.access, self._worker_access, self.tell
        )

    def _forced(self) -> bool:
        """Begin a forced run if this is one. Return whether what is in place has to be converted again."""
        log = self._folder.resume_log
        if self._run.force and not self._run.dry_run:
            log.force()
        elif log.is_forced and not self._run.force:
            self.tell(Note("A forced run stopped before it finished, and this run takes it up."))
        return self._run.force or log.is_forced

    def _start_workers(self, work: int) -> Executor:
        if not self._run.ray:
            return local_executor(work, self._run.max_pool_size)
        from tfr.execution.ray.cluster import Cluster

        self._cluster = Cluster(self._run.ray)
        return self._cluster

    def _check_nodes(self, source: Input[Place]) -> None:
        """Raise unless every node of the cluster can read the input, and write where its tasks will."""
        from tfr.execution.ray.nodes import check_input, check_shared

        columns = self._metadata.written
        roots = [root_of(column, source.base) for column in columns if column.feature_type in PATH_TYPES]
        tokens = any(column.tokenizer for column in columns)
        check_input(self._cluster, source.entries, roots, tokens, self._worker_access)
        if self._run.dry_run:
            return
        remedy = "Put to_path on a disk that all nodes mount, or upload to a --destination."
        check_shared(self._cluster, self._route.shared_folder(), remedy, self._worker_access)
        if self._run.temp_dir and needs_scatter(self._metadata):
            remedy = "Give --temp-dir a gs:// URL, or a disk that all nodes mount."
            check_shared(self._cluster, self._spill_parent(), remedy, self._worker_access)

    def _spill_parent(self) -> str:
        """Where spill files go: by default with the shards, as /tmp is often small or in memory."""
        return absolute(resolve(self._run.temp_dir or self._route.shared_folder(), ""))

    def _complete(self, manifest: Manifest) -> Result:
        """End a run whose dataset is converted already."""
        lacked = self._route.complete(manifest)
        if not (self._run.dry_run or self._run.only_upload):  # those leave a stopped run to be resumed
            self._folder.resume_log.end()
        done: Status = "planned" if self._run.dry_run else "written"
        return self._succeeded(done if lacked else "unchanged", manifest)

    def _write(self, source: Input[Place], prepared: Prepared) -> Manifest:
        """Stage or upload all files, and return the manifest, which is not published yet."""
        name, convert = self._metadata.name, self._metadata.convert
        if source.work >= _LARGE_WORK and not (native.kernel or native.turned_off):
            self.tell(Note(_NO_KERNEL))
        self._totals.begin(prepared.opened, self._folder)
        self._folder.resume_log.begin(self._fingerprint)
        tables, reader = self._arrange(source, prepared)
        if not tables:
            raise InputError("No row has a token, so there is nothing to pack. Check the column's `source`.")
        for split in self._metadata.splits.names if self._metadata.splits else ():
            if split not in tables and split not in self._held_splits:
                self.tell(Note(f"The split {split!r} got no rows, and so has no shard.", "warning"))
        if convert.tfds:
            check_tfds(name, filter(None, tables), source.features)
        cuts = {
            s: choose_cuts(table, s, reader, convert, self._executor, self._run.append)
            for s, table in tables.items()
        }
        plan = Plan(name, convert, tables, cuts, prepared.files, self._tag)
        with self._route.receiving(plan.paths) as target:
            self._write_shards(plan, ShardJob(reader, convert, target, self._totals.allowed))
            manifest = self._totals.manifest(self._fingerprint, prepared.features, source.tokenizers)
            contents = prepared.files | (tfds_files(manifest) if convert.tfds else {})
            extras = [write_file(self._folder.work.staging, path, data) for path, data in contents.items()]
            self._route.accept(TaskReport(0, extras=extras))
        return replace(manifest, extras=(*manifest.extras, *extras))

    def _arrange(
        self, source: Input[Place], prepared: Prepared
    ) -> tuple[Mapping[str | None, Table[Any]], EncodedReader[Any]]:
        """Return the rows of each split in their final order, after any shuffle, split or packing."""
        opened, packed = prepared.opened, self._metadata.packed
        if not needs_scatter(self._metadata):
            return {s: table for s, table in opened.tables.items() if table.rows}, Encoder(opened.reader)
        stage = Began(
            "pack" if packed else "shuffle" if self._metadata.convert.shuffle else "split", opened.rows
        )
        self.tell(stage)

        def on_report(report: TaskReport, rows: int, size: int) -> None:
            self._folder.resume_log.record(report)
            self._totals.add(report)
            self.tell(Advanced(stage.stage, rows, size))

        folder = self._folder.work.new_spill(self._spill_parent())
        pad_id = (packed and source.tokenizers[packed.name].pad) or 0
        access, executor = self._worker_access, self._executor
        return scatter(opened, self._metadata, prepared.strata, pad_id, folder, access, executor, on_report)

    def _write_shards(self, plan: Plan, job: ShardJob) -> None:
        """Keep the shards that a stopped run finished, and have the workers write the others."""
        log = self._folder.resume_log
        self.tell(Began("convert", sum(shard.rows for shard in plan.shards)))
        done: set[int] = set()

        # The first release counted no tokens.
        counted = (
            set()
            if needs_scatter(self._metadata)
            else {c.name for c in self._metadata.written if c.tokenizer}
        )

        def usable(report: TaskReport) -> bool:
            is_whole = plan.agrees_with(report) and counted <= report.tally.tokens.keys()
            return is_whole and all(map(self._route.holds, report.files))

        for report in log.resume(self._fingerprint, plan.digest, usable):
            done.update(report.numbers)
            self._accept(report, plan)
        if done:
            self.tell(Note(f"Resumed after {count_of(len(done), 'finished shard')}."))
        tasks = plan.tasks(done, self._run.chunksize, self._executor.workers)
        for report in self._executor.run(write_shards, job, tasks):
            log.record(report)
            self._accept(report, plan)

    def _accept(self, report: TaskReport, plan: Plan) -> None:
        self._totals.add(report)
        planned = plan.shards[report.position : report.position + len(report.shards)]
        self.tell(Advanced("convert", sum(s.rows for s in planned), sum(s.bytes for s in report.shards)))
        for shard in report.shards:
            self.tell(Note(f"Converted {shard.path}", "detail"))
        self._route.accept(report)

    def _publish(self, source: Input[Place], manifest: Manifest) -> None:
        """Make the written files the dataset, unless the input has changed meanwhile."""
        self._executor.close()
        self._folder.work.remove_spill()
        try:
            source.confirm_unchanged(self._totals.tally)
        except StorageError:
            self._folder.resume_log.end()
            raise
        self._folder.stage(manifest)
        damaged = self._folder.is_damaged()
        self._route.publish(manifest)
        if damaged and (left := self._folder.unlisted(manifest)):
            cause = "The list of the earlier dataset's files was damaged, so tfr can't tell if these are its"
            self.tell(Note(f"{cause}: {some(left, 3)}. Remove them if they are.", "warning"))

    def _succeeded(self, status: Status, manifest: Manifest) -> Result:
        return self._result(
            status,
            self._folder.rejects_path if manifest.rejected else None,
            manifest=self._route.manifest_url(),
            rows=manifest.rows,
            rejected=manifest.rejected,
            shards=len(manifest.shards),
            bytes=sum(shard.bytes for shard in manifest.shards),
            splits=manifest.splits,
            source_rows=manifest.source_rows,
            tokens={name: asdict(counts) for name, counts in manifest.tokens.items()},
        )

    def _result(self, status: Status, rejects: str | None, **figures: Any) -> Result:
        """Add to some figures what every result has, however the run ended."""
        examples = first_rejects(rejects, 3) if rejects else ()
        return Result(
            status,
            fingerprint=self._fingerprint or None,
            uploaded=self._route.uploaded,
            rejects=rejects if examples else None,
            first_rejects=examples,
            notes=tuple(self._notes),
            **figures,
        )
