"""The docs say what the product does. test_examples.py runs their code."""

import dataclasses
import json
import re

import jsonschema
import pytest

import tfr
from tests.support.pages import PAGES, blocks
from tests.support.run import ROOT
from tfr.cli.main import COMMANDS, main
from tfr.columns.types import TYPES
from tfr.dataset.manifest import Growth, Manifest
from tfr.metadata import model


def section(page, heading):
    """The text of a reference page below a `##` heading, with its subsections."""
    text = (ROOT / "docs/reference" / page).read_text()
    return text.partition(f"\n## {heading}")[2].partition("\n## ")[0]


def first_column(text):
    return set(re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|[^|]*", text, re.MULTILINE))))


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text())
    return [
        (((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor) for path, anchor in found
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_cli_page_lists_exactly_the_real_flags(command):
    options = main.get_command(None, command).params
    flags = {flag for option in options for flag in option.opts + option.secondary_opts if flag[0] == "-"}
    assert first_column(section("cli.md", f"`tfr {command}")) == flags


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
        assert first_column(section("metadata.md", heading)) == set(keys.__struct_encode_fields__)
    for word in (*TYPES, *(key for column in TYPES.values() for key in column.__struct_fields__)):
        assert f"`{word}`" in section("metadata.md", "`columns`")
    assert first_column(section("output.md", "Manifest")) == {
        *Manifest.__struct_fields__,
        *Growth.__struct_fields__,
        "nonce",
    }
    assert first_column(section("cli.md", "The result")) == {f.name for f in dataclasses.fields(tfr.Result)}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], target


def test_the_pages_that_the_source_names_exist():
    texts = (path.read_text() for folder in ("tfr", "tests") for path in (ROOT / folder).rglob("*.py"))
    named = {page for text in texts for page in re.findall(r"docs/[\w/]+\.md", text)}
    assert named
    assert named <= set(PAGES)


@pytest.mark.parametrize("readme", ["README.md", "README.ko.md"])
def test_every_page_is_listed_in_the_readme_or_the_reference(readme):
    listed = {target for page in (readme, "docs/reference/README.md") for target, _ in links(page)}
    assert [page for page in PAGES if page != readme and (ROOT / page).resolve() not in listed] == []


def test_both_readmes_have_the_same_code():
    english, korean = (
        [re.sub(" +#.*", "", block.code) for block in blocks(readme)]
        for readme in ("README.md", "README.ko.md")
    )
    assert english == korean


def test_the_tutorial_and_the_guides_are_short():
    pages = [ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")]
    assert sum(len(page.read_text().split()) for page in pages) < 8000


def test_the_schema_is_current():
    schema = json.loads((ROOT / "docs/metadata.schema.json").read_text())
    assert schema == json.loads(json.dumps(model.json_schema())), "run `make schema`"
    with pytest.raises(jsonschema.ValidationError, match="non-empty"):
        jsonschema.validate({"name": "x", "convert": {"to_path": "out"}, "columns": []}, schema)
