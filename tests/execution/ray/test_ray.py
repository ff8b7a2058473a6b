"""Runs the cases in ray_*.py, in a process that has no network but loopback. And life without Ray."""

import os
import subprocess
import sys

import pytest

from tests.support.cluster import cases_command
from tests.support.network import needs_loopback_only
from tests.support.processes import has_ended, kill_group
from tests.support.run import ROOT, metadata


@pytest.mark.xdist_group("ray")
@pytest.mark.timeout(900)
@pytest.mark.slow
def test_on_a_cluster(tmp_path):
    """To run or debug single cases: python -m tests.support.cluster -k NAME."""
    needs_loopback_only()
    command = cases_command("-q", "--tb=short", f"--basetemp={tmp_path / 'cases'}")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with open("log", "w") as log:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        has_ended(process, wait=True)
    finally:
        code = kill_group(process)  # whatever is left of the cluster
    assert code == 0, (tmp_path / "log").read_text()


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_nothing_imports_ray_unless_asked():
    metadata("a,1\n", shuffle=True)
    done = python(
        "import importlib, pkgutil, sys, tfr\n"
        "for module in pkgutil.walk_packages(tfr.__path__, 'tfr.'):\n"
        "    if module.name.startswith(('tfr.pipeline', 'tfr.execution', 'tfr.cli')):\n"
        "        importlib.import_module(module.name)\n"
        "tfr.convert('m.json', only_convert=True)\n"
        "print('tfr.execution.ray.cluster' in sys.modules, 'ray' in sys.modules)"
    )
    assert done.stdout == "True False\n", done.stderr


def test_without_the_extra_the_flag_says_what_to_install():
    metadata("a,1\n")
    done = python(
        "import sys; sys.modules['ray'] = None\n"
        "sys.argv = ['tfr', 'm.json', '--only-convert', '--ray', '127.0.0.1:1']\n"
        "from tfr.cli.main import run; run()"
    )
    assert done.returncode == 2
    assert done.stderr.startswith("Error: --ray needs ray")
    assert 'pip install ".[ray]"' in done.stderr
