"""Without a manifest, no reader leaves out a feature that only the rows outside its sample have."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfr
from tests.support.shards import example, ids, write
from tfr import native

pytestmark = pytest.mark.filterwarnings("ignore:No manifest gives")

ROWS = 303
NO_DTYPE = tf.train.Example(features={"feature": {"blank": {}}}).SerializeToString()


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.READ_BYTES", 1000)


@pytest.fixture(params=["kernel", "python"])
def _each_decoder(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(native, "kernel", None)


def shard(late):
    write("a.tfrec", [*ids(300), late, *ids(301, ROWS)])


def joined(batches):
    batches = list(batches)
    return {
        name: np.concatenate([np.ravel(batch[name]) for batch in batches]).tolist() for name in batches[0]
    }


def pickled(reader):
    return pickle.loads(pickle.dumps(reader))


READERS = {
    "batches": lambda **options: joined(pickled(tfr.batches("a.tfrec", 7, **options))),
    "source": lambda **options: joined(pickled(tfr.source("a.tfrec", **options))),
    "read_arrow": lambda **options: tfr.read_arrow("a.tfrec", **options).read_all().to_pydict(),
    "load": lambda **options: joined(tfr.load("a.tfrec", batch_size=70, **options)),
}


@pytest.mark.usefixtures("_each_decoder")
@pytest.mark.parametrize("reader", ["batches", "source", "read_arrow"])
@pytest.mark.parametrize("value", [1.5, []])
def test_the_feature_and_its_record_are_named(reader, value):
    shard({"id": 300, "rare": value})
    with pytest.raises(tfr.InputError, match=r"a\.tfrec has 'rare' at record 301.*columns="):
        READERS[reader]()


@pytest.mark.parametrize("name", ["rare", "i", "ïd", ""])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 7, "label": "id"}, {"batch_size": 500, "shuffle": True, "cache": True}]
)
def test_load_names_the_feature(name, options):
    shard({"id": 300, name: 1.5})
    shown = r".*d" if name == "ïd" else name  # TensorFlow escapes it
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=rf"a\.tfrec has the feature\W+{shown}\W.*columns="
    ):
        list(tfr.load("a.tfrec", **options))


@pytest.mark.parametrize("reader", READERS)
def test_columns_leave_it_out_or_read_it(reader):
    shard({"id": 300, "rare": 1.5})
    assert READERS[reader](columns=iter(["id"])) == {"id": list(range(ROWS))}
    with pytest.warns(UserWarning, match="lacks 'rare', so tfr reads every row"):
        rare = np.array(READERS[reader](columns=["id", "rare"])["rare"], float)
    np.testing.assert_equal(rare, [np.nan] * 300 + [1.5, np.nan, np.nan])
    with pytest.raises(tfr.UsageError, match="Did you mean 'rare'"):
        READERS[reader](columns=["rar"])


@pytest.mark.parametrize("reader", ["batches", "source", "load"])
def test_a_default_for_it_reads_it(reader):
    shard({"id": 300, "rare": 7})
    assert READERS[reader](defaults={"rare": -1})["rare"] == [-1] * 300 + [7, -1, -1]


@pytest.mark.usefixtures("_each_decoder")
@pytest.mark.parametrize("reader", READERS)
def test_a_name_without_a_dtype_is_not_a_feature(reader):
    shard(example({"id": 300}) + NO_DTYPE)
    assert READERS[reader]() == {"id": list(range(ROWS))}


def test_load_takes_records_of_uneven_width_and_can_be_saved():
    write("a.tfrec", [{"x": 1.0, "y": 2.0}, {"x": 3.0}, {}] * 200)
    iterator = iter(tfr.load("a.tfrec", batch_size=3))
    np.testing.assert_equal(next(iterator)["x"].numpy(), [1, 3, np.nan])
    tf.train.Checkpoint(iterator).write("position")
    assert len(list(iterator)) == 199


def test_read_dataframe_and_feature_spec_keep_it():
    shard({"id": 300, "rare": 1.5})
    assert tfr.read_dataframe("a.tfrec")["rare"].dropna().to_dict() == {300: 1.5}
    assert list(tfr.feature_spec("a.tfrec")) == ["id", "rare"]
    assert list(tfr.feature_spec("a.tfrec", columns="id")) == ["id"]
