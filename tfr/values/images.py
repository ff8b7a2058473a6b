"""The type `image`: a file that decodes in full, in a form that TensorFlow reads."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
from PIL import Image, ImageSequence, UnidentifiedImageError, features
from PIL.ImageFile import ImageFile

from tfr import arrays
from tfr.metadata.model import MAX_ROW_BYTES, Column
from tfr.signatures import kind_of
from tfr.values.base import BadValueError, Parsed, Style
from tfr.values.files import file_name, read_files

MAX_PIXELS = 100_000_000  # over all frames; TensorFlow decodes up to 512 MiB
MAX_SIDE = 65_500  # the most that a JPEG can have

# Only these decoders get to see a stranger's bytes.
_FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"]
_FORMATS += ["AVIF"] if "avif" in features.get_supported_modules() else []
_JPEG = ("JPEG", "MPO")  # cameras write the second: a JPEG with previews after it
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_ORIENTATION = 0x0112  # the EXIF tag
_JPEG_QUALITY = 95


def read_images(cells: pa.Array, style: Style, column: Column) -> Parsed:
    files = read_files(cells, style, column)
    contents, valid = list(arrays.each(files.values)), arrays.valid_of(files.values)
    bad, changed = dict(files.bad), []
    for cell in np.flatnonzero(valid).tolist():
        try:
            stored = _stored(contents[cell], column.max_side)
        except BadValueError as error:
            bad[cell] = f"{file_name(cells[cell].as_py().decode(), column)!r:.200} {error}"
            valid[cell] = False
        else:
            changed += [] if stored is contents[cell] else [cell]
            contents[cell] = stored
    values = arrays.with_valid(arrays.binary_from(contents) if changed else files.values, valid)
    return files._replace(values=values, bad=bad, changed={"reencoded": np.array(changed, np.int64)})


def check_image(image: ImageFile, content: bytes) -> None:
    """Raise unless an image that was just opened decodes in full."""
    _decode(image, content, 1)


@contextmanager
def opened_image(content: bytes) -> Iterator[ImageFile]:
    """Read an image's header. Any failure, also in the block, raises `BadValueError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield Image.open(io.BytesIO(content), formats=_FORMATS)
    except (BadValueError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise _too_large() from None
    except UnidentifiedImageError:
        raise BadValueError(_what_else(content)) from None
    except Exception as error:  # each decoder fails in its own way
        raise BadValueError(f"is a damaged image ({error!s:.100})") from None


def _stored(content: bytes, max_side: int | None) -> bytes:
    """The same bytes, or else a JPEG for a JPEG and a PNG for any other image."""
    with opened_image(content) as image:
        scale = min((max_side or MAX_SIDE) / max(image.size), 1)
        size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
        is_kept = scale == 1 and _tensorflow_reads(image, content)
        # Twice the size leaves the last step, and so the quality, to the better filter.
        frames = _decode(image, content, 1 if is_kept else 2 * max(size))
        if is_kept:
            return content
        if frames > 1:
            raise BadValueError(f"has {frames:,} frames, and only one could be kept. Save them one by one")
        stored = _encoded(image, size)
    if len(stored) > MAX_ROW_BYTES:
        raise BadValueError("is larger than 64 MiB as a PNG, the limit for a row. Set `max_side`")
    return stored


def _decode(image: ImageFile, content: bytes, side: int) -> int:
    """Decode all frames, and count them. A JPEG may come out with a longer side as short as `side`."""
    frames = 1 if image.format in _JPEG else getattr(image, "n_frames", 1)
    if image.width * image.height * frames > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise _too_large()
    if not _has_its_end(image, content):
        raise BadValueError("is a truncated image: its end is missing")
    if image.format in _JPEG:
        width, height = (max(own * side // max(image.size), 1) for own in image.size)
        image.draft(None, (width, height))
    if image.format == "PNG":
        Image.open(io.BytesIO(content), formats=["PNG"]).verify()  # decoding checks no checksums
    for frame in ImageSequence.Iterator(image) if frames > 1 else [image]:
        frame.load()
    return frames


def _has_its_end(image: ImageFile, content: bytes) -> bool:
    """Pillow stops at the last pixel, and TensorFlow goes on to the end mark."""
    if image.format in _JPEG:
        assert image.fp  # it stands at the first pixels, past any preview with a mark of its own
        return content.find(b"\xff\xd9", image.fp.tell()) >= 0
    if image.format != "GIF":
        return image.format != "PNG" or _PNG_END in content

    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 128 else 0

    with suppress(IndexError):
        at = 13 + palette(content[10])
        while content[at] in b"!,":  # an extension or a frame: a head, and blocks up to an empty one
            at += 2 if content[at] == ord("!") else 11 + palette(content[at + 9])
            while content[at]:
                at += content[at] + 1
            at += 1
        return content[at] == ord(";")
    return False


def _tensorflow_reads(image: Image.Image, content: bytes) -> bool:
    if image.format != "BMP":
        return image.format in (*_JPEG, "PNG", "GIF")
    # It takes every BMP for uncompressed and without a palette.
    start, header, _, _, _, bits, compression = struct.unpack_from("<IIiiHHI", content, 10)
    size = start + (image.width * 3 + 3) // 4 * 4 * image.height
    return (header >= 40, bits, compression, len(content)) == (True, 24, 0, size)


def _encoded(image: Image.Image, size: tuple[int, int]) -> bytes:
    if image.mode in ("I", "F"):
        raise BadValueError("has 32-bit pixels, which no PNG holds. The type `file` keeps its bytes")
    exif = Image.Exif()
    exif.update({tag: value for tag, value in image.getexif().items() if tag == _ORIENTATION})
    is_jpeg, output = image.format in _JPEG, io.BytesIO()
    profile = image.info.get("icc_profile") if image.mode in _PNG_MODES else None
    if image.mode not in _PNG_MODES or (image.mode in ("1", "P") and size != image.size):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    image = image.resize(size, Image.Resampling.LANCZOS)
    keys = {"quality": _JPEG_QUALITY} if is_jpeg else {}
    image.save(output, "JPEG" if is_jpeg else "PNG", exif=exif or b"", icc_profile=profile, **keys)
    return output.getvalue()


def _too_large() -> BadValueError:
    return BadValueError(f"is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side")


def _what_else(content: bytes) -> str:
    if not content:
        return "is empty"
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        return "is an HTML page, not an image"
    kind = kind_of(content[:512])
    if kind and kind.endswith("image"):
        return "is a damaged image (its header can't be read)"
    return f"is {kind}, not an image" if kind else f"is not an image ({', '.join(_FORMATS)})"
