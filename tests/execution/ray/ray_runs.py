"""Whole runs on two nodes. This process is connected to Ray already, and a `tfr` command is not."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import ray

import tfr
from tests.dataset.faulty import faulty_reader
from tests.support.cluster import until
from tests.support.corpus import BAD, ROWS, dataset, in_bucket, local_run, on_disk, uploaded
from tests.support.days import GROUPED, append, daily, day, good_ids, ids
from tests.support.job import remote
from tests.support.pages import BUCKET, block_with, run_sh
from tests.support.photos import photo
from tests.support.prepared import KINDS, prepared_job
from tests.support.remote import remote_of
from tests.support.run import TFR, cli, metadata, rejects, snapshot
from tests.support.tables import write_table
from tfr.events import Advanced, Began
from tfr.execution.ray.cluster import Cluster

FRACTIONS = {"splits": {"fractions": {"train": 0.8, "test": 0.2}}}
JOBS = {
    "plain": {},
    "shuffle": {"shuffle": True},
    "splits": {"top": FRACTIONS},
    "both": {"shuffle": True, "top": FRACTIONS, "shard_size": "100kB"},
    "extras": {"compression_type": "NONE", "index": True, "tfds": True},
    "arrayrecord": {"format": "arrayrecord", "shuffle": True, "top": FRACTIONS},
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


def to_bucket(cluster, cloud, **options):
    return tfr.convert("m.json", ray=cluster.address, destination=f"{cloud.url}/out", **options)


def node_requests(cluster, *kinds, name=""):
    return [request for node in cluster.nodes for request in node.proxy.requests(*kinds, name=name)]


def moved(proxy):
    """The objects that were read or written. A check of write access is refused, and writes none."""
    requests = proxy.requests("download", "upload", "start", "chunk")
    return [r.name for r in requests if not (r.name.endswith(".probe") and r.status == 412)]


def wait_for_each_other(cluster, name):
    """Hold uploads until every node has begun one, so that a slow node isn't left without work."""

    def hold(request):
        if request.kind == "upload" and name in request.name:
            until(lambda: all(node.proxy.requests("upload", name=name) for node in nodes))

    nodes = list(cluster.nodes)
    for node in nodes:
        node.proxy.before = hold


def test_the_command_in_the_guide(cluster, cloud):
    cloud.create()
    Path("metadata.json").write_text(Path(metadata("a,1\nb,2\n")).read_text())
    command = block_with("docs/guides/clusters.md", "--ray auto").replace(BUCKET, cloud.url)
    run_sh(command, RAY_ADDRESS=cluster.address)
    assert tfr.verify(f"{cloud.url}/corpus").rows == 2
    assert node_requests(cluster, "upload", name=".tfrecord-")


@each_job
def test_folder_to_folder(cluster, job):
    wanted = local_run(on_disk(), **job)
    earlier = cluster.all_tasks()
    result = tfr.convert("m.json", ray=cluster.address, only_convert=True)
    assert (result.status, result.rows, result.rejected) == ("written", ROWS - BAD, BAD)
    assert dataset() == wanted  # and so no spill file or probe is left
    assert [reject["line"] for reject in rejects()] == [15] * BAD
    nodes = {task.node for task in cluster.all_tasks() - earlier if task.name == "tfr.write_shards"}
    assert nodes == {node.id for node in cluster.nodes}
    assert ray.is_initialized()  # the caller's connection is the caller's to close


@each_job
def test_bucket_to_bucket(cluster, cloud, job):
    wanted = local_run(in_bucket(cloud), **job)
    cloud.proxy.log.clear()
    wait_for_each_other(cluster, "record-")
    result = to_bucket(cluster, cloud)
    assert uploaded(cloud) == wanted  # and so no spill object is left
    assert result.uploaded == result.shards
    assert all(node.proxy.requests("upload", name="record-") for node in cluster.nodes)
    assert bool(node_requests(cluster, "upload", name=".spill")) == bool(job.keys() & {"shuffle", "top"})

    # No data through the driver: it moves only JSON, and keeps only the rejects.
    assert {os.path.splitext(name)[1] for name in moved(cloud.proxy)} == {".json", ".jsonl"}
    assert list(snapshot()) == ["data.rejects.jsonl"]


@pytest.mark.parametrize("kind", ["parquet", "jsonl", "arrow", "tfrecord"])
@pytest.mark.parametrize("job", ["plain", "both"])
def test_typed_input_from_a_bucket(cluster, cloud, kind, job):
    table = pa.table(
        {"t": [f"{n:0100}" for n in range(ROWS)], "y": [str(n) if n % 2000 else "x" for n in range(ROWS)]}
    )
    cloud.put(f"in/part.{kind}", Path(write_table("part", kind, table, 1000)).read_bytes())
    wanted = local_run(f"{cloud.url}/in", **JOBS[job])
    wait_for_each_other(cluster, ".tfrecord-")
    assert to_bucket(cluster, cloud).rejected == BAD
    assert uploaded(cloud) == wanted
    assert [reject["line"] for reject in rejects()] == [1, 2001, 4001]
    assert all(node.proxy.requests("upload", name=".tfrecord-") for node in cluster.nodes)


@pytest.mark.parametrize("store", ["s3", "hub", "site", "site with no ranges"])
def test_input_from_other_stores(cluster, store):
    service = cluster.stores[store.split()[0]]
    service.ranges, source = store == "site", remote_of(service)
    heavy = [os.urandom(1000) for _ in range(ROWS)]
    table = pa.table({"t": [f"{n:0100}" for n in range(ROWS)], "y": range(ROWS), "heavy": heavy})
    content = Path(write_table("part", "parquet", table, 1000)).read_bytes()
    wanted = local_run(source.put("part.parquet", content) + "?sig=x" * ("site" in store), shuffle=True)
    earlier = cluster.all_tasks()
    source.service.log.clear()
    tfr.convert("m.json", ray=cluster.address, only_convert=True)
    assert dataset() == wanted
    assert {task.node for task in cluster.all_tasks() - earlier} == {node.id for node in cluster.nodes}
    assert (source.downloaded() < len(content) / 4) == ("no ranges" not in store)


def test_s3_to_s3(cluster):
    s3 = cluster.stores["s3"]
    wanted = local_run(in_bucket(s3), **JOBS["both"])
    s3.proxy.log.clear()
    result = to_bucket(cluster, s3)
    assert (remote(s3, "out/"), result.uploaded) == (wanted, result.shards)  # and so no spill object is left
    assert s3.proxy.requests("upload", name=".spill")
    assert list(snapshot()) == ["data.rejects.jsonl"]


def test_a_node_with_no_token_for_a_gated_dataset_is_named(cluster, monkeypatch):
    hub = cluster.stores["hub"]
    monkeypatch.setattr(hub, "gated", True)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    path = metadata(from_path=remote_of(hub).put("a.csv", "a,1\n"))
    with pytest.raises(tfr.TfrError, match=r"can't read the input.*gated.*its own credentials"):
        tfr.convert(path, ray=cluster.address, only_convert=True)


def test_dicts_are_spooled_where_all_nodes_read_them(cluster):
    rows = [{"y": n} for n in range(ROWS)]
    tfr.write(rows, "local", batch_size=500)
    tfr.write(rows, "out", batch_size=500, ray=cluster.address)
    assert dataset() == dataset("local")


@pytest.mark.parametrize(("rule", "value"), [("managed_key", True), ("lock", "retention")])
def test_a_shuffle_under_a_buckets_rule(cluster, cloud, monkeypatch, rule, value):
    wanted = local_run(in_bucket(cloud), shuffle=True)
    for proxy in (cloud.proxy, *(node.proxy for node in cluster.nodes)):
        monkeypatch.setattr(proxy, rule, value)
    result = to_bucket(cluster, cloud)
    assert result.status == "written"
    assert {path: content for path, content in uploaded(cloud).items() if path[0] != "."} == wanted
    assert sum("Scratch files stay" in note for note in result.notes) == (rule == "lock")
    assert to_bucket(cluster, cloud).status == "unchanged"


@pytest.mark.parametrize(
    ("stage", "name"), [("scan", ".csv"), ("convert", ".csv"), ("shuffle", ".csv"), ("convert", ".spill")]
)
def test_a_damaged_download_fails_the_run(cluster, cloud, stage, name):
    wanted = local_run(in_bucket(cloud), shuffle=stage == "shuffle" or name == ".spill")

    def damage(event):
        if isinstance(event, Began) and event.stage == stage:
            for node in cluster.nodes:
                node.proxy.fail("corrupt_reply", kind="download", name=name)

    with pytest.raises(tfr.StorageError, match="was damaged on the way"):
        to_bucket(cluster, cloud, on_event=damage)
    for node in cluster.nodes:
        node.proxy.heal()
        node.proxy.hang_up()
    assert "data.manifest.json" not in uploaded(cloud)
    assert to_bucket(cluster, cloud).status == "written"
    assert uploaded(cloud) == wanted


def test_force_corrects_the_bucket_and_leaves_no_wrong_local_dataset(cluster, cloud):
    wanted = local_run(on_disk())
    with faulty_reader():
        tfr.convert("m.json", destination=f"{cloud.url}/out", max_pool_size=1)
    assert to_bucket(cluster, cloud).status == "unchanged"
    assert uploaded(cloud) != wanted
    assert to_bucket(cluster, cloud, force=True).status == "written"
    assert (uploaded(cloud), list(snapshot()), len(rejects())) == (wanted, ["data.rejects.jsonl"], BAD)
    assert to_bucket(cluster, cloud).status == "unchanged"


def test_results_that_reach_the_driver_are_small(cluster, monkeypatch):
    sizes, run = [], Cluster.run

    def measured(*arguments):
        for result in run(*arguments):
            sizes.append(len(ray.cloudpickle.dumps(result)))
            yield result

    monkeypatch.setattr(Cluster, "run", measured)
    path = metadata(from_path=on_disk(), shuffle=True)
    result = tfr.convert(path, ray=cluster.address, only_convert=True)
    assert 0 < sum(sizes) < result.bytes / 10


def test_a_regrouped_shuffle_that_spills_to_a_bucket(cluster, cloud, monkeypatch):
    wanted = local_run(on_disk(), shuffle=True)
    cloud.create()
    monkeypatch.setattr("tfr.stages.shuffle.spiller.SPILL_BYTES", 200_000)
    monkeypatch.setattr("tfr.stages.shuffle.spiller.REGROUP_FILES", 3)
    tfr.convert("m.json", ray=cluster.address, only_convert=True, temp_dir=f"{cloud.url}/temp")
    assert dataset() == wanted
    assert node_requests(cluster, "delete", name="temp/")
    assert cloud.objects() == {}


@pytest.mark.parametrize("kind", KINDS)
def test_stages_and_counting(cluster, cloud, monkeypatch, kind):
    monkeypatch.setattr("tfr.stages.packing._BUNDLE_BYTES", 0)
    tfr.convert(prepared_job(kind), only_convert=True)
    to_bucket(cluster, cloud)
    assert uploaded(cloud) == dataset()


def test_boxes_and_a_folder_of_images(cluster):
    for number in range(6):
        photo(f"pets/{number % 2}/{number}.jpg", orientation=number + 1)
    lines = (f"pets/{n % 2}/{n % 6}.jpg,{n % 3},1,1,9,{n + 2}\n" for n in range(30))
    Path("boxes.csv").write_text("file,class,xmin,ymin,xmax,ymax\n" + "".join(lines))
    for source, options in (("pets", {}), ("boxes.csv", {"for_": "detection"})):
        for folder, more in (("local", {}), ("out", {"ray": cluster.address})):
            tfr.convert(source, to_path=folder, name="data", **options, **more)
        assert snapshot()["data.manifest.json"] == snapshot("local")["data.manifest.json"]


def test_a_dataframe(cluster):
    frame = pd.DataFrame({"n": range(3000), "t": [f"text {n}" for n in range(3000)]})
    tfr.write_dataframe(frame, "local", shuffle=True)
    tfr.write_dataframe(frame, "out", shuffle=True, ray=cluster.address)
    assert dataset() == dataset("local")


def test_tasks_in_flight_are_bounded(cluster):
    handed_out = []
    tasks = (handed_out.append(n) or [n] for n in range(60))
    executor = Cluster(cluster.address)
    ahead = [len(handed_out) - taken for taken, _ in enumerate(executor.run(map, str, tasks))]
    assert len(ahead) == 60
    assert 2 <= max(ahead) <= 6  # twice the cores, and two


def test_the_credentials_file_stays_with_the_driver(cluster, cloud, monkeypatch):
    cloud.proxy.token = "drivers-token"
    user = {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"}
    Path("drivers-key.json").write_text(json.dumps(user))
    monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{cloud.proxy.url}/token")
    sent = []

    def watch(owner, method):
        original = getattr(owner, method)

        def watched(*arguments, **options):
            sent.append(ray.cloudpickle.dumps(options.get("args", arguments)))
            if "args" in options:
                sent.append(ray.cloudpickle.dumps(arguments[0]._function))
            return original(*arguments, **options)

        monkeypatch.setattr(owner, method, watched)

    watch(ray, "put")
    watch(ray.remote_function.RemoteFunction, "_remote")
    metadata(from_path=in_bucket(cloud), shuffle=True)
    assert to_bucket(cluster, cloud, google_application_credentials="drivers-key.json").status == "written"
    assert any(b"part2.csv" in message for message in sent)
    assert not any(b"drivers-" in message for message in sent)
    assert {request.headers["Authorization"] for request in node_requests(cluster)} == {None}


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_failed_run_resumes_and_then_is_unchanged(cluster, cloud, shuffle):
    wanted = local_run(in_bucket(cloud), batch_size=500, shuffle=shuffle)
    some_done = threading.Event()

    def on_event(event):
        if isinstance(event, Advanced) and event.stage == "convert":
            some_done.set()

    for node in cluster.nodes:
        node.proxy.before = lambda request: "-00011-" in request.name and some_done.wait()
        node.proxy.fail(403, kind="upload", name="-00011-", forever=True)
    with pytest.raises(tfr.StorageError, match=r"-00011-of-00012\.gz: HTTP 403"):
        to_bucket(cluster, cloud, on_event=on_event)
    arrived = [name for name in uploaded(cloud) if ".journal-" not in name]
    assert arrived
    assert all(".tfrecord-" in name for name in arrived)  # no manifest, and no spill

    for node in cluster.nodes:
        node.proxy.heal()
        node.proxy.log.clear()
    result = to_bucket(cluster, cloud)
    assert any(note.startswith("Resumed after") for note in result.notes)
    assert uploaded(cloud) == wanted
    assert not any(node_requests(cluster, "upload", name=name) for name in arrived)

    for node in cluster.nodes:
        node.proxy.log.clear()
    assert to_bucket(cluster, cloud).status == "unchanged"
    assert [moved(node.proxy) for node in cluster.nodes] == [[], []]


def test_overwrite(cluster, cloud):
    wanted = local_run(in_bucket(cloud), shuffle=True)
    to_bucket(cluster, cloud, shuffle=False)
    assert to_bucket(cluster, cloud, overwrite=True).uploaded == 6
    assert uploaded(cloud) == wanted


def test_workers_replace_nothing_once_another_run_has_published(cluster, cloud):
    def take_over(event):
        if event == ("convert", ROWS - BAD):
            cloud.put("out/data.manifest.json", uploaded(cloud)["data.manifest.json"])

    def shards():
        return {name: content for name, content in uploaded(cloud).items() if ".tfrecord-" in name}

    metadata(from_path=in_bucket(cloud))
    to_bucket(cluster, cloud)
    before = shards()
    with pytest.raises(tfr.StorageError, match="Another run"):
        to_bucket(cluster, cloud, shuffle=True, overwrite=True, on_event=take_over)
    assert shards() == before


def test_an_object_that_changes_in_mid_run_fails_it(cluster, cloud):
    def meddle(event):
        if event == ("convert", ROWS):
            cloud.put("in/part2.csv", "a,1\n")

    metadata(from_path=in_bucket(cloud))
    with pytest.raises(tfr.StorageError, match=r"in/part2\.csv changed while tfr was reading it"):
        to_bucket(cluster, cloud, on_event=meddle)
    assert "data.manifest.json" not in uploaded(cloud)


def test_an_unexpected_failure_of_a_task_is_one_line(cluster):
    with pytest.raises(tfr.TfrError, match=r"^A Ray task failed with MemoryError\. Check the nodes"):
        list(Cluster(cluster.address).run(map, bytearray, [[1 << 62]]))


@pytest.mark.parametrize("stage", [".spill", ".tfrecord-"])
def test_a_node_is_lost_in_mid_run(cluster, cloud, stage):
    wanted = local_run(in_bucket(cloud), batch_size=500, shuffle=True)
    victim, once, killed = cluster.nodes[1], threading.Lock(), threading.Event()

    def kill(request):  # its object has arrived, and its task will never report
        if request.kind == "upload" and stage in request.name and once.acquire(blocking=False):
            cluster.kill(victim)
            killed.set()

    wait_for_each_other(cluster, stage)
    victim.proxy.after = kill
    try:
        result = to_bucket(cluster, cloud)
    finally:
        if once.locked():
            killed.wait()
            cluster.nodes[1] = cluster.add()
            cluster.settle()
    assert once.locked()
    assert result.status == "written"
    assert uploaded(cloud) == wanted
    assert tfr.verify(f"{cloud.url}/out").ok


def test_the_command_stops_on_sigterm_and_cleans_up(cluster, cloud):
    metadata(from_path=in_bucket(cloud), shuffle=True)
    arguments = ["m.json", "--ray", cluster.address, "--destination", f"{cloud.url}/out", "--json"]
    reading, stopped = threading.Event(), threading.Event()

    def hold(request):
        if request.kind == "download" and request.name.endswith(".spill"):
            reading.set()
            stopped.wait()

    for node in cluster.nodes:
        node.proxy.before = hold
    with subprocess.Popen([*TFR, *arguments], stdout=subprocess.PIPE) as process:
        try:
            until(lambda: reading.is_set() or process.poll() is not None)
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 143
        finally:
            process.kill()
            stopped.set()
        assert json.loads(process.stdout.read())["error"] == "Stopped by SIGTERM."
    assert [name[:14] for name in uploaded(cloud)] == [".data.journal-"]


def test_the_command(cluster, cloud):
    wanted = local_run(in_bucket(cloud))
    done = cli("m.json", "--ray", cluster.address, "--destination", f"{cloud.url}/out", "--json")
    assert json.loads(done.stdout)["uploaded"] == 6
    assert uploaded(cloud) == wanted


def test_appends_from_the_workers_and_after_a_lost_race(cluster, cloud):
    daily(shuffle=True, top=GROUPED)
    options = {"ray": cluster.address, "destination": f"{cloud.url}/set", "append": True}
    assert tfr.convert("m.json", from_path=day(1), **options).added_rows == 9

    def overtake(event):
        if isinstance(event, Began) and event.stage == "upload" and not Path("day2.csv").exists():
            append(day(2), cloud=cloud, to_path="other")

    result = tfr.convert("m.json", from_path=[day(1), day(3)], on_event=overtake, **options)
    assert (result.added, ids(f"{cloud.url}/set")) == ((os.path.abspath("day3.csv"),), good_ids(1, 2, 3))
    assert tfr.verify(f"{cloud.url}/set").notes == []
    assert sorted(snapshot()) == ["data.rejects.jsonl"]
    assert append(day(1), day(2), ray=cluster.address, to_path="shared").rows == 18


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_late_row_changes_a_guess(cluster, monkeypatch, shuffle):
    monkeypatch.setattr("tfr.inference.draft.SAMPLE_BYTES", 100)
    Path("in.csv").write_text("t,v\n" + "a,1\n" * 5000 + "b,2.5\n")
    options = {"name": "data", "batch_size": 500, "shuffle": shuffle}
    tfr.convert("in.csv", to_path="here", **options)
    tfr.convert("in.csv", to_path="out", ray=cluster.address, **options)
    assert tfr.read_dataframe("out").equals(tfr.read_dataframe("here"))
    assert tfr.read_dataframe("out")["v"].sum() == 5002.5
