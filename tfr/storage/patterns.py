"""Match object names as `glob.glob(recursive=True)` matches paths."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


def literal_prefix(pattern: str) -> str:
    return re.split(r"[*?[]", pattern, maxsplit=1)[0]


def matches(pattern: str, name: str) -> bool:
    return _matches(pattern.split("/"), name.split("/"))


def _matches(patterns: Sequence[str], parts: Sequence[str]) -> bool:
    if not patterns or not parts:
        return not patterns and not parts
    pattern, hidden = patterns[0], parts[0].startswith(".")
    if pattern == "**":
        if _matches(patterns[1:], parts):
            return True
        return not hidden and (len(patterns) == len(parts) == 1 or _matches(patterns, parts[1:]))
    if hidden and not pattern.startswith("."):
        return False
    return fnmatchcase(parts[0], pattern) and _matches(patterns[1:], parts[1:])
