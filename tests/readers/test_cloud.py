import json

import tfr
from tests.support.cloud import each_cloud
from tests.support.run import cli, snapshot
from tests.support.shards import cat, ids, publish


@each_cloud
def test_a_dataset_in_a_bucket(cloud):
    paths = publish({"train": [ids(2), ids(2, 4)], "test": [ids(4, 5)]}, extras={"index/a.idx": b"0 1\n"})
    for name, content in snapshot().items():
        cloud.put(f"v1/{name}", content)
    url = f"{cloud.url}/v1"
    assert cat(url) == ids(5)
    assert json.loads(cli("inspect", f"{url}/", "--json").stdout)["splits"] == {"train": 4, "test": 1}
    assert tfr.read_dataframe(f"{url}/*-test*")["id"].tolist() == [4]
    assert list(tfr.feature_spec(f"{url}/data.manifest.json")) == ["id"]
    assert tfr.verify(cloud.url).rows == 5

    cloud.delete(f"v1/{paths[0].name}")
    cloud.put(f"v1/{paths[1].name}", paths[1].read_bytes()[:-4])
    cloud.put("v1/data-test.tfrecord-00000-of-00002.gz", b"")
    assert [problem.kind for problem in tfr.verify(url).problems] == ["missing", "truncated", "extra"]


@each_cloud
def test_another_tools_shards_in_a_bucket(cloud):
    for path in publish([ids(2), ids(2, 4)], compression="ZLIB"):
        cloud.put(path.name, path.read_bytes())
    cloud.put("_SUCCESS", b"")
    assert tfr.read_dataframe(cloud.url)["id"].tolist() == [0, 1, 2, 3]
    assert not tfr.verify(f"{cloud.url}/nothing").ok
