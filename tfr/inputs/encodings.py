"""Text encodings: byte-order marks, guesses, and recoding to UTF-8."""

import codecs
import re
from collections.abc import Iterator

from tfr.errors import InputError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

# What doesn't decode becomes 0xFF, which is never valid UTF-8, so its row is found and rejected later.
codecs.register_error("tfr-invalid", lambda error: ("\udcff", error.end))


def to_utf8(chunks: Iterator[bytes], encoding: str, url: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("tfr-invalid")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", True).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise InputError(f"{url} can't be read as {encoding} ({error}). Correct convert.encoding.") from None


def bare_utf16(sample: bytes) -> str | None:
    """The encoding of UTF-16 text that has no byte-order mark, known by its line ends."""
    for order in ("le", "be"):
        if b"\0" in sample and re.search("[\r\n]", text := sample.decode(f"utf-16-{order}", "replace")):
            whole = "\0" not in text and "\ufffd" not in text[:-1]
            if whole and sample.count(0) >= text.count("\n") + 1:
                return f"utf-16-{order}"
    return None


def guess_encoding(sample: bytes) -> str:
    """The likeliest encoding of lines that are not UTF-8."""
    if encoding := bare_utf16(sample):
        return encoding
    text = sample.decode("cp949", "replace")
    wide = [char for char in text if not char.isascii()]
    common_hangul = sum("가" <= char <= "힣" and len(char.encode("euc_kr")) == 2 for char in wide)
    if common_hangul >= 0.8 * len(wide) and "\ufffd" not in text:
        return "cp949"
    # Western text has its accented letters one or two at a time.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(map(len, runs)) > 1.5 * len(runs):
        from charset_normalizer import from_bytes

        if best := from_bytes(sample).best():
            return best.encoding
    return "latin-1" if "\ufffd" in sample.decode("cp1252", "replace") else "windows-1252"


def not_utf8(url: str, line: int, sample: bytes) -> InputError:
    return InputError(
        f'{url}, line {line}: this is not UTF-8. Set convert.encoding; "{guess_encoding(sample)}" looks '
        'likely. With "utf-8" set there, lines like this one become rejects.'
    )
