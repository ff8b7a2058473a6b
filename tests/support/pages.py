"""Read the code blocks of the docs, and run them as a reader would.

| Language | What the tests do |
|---|---|
| `sh` | Run it with bash |
| `console` | Run each `$` command, and compare its output. `...` matches any text. |
| `python`, `pycon` | Run it with the names of the page's earlier blocks. `pycon` is a doctest. |
| `text` | Nothing: it is not code |

A comment on the line above a block changes that:

- `<!-- file: NAME -->` saves the block as a file.
- `<!-- run by tests/PATH.py -->` leaves it to a test that needs more set-up.
- `<!-- not run: REASON -->` is for a block that no test can run.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.run import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BUCKET = "gs://my-bucket"
_BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_SIZE = re.compile(r"[\d.]+ k?B\b")  # depends on the version of the compressor


class Block(NamedTuple):
    mark: str
    language: str
    code: str


def blocks(page):
    return [Block(*parts) for parts in _BLOCK.findall((ROOT / page).read_text())]


def block_with(page, text):
    """The code of the page's only block that contains this text."""
    [code] = [block.code for block in blocks(page) if text in block.code]
    return code


def copy_examples(folder="."):
    """Copy metadata_examples/, where the docs' examples run. By default the copy is the working directory."""
    shutil.copytree(
        ROOT / "metadata_examples", folder, ignore=shutil.ignore_patterns("out"), dirs_exist_ok=True
    )


def shell(script, programs=Path(sys.executable).parent, **variables):
    """Run a script with the `tfr` in `programs`. Its two output streams are merged, as in a terminal."""
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"} | variables
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-ec", script], env=environment, text=True, **streams)


def run_sh(script, **options):
    done = shell(script, **options)
    assert done.returncode == 0, (script, done.stdout)


def run_console(transcript, **options):
    for command, shown in _COMMAND.findall(transcript):
        done = shell(command, **options)
        expected, printed = _SIZE.sub("SIZE", shown), _SIZE.sub("SIZE", done.stdout)
        is_equal = doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS)
        assert is_equal, f"$ {command}\n{done.stdout}\nThe page shows:\n{shown}"
        assert (done.returncode != 0) == ("Error: " in shown), command


def run_doctest(text, names):
    example, report = doctest.DocTestParser().get_doctest(text, names, "the example", None, 0), []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(
        example, out=report.append, clear_globs=False
    )
    assert result.attempted
    assert not result.failed, "".join(report)
    names |= example.globs


def run_page(page, bucket=BUCKET):
    """Run the page's blocks from top to bottom, with `bucket` in place of the docs' bucket."""
    names = {}
    for mark, language, code in blocks(page):
        code = code.replace(BUCKET, bucket)
        if mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(code)
        elif mark or language == "text":
            continue
        elif language == "python":
            exec(code, names)
        elif language == "pycon":
            run_doctest(code, names)
        else:
            {"sh": run_sh, "console": run_console}[language](code)
