"""Where a run publishes: its folder, its destination, or both."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from tfr.dataset.delivery import Delivery
from tfr.dataset.growth import extends
from tfr.dataset.location import Location
from tfr.dataset.manifest import File, Manifest
from tfr.dataset.rejects import keep_rejects_of_failure
from tfr.dataset.resume_log import ResumeLog
from tfr.dataset.work_folder import WorkFolder
from tfr.errors import StorageError
from tfr.events import Listener
from tfr.metadata.model import Metadata, Run
from tfr.storage import Access, LocalStore, Store, join, store_for
from tfr.storage.destinations import destination_url
from tfr.words import count_of


class Outputs:
    """The locations of a run. Call `connect`, and then `look`.

    If there is a destination, the dataset there is authoritative, and the folder has at most a copy.
    """

    def __init__(
        self, folder: str, metadata: Metadata, run: Run, access: Access, worker_access: Access, tell: Listener
    ) -> None:
        self._metadata, self._run, self._access, self._tell = metadata, run, access, tell
        self._worker_access = worker_access if run.ray else None  # Ray workers upload their shards directly
        self.work = WorkFolder(folder, metadata.name, access)
        self.log = ResumeLog(self.work)
        self.folder = self.work.location
        self.bucket: Location | None = None
        # Whether the folder keeps the shards.
        self.keeps = run.only_convert or not (run.ray or run.delete_after_upload)
        self._deliveries: list[Delivery] = []
        self._url, self._bucket_exists = "", True

    @property
    def main(self) -> Location:
        return self.bucket or self.folder

    @property
    def described(self) -> str:
        """The dataset's name and URL, to follow "the dataset" in a message."""
        return f"{self.main.name!r} at {self.main.url}"

    @property
    def locations(self) -> list[Location]:
        """The locations that get new shards."""
        return self.both if self.keeps else [self.main]

    @property
    def shared_folder(self) -> str:
        """The folder or prefix that workers write to."""
        return self.main.url if self.bucket and self._run.ray else os.path.abspath(self.work.path)

    @property
    def uploaded(self) -> int:
        return sum(delivery.uploaded for delivery in self._deliveries)

    def connect(self) -> None:
        """Check the credentials and the bucket. In GCS, create the bucket if it is missing."""
        if not self._run.only_convert:
            name, upload = self._metadata.name, self._metadata.upload
            self._url = destination_url(name, upload.destination)
            store = store_for(self._url, self._access)
            start = join(self._url, name).partition("{fingerprint}")[0]
            with _before_converting(store):
                create, guessed = not self._run.dry_run, upload.destination is None
                self._bucket_exists = store.connect(start, upload.location, create, guessed)
            self.bucket = Location(store, self._url, name)

    @property
    def both(self) -> list[Location]:
        """The bucket, if there is one, and the folder."""
        return [self.bucket, self.folder] if self.bucket else [self.folder]

    def look(self, fingerprint: str = "") -> None:
        """Read the state of each location, and delete the leftovers of earlier runs."""
        if self.bucket:
            self.bucket = Location(
                self.bucket.store, self._url.replace("{fingerprint}", fingerprint), self.bucket.name
            )
        for location in self.both:
            location.look()
            if not self._run.dry_run:
                location.tidy()

    def check_overwrite(self, location: Location, fingerprint: str) -> None:
        """Raise if the location has a different dataset, and replacing it needs --overwrite."""
        old = location.manifest
        if not old or old.fingerprint == fingerprint or self._run.overwrite:
            return
        if old.appends:  # its input may no longer exist anywhere else
            raise StorageError(
                f"The dataset {old.name!r} at {location.url} grows by --append, and has "
                f"{count_of(old.rows, 'row')}. Pass --append to add to it, or --overwrite to replace all of "
                "it."
            )
        if location is self.bucket:
            raise StorageError(
                f"{location.url} holds a different dataset called {old.name!r}. Pass --overwrite to replace "
                "it, --append to add files to it, or put {fingerprint} in --destination to keep each version."
            )

    def check_writable(self, replaced: Collection[File] = ()) -> None:
        """Raise unless the destination accepts new files and a manifest, and can delete `replaced`."""
        if (bucket := self.bucket) and self._bucket_exists:
            with _before_converting(bucket.store):
                bucket.store.check_writable(bucket.url)
                if bucket.manifest:
                    bucket.check_replaceable(file.name for file in replaced)

    def deliver(
        self,
        locations: Sequence[Location],
        fingerprint: str,
        paths: Collection[str],
        hide: bool,
        kept: str = "",
    ) -> Delivery:
        """Start to deliver the files that the workers write, or the existing files in the folder `kept`."""
        delete, source = not kept and self.folder not in locations, kept or self.work.staging
        delivery = Delivery(
            locations, fingerprint, paths, source, self._tell, hide, delete, self._worker_access
        )
        self._deliveries.append(delivery)
        return delivery

    def send(
        self, locations: Sequence[Location], manifest: Manifest, files: Collection[File], source: str = ""
    ) -> None:
        """Publish a manifest with some files that are in the work folder, or in `source`."""
        old, names = locations[0].manifest, [file.name for file in files]
        if self.bucket in locations:
            self.check_writable(set(self.main.files) - set(manifest.files))
        hide = old is not None and not extends(manifest, old)
        delivery = self.deliver(locations, manifest.fingerprint, names, hide, source or self.work.staging)
        if not self._run.dry_run:
            with delivery:
                delivery.add(files)
                delivery.publish(manifest)

    def upload(self, manifest: Manifest) -> None:
        """Publish the folder's dataset in the bucket. Only the files that the bucket lacks are sent."""
        self.send([self.main], manifest, manifest.files, self.folder.url)

    def finish(self) -> None:
        """Give staged files their final names, if the run that published them stopped before that."""
        for location in () if self._run.dry_run else self.both:
            if (staged := [file for file in location.files if file.final]) and not location.lacking(staged):
                location.finish()
                location.tidy()

    def keep_rejects_of_failure(self) -> str:
        return keep_rejects_of_failure(
            self.work, self.log.rejects(), bool(self.folder.files or self.main.files)
        )

    def remove_local(self, uploaded: Manifest, adopted: Collection[File] = ()) -> None:
        """Delete the local dataset, or the `adopted` shards. Keep the rejects if they match the upload."""
        local = self.folder.manifest
        if local and local.fingerprint != uploaded.fingerprint:
            LocalStore().delete(self.work.rejects_path)
        if local or adopted:
            self.folder.remove(adopted)


@contextmanager
def _before_converting(store: Store) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise StorageError(
            f"{error} To upload as another account, {store.other_account}; to upload nothing, --only-convert."
        ) from error
