import pytest

from tests.support.cluster import local_cluster
from tests.support.hub import standing_in
from tests.support.s3 import S3Bucket, S3Proxy
from tests.support.web import Site


@pytest.fixture(scope="session")
def started_cluster(emulator_port, s3_port, authority, tmp_path_factory):
    """The nodes get their environment as they start, so the other stores serve all tests."""
    with (
        pytest.MonkeyPatch.context() as patch,
        S3Proxy(s3_port) as proxy,
        Site(authority[1]) as site,
        standing_in(patch, tmp_path_factory.mktemp("hub")) as hub,
    ):
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        patch.setenv("REQUESTS_CA_BUNDLE", authority[0])
        patch.delenv("https_proxy")  # Ray would use it, and this process has no other network
        with local_cluster(emulator_port) as cluster:
            cluster.stores = {"s3": S3Bucket(proxy), "site": site, "hub": hub}
            yield cluster


@pytest.fixture
def cluster(started_cluster):
    for node in started_cluster.nodes:
        node.proxy.log.clear()
    yield started_cluster
    for node in started_cluster.nodes:
        node.proxy.heal()
        node.proxy.before = node.proxy.after = None
