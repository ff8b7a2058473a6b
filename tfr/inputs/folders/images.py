"""List a folder of images as JSON Lines: a row for each, with its `image`, `label`, `path` and `split`."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import msgspec

from tfr.dataset.foreign_names import split_of
from tfr.errors import UsageError
from tfr.inputs.discover import file_type_of, is_image
from tfr.inputs.folders.splits import is_held_out
from tfr.inputs.spool import Spool
from tfr.storage import Entry, is_remote

Folder = tuple[str, ...]  # the parts of a path, relative to the root


def are_images(entries: Sequence[Entry]) -> bool:
    """Whether a folder's files are mostly images, with no table among them."""
    count = sum(is_image(entry.url) for entry in entries)
    return count > 1 and 2 * count >= len(entries) and not any(file_type_of(entry.url) for entry in entries)


def listing(folders: Sequence[str], entries: Sequence[Entry], spool: Spool, notes: list[str]) -> Entry:
    """Spool a row for each image. The entry is named after the folder that holds all images.

    `folders` are the input's patterns.
    """
    urls = [entry.url for entry in entries if is_image(entry.url)]
    if not urls:
        raise UsageError(f"{folders[0]} has no images, going by the extensions. Drop `-m images`.")
    for url in filter(is_remote, urls):
        raise UsageError(f"{url} is remote, and images must be local files. Copy or mount the folder.")
    if others := [entry.url for entry in entries if not is_image(entry.url)]:
        notes.append(f"Skipped {len(others):,} of the files, which are not images, such as {min(others)}.")
    absolutes = list(map(os.path.abspath, urls))
    root = os.path.commonpath(
        [*map(os.path.abspath, filter(os.path.isdir, folders)), *map(os.path.dirname, absolutes)]
    )
    paths = [absolute.removeprefix(os.path.join(root, "")) for absolute in absolutes]
    name = root if os.path.isabs(urls[0]) else os.path.relpath(root)
    content = msgspec.json.Encoder().encode_lines(_rows(name, paths, notes))
    return spool.write(name, lambda file: file.write(content))


def is_listing(entry: Entry) -> bool:
    return bool(entry.spooled) and os.path.isdir(entry.url)


def keys_in_listing(entry: Entry) -> set[str]:
    with open(entry.spooled or "", "rb") as lines:
        return {key for line in lines for key in msgspec.json.decode(line)}


def _rows(root: str, paths: list[str], notes: list[str]) -> list[dict[str, str]]:
    by_folder = defaultdict[Folder, list[str]](list)
    for path in paths:
        by_folder[tuple(path.split("/")[:-1])].append(path)
    depth, splits = _splits(root, by_folder)
    by_split = defaultdict[str | None, list[Folder]](list)
    for folder in by_folder:
        by_split[splits[folder[depth]] if splits else None].append(folder)
    labels, rows = _labels(by_split.values(), depth + 1 if splits else 0), []
    for split in sorted(by_split, key=is_held_out):  # so that `dedup` keeps a training image
        for folder in by_split[split]:
            keys = {key: value for key, value in (("split", split), ("label", labels[folder])) if value}
            images = by_folder[folder]
            rows += [
                {"image": f"./{path}" if path[0].isspace() else path, "path": path} | keys for path in images
            ]
    if 0 < len(lacking := [row["path"] for row in rows if "label" not in row]) < len(rows):
        notes.append(f"{len(lacking):,} of the images are not in a class folder, such as {lacking[0]}.")
    return rows


def _splits(root: str, by_folder: Mapping[Folder, list[str]]) -> tuple[int, dict[str, str]]:
    """The depth at which every folder is named after a split, and the split of each folder there.

    All folders must be: next to `car/`, `train/` is a class.
    """
    for depth in range(len(_common_prefix(by_folder)) + 1):
        tops = {"".join(folder[depth : depth + 1]): folder for folder in by_folder}
        exact = {top: split for top in tops if top and (split := split_of(f"{top}/"))}
        worded = {top: split for top in tops if top and (split := split_of(top))}  # as in seg_train
        found = (worded if len(set(worded.values())) > 1 else {}) | exact
        if found.keys() == tops.keys():
            return depth, found
        for top in (top for top, split in found.items() if is_held_out(split) and len(tops[top]) > depth + 1):
            other = by_folder[tops[min(tops.keys() - found.keys())]][0]
            raise UsageError(
                f"In {root}, {top}/ is a split, and {other} is not in a split. Give only the folders of "
                "the splits, or move the others."
            )
    return 0, {}


def _labels(by_split: Collection[list[Folder]], depth: int) -> dict[Folder, str | None]:
    """Each folder's label: the first part of the path in which a split's images differ.

    With `images/cat/` and `images/dog/`, the labels are `cat` and `dog`.
    """
    shared = [_common_prefix(folders)[depth:] for folders in by_split]
    below = [
        {folder: next(iter(folder[depth + len(prefix) :]), None) for folder in folders}
        for folders, prefix in zip(by_split, shared, strict=True)
    ]
    classes = {label for by_folder in below for label in by_folder.values() if label}
    classes = classes or {prefix[-1] for prefix in shared if prefix}
    labels: dict[Folder, str | None] = {}
    for prefix, found in zip(shared, below, strict=True):
        only = next(filter(classes.__contains__, prefix), None)  # the split has one class
        labels |= dict.fromkeys(found, only) if only else found
    return labels


def _common_prefix(folders: Collection[Folder]) -> Folder:
    return tuple(os.path.commonprefix(list(folders)))  # noqa: RUF071
