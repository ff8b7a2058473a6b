"""The docs say what the product does."""

import dataclasses
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import tfr
from tests.support.run import ROOT, cli, metadata, read_rows
from tfr.cli.main import COMMANDS, main
from tfr.columns.types import TYPES
from tfr.dataset.manifest import Growth, Manifest
from tfr.metadata import model

EXAMPLES = sorted(path.stem for path in (ROOT / "metadata_examples").glob("*.json"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def section(page, heading):
    return (ROOT / "docs" / page).read_text().partition(heading)[2].partition("\n#")[0]


def first_column(text):
    return set(re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|[^|]*", text, re.MULTILINE))))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_cli_page_lists_exactly_the_real_flags(command):
    options = main.get_command(None, command).params
    flags = {flag for option in options for flag in option.opts + option.secondary_opts if flag[0] == "-"}
    assert first_column(section("cli.md", f"## `tfr {command}")) == flags


def test_the_library_takes_every_flag():
    flags = {option.name for option in main.get_command(None, "convert").params}
    assert flags - {"metadata", "as_json", "quiet", "verbose"} == model.Options.__annotations__.keys() - {
        "on_event"
    }


def test_all_keys_are_documented():
    for heading, keys in [
        ("`convert`", model.Convert),
        ("`splits`", model.Splits),
        ("`upload`", model.Upload),
    ]:
        assert first_column(section("metadata.md", f"## {heading}")) == set(keys.__struct_encode_fields__)
    for word in (*TYPES, *(key for own in TYPES.values() for key in own.__struct_fields__)):
        assert f"`{word}`" in section("metadata.md", "## `columns`")
    assert first_column(section("output.md", "## Manifest")) == {
        *Manifest.__struct_fields__,
        *Growth.__struct_fields__,
        "nonce",
    }
    assert first_column(section("cli.md", "### The result")) == {
        f.name for f in dataclasses.fields(tfr.Result)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], path


def test_both_readmes_list_every_page():
    for readme in ("README.md", "README.ko.md"):
        text = (ROOT / readme).read_text()
        assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in text] == []


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_the_nightly_job_publishes_no_day_that_has_drifted(cloud):
    steps = re.findall(r"run: \|\n((?: {10}.*\n)+)", (ROOT / "docs/ci.md").read_text())
    Path("metadata.json").write_text(Path(metadata(None, "price:float")).read_text())
    cloud.put("days/1.csv", "".join(f"{n / 7}\n" for n in range(200)))
    tfr.convert(
        "metadata.json", from_path=f"{cloud.url}/days", destination=cloud.url, append=True, to_path="o"
    )
    cloud.put("days/2.csv", "".join(f"{n}00\n" for n in range(200)))
    variables = {"DATASET": cloud.url, "GITHUB_OUTPUT": "output"}
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    scripts = (step.replace("gs://my-bucket", cloud.url) for step in steps)
    append, verify = (["bash", "-ec", own] for own in scripts)
    assert subprocess.run(append, env=os.environ | variables).returncode == 1
    assert "days/2.csv, so nothing was added" in json.loads(Path("result.json").read_text())["error"]
    assert tfr.verify(cloud.url).rows == 200
    cloud.put("days/2.csv", "".join(f"{n / 7}\n" for n in reversed(range(200))))
    assert [subprocess.run(step, env=os.environ | variables).returncode for step in (append, verify)] == [
        0,
        0,
    ]
    assert (Path("output").read_text(), tfr.verify(cloud.url).rows) == ("status=written\n", 400)


def test_the_schema_is_current():
    schema = json.loads((ROOT / "docs/metadata.schema.json").read_text())
    assert schema == json.loads(json.dumps(model.json_schema())), "run `make schema`"
    with pytest.raises(jsonschema.ValidationError, match="non-empty"):
        jsonschema.validate({"name": "x", "convert": {"to_path": "out"}, "columns": []}, schema)


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.slow
def test_an_example_fits_the_schema_and_converts(name):
    shutil.copytree(ROOT / "metadata_examples", "examples", ignore=shutil.ignore_patterns("out"))
    jsonschema.validate(json.loads(Path(f"examples/{name}.json").read_text()), model.json_schema())
    result = tfr.convert(f"examples/{name}.json", only_convert=True, max_error=0)
    assert len(read_rows("examples/out", name)) == result.rows > 0


@pytest.mark.parametrize("readme", ["README.md", "README.ko.md"])
def test_the_readmes_commands_run(readme, cloud):
    """In a copy whose set-up is done. `make test` is what is running, and test_install.py covers pip."""
    shutil.copytree(ROOT / "metadata_examples", "metadata_examples", ignore=shutil.ignore_patterns("out"))
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path(".venv").mkdir()
    Path(".venv/bin").symlink_to(Path(sys.executable).parent)
    Path(".venv/.installed").touch()
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / readme).read_text(), re.DOTALL)
    commands = [line.partition("#")[0].strip() for block in blocks for line in block.splitlines()]
    assert {"make example", "make test"} < set(commands)
    assert re.match(r"tfr \S+ -o out", commands[1])
    assert "make test" in (ROOT / ".ci/run").read_text()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MAKEFLAGS": "",
    }
    environment["GOOGLE_CLOUD_PROJECT"] = "test"
    for command in commands:
        if not command.startswith(("make test", "make quick", "pip install")):
            done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, (command, done.stderr)
    assert Path("metadata_examples/out/reviews.manifest.json").exists()
    assert cloud.proxy.requests("upload", name="manifest")


@pytest.mark.slow
def test_the_recipes_run():
    shutil.copytree(ROOT / "metadata_examples", "metadata_examples", ignore=shutil.ignore_patterns("out"))
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            words = shlex.split(code.replace("\\\n", ""))[1:]
            cli(*words, *(["--max-error", 0] if "-o" in words else []))
    assert tfr.vocabulary("out/later", "user") == names["users"]
    assert names["classes"].numpy().sum() == 2
