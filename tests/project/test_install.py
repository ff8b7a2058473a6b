"""tfr works when installed away from its checkout. Its dependencies come from this environment."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.pages import blocks, run_console
from tests.support.run import ROOT, read_rows

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUILD_HOOK = ROOT / "tfr/native/build.py"  # is in no wheel
SOURCES = {path: ast.parse(path.read_text()) for path in (ROOT / "tfr").rglob("*.py") if path != BUILD_HOOK}
# Each is imported only on the versions of Python that have it.
BY_VERSION = ("compression.", "backports.")


def imported():
    """The full name of everything that the source imports from other packages."""
    names = set()
    for node in (node for tree in SOURCES.values() for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "import_extra":
            names |= {first.value} if isinstance(first := node.args[0], ast.Constant) else set()
    return {name for name in names if name.split(".")[0] not in {*sys.stdlib_module_names, "tfr"}}


def test_every_package_that_the_source_imports_is_declared_with_a_lower_bound():
    extras = [lines for name, lines in PROJECT["project"]["optional-dependencies"].items() if name != "dev"]
    declared = [
        Requirement(line) for lines in (PROJECT["project"]["dependencies"], *extras) for line in lines
    ]
    assert [requirement.name for requirement in declared if ">=" not in str(requirement.specifier)] == []
    # By their files, since several packages share the name `google`.
    names = {canonicalize_name(requirement.name) for requirement in declared} | {"tensorflow-cpu"}
    modules = {
        ".".join(file.parts).removesuffix(".py").removesuffix(".__init__")
        for package in metadata.distributions(path=[*sys.path, str(ROOT / ".venv/torch-2.13")])
        if canonicalize_name(package.name) in names
        for file in package.files
    }
    wanted = {name for name in imported() if not name.startswith(BY_VERSION)}
    assert "google.auth" in wanted
    assert {name for name in wanted if not {name, name.rpartition(".")[0]} & modules} == set()


def test_no_private_name_of_googles_libraries_is_used():
    assert [name for name in imported() if name.startswith("google.") and "._" in name] == []
    trees = (tree for path, tree in SOURCES.items() if path.parent.name == "gcs")
    attributes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    private = (ast.unparse(node) for node in attributes if node.attr[0] == "_" and node.attr[-1] != "_")
    assert [name for name in private if name.rpartition(".")[0] != "self"] == []


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def without_a_compiler():
    """An environment whose PATH has only the programs that pip asks for."""
    Path("bin").mkdir()
    for name in ("git", "uname"):
        Path("bin", name).symlink_to(shutil.which(name))
    return {name: value for name, value in os.environ.items() if name != "CC"} | {
        "PATH": os.path.abspath("bin")
    }


@pytest.mark.parametrize(
    ("way", "compiler"),
    [("wheel", "works"), ("git", "works"), ("path", "works"), ("wheel", "absent"), ("path", "fails")],
)
@pytest.mark.slow
def test_an_installed_copy_runs_the_readmes_first_job(way, compiler, monkeypatch):
    monkeypatch.delenv("TFR_NATIVE", raising=False)
    building = {"works": os.environ, "absent": without_a_compiler(), "fails": os.environ | {"CC": "false"}}[
        compiler
    ]
    # With the kernel that this checkout has built, which must not get into the copy.
    shutil.copytree(ROOT / "tfr", "clone/tfr", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "clone")
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if way == "wheel":
        run(*pip, "wheel", *offline, "./clone", "-w", "dist", env=building)
        [source] = Path("dist").glob("*.whl")
        assert ("-cp311-abi3-" if compiler == "works" else "-py3-none-any") in source.name
    elif way == "path":
        source = "./clone"
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
            run("git", *step, cwd="clone")
        source = f"git+{Path('clone').resolve().as_uri()}"
    run(*pip, "install", *offline, "--target", "site", str(source), env=building)
    shutil.rmtree("clone")

    # As after a plain install, no extra can be imported.
    for extra in ("tensorflow", "torch", "tokenizers", "huggingface_hub", "ray", "array_record", "boto3"):
        Path(f"site/{extra}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    site = Path("site").resolve()
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    for readme in ("README.md", "README.ko.md"):
        assert blocks(readme)[0].code.startswith("pip install . ")
    _, converting, reading, *_ = blocks("README.md")
    run_console(converting.code, programs=site / "bin", PYTHONPATH=str(site))
    Path("reading.txt").write_text(reading.code)
    run(sys.executable, "-m", "doctest", "reading.txt", **installed)
    shutil.rmtree("out")

    shutil.copytree(ROOT / "metadata_examples/data", "data")
    assert "/site/tfr/" in run(sys.executable, "-c", "import tfr; print(tfr.__file__)", **installed)
    run("site/bin/tfr", ROOT / "metadata_examples/korean.json", "--only-convert", **installed)
    run("site/bin/tfr", "inspect", "out", "--html", "report.html", **installed)
    assert read_rows(name="korean")[3]["premise"] == '"곧 도착해요." 민지가 말했다.'
    assert ("native" in run("site/bin/tfr", "--version", **installed)) == (compiler == "works")
