import ipaddress
import json
import os
import ssl
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import _cloud_sdk, compute_engine

import tfr
from tests.support.job import job, run
from tests.support.proxy import Proxy
from tests.support.run import cli, metadata
from tfr.errors import StorageError
from tfr.storage import Access
from tfr.storage.gcs import client
from tfr.storage.gcs.client import client_for
from tfr.storage.gcs.objects import GcsStore


def connect(name, url, access, location=None):
    job(5, name=name)
    flags = {"google_application_credentials": access.credentials, "gcp_project_id": access.project}
    run(only_convert=False, destination=url, bucket_location=location, **flags)


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def service_account(token_url):
    key = pem(rsa.generate_private_key(65537, 2048))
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
    connect("data", cloud.url, access)
    assert "data.manifest.json" in cloud.objects()
    assert parse_qs(cloud.proxy.requests("token")[-1].body.decode())["grant_type"][0].endswith(grant)
    assert cloud.proxy.requests("other") == []


@pytest.mark.parametrize(("given", "used"), [(None, "from-the-file"), ("mine", "mine")])
def test_the_project_defaults_to_that_of_the_credentials(cloud, credentials, given, used):
    connect("data", cloud.url, Access(credentials(service_account), given))
    assert cloud.proxy.requests("create_bucket")[0].query["project"] == used


def test_revoked_credentials(cloud, credentials):
    cloud.proxy.fail(400, kind="token", forever=True)
    with pytest.raises(StorageError, match=r"no access token.*-g .*--only-convert"):
        connect("data", cloud.url, Access(credentials(user)))


@pytest.mark.parametrize("content", [None, "", "[]", "{}", '{"type": "service_account"}', "\udcff"])
def test_a_bad_file_is_an_error_even_with_an_emulator(cloud, content):
    if content is not None:
        Path("key.json").write_text(content, errors="surrogateescape")
    with pytest.raises(StorageError, match=r"credentials in key\.json.*-g .*--only-convert"):
        connect("data", cloud.url, Access("key.json"))
    assert cloud.proxy.log == []


@pytest.fixture
def no_emulator(cloud, monkeypatch):
    """The client behaves as it does against Google, but still talks to the proxy."""
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", cloud.proxy.url)
    monkeypatch.setattr(client, "_client", client._client.__wrapped__)  # uncached
    monkeypatch.setattr(client, "_machine_account", client._machine_account.__wrapped__)


@pytest.mark.usefixtures("no_emulator")
def test_application_default_credentials(cloud, credentials, monkeypatch):
    job(5)
    with pytest.raises(StorageError, match=r"no usable Google credentials.*-g .*--only-convert"):
        run(cloud)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", credentials(service_account))
    run(cloud)
    assert cloud.exists()


@pytest.mark.usefixtures("no_emulator")
@pytest.mark.parametrize("way", ["-g", "variable", "gcloud"])
@pytest.mark.parametrize(
    ("given", "variable", "used"),
    [(None, None, "from-the-file"), (None, "set", "set"), ("mine", "set", "mine")],
)
def test_the_project_for_each_way_to_name_credentials(
    cloud, credentials, monkeypatch, way, given, variable, used
):
    file = credentials(service_account)
    Path("application_default_credentials.json").write_text(
        Path(file).read_text() if way == "gcloud" else "comes last, and so is not read"
    )
    monkeypatch.setenv("CLOUDSDK_CONFIG", os.getcwd())
    if way != "gcloud":
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", file if way == "variable" else "loses to -g")
    if variable:
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", variable)
    connect("data", cloud.url, Access(file if way == "-g" else None, given))
    assert cloud.proxy.requests("create_bucket")[0].query["project"] == used


@pytest.mark.usefixtures("no_emulator")
def test_without_a_project_only_a_named_destination_that_exists_is_used(cloud, credentials):
    access = Access(credentials(user))
    with pytest.raises(StorageError, match=r"does not exist.*--gcp-project-id"):
        connect("data", cloud.url, access)
    cloud.create()
    with pytest.raises(StorageError, match=r"someone else's.*--gcp-project-id"):
        connect(cloud.bucket, None, access)
    connect("data", cloud.url, access)


def test_each_process_has_its_own_client(cloud, monkeypatch):
    parent = client_for(Access())
    assert client_for(Access()) is parent
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert client_for(Access()) is not parent


def loopback_tls():
    """A server's TLS settings for 127.0.0.1. Clients have to trust tls.pem."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    Path("tls.pem").write_bytes(pem(key) + certificate.public_bytes(serialization.Encoding.PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("tls.pem")
    return context


@pytest.fixture(params=["service account", "user", "workload identity", "impersonation", "VM"])
def token_service(request, cloud, credentials, no_emulator, emulator_port, monkeypatch):
    """Set up one kind of default credentials, and give the server that hands out their access token."""
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    kinds = {"service account": service_account, "user": user, "workload identity": workload_identity}
    if request.param == "VM":
        host = cloud.proxy.url.removeprefix("http://")
        monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_METADATA_HOST", host)
        account = compute_engine.Credentials(universe_domain="googleapis.com")
        monkeypatch.setattr("google.auth.default", lambda: (account, None))
        yield cloud.proxy
    elif request.param in kinds:
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", credentials(kinds[request.param]))
        yield cloud.proxy
    else:
        with Proxy(emulator_port, loopback_tls()) as iam:  # google-auth impersonates only over https
            iam.token = cloud.proxy.token
            url = {"service_account_impersonation_url": f"{iam.url}/v1/a@example.invalid:generateAccessToken"}
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", os.path.abspath("tls.pem"))
            file = credentials(lambda token_url: workload_identity(token_url) | url)
            monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
            yield iam


def test_a_run_survives_a_failing_token_service(cloud, token_service):
    faults = [503, 429, 500, 502, 504, "reset", "cut"]
    token_service.fail(*faults, kind="token")
    job(20)
    assert [run(cloud).status for _ in range(2)] == ["written", "unchanged"]
    assert [request.fault for request in token_service.requests("token") if request.fault] == faults
    assert cloud.proxy.requests("other") == []


def test_a_lasting_token_outage_is_not_blamed_on_the_credentials(cloud, token_service, monkeypatch):
    monkeypatch.setattr("tfr.storage.retries.RETRY_LIMIT", 0.1)
    token_service.fail(503, kind="token", forever=True)
    with pytest.raises(StorageError, match=r"token service is unavailable: HTTP 503\. Run again later"):
        GcsStore(Access()).stat(f"{cloud.url}/a")


def test_a_refused_token_is_not_asked_for_again(cloud, token_service):
    token_service.fail(403, kind="token", forever=True)
    with pytest.raises(StorageError, match=r"(?s)no access token.*gcloud auth"):
        GcsStore(Access()).stat(f"{cloud.url}/a")
    assert len(token_service.requests("token")) == 1


def test_a_token_that_is_renewed_during_an_upload_survives_an_outage(cloud, credentials):
    def expire(request):
        if request.kind == "upload" and "tfrecord" in request.name and cloud.proxy.token == "a-token":
            cloud.proxy.fail(503, 503, kind="token")
            cloud.proxy.token = "the next"

    cloud.proxy.before = expire
    job(20)
    assert run(cloud, google_application_credentials=credentials(workload_identity)).uploaded == 2
    assert [request.status for request in cloud.proxy.requests("token")].count(503) == 2


@pytest.mark.usefixtures("no_emulator")
def test_only_creating_a_bucket_looks_up_the_project(cloud, credentials, monkeypatch, caplog):
    login = user("") | {"client_id": _cloud_sdk.CLOUD_SDK_CLIENT_ID}  # google-auth warns of these
    Path("application_default_credentials.json").write_text(json.dumps(login))
    monkeypatch.setenv("CLOUDSDK_CONFIG", os.getcwd())
    asked = []
    monkeypatch.setattr(_cloud_sdk, "get_project_id", lambda: asked.append("gcloud") or "from-gcloud")
    job(20)
    with warnings.catch_warnings(action="error", category=UserWarning):
        run(cloud)  # without the cache, every request makes a client as a new worker does
    assert cloud.proxy.requests("create_bucket")[0].query["project"] == "from-gcloud"
    assert (asked, [record for record in caplog.records if record.levelname == "WARNING"]) == (["gcloud"], [])


def test_a_public_bucket_is_read_with_no_login(cloud, request):
    job(20)
    run(cloud)
    cloud.put("in.csv", "a,1\n")
    request.getfixturevalue("no_emulator")
    cloud.proxy.token, cloud.proxy.public = "a-token", True
    assert cli("verify", f"{cloud.url}/set").stdout.startswith("OK: 19 rows")
    assert tfr.convert(metadata(from_path=f"{cloud.url}/in.csv"), only_convert=True).rows == 1
    cloud.proxy.public = False
    assert "no Google credentials were found. Run `gcloud auth" in str(tfr.verify(f"{cloud.url}/set"))
