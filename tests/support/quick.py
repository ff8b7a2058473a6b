"""`pytest --quick` leaves out the tests that need a server, a cluster or TensorFlow, or are marked `slow`."""

import re
import sys
from inspect import getsource

import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=__doc__)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs the hub, a cluster, another environment, or many seconds")
    if config.getoption("quick"):
        sys.meta_path.insert(0, _NoTensorFlow())


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = filter(_is_quick, items)


def _is_quick(item):
    # A test that calls one of these would do all its work, and be skipped only at the end.
    judged = re.search(r"(?<![\w.])(convert|read_rows|read_shards|read_records)\(", getsource(item.function))
    return not (judged or item.get_closest_marker("slow") or {"cloud", "s3"} & {*item.fixturenames})


class _NoTensorFlow:
    """Most tests import it only when they have shards for it to judge."""

    def find_spec(self, name, *_):
        if name == "tensorflow":
            pytest.skip("needs TensorFlow", allow_module_level=True)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Forget a module that stopped at its import of TensorFlow, so that those which import it stop too."""
    report = yield
    for name, module in list(sys.modules.items()) if report.skipped else ():
        if getattr(module, "__file__", None) == str(collector.path):
            del sys.modules[name]
    return report
