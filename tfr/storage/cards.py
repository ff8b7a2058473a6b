"""Parse the card (README.md) of a Hub dataset: its configurations, their splits, and class names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import dirname
from typing import Any
from urllib.parse import unquote

import msgspec
import yaml

from tfr.errors import InputError, UsageError
from tfr.storage.store import Description, Store
from tfr.storage.urls import join, natural_key

CARD = "README.md"
_CONVERTED = "@refs/convert/parquet"  # the Hub's own copy, as CONFIGURATION/SPLIT/0000.parquet
_HEADER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_NUMBERED = f"-{'[0-9]' * 5}-of-{'[0-9]' * 5}*.*"  # after the split, as `push_to_hub` names its files
_MAX_SHOWN = 50

Paths = str | list[str]


class _Split(msgspec.Struct):
    split: str | int
    path: Paths


class _Configuration(msgspec.Struct):
    config_name: str | int = "default"
    data_dir: str = ""
    data_files: str | list[str | _Split] | dict[str, Paths] | None = None
    features: list[Any] = []

    def patterns(self) -> Iterator[tuple[str, str]]:
        """Yield (split, glob) pairs."""
        files = self.data_files or []
        listed = [_Split(*pair) for pair in files.items()] if isinstance(files, dict) else files
        for spec in [listed] if isinstance(listed, str) else listed:
            split, paths = ("train", spec) if isinstance(spec, str) else (str(spec.split), spec.path)
            yield from ((split, path) for path in ([paths] if isinstance(paths, str) else paths))


class _Card(msgspec.Struct):
    configs: list[_Configuration | str] | None = None  # old cards have only names
    dataset_info: _Configuration | list[_Configuration] | None = None

    @property
    def infos(self) -> list[_Configuration]:
        return (
            [self.dataset_info] if isinstance(self.dataset_info, _Configuration) else self.dataset_info or []
        )


def describe_dataset(store: Store, root: str, chosen: str) -> Description | None:
    """Describe the configuration `chosen`, or the only one. Return None if `chosen` is a plain folder."""
    name, card = root.partition("@")[0].rpartition("/")[2], _card(store, root, strict=not chosen)
    listed = [config for config in card.configs or () if not isinstance(config, str)]
    if unquote(root).endswith(_CONVERTED):
        listed = _converted_configurations(store, root)
    elif not listed and not chosen and store.stat(join(root, f"{name}.py")):
        raise UsageError(
            f"{root} makes its rows with a script, which tfr doesn't run. Name its data files, or try the "
            f"Hub's own copy: {root.partition('@')[0]}{_CONVERTED}"
        )
    elif not listed and len(card.infos) > 1:
        listed = [_Configuration(info.config_name, str(info.config_name)) for info in card.infos]
    by_name = {str(config.config_name): config for config in listed}
    is_choice = len(by_name) > 1
    if chosen and chosen not in by_name and (not is_choice or any(store.glob(join(root, f"{chosen}/**/*")))):
        return None
    if is_choice and chosen not in by_name:
        shown = "".join(f"\n  {root}/{config_name}" for config_name in list(by_name)[:_MAX_SHOWN])
        more = f"\n  and {len(by_name) - _MAX_SHOWN:,} more" * (len(by_name) > _MAX_SHOWN)
        raise UsageError(f"{root} has {len(by_name):,} configurations. Give one of them:{shown}{more}")
    config = by_name[chosen] if chosen else next(iter(listed), _Configuration())
    folder, splits = _join_inside(root, config.data_dir), defaultdict(list)
    for split, pattern in list(config.patterns()) or _numbered_splits(store, folder):
        splits[split].append(_join_inside(folder, pattern))
    infos = (info for info in card.infos if not is_choice or info.config_name == config.config_name)
    classes = dict(_classes(config.features or next((info.features for info in infos), [])))
    return Description(f"{name}-{chosen}" if is_choice else name, folder, dict(splits), classes)


def _card(store: Store, root: str, strict: bool) -> _Card:
    text = (store.read(url := join(root, CARD)) or b"").decode("utf-8-sig", "replace")
    try:
        return msgspec.convert(((header := _HEADER.match(text)) and yaml.safe_load(header[1])) or {}, _Card)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError) as error:
        if not strict:
            return _Card()
        raise InputError(
            f"The header of {url} should list the dataset's files, and tfr can't read it "
            f"({' '.join(str(error).split()):.200}). Name the files or their folder, or give a glob."
        ) from None


def _converted_configurations(store: Store, root: str) -> list[_Configuration]:
    found = defaultdict[str, dict[str, _Split]](dict)
    folders = {dirname(entry.url) for entry in store.glob(join(root, "*/*/*.parquet"))}
    for url in sorted(folders, key=natural_key):
        *_, name, folder = url.split("/")
        # A split with very many files continues in train-part1.
        found[name][folder] = _Split(re.sub("-part[0-9]+$", "", folder), f"{folder}/*.parquet")
    return [_Configuration(name, name, list(splits.values())) for name, splits in found.items()]


def _numbered_splits(store: Store, folder: str) -> list[tuple[str, str]]:
    """Return (split, glob) for files like data/SPLIT-00000-of-00002.parquet, which a card need not list."""
    names = (entry.url.rpartition("/")[2] for entry in store.glob(join(folder, f"data/*{_NUMBERED}")))
    splits = sorted({re.sub("-[0-9]{5}-of-[0-9]{5}.*", "", name) for name in names})
    return [(split, f"data/{split}-[0-9]*-of-*") for split in splits]


def _join_inside(folder: str, path: str) -> str:
    return "/".join([folder, *(part for part in path.split("/") if part not in ("", "."))])


def _classes(features: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Yield the column path and the class names of each `class_label` feature."""
    for feature in features if isinstance(features, list) and depth < 4 else ():
        if not isinstance(feature, dict):
            continue
        path = f"{prefix}{feature.get('name')}"
        for inner in map(feature.get, ("dtype", "sequence", "list", "large_list", "struct")):
            label = inner.get("class_label") if isinstance(inner, dict) else None
            names = label.get("names") if isinstance(label, dict) else None
            if isinstance(names, dict):  # by number, which may be written as text
                by_text = {str(number): name for number, name in names.items()}
                names = [by_text.get(str(number)) for number in range(len(names))]
            if isinstance(names, list) and all(isinstance(name, str | int) for name in names):
                yield path, list(map(str, names))
            yield from _classes(inner, f"{path}.", depth + 1)
