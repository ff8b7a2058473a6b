"""One run from start to end: find out what is in place already, and do the rest."""

import os
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tfr.batch import Tally
from tfr.errors import InputError, StorageError, TfrError
from tfr.manifest import Feature, Manifest
from tfr.metadata.model import Metadata, Run
from tfr.metadata.units import allowed_errors
from tfr.pipeline import nodes
from tfr.pipeline.advice import advice, forecast
from tfr.pipeline.executor import Executor, local_executor
from tfr.pipeline.existing import existing_dataset
from tfr.pipeline.fingerprint import fingerprint
from tfr.pipeline.ledger import Ledger, first_rejects, too_many
from tfr.pipeline.result import Event, Listener, Note, Result
from tfr.pipeline.scatter import needs_scatter
from tfr.pipeline.shipping import Shipping
from tfr.pipeline.table import Opened
from tfr.pipeline.workspace import Workspace
from tfr.pipeline.writing import Writing, keeps_shards, spill_folder
from tfr.records.tfds import check_tfds
from tfr.storage import Access
from tfr.tables.files import resolve

if TYPE_CHECKING:
    from tfr.pipeline.cluster import Cluster
    from tfr.storage.destination import Destination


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
        self._shipping = Shipping(None, run.overwrite, self.tell)
        self._destination: Destination | None = None
        self._ledger: Ledger | None = None
        self._fingerprint: str | None = None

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
            self._connect()
            stack.enter_context(nullcontext() if self._run.dry_run else self._workspace.locked())
            stack.callback(executor.close)  # before the work folder is cleaned
            self._check_shared(executor)
            self._look(fingerprint(self._metadata, source.content(executor, self._worker_access)))
            return self._reuse() or self._write(source, executor)

    def upload(self, bases: list[str]) -> Result:
        """--only-upload. `to_path` is tried from each of `bases` in turn."""
        workspaces = [self._workspace_at(base) for base in bases]
        self._workspace = next((w for w in workspaces if os.path.isdir(w.folder)), workspaces[0])
        self._connect()
        with nullcontext() if self._run.dry_run else self._workspace.locked():
            manifest = existing_dataset(self._workspace, self._metadata.name, self.tell)
            self._look(manifest.fingerprint)
            return self._upload(manifest)

    def failure(self, error: TfrError) -> Result:
        ledger = self._ledger
        return Result(
            "failed",
            fingerprint=self._fingerprint,
            rejected=ledger.rejected if ledger else 0,
            uploaded=self._shipping.uploaded,
            error=str(error),
            rejects=ledger.rejects_path if ledger else None,
            notes=tuple(self._notes),
        )

    def _workspace_at(self, base: str) -> Workspace:
        return Workspace(resolve(self._metadata.convert.to_path, base), self._metadata.name, self.access)

    def _executor(self, source: Input) -> Executor:
        if not self._run.ray:
            return local_executor(source.work, self._run.max_pool_size)
        from tfr.pipeline.cluster import Cluster

        with ExitStack() as on_failure:
            cluster = on_failure.enter_context(closing(Cluster(self._run.ray)))
            source.check_nodes(cluster, self._worker_access)
            on_failure.pop_all()
        return cluster

    def _check_shared(self, cluster: Any) -> None:
        if not self._run.ray or self._run.dry_run:
            return
        url = self._destination.url if self._destination else None
        remedy = "Put to_path on a disk that all nodes mount, or upload to a --destination."
        nodes.check_shared(cluster, url or os.path.abspath(self._workspace.work), remedy, self._worker_access)
        if self._run.temp_dir and needs_scatter(self._metadata):
            folder = os.path.dirname(spill_folder(self._run, self._workspace, url))
            remedy = "Give --temp-dir a gs:// URL, or a disk that all nodes mount."
            nodes.check_shared(cluster, folder, remedy, self._worker_access)

    def _connect(self) -> None:
        if not self._run.only_convert:
            from tfr.storage.destination import Destination  # Google's client is slow to import

            upload = self._metadata.upload
            self._destination = Destination(
                self._metadata.name, upload.destination, self.access, upload.location
            )
            self._destination.connect(create=not self._run.dry_run)

    def _look(self, fingerprint: str) -> None:
        """Afterwards, `_shipping` has a destination only if that lacks this dataset."""
        self._fingerprint = fingerprint
        if destination := self._destination:
            destination.look(fingerprint)
            destination.check(fingerprint, (), self._run.overwrite)
            there = destination.manifest
            if not there or there.fingerprint != fingerprint or not all(map(destination.holds, there.files)):
                self._shipping.destination = destination
            elif not self._run.dry_run:
                destination.tidy()

    def _reuse(self) -> Result | None:
        """The result, if nothing needs converting."""
        workspace, local = self._workspace, self._workspace.manifest()
        if local and local.fingerprint == self._fingerprint and all(map(workspace.holds, local.files)):
            self._check_rejected(local)
            return self._upload(local)
        if not self._destination or not self._destination.manifest or self._shipping.destination:
            return None
        # The destination is complete. A local dataset that is stale, damaged or half made is still mended.
        if keeps_shards(self._run) and (local or workspace.has_begun(self._fingerprint or "")):
            return None
        self._check_rejected(self._destination.manifest)
        return self._upload(self._destination.manifest)

    def _check_rejected(self, manifest: Manifest) -> None:
        if manifest.rejected > allowed_errors(
            self._metadata.convert.max_error, manifest.rows + manifest.rejected
        ):
            examples = "".join(f"\n  {reject}" for reject in first_rejects(self._workspace.rejects_path, 1))
            raise InputError(too_many(manifest.rejected, self._metadata) + examples)

    def _upload(self, manifest: Manifest) -> Result:
        """Send a finished dataset, unless the destination has it."""
        shipping, paths = self._shipping, [file.path for file in manifest.files]
        if self._run.dry_run:
            if shipping.destination:
                shipping.destination.check(manifest.fingerprint, paths, self._run.overwrite)
            return self._result("planned" if shipping.destination else "unchanged", manifest)
        # The local manifest lists these files, so none is deleted before all have arrived.
        with shipping.sending(manifest.fingerprint, paths, delete=False):
            shipping.put(self._workspace.folder, manifest.files)
        shipping.publish(manifest)
        if self._run.delete_after_upload:
            self._workspace.remove_dataset(paths if self._run.only_upload else ())
        if not self._run.only_upload:
            self._workspace.settle()
        return self._result("written" if shipping.destination else "unchanged", manifest)

    def _write(self, source: Input, executor: Executor) -> Result:
        opened = source.open(executor, self._worker_access)
        if self._run.dry_run:
            planned = forecast(self._metadata, opened, executor, self.tell)
            return replace(
                planned, manifest=self._manifest_url, fingerprint=self._fingerprint, notes=tuple(self._notes)
            )
        workspace = self._workspace
        self._ledger = Ledger(self._metadata, opened, workspace, self.tell)
        manifest = Writing(
            self._metadata,
            self._run,
            self._fingerprint or "",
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
        workspace.remove_spill()
        try:
            source.confirm_unchanged(self._ledger.tally)
        except StorageError:
            workspace.forget()
            raise
        # The destination comes first: if it fails, the earlier local dataset is still whole.
        self._shipping.publish(manifest)
        if keeps_shards(self._run) or self._run.delete_after_upload:
            workspace.commit(manifest if keeps_shards(self._run) else None)
        else:
            workspace.commit_rejects()
        for note in advice(manifest, self._metadata):
            self.tell(note)
        return self._result("written", manifest)

    @property
    def _manifest_url(self) -> str:
        return self._destination.manifest_url if self._destination else self._workspace.manifest_path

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
