"""The URL that a dataset is uploaded to."""

import re

from tfr.errors import UsageError
from tfr.storage.urls import BUCKET_URL, check_url, is_bucket, stays_inside, without_secrets

_ELSEWHERE = f"Pass --destination {BUCKET_URL}, or --only-convert to upload nothing."
_RULES = "3 to 63 lower-case letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


def named_bucket(name: str) -> str:
    """The default destination: a bucket named after the dataset."""
    return f"gs://{name}"


def destination_url(name: str, url: str | None) -> str:
    """Where the dataset `name` is uploaded to, with no slash at the end. Raise for a bad URL."""
    if url is None:
        # GCS refuses to create these, though Google's own buckets have such names.
        if not _is_bucket_name(name) or name.startswith("goog") or "google" in name:
            raise UsageError(
                f"With no destination, the bucket is called {name!r} like the dataset, and that is not a "
                f"valid bucket name ({_RULES}, and not Google's name). {_ELSEWHERE}"
            )
        return named_bucket(name)
    bucket, _, prefix = url.partition("://")[2].rstrip("/").partition("/")
    if not is_bucket(url):
        problem = "is not the URL of a bucket"
    elif not _is_bucket_name(bucket):
        check_url(url)  # raises a clearer error if the URL has a password
        problem = f"has an invalid bucket name ({_RULES})"
    elif prefix and not (stays_inside(prefix) and prefix.isprintable()):
        problem = "has a prefix with an empty part, `.`, `..` or a control character"
    elif re.search("[{}]", prefix.replace("{fingerprint}", "")):
        problem = "has a placeholder other than {fingerprint}"
    else:
        return url.rstrip("/")
    raise UsageError(f"The destination {without_secrets(url)!r} {problem}. {_ELSEWHERE}")


def _is_bucket_name(name: str) -> bool:
    return (
        re.fullmatch(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", name) is not None
        and all(0 < len(part) <= 63 for part in name.split("."))
        and re.fullmatch(r"\d+(\.\d+){3}", name) is None
    )
