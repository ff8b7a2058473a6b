"""Text encodings: byte-order marks, guesses, and recoding to UTF-8."""

import codecs
import re
from collections.abc import Iterator

from tfr.errors import InputError

# The UTF-32-LE byte-order mark starts with that of UTF-16-LE, so it has to come first.
BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

# Invalid bytes become 0xFF, which is never valid UTF-8, so their row is found and rejected later.
codecs.register_error("tfr-invalid", lambda error: ("\udcff", error.end))


def to_utf8(chunks: Iterator[bytes], encoding: str, url: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("tfr-invalid")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", True).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise InputError(f"{url} can't be read as {encoding} ({error}). Correct convert.encoding.") from None


def guess_encoding(sample: bytes) -> str | None:
    """The likeliest encoding of some bytes, or None if they are not text."""
    from chardet import EncodingEra, detect

    # The code pages of DOS and the early Macs are rare, yet win on short samples of Western text.
    eras = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO
    encoding = detect(sample, encoding_era=eras, prefer_superset=True)["encoding"]
    return encoding and encoding.lower()


def wide_encoding(start: bytes) -> str | None:
    """Detect UTF-16 or UTF-32 without a byte-order mark. Such ASCII text is also valid UTF-8, with NULs."""
    if b"\0" not in start or re.search(rb"(?<!\0)[\r\n](?!\0)", start):  # a line end needs a NUL next to it
        return None
    guess = guess_encoding(start)
    return guess if guess and guess.startswith(("utf-16", "utf-32")) else None


def not_utf8(url: str, line: int, sample: bytes) -> InputError:
    guess = guess_encoding(sample)
    hint = f'"{guess}" looks likely' if guess else "if it is text at all: it looks like binary data"
    return InputError(
        f"{url}, line {line}: this is not UTF-8. Set convert.encoding; {hint}. "
        'With "utf-8" set there, lines like this one become rejects.'
    )
