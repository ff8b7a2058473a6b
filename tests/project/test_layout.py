"""The package keeps the shape that docs/architecture.md describes."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.support.run import ROOT

# From the bottom up. A package imports only from earlier lines.
LAYERS = [
    ["native"],
    [""],  # the top-level modules
    ["metadata"],
    ["storage", "records", "values"],
    ["execution"],
    ["output"],
    ["reading"],
    ["inputs"],
    ["shuffle", "inference"],
    ["counting"],
    ["pipeline"],
    ["cli"],
]
RANKS = {package: rank for rank, packages in enumerate(LAYERS, 1) for package in packages}
EVENTS = "tfr.pipeline.result"  # public at this path, and used by every layer
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "tfr").rglob("*.py")
}


def imports(module):
    """All that a module imports, also inside functions."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def package_of(module):
    package = f"{module}.".split(".")[1]
    return package if module != EVENTS and (ROOT / "tfr" / package).is_dir() else ""


INNER = sorted(MODULES.keys() - {"tfr", "tfr.__main__"})


@pytest.mark.parametrize("package", ["", *sorted({package_of(module) for module in INNER} - {""})])
def test_imports_point_one_way(package):
    rank = RANKS[package]
    for module in (module for module in INNER if package_of(module) == package):
        others = {package_of(name) for name in imports(module) if name in INNER} - {package}
        assert [other for other in others if RANKS[other] >= rank] == [], module
        assert package == "cli" or not {name.split(".")[0] for name in imports(module)} & {"click", "rich"}


def test_no_modules_import_each_other():
    graph = {module: set(imports(module)) & set(INNER) for module in INNER}
    assert sorted(TopologicalSorter(graph).static_order()) == INNER


def test_no_folder_has_more_than_15_modules():
    assert Counter(path.parent for path in (ROOT / "tfr").rglob("*.py")).most_common(1)[0][1] <= 15


def test_no_two_classes_share_a_public_name():
    nodes = (node for tree in MODULES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_")
    assert [name for name, count in names.items() if count > 1] == []
