"""Suggest the keys of `convert` that would make a bad row readable."""

import json
import re
from collections import Counter

from tfr.inputs.csv.source import CsvSource
from tfr.metadata.model import WHITESPACE

RARE_DELIMITER = re.compile(rb"::+|[|;~^\x01\x1f]+")
_SAMPLE_BYTES = 1 << 14  # only the start of a row is searched


def dialect_hint(row: bytes, source: CsvSource) -> str:
    """A hint to append to the row's problem, such as ` (try setting convert.trim to true)`, or ""."""
    dialect, row = source.dialect, row[:_SAMPLE_BYTES]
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
