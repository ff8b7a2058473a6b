"""The package keeps the shape that docs/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.support.run import ROOT
from tfr.columns.types import TYPES
from tfr.storage.urls import SCHEMES

# From the bottom up. A package imports only from earlier lines.
LAYERS = [
    ["native"],
    [""],  # the top-level modules
    ["storage", "records"],
    ["columns"],
    ["trainers"],
    ["metadata", "execution"],
    ["dataset"],
    ["inputs", "readers"],
    ["stages", "inference", "reports"],
    ["pipeline"],
    ["cli"],
]
RANKS = {package: rank for rank, packages in enumerate(LAYERS, 1) for package in packages}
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
    return package if (ROOT / "tfr" / package).is_dir() else ""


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


def test_only_storage_and_the_command_line_name_a_url_scheme():
    others = ("https://json-schema.org/", "https://git-lfs")  # texts in files, which nothing fetches
    named = re.compile(rf"\b({'|'.join(SCHEMES)}):/|[\"']({'|'.join(SCHEMES)}):?[\"']")
    for module in (module for module in INNER if package_of(module) not in ("storage", "cli")):
        source = re.sub("|".join(others), "", ast.unparse(MODULES[module]))
        assert not named.search(source), module
        assert not [name for name in imports(module) if re.match(r"tfr\.storage\.(gcs|s3|hub|web)", name)]


def test_only_columns_and_inference_name_a_type():
    """Words such as `bytes` and `file` have other meanings too, so this looks for how a type is asked for."""
    unmistakable = TYPES.keys() - {"bytes", "bool", "file", "image", "tokens", "category", "json", "float64"}
    for module in (module for module in INNER if package_of(module) not in ("columns", "inference")):
        for node in ast.walk(MODULES[module]):
            assert not (isinstance(node, ast.Constant) and node.value in unmistakable), module
            if isinstance(node, ast.Compare):
                words = {child.value for child in ast.walk(node) if isinstance(child, ast.Constant)}
                assert not (
                    re.search(r"type\b", ast.unparse(node)) and words & TYPES.keys() - {"bytes", "float64"}
                ), module
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
                asked = {child.id for child in ast.walk(node.args[1]) if isinstance(child, ast.Name)}
                assert not asked & {kind.__name__ for kind in TYPES.values()} - {"File"}, module
