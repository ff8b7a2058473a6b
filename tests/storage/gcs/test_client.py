import json
import os
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tfr.errors import StorageError
from tfr.output.remote.destination import Destination
from tfr.storage import Access
from tfr.storage.gcs import client
from tfr.storage.gcs.client import client_for
from tfr.storage.gcs.objects import GcsStore


def service_account(token_url):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "project_id": "from-the-file",
        "client_email": "tfr@example.invalid",
        "private_key": key.decode(),
        "token_uri": token_url,
    }


def user(token_url):
    return {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}


def workload_identity(token_url):
    Path("subject").write_text("from the CI provider")
    return {
        "type": "external_account",
        "audience": "//iam.example.invalid/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": token_url,
        "credential_source": {"file": os.path.abspath("subject")},
    }


@pytest.fixture
def credentials(cloud, monkeypatch):
    """Writes a credentials file whose token endpoint is the proxy."""
    cloud.proxy.token = "a-token"
    token_url = cloud.proxy.url + "/token"
    # A user's file can't name its token endpoint.
    monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", token_url)

    def write(kind):
        Path("key.json").write_text(json.dumps(kind(token_url)))
        return os.path.abspath("key.json")

    return write


@pytest.mark.parametrize(
    ("kind", "grant"),
    [(service_account, "jwt-bearer"), (user, "refresh_token"), (workload_identity, "token-exchange")],
)
def test_each_kind_of_credentials_file(cloud, credentials, kind, grant):
    access = Access(credentials(kind))
    cloud.proxy.fail("reset", kind="token")
    Destination("data", cloud.url, access, None).connect()
    GcsStore(access).write(f"{cloud.url}/a", b"x")
    assert cloud.objects() == {"a": b"x"}
    assert parse_qs(cloud.proxy.requests("token")[-1].body.decode())["grant_type"][0].endswith(grant)
    assert cloud.proxy.requests("other") == []


@pytest.mark.parametrize(("given", "used"), [(None, "from-the-file"), ("mine", "mine")])
def test_the_project_defaults_to_that_of_the_credentials(cloud, credentials, given, used):
    Destination("data", cloud.url, Access(credentials(service_account), given), None).connect()
    assert cloud.proxy.requests("create_bucket")[0].query["project"] == used


def test_revoked_credentials(cloud, credentials):
    cloud.proxy.fail(400, kind="token", forever=True)
    with pytest.raises(StorageError, match=r"no access token.*-g .*--only-convert"):
        Destination("data", cloud.url, Access(credentials(user)), None).connect()


@pytest.mark.parametrize("content", [None, "", "[]", "{}", '{"type": "service_account"}', "\udcff"])
def test_a_bad_file_is_an_error_even_with_an_emulator(cloud, content):
    if content is not None:
        Path("key.json").write_text(content, errors="surrogateescape")
    with pytest.raises(StorageError, match=r"credentials in key\.json.*-g .*--only-convert"):
        Destination("data", cloud.url, Access("key.json"), None).connect()
    assert cloud.proxy.log == []


@pytest.fixture
def no_emulator(cloud, monkeypatch):
    """The client behaves as it does against Google, but still talks to the proxy."""
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", cloud.proxy.url)
    monkeypatch.setattr(client, "_client", client._client.__wrapped__)  # uncached


@pytest.mark.usefixtures("no_emulator")
def test_application_default_credentials(cloud, credentials, monkeypatch):
    place = Destination("data", cloud.url, Access(), None)
    with pytest.raises(StorageError, match=r"no usable Google credentials.*-g .*--only-convert"):
        place.connect()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", credentials(service_account))
    place.connect()
    assert cloud.exists()


@pytest.mark.usefixtures("no_emulator")
def test_without_a_project_only_a_named_destination_that_exists_is_used(cloud, credentials):
    access = Access(credentials(user))
    with pytest.raises(StorageError, match=r"does not exist.*--gcp-project-id"):
        Destination("data", cloud.url, access, None).connect()
    cloud.create()
    with pytest.raises(StorageError, match=r"someone else's.*--gcp-project-id"):
        Destination(cloud.bucket, None, access, None).connect()
    Destination("data", cloud.url, access, None).connect()


def test_each_process_has_its_own_client(cloud, monkeypatch):
    parent = client_for(Access())
    assert client_for(Access()) is parent
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert client_for(Access()) is not parent
