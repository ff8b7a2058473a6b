"""One run from start to end: find out what is in place already, and do the rest."""

import os
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tfr.batch import Tally
from tfr.errors import InputError, StorageError, TfrError
from tfr.execution.executor import Executor, local_executor
from tfr.execution.process import signals_held
from tfr.execution.ray import nodes
from tfr.inputs.base import Opened
from tfr.inputs.discover import resolve
from tfr.manifest import Feature, Manifest
from tfr.metadata.model import Metadata, Run
from tfr.metadata.units import allowed_errors
from tfr.output.adopt import existing_dataset
from tfr.output.local.folder import Workspace
from tfr.output.routes import Shipping
from tfr.output.tfds import check_tfds
from tfr.pipeline.dry_run import advice, forecast
from tfr.pipeline.fingerprint import fingerprint
from tfr.pipeline.result import Event, Listener, Note, Result
from tfr.pipeline.totals import Ledger, first_rejects, too_many
from tfr.pipeline.writing import Writing, keeps_shards, spill_folder
from tfr.shuffle.scatter import needs_scatter
from tfr.storage import Access

if TYPE_CHECKING:
    from tfr.execution.ray.cluster import Cluster


class Input(Protocol):
    base: str  # the folder that relative paths start at
    features: tuple[Feature, ...]

    @property
    def work(self) -> int:
        """About how much work converting is, in bytes of plain text."""

    def check_nodes(self, cluster: "Cluster", access: Access) -> None: ...

    def content(self, executor: Executor, access: Access) -> Any:
        """What stands for the input in the fingerprint."""

    def open(self, executor: Executor, access: Access) -> Opened: ...

    def confirm_unchanged(self, tally: Tally) -> None: ...


class Conversion:
    def __init__(self, metadata: Metadata, run: Run, listener: Listener | None) -> None:
        self._metadata, self._run, self._listener = metadata, run, listener
        upload = metadata.upload
        self.access = Access(run.google_application_credentials, upload.project, upload.billing_project)
        # Each node of a cluster uses its own credentials.
        self._worker_access = Access(None, upload.project, upload.billing_project) if run.ray else self.access
        self._notes: list[str] = []
        self._shipping = Shipping(run, self.tell)
        self._ledger: Ledger | None = None
        self._rejected_before = 0  # by a dataset in place, if that is what fails the run
        self._fingerprint = ""

    def tell(self, event: Event) -> None:
        if isinstance(event, Note) and event.level != "detail":
            self._notes.append(event.text)
        if self._listener:
            self._listener(event)

    def convert(self, source: Input) -> Result:
        self._workspace = self._workspace_at(source.base)
        if self._metadata.convert.tfds:
            check_tfds(self._metadata.name, (), source.features)
        # Workers start first, so that they inherit neither the lock nor a connection.
        with closing(self._executor(source)) as executor, ExitStack() as stack:
            self._shipping.connect(self._metadata, self.access)
            stack.enter_context(nullcontext() if self._run.dry_run else self._workspace.locked())
            stack.callback(executor.close)  # before the work folder is cleaned
            self._check_shared(executor)
            self._fingerprint = fingerprint(self._metadata, source.content(executor, self._worker_access))
            self._shipping.look(self._fingerprint)
            if manifest := self._finished():
                self._check_rejected(manifest)
                return self._upload(manifest)
            return (self._forecast if self._run.dry_run else self._write)(source, executor)

    def upload(self, bases: list[str]) -> Result:
        """--only-upload. `to_path` is tried from each of `bases` in turn."""
        workspaces = [self._workspace_at(base) for base in bases]
        self._workspace = next((w for w in workspaces if os.path.isdir(w.folder)), workspaces[0])
        self._shipping.connect(self._metadata, self.access)
        # Shards may lie on a read-only disk, where no lock can be made.
        may_change = self._run.delete_after_upload or os.access(self._workspace.folder, os.W_OK)
        with self._workspace.locked() if may_change and not self._run.dry_run else nullcontext():
            manifest = existing_dataset(self._workspace, self._metadata.name, self.tell)
            self._fingerprint = manifest.fingerprint
            self._shipping.look(self._fingerprint)
            return self._upload(manifest)

    def failure(self, error: TfrError) -> Result:
        ledger = self._ledger
        rejected, path = (ledger.rejected, ledger.rejects_path) if ledger else (self._rejected_before, None)
        if self._rejected_before and os.path.exists(self._workspace.rejects_path):
            path = self._workspace.rejects_path
        return Result(
            "failed",
            fingerprint=self._fingerprint or None,
            rejected=rejected,
            uploaded=self._shipping.uploaded,
            error=str(error),
            rejects=path,
            first_rejects=first_rejects(path, 3) if path else (),
            notes=tuple(self._notes),
        )

    def _workspace_at(self, base: str) -> Workspace:
        return Workspace(resolve(self._metadata.convert.to_path, base), self._metadata.name, self.access)

    def _executor(self, source: Input) -> Executor:
        if not self._run.ray:
            return local_executor(source.work, self._run.max_pool_size)
        from tfr.execution.ray.cluster import Cluster

        with ExitStack() as on_failure:
            cluster = on_failure.enter_context(closing(Cluster(self._run.ray)))
            source.check_nodes(cluster, self._worker_access)
            on_failure.pop_all()
        return cluster

    def _check_shared(self, cluster: Any) -> None:
        if not self._run.ray or self._run.dry_run:
            return
        url = self._shipping.destination.url if self._shipping.destination else None
        remedy = "Put to_path on a disk that all nodes mount, or upload to a --destination."
        folder = url or os.path.abspath(self._workspace.work.path)
        nodes.check_shared(cluster, folder, remedy, self._worker_access)
        if self._run.temp_dir and needs_scatter(self._metadata):
            folder = os.path.dirname(spill_folder(self._run, self._workspace, url))
            remedy = "Give --temp-dir a gs:// URL, or a disk that all nodes mount."
            nodes.check_shared(cluster, folder, remedy, self._worker_access)

    def _finished(self) -> Manifest | None:
        """This dataset's manifest, here or at the destination, if nothing needs converting."""
        workspace, local = self._workspace, self._workspace.manifest()
        if local and local.fingerprint == self._fingerprint and all(map(workspace.holds, local.files)):
            return local
        # A local dataset that is stale, damaged or half made is mended even if the destination is complete.
        if keeps_shards(self._run) and (local or workspace.journal.is_for(self._fingerprint)):
            return None
        return self._shipping.found

    def _check_rejected(self, manifest: Manifest) -> None:
        if manifest.rejected > allowed_errors(
            self._metadata.convert.max_error, manifest.rows + manifest.rejected
        ):
            self._rejected_before = manifest.rejected
            examples = "".join(f"\n  {reject}" for reject in first_rejects(self._workspace.rejects_path, 1))
            raise InputError(too_many(manifest.rejected, self._metadata) + examples)

    def _upload(self, manifest: Manifest) -> Result:
        """Send a finished dataset, unless the destination has it."""
        shipping, paths = self._shipping, [file.path for file in manifest.files]
        if self._run.dry_run:
            shipping.check(manifest.fingerprint, paths)
            return self._result("planned" if shipping.pending else "unchanged", manifest)
        # The local manifest lists these files, so none is deleted before all have arrived.
        with shipping.sending(manifest.fingerprint, paths, delete=False):
            shipping.put(self._workspace.folder, manifest.files)
        shipping.publish(manifest)
        self._settle(manifest)
        return self._result("written" if shipping.pending else "unchanged", manifest)

    def _forecast(self, source: Input, executor: Executor) -> Result:
        planned = forecast(self._metadata, source.open(executor, self._worker_access), executor, self.tell)
        return replace(
            planned, manifest=self._manifest_url, fingerprint=self._fingerprint, notes=tuple(self._notes)
        )

    def _write(self, source: Input, executor: Executor) -> Result:
        workspace, opened = self._workspace, source.open(executor, self._worker_access)
        self._ledger = Ledger(self._metadata, opened, workspace, self.tell)
        manifest = Writing(
            self._metadata,
            self._run,
            self._fingerprint,
            source.features,
            opened,
            executor,
            self._worker_access,
            workspace,
            self._shipping,
            self._ledger,
            self.tell,
        ).write()
        executor.close()
        workspace.work.remove_spill()
        try:
            source.confirm_unchanged(self._ledger.tally)
        except StorageError:
            workspace.journal.end()
            raise
        workspace.stage(manifest)
        # The destination comes first: if it fails, the earlier local dataset is still whole.
        self._shipping.publish(manifest)
        with signals_held():
            if keeps_shards(self._run):
                workspace.commit(manifest)
            self._settle(manifest)
        for note in advice(manifest, self._metadata):
            self.tell(note)
        return self._result("written", manifest)

    def _settle(self, manifest: Manifest) -> None:
        """Clear up, now that the dataset is in place."""
        run, workspace = self._run, self._workspace
        if run.delete_after_upload:
            workspace.remove_dataset(manifest, adopted=manifest.files if run.only_upload else ())
        elif not keeps_shards(run):
            workspace.commit_rejects(manifest)
        if not run.only_upload:  # which leaves a stopped conversion to be resumed
            workspace.journal.end()

    @property
    def _manifest_url(self) -> str:
        destination = self._shipping.destination
        return destination.manifest_url if destination else self._workspace.manifest_path

    def _result(self, status: Literal["written", "unchanged", "planned"], manifest: Manifest) -> Result:
        examples = first_rejects(self._workspace.rejects_path, 3) if manifest.rejected else ()
        return Result(
            status,
            self._manifest_url,
            manifest.fingerprint,
            manifest.rows,
            manifest.rejected,
            len(manifest.shards),
            self._shipping.uploaded,
            bytes=sum(shard.bytes for shard in manifest.shards),
            splits=manifest.splits,
            rejects=self._workspace.rejects_path if examples else None,
            first_rejects=examples,
            notes=tuple(self._notes),
        )
