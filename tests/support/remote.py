"""S3, the Hub and a web server behind one interface, as places for input."""

from tests.support.hub import Hub
from tests.support.web import Site


class Remote:
    keeps_versions = False  # whether a run can read on after a file has changed
    looked_at = 0  # the bytes of a large file that finding it takes

    def __init__(self, service, put):
        self.service, self.put = service, put

    def downloaded(self, name=""):
        return sum(request.sent for request in self.service.requests("download", name=name))


def remote_of(place):
    """`put` stores a file, and returns its URL."""
    if isinstance(place, Site):
        remote = Remote(place, place.put)
        remote.looked_at = 64 << 10
    elif isinstance(place, Hub):
        files = {}

        def commit(name, content):
            files[name] = content
            place.commit(files)
            return f"hf://datasets/owner/set/{name}"

        remote = Remote(place, commit)
        remote.keeps_versions = True
    else:
        remote = Remote(place.proxy, lambda name, content: place.put(name, content) or f"{place.url}/{name}")
    return remote
