"""tfr works when installed away from its checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.run import ROOT, read_rows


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
def test_an_installed_copy_converts_an_example(way, compiler, monkeypatch):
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

    shutil.copytree(ROOT / "metadata_examples/data", "data")
    installed = {"env": os.environ | {"PYTHONPATH": str(Path("site").resolve())}}
    assert "/site/tfr/" in run(sys.executable, "-c", "import tfr; print(tfr.__file__)", **installed)
    run("site/bin/tfr", ROOT / "metadata_examples/korean.json", "--only-convert", **installed)
    run("site/bin/tfr", "inspect", "out", "--html", "report.html", **installed)
    assert read_rows(name="korean")[3]["premise"] == '"곧 도착해요." 민지가 말했다.'
    assert ("native" in run("site/bin/tfr", "--version", **installed)) == (compiler == "works")
