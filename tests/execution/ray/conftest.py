import pytest

from tests.support.cluster import local_cluster


@pytest.fixture(scope="session")
def started_cluster(emulator_port):
    with local_cluster(emulator_port) as cluster:
        yield cluster


@pytest.fixture
def cluster(started_cluster):
    for node in started_cluster.nodes:
        node.proxy.log.clear()
    yield started_cluster
    for node in started_cluster.nodes:
        node.proxy.heal()
        node.proxy.before = node.proxy.after = None
