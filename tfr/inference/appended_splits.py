"""Match the splits in new files' names to a dataset's splits, for an append without a metadata file."""

from collections.abc import Collection, Sequence

from tfr.dataset.foreign_names import split_of
from tfr.dataset.ingested import recorded_path
from tfr.dataset.manifest import IngestedFile
from tfr.errors import UsageError
from tfr.inference.patterns import split_files
from tfr.inference.sources import MatchedFiles
from tfr.inputs.folders.splits import is_held_out, named_splits
from tfr.storage import Access
from tfr.storage.urls import absolute
from tfr.words import some


def by_split(
    name: str,
    splits: Collection[str],
    ingested: Sequence[IngestedFile],
    sources: MatchedFiles,
    access: Access,
) -> dict[str, list[str]]:
    """Assign each new file to one of the dataset's splits.

    The file's folder decides if every ingested file is in a folder named after its split. Otherwise the
    file's name decides.
    """
    files: dict[str, list[str]] = {split: [] for split in splits}
    by_folder = bool(ingested) and all(
        file.split in _folder_splits(file.path or "", splits) for file in ingested
    )
    for url, named_split in named_splits(sources.entries, access).items():
        folders = _folder_splits(absolute(url), splits) if by_folder else ()
        if (split := next(iter(folders), named_split or split_of(absolute(url)) or "")) not in files:
            raise UsageError(
                f"Files decide the splits of the dataset {name!r}, and {url} is named after none of "
                f"{some(list(files), 10)}. Rename it, or append with a metadata file."
            )
        files[split].append(url)
    return files


def _folder_splits(path: str, splits: Collection[str]) -> list[str]:
    """Return the splits that the folders in a path are named after, the innermost folder first."""
    names = (name for folder in reversed(path.split("/")[:-1]) for name in (folder, split_of(f"{folder}/")))
    return [name for name in names if name and name in splits]


def refuse_splits(name: str, ingested: Sequence[IngestedFile], sources: MatchedFiles, access: Access) -> None:
    """Raise if an append would mix held-out rows with other rows in a dataset that has no splits."""
    splits = list(split_files(sources, False, access, []))
    old = {split_of(file.path) for file in ingested if file.path}
    new = {
        entry.split or split_of(recorded_path(entry.url))
        for entry in sources.entries
        if not entry.is_nameless
    }
    if old and new - old and any(map(is_held_out, old | new)):
        splits = sorted(filter(None, old | new))
    if splits:
        raise UsageError(
            f"The files' names state the splits {some(splits, 10)}, and the dataset {name!r} has none. Drop "
            "--append and convert all of the input with --overwrite, or append with a metadata file."
        )
