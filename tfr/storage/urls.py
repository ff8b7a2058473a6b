"""The URL schemes that tfr supports, and helpers for paths and URLs that make no request."""

import os
import re
from typing import NamedTuple

from tfr.errors import UsageError


class Scheme(NamedTuple):
    store: str  # the class name; imported lazily, since a client's import takes longer than a small run
    extra: tuple[str, str] | None = None  # the module that it needs, and the pip extra that installs it
    root: str = "[^/]+"  # matches the bucket, the repository or the host
    is_bucket: bool = False  # whether tfr writes there
    has_folders: bool = True  # if not, a URL names one file, and may have a password or a query


_REVISION = r"@(?:refs/(?:convert|pr)/[^/]+|[^/]+)"
SCHEMES = {
    "gs": Scheme("gcs.objects.GcsStore", is_bucket=True),
    "s3": Scheme("s3.objects.S3Store", ("boto3", "s3"), is_bucket=True),
    "hf": Scheme("hub.HubStore", ("huggingface_hub", "hf"), rf"datasets/[\w.-]+/[\w.-]+(?:{_REVISION})?"),
    "https": Scheme("web.WebStore", has_folders=False),
}
BUCKET_URL = " or ".join(f"{name}://BUCKET/PREFIX" for name, scheme in SCHEMES.items() if scheme.is_bucket)
HIDDEN = "hidden"  # the user name that marks a URL whose secrets were removed

_PREFIXES = tuple(f"{name}://" for name in SCHEMES)
# A password may have any character, and a port has only digits.
_URL = re.compile(r"(\s*[a-zA-Z][a-zA-Z0-9+]+)://([^/?#]*@|[^/:]*:(?![0-9]*(?:[/?#]|$)).*@)?(.*)", re.DOTALL)
_SECRET_QUERY = re.compile(r"\?(?=(?:.*&)?[\w-]*(?:token|sig|signature|password|credential)=)", re.IGNORECASE)


def is_remote(url: str) -> bool:
    return url.startswith(_PREFIXES)


def scheme_of(url: str) -> Scheme | None:
    return SCHEMES[url.partition(":")[0]] if is_remote(url) else None


def is_bucket(url: str) -> bool:
    return bool((scheme := scheme_of(url)) and scheme.is_bucket)


def has_folders(url: str) -> bool:
    return not (scheme := scheme_of(url)) or scheme.has_folders


def root_of(url: str) -> str | None:
    """Return the URL of the bucket, the repository or the host, or None if `url` has no complete root."""
    scheme = scheme_of(url)
    return match[0] if scheme and (match := re.match(rf"\w+://{scheme.root}(?=/|$)", url)) else None


def stable_path(url: str) -> str:
    """A remote file's path without its bucket, host or revision, so that it survives a move."""
    root = root_of(url) or ""
    return (re.sub(r"^\w+://[^/]*|@.*", "", root) + url.removeprefix(root)).lstrip("/")


def without_secrets(url: str, user: str = HIDDEN) -> str:
    """A URL with `user` in place of its password and its query, if it has either."""
    if not (match := _URL.fullmatch(url)):
        return url
    # In a folder's URL, a `?` is usually a wildcard.
    query = _SECRET_QUERY if is_remote(url) and has_folders(url) else "[?#]"
    rest = re.split(query, match[3])[0]
    return f"{match[1]}://{user}@{rest}" if match[2] or rest != match[3] else url


def has_lost_secrets(url: str) -> bool:
    return bool(re.fullmatch(rf"\w+://{HIDDEN}[0-9]*@[^?#]*", url))


def url_of(path: str) -> str:
    """Normalise a dataset's path or URL as a user gave it. Raise if no store can list it."""
    path = re.sub(rf"^({'|'.join(SCHEMES)}):/(?!/)", r"\1://", path)  # pathlib drops the second slash
    check_url(path)
    return path if is_remote(path) else os.path.expanduser(path).replace(os.sep, "/")


def check_url(url: str, is_input: bool = False) -> None:
    """Raise for a URL that no store reads, which would otherwise be taken for a local path."""
    if not (match := _URL.fullmatch(url)):
        return
    shown = without_secrets(url)
    if not is_remote(url):
        known = ", ".join(_PREFIXES[:-1]) + f" and {_PREFIXES[-1]}"
        raise UsageError(
            f"tfr takes local paths and {known} URLs, not {match[1]}:// ones such as {shown!r}. "
            "Use one of those, and copy the files with another tool."
        )
    if not (has_folders(url) or is_input):
        raise UsageError(f"{shown} can only be the input of a conversion. Download it, and give its path.")
    if has_folders(url) and shown != url:
        raise UsageError(
            f"{shown} had a password or a token in it, which tfr does not accept in {match[1]}:// URLs. "
            "Remove it, and log in as docs/reference/stores.md says."
        )


def check_writable_url(url: str) -> None:
    """Raise unless a URL is a local path, or in a bucket."""
    if _URL.fullmatch(url) and not is_bucket(url):
        raise UsageError(f"tfr can't write to {without_secrets(url)}. Give a local path, or {BUCKET_URL}.")
    check_url(url)


def absolute(url: str) -> str:
    return url if is_remote(url) else os.path.abspath(url)


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder else name


def natural_key(url: str) -> tuple[list[str | int], str]:
    """A sort key that puts `part2` before `part10`."""
    parts = re.split(r"([0-9]+)", url)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], url


def stays_inside(path: str) -> bool:
    """Whether a relative path names something below its folder."""
    return "\0" not in path and not {"", ".", ".."} & set(path.replace("\\", "/").split("/"))
