"""Name the key that would read a row which the file's dialect does not."""

import json
import re
from collections import Counter

from tfr.inputs.csv.source import Source
from tfr.metadata.model import WHITESPACE

RARE_DELIMITER = re.compile(rb"::+|[|;~^\x01\x1f]+")
_LOOKED_AT = 1 << 14  # bytes of a row


def key_for(row: bytes, source: Source) -> str:
    """A remedy in brackets, to follow what is wrong with the row; empty if no key looks likely."""
    dialect, row = source.dialect, row[:_LOOKED_AT]
    delimiter = dialect.delimiter_bytes
    quote = dialect.quote.encode()
    keys: dict[str, object] = {}
    if not dialect.escape and any(b"\\" + byte in row for byte in (quote, b"'", delimiter)):
        keys["escape"] = "\\"
    if quote == b'"' and b"'" in row:
        start, end = b"(?:^|%s) *'" % re.escape(delimiter), b"'(?:$|%s)" % re.escape(delimiter)
        if re.search(start, row) and re.search(end, row):
            keys["quote"] = "'"
    if not dialect.trim and re.search(b"(?:^|%s) +['\"]" % re.escape(delimiter), row):
        keys["trim"] = True
    if not keys and source.width > 1:
        runs = Counter(RARE_DELIMITER.findall(row))
        others = [
            run.decode() for run, count in runs.items() if count == source.width - 1 and run != delimiter
        ]
        if others:
            keys["delimiter"] = others[0]
        elif delimiter not in row and len(row.split()) == source.width:
            keys["delimiter"] = WHITESPACE
    settings = " and ".join(f"convert.{key} to {json.dumps(value)}" for key, value in keys.items())
    return f" (try setting {settings})" if keys else ""
