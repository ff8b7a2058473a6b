"""No test here lets TensorFlow see a gs:// path."""

import json
import warnings
from pathlib import Path

import pytest

import tfr
from tests.support.run import snapshot
from tests.support.shards import ids, publish
from tfr.storage.gcs.tensorflow import warn_of_unusable_credentials

USER = {"type": "authorized_user", "refresh_token": "secret"}
KEY = {"type": "service_account", "private_key": "secret"}
FEDERATED = {"type": "external_account"}
IMPERSONATED = {"type": "impersonated_service_account", "source_credentials": USER}


@pytest.mark.parametrize(
    ("named", "gcloud", "unusable"),
    [
        (None, None, None),
        (KEY, FEDERATED, None),
        (None, USER, None),
        ([], None, None),
        (FEDERATED, USER, FEDERATED),
        (None, IMPERSONATED, IMPERSONATED),
    ],
)
def test_only_what_tensorflow_can_not_use_is_warned_of(monkeypatch, named, gcloud, unusable):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "named.json")
    monkeypatch.setenv("CLOUDSDK_CONFIG", ".")
    for file, content in [("named.json", named), ("application_default_credentials.json", gcloud)]:
        if content is not None:
            Path(file).write_text(json.dumps(content))
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_unusable_credentials()
    assert len(caught) == bool(unusable)
    for warning in caught:
        assert unusable["type"] in str(warning.message)
        assert "secret" not in str(warning.message)


def test_load_warns_for_a_bucket_only(cloud, monkeypatch, recwarn):
    class Stopped(Exception):
        pass

    def stop(*_):
        raise Stopped

    publish([ids(2)])
    for name, content in snapshot().items():
        cloud.put(name, content)
    Path("application_default_credentials.json").write_text(json.dumps(FEDERATED))
    monkeypatch.setenv("CLOUDSDK_CONFIG", ".")
    monkeypatch.setattr("tfr.readers.tf_shards._ReadByTensorFlow", stop)  # TensorFlow must not get the URL
    for path, expected in [("out", []), (cloud.url, [__file__])]:
        with pytest.raises(Stopped):
            tfr.load(path)
        assert [w.filename for w in recwarn if "can't use the credentials" in str(w.message)] == expected
