"""The run loop: plan the shards, hand out tasks, and ship what comes back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from tfr.arrays import Numbers
from tfr.execution.executor import Executor
from tfr.inputs.base import Encoder, Opened, RecordReader, Table
from tfr.manifest import Feature, Manifest
from tfr.metadata.model import Metadata, Run
from tfr.metadata.units import count_of, size_in_bytes
from tfr.output.local.folder import Workspace
from tfr.output.ownership import TFDS_FILES
from tfr.output.routes import Shipping
from tfr.output.tfds import check_tfds, tfds_files
from tfr.pipeline.plan import Plan, cuts_by_count, cuts_by_size, index_path
from tfr.pipeline.result import Advanced, Began, Listener, Note
from tfr.pipeline.shard_task import Remote, Report, ShardJob, write_file, write_shards
from tfr.pipeline.sizing import estimate
from tfr.pipeline.totals import Ledger
from tfr.shuffle.scatter import needs_scatter, scatter
from tfr.storage import Access, join


@dataclass
class Writing:
    metadata: Metadata
    run: Run
    fingerprint: str
    features: tuple[Feature, ...]
    opened: Opened
    executor: Executor
    access: Access  # the workers'
    workspace: Workspace
    shipping: Shipping
    ledger: Ledger
    tell: Listener

    def write(self) -> Manifest:
        """Returns once all files are staged or uploaded, and none is published."""
        self.workspace.journal.begin(self.fingerprint)
        tables, reader = self._arrange()
        plan = Plan(self.metadata.name, self.metadata.convert, tables, self._cuts(tables, reader))
        paths = self._paths(plan)
        delete = not keeps_shards(self.run)
        self.workspace.check(() if delete else paths)
        with self.shipping.sending(self.fingerprint, paths, delete):
            self._write_shards(plan, reader, paths)
            manifest = self.ledger.manifest(self.fingerprint, self.features)
            if self.metadata.convert.tfds:
                staging = self.workspace.work.staging
                extras = [write_file(staging, path, [data]) for path, data in tfds_files(manifest).items()]
                self.shipping.put(staging, extras)
                manifest = replace(manifest, extras=(*manifest.extras, *extras))
        return manifest

    def _arrange(self) -> tuple[Mapping[str | None, Table], RecordReader]:
        """The rows of each split, in their final order."""
        tables: Mapping[str | None, Table] = {
            s: table for s, table in self.opened.tables.items() if table.rows
        }
        reader: RecordReader = Encoder(self.opened.reader)
        if needs_scatter(self.metadata):
            if destination := self.shipping.pending:
                destination.check_writable()  # else a refusal would come only after the scatter
            stage = Began("shuffle" if self.metadata.convert.shuffle else "split", self.opened.rows)
            self.tell(stage)

            def on_report(report: Report, rows: int, size: int) -> None:
                self.workspace.journal.record(report)
                self.ledger.add(report)
                self.tell(Advanced(stage.stage, rows, size))

            folder = spill_folder(self.run, self.workspace, destination.url if destination else None)
            self.workspace.work.use_spill(folder)
            tables, reader = scatter(
                self.opened, self.metadata, folder, self.access, self.executor, on_report
            )
        splits = self.metadata.splits
        for split in splits.names if splits else ():
            if split not in tables:
                self.tell(Note(f"The split {split!r} got no rows, and so has no shard.", "warning"))
        return tables, reader

    def _cuts(self, tables: Mapping[str | None, Table], reader: RecordReader) -> dict[str | None, Numbers]:
        convert = self.metadata.convert
        if not convert.shard_size:
            return {split: cuts_by_count(table.rows, convert, split) for split, table in tables.items()}
        size = size_in_bytes(convert.shard_size)
        return {
            split: cuts_by_size(table.profile[0], estimate(table, reader, convert, self.executor).sizes, size)
            for split, table in tables.items()
        }

    def _paths(self, plan: Plan) -> list[str]:
        paths = [shard.path for shard in plan.shards]
        if self.metadata.convert.index:
            paths += [index_path(path) for path in paths]
        if self.metadata.convert.tfds:
            check_tfds(
                self.metadata.name, {shard.split for shard in plan.shards if shard.split}, self.features
            )
            paths += TFDS_FILES
        return paths

    def _write_shards(self, plan: Plan, reader: RecordReader, paths: list[str]) -> None:
        self.tell(Began("convert", sum(shard.rows for shard in plan.shards)))
        done: set[int] = set()
        for report in self.workspace.journal.resume(self.fingerprint, plan.digest, self._is_intact):
            done.update(range(report.position, report.position + len(report.shards)))
            self._accept(report, plan, by_worker=False)
        if done:
            self.tell(Note(f"Resumed after {count_of(len(done), 'finished shard')}."))

        target: str | Remote = (
            os.path.abspath(self.workspace.work.staging) if self.run.ray else self.workspace.work.staging
        )
        if self.run.ray and (destination := self.shipping.pending):
            earlier = {path: entry for path in paths if (entry := destination.listed(path))}
            target = Remote(destination.url, self.access, earlier)
        tasks = plan.tasks(done, self.run.chunksize, self.executor.workers)
        for report in self.executor.run(write_shards, ShardJob(reader, self.metadata.convert, target), tasks):
            self.workspace.journal.record(report)
            self._accept(report, plan, by_worker=isinstance(target, Remote))

    def _accept(self, report: Report, plan: Plan, by_worker: bool) -> None:
        self.ledger.add(report)
        planned = plan.shards[report.position : report.position + len(report.shards)]
        self.tell(Advanced("convert", sum(s.rows for s in planned), sum(s.bytes for s in report.shards)))
        for shard in report.shards:
            self.tell(Note(f"Converted {shard.path}", "detail"))
        if by_worker:
            self.shipping.sent_by_worker(report.files, report.uploaded)
        else:
            self.shipping.put(self.workspace.work.staging, report.files)

    def _is_intact(self, report: Report) -> bool:
        remote = None if keeps_shards(self.run) else self.shipping.pending
        return all((remote and remote.holds(f)) or self.workspace.has_staged(f) for f in report.files)


def keeps_shards(run: Run) -> bool:
    """A cluster's workers upload from their own disks, so no local dataset comes of that."""
    return not (run.delete_after_upload or (run.ray and not run.only_convert))


def spill_folder(run: Run, workspace: Workspace, destination: str | None) -> str:
    """By default beside the output: the system's temporary folder is often small, or in memory."""
    parent = run.temp_dir or (destination if run.ray else None) or workspace.work.path
    if "://" not in parent:
        parent = os.path.abspath(os.path.expanduser(parent))
    return join(parent, f".tfr-spill-{os.urandom(8).hex()}")
