"""What the card of a dataset on the Hub says: its configurations, their splits, and the names of classes."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from tfr.errors import InputError, UsageError
from tfr.storage.store import Description, Store
from tfr.storage.urls import join, natural_key

CARD = "README.md"
_CONVERTED = "@refs/convert/parquet"  # the Hub's own copy, as CONFIGURATION/SPLIT/0000.parquet
_HEADER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_MOST_SHOWN = 50


class _Split(msgspec.Struct):
    split: str
    path: str | list[str]


class _Configuration(msgspec.Struct):
    config_name: str | int = "default"
    data_dir: str = ""
    data_files: str | list[str | _Split] | None = None
    features: list[Any] = []


class _Card(msgspec.Struct):
    configs: list[_Configuration] | None = None
    dataset_info: _Configuration | list[_Configuration] | None = None


def described_by(store: Store, root: str, chosen: str) -> Description | None:
    """The configuration called `chosen`, or the only one. None if `chosen` is some other path."""
    name, card = root.partition("@")[0].rpartition("/")[2], _card(store, root)
    listed = _converted(store, root) if root.endswith(_CONVERTED) else card.configs or ()
    by_name = {str(own.config_name): own for own in listed}
    if chosen and chosen not in by_name:
        return None
    if not chosen and len(by_name) > 1:
        shown = "".join(f"\n  {root}/{own}" for own in list(by_name)[:_MOST_SHOWN])
        more = f"\n  and {len(by_name) - _MOST_SHOWN:,} more" * (len(by_name) > _MOST_SHOWN)
        raise UsageError(f"{root} has {len(by_name):,} configurations. Give one of them:{shown}{more}")
    if not by_name and store.stat(join(root, f"{name}.py")):
        raise UsageError(
            f"{root} makes its rows with a script, which tfr doesn't run. Name its data files, or try the "
            f"Hub's own copy: {root.partition('@')[0]}{_CONVERTED}"
        )
    own = by_name[chosen] if chosen else next(iter(by_name.values()), _Configuration())
    folder, splits = _inside(root, own.data_dir), dict[str, list[str]]()
    for files in [own.data_files] if isinstance(own.data_files, str) else own.data_files or ():
        split, paths = ("train", files) if isinstance(files, str) else (files.split, files.path)
        splits.setdefault(split, []).extend(
            _inside(folder, path) for path in ([paths] if isinstance(paths, str) else paths)
        )
    infos = card.dataset_info if isinstance(card.dataset_info, list) else filter(None, [card.dataset_info])
    features = own.features or next((i.features for i in infos if i.config_name == own.config_name), [])
    return Description(
        f"{name}-{chosen}" if by_name.keys() - {chosen} and chosen else name,
        folder,
        splits,
        dict(_classes(features)),
    )


def _card(store: Store, root: str) -> _Card:
    text = (store.read(url := join(root, CARD)) or b"").decode("utf-8-sig", "replace")
    try:
        return msgspec.convert(((header := _HEADER.match(text)) and yaml.safe_load(header[1])) or {}, _Card)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError) as error:
        raise InputError(
            f"The header of {url} should list the dataset's files, and tfr can't read it "
            f"({' '.join(str(error).split()):.200}). Name the files, or give a glob."
        ) from None


def _converted(store: Store, root: str) -> list[_Configuration]:
    found: dict[str, set[str]] = {}
    for entry in store.glob(join(root, "*/*/*.parquet")):
        *_, name, folder, _ = entry.url.split("/")
        found.setdefault(name, set()).add(folder)
    # A split with very many files goes on in train-part1.
    return [
        _Configuration(
            name,
            name,
            [
                _Split(re.sub("-part[0-9]+$", "", own), f"{own}/*.parquet")
                for own in sorted(folders, key=natural_key)
            ],
        )
        for name, folders in found.items()
    ]


def _inside(folder: str, path: str) -> str:
    return "/".join([folder, *(part for part in path.split("/") if part not in ("", "."))])


def _classes(features: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """The names of each `class_label` among some features, with its column's path."""
    for own in features if isinstance(features, list) and depth < 4 else ():
        if not isinstance(own, dict):
            continue
        path = f"{prefix}{own.get('name')}"
        for inner in map(own.get, ("dtype", "sequence", "list", "large_list", "struct")):
            label = inner.get("class_label") if isinstance(inner, dict) else None
            names = label.get("names") if isinstance(label, dict) else None
            if isinstance(names, dict):  # by number, which may be written as text
                names = [
                    {str(key): name for key, name in names.items()}.get(str(n)) for n in range(len(names))
                ]
            if isinstance(names, list) and all(isinstance(name, str | int) for name in names):
                yield path, list(map(str, names))
            yield from _classes(inner, f"{path}.", depth + 1)
