import ast

import pytest

from tests.support.run import ROOT

LAYERS = {"cli": 4, "pipeline": 3, "reading": 3, "inference": 3, "tables": 2, "records": 1, "storage": 1}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", [*LAYERS, "metadata"])
def test_imports_point_one_way(package):
    found = {
        tuple(name.split(".")[:2]) for path in (ROOT / "tfr" / package).glob("*.py") for name in imports(path)
    }
    others = {name[1] for name in found if name[0] == "tfr"} & LAYERS.keys() - {package}
    assert [other for other in others if LAYERS[other] >= LAYERS.get(package, 0)] == []
    assert package == "cli" or not {name[0] for name in found} & {"click", "rich"}
