"""What is wrong with a cluster is said before any work starts."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, metadata

# Every process finds its own working directory there, as every node finds its own disk.
OWN_DISK = "/proc/self/cwd"
own_disks = pytest.mark.skipif(not os.path.isdir(OWN_DISK), reason="needs /proc")


def node_error(cluster, **options):
    events = []
    with pytest.raises(tfr.TfrError, match=r"^The Ray node 127\.0\.0\.1 ") as failure:
        tfr.convert("m.json", ray=cluster.address, on_event=events.append, **options)
    assert events == []  # not even the scan began
    return str(failure.value)


@contextmanager
def node_with_tfr(cluster, source):
    os.mkdir("packages")
    Path("packages/tfr.py").write_text(source)
    node = cluster.add({"PYTHONPATH": os.path.abspath("packages")})
    try:
        yield node
    finally:
        cluster.kill(node)
        cluster.settle()


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("raise ModuleNotFoundError(\"No module named 'tfr'\")", "can't import tfr (No module named 'tfr')"),
        ("__version__ = '0.0.1'", "has tfr 0.0.1"),
    ],
    ids=["none", "another version"],
)
def test_a_node_with_the_wrong_tfr(cluster, source, problem):
    metadata("a,1\n")
    with node_with_tfr(cluster, source) as node:
        message = node_error(cluster, only_convert=True)
    assert f"({node.id[:8]}) {problem}. Install tfr {tfr.__version__} on every node" in message


@own_disks
def test_input_that_only_the_driver_sees(cluster):
    metadata("a,1\n", from_path=f"{OWN_DISK}/input.csv")
    assert f"can't see {OWN_DISK}/input.csv. Put the input in" in node_error(cluster, only_convert=True)


@own_disks
def test_folders_that_the_nodes_do_not_share(cluster):
    metadata("a,1\n", to_path=f"{OWN_DISK}/out")
    assert "Put to_path on a disk that all nodes mount" in node_error(cluster, only_convert=True)
    metadata(shuffle=True)
    message = node_error(cluster, only_convert=True, temp_dir=f"{OWN_DISK}/temp")
    assert f"doesn't share {OWN_DISK}/temp with this machine. Set --temp-dir" in message


def test_a_bucket_that_one_node_may_not_use(cluster, cloud):
    cloud.put("a.csv", "a,1\n")
    node = cluster.nodes[1]
    node.proxy.forbidden.add(cloud.bucket)
    metadata(from_path=f"{cloud.url}/a.csv")
    message = node_error(cluster, only_convert=True)
    assert f"({node.id[:8]}) can't read the input. Can't read {cloud.url}/a.csv: HTTP 403" in message
    assert "Each node uses its own" in message


def test_a_node_that_may_only_read(cluster, cloud, monkeypatch):
    node = cluster.nodes[1]
    monkeypatch.setattr(node.proxy, "read_only", True)
    metadata("a,1\n")
    message = node_error(cluster, destination=f"{cloud.url}/out")
    assert f"({node.id[:8]}) can't write to {cloud.url}/out" in message
    assert "HTTP 403" in message
    assert cloud.objects() == {}


def test_a_cluster_without_cores_is_named(cluster, monkeypatch, caplog):
    monkeypatch.setattr("ray.cluster_resources", dict)
    assert tfr.convert(metadata("a,1\n"), ray=cluster.address, only_convert=True).rows == 1
    assert "has no CPUs yet" in caplog.text


def test_a_cluster_without_cores_is_named_to_the_listener(cluster, monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", dict)
    events = []
    tfr.convert(metadata("a,1\n"), ray=cluster.address, only_convert=True, on_event=events.append)
    notes = [event for event in events if isinstance(event, tfr.Note)]
    assert [note.level for note in notes if "has no CPUs yet" in note.text] == ["warning"]


def test_a_wrong_address(cloud):
    metadata("a,1\n")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        reasons = {
            f"127.0.0.1:{unused.getsockname()[1]}": "Connection refused",
            cloud.proxy.url.removeprefix("http://"): "another service answers there",
            "127.0.0.1": "Invalid address format",
        }
        for address, reason in reasons.items():
            message = cli("m.json", "--only-convert", "--ray", address, code=1).stderr
            assert message.startswith(f"Error: Can't connect to a Ray cluster at {address}: {reason}")
    assert not os.path.exists("out")
