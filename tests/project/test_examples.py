"""The examples run: the docs' code blocks, the public docstrings, and metadata_examples/."""

import inspect
import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import jsonschema
import pytest

import tfr
from tests.support.cloud import S3
from tests.support.offline import TORCH, needs_torch, run_offline
from tests.support.pages import (
    BUCKET,
    PAGES,
    block_with,
    blocks,
    copy_examples,
    run_doctest,
    run_page,
    run_sh,
    shell,
)
from tests.support.run import ROOT, metadata, read_rows
from tfr.metadata import model

EXAMPLES = sorted(path.stem for path in (ROOT / "metadata_examples").glob("*.json"))
FUNCTIONS = [name for name in tfr.__all__ if name.islower()]
NIGHTLY, STORES = "docs/guides/nightly.md", "docs/reference/stores.md"
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")


def plain_code(page):
    """The code that `run_page` runs."""
    return "".join(block.code for block in blocks(page) if not block.mark and block.language != "text")


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[needs_jq] * (page == NIGHTLY)) for page in PAGES if plain_code(page)]
)
@pytest.mark.slow
def test_a_pages_blocks_run_and_print_what_it_shows(page, request, monkeypatch):
    if not page.startswith("README"):  # those need no clone
        copy_examples()
    if BUCKET not in plain_code(page):
        run_page(page)
        return
    cloud = request.getfixturevalue("cloud")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "test")
    if f"{BUCKET}/raw/" in plain_code(page):
        cloud.put("raw/2025/rides.csv", Path("data/rides.csv").read_bytes())
    run_page(page, cloud.url)
    assert cloud.proxy.requests("upload", name="manifest")


def test_each_other_block_has_a_test_or_a_reason():
    not_run = []
    for page in PAGES:
        assert (ROOT / page).read_text().count("```") == 2 * len(blocks(page)), page
        for mark, language, code in blocks(page):
            if mark.startswith("run by "):
                assert page in (ROOT / mark.removeprefix("run by ")).read_text(), (page, mark)
            elif mark and not mark.startswith("file: "):
                not_run.append(mark.removeprefix("not run: "))
                compile(code, page, "exec") if language == "python" else run_sh(f"set -n\n{code}")
    assert sorted(not_run) == ["needs a TPU", "needs several machines", *["starts the tests"] * 2]


@pytest.mark.parametrize("readme", ["README.md", "README.ko.md"])
@pytest.mark.slow
def test_the_readmes_set_up_commands_run(readme):
    """In a copy whose set-up is done. `make test` is what is running."""
    copy_examples("metadata_examples")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path(".venv").mkdir()
    Path(".venv/bin").symlink_to(Path(sys.executable).parent)
    Path(".venv/.installed").touch()
    example, test = block_with(readme, "make example").splitlines()
    run_sh(example, MAKEFLAGS="")
    assert Path("metadata_examples/out/reviews.manifest.json").exists()
    assert test.partition("#")[0].strip() in (ROOT / ".ci/run").read_text().splitlines()


@needs_jq
def test_the_nightly_job_publishes_no_day_that_has_drifted(cloud):
    steps = re.findall(r"run: \|\n((?: {10}.*\n)+)", block_with(NIGHTLY, "runs-on"))
    Path("metadata.json").write_text(Path(metadata(None, "price:float")).read_text())
    cloud.put("days/1.csv", "".join(f"{n / 7}\n" for n in range(200)))
    tfr.convert(
        "metadata.json", from_path=f"{cloud.url}/days", destination=cloud.url, append=True, to_path="o"
    )
    cloud.put("days/2.csv", "".join(f"{n}00\n" for n in range(200)))
    variables = {"DATASET": cloud.url, "GITHUB_OUTPUT": "output"}
    append, verify = (step.replace(BUCKET, cloud.url) for step in steps)
    assert shell(append, **variables).returncode == 1
    assert "days/2.csv, so nothing was added" in json.loads(Path("result.json").read_text())["error"]
    assert tfr.verify(cloud.url).rows == 200
    cloud.put("days/2.csv", "".join(f"{n / 7}\n" for n in reversed(range(200))))
    run_sh(append + verify, **variables)
    assert (Path("output").read_text(), tfr.verify(cloud.url).rows) == ("status=written\n", 400)


@pytest.mark.slow
def test_the_examples_for_the_hub_run(hub):
    orders = (ROOT / "metadata_examples/data/orders.parquet").read_bytes()
    configs = [{"config_name": name, "data_files": f"{name}.parquet"} for name in ("mrpc", "cola")]
    card = f"---\nconfigs: {json.dumps(configs)}\n---\n"
    hub.commit({"train.parquet": orders}, "stanfordnlp/imdb")
    hub.commit({"mrpc.parquet": orders, "cola.parquet": orders, "README.md": card}, "nyu-mll/glue")
    hub.commit({"data/train-0.parquet": orders}, "OWNER/NAME", "v2")
    run_sh(block_with(STORES, "tfr hf://"))
    assert [tfr.verify(folder).rows for folder in Path("out").iterdir()] == [40] * 3


@pytest.mark.parametrize("cloud", [S3], indirect=True)
def test_the_example_for_s3_runs(cloud):
    cloud.put("days/1.parquet", (ROOT / "metadata_examples/data/orders.parquet").read_bytes())
    run_sh(re.sub(r"s3://my-\w+", cloud.url, block_with(STORES, "s3://my-")))
    assert tfr.verify(f"{cloud.url}/clicks").rows == 40


@pytest.mark.slow
def test_the_example_for_https_runs(site):
    site.put("train.csv", "x\n1\n2\n")
    site.put("test.csv", "x\n3\n")
    run_sh(block_with(STORES, "https://example.com").replace("https://example.com", site.url))
    assert len(tfr.read_dataframe("out", split="train")) == 2


@pytest.mark.parametrize("name", [None, *(name for name in FUNCTIONS if name != "torch_dataset")])
@pytest.mark.slow
def test_a_public_docstring_has_an_example_that_runs(name):
    run_doctest(inspect.getdoc(getattr(tfr, name) if name else tfr), {"tfr": tfr})


@needs_torch
@pytest.mark.slow
def test_the_docstring_of_torch_dataset_has_one_too():
    script = """
        import doctest, inspect, tfr
        text = inspect.getdoc(tfr.torch_dataset)
        example = doctest.DocTestParser().get_doctest(text, {"tfr": tfr}, "torch_dataset", None, 0)
        result = tuple(doctest.DocTestRunner().run(example))
    """
    failed, attempted = run_offline(TORCH + textwrap.dedent(script))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.slow
def test_an_example_fits_the_schema_and_converts(name):
    copy_examples("examples")
    jsonschema.validate(json.loads(Path(f"examples/{name}.json").read_text()), model.json_schema())
    result = tfr.convert(f"examples/{name}.json", only_convert=True, max_error=0)
    assert len(read_rows("examples/out", name)) == result.rows > 0
