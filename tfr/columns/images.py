"""Check that an image decodes in full, and store it in a form that TensorFlow reads."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError, features
from PIL.ImageFile import ImageFile

from tfr import arrays
from tfr.columns.base import MAX_ROW_BYTES, BadValueError, ImageFacts, Parsed
from tfr.columns.image_layouts import gif_oddity, is_plain_bmp, jpeg_oddity, png_oddity
from tfr.signatures import kind_of

MAX_PIXELS = 100_000_000  # over all frames; TensorFlow decodes up to 512 MiB
MAX_SIDE = 65_500  # the most that a JPEG can have

# Only these decoders may see untrusted bytes.
_FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"]
_FORMATS += ["AVIF"] if "avif" in features.get_supported_modules() else []
_JPEG = ("JPEG", "MPO")  # cameras write MPO: a JPEG followed by previews
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_WIDTH, _HEIGHT, _BITS, _ORIENTATION = 0x0100, 0x0101, 0x0102, 0x0112  # tags of EXIF and TIFF
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_QUALITY = 95


def stored_images(
    files: Parsed, max_side: int | None, check_only: bool, name: Callable[[int], str]
) -> Parsed:
    """Check the images in `files`, and re-encode them where needed.

    `name` returns a cell's file name, or "" if it has none.
    """
    contents, valid = list(arrays.each(files.values)), arrays.valid_of(files.values)
    bad, changed, images = dict(files.bad), [], {}
    for cell in np.flatnonzero(valid).tolist():
        try:
            stored, facts = _stored(contents[cell], max_side, check_only)
        except BadValueError as error:
            what = f"{name(cell)!r:.200}" if name(cell) else "the value"
            bad[cell], valid[cell] = f"{what} {error}", False
        else:
            changed += [] if stored is contents[cell] else [cell]
            contents[cell], images[cell] = stored, facts._replace(name=name(cell))
    values = arrays.with_valid(arrays.binary_from(contents) if changed else files.values, valid)
    return files._replace(
        values=values, bad=bad, changed={"reencoded": np.array(changed, np.int64)}, images=images
    )


def check_image(image: ImageFile, content: bytes, side: int = 1) -> str | None:
    """Decode a newly opened image, or raise. Describe it if TensorFlow may decode it differently.

    For speed, a JPEG may be decoded at a reduced scale, with a longer side of at least `side` pixels.
    """
    frames, oddity = _frames(image), None
    if image.width * image.height * frames > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise _too_large()
    if image.format in _JPEG and image.fp:
        oddity = jpeg_oddity(content, image.fp.tell(), image.mode == "CMYK" and "adobe" not in image.info)
        if not oddity:  # a lossless JPEG can't be scaled, and Pillow would write past its buffer
            image.draft(None, _scaled_size(image.size, side))
    elif image.format in ("PNG", "GIF"):
        oddity = png_oddity(content) if image.format == "PNG" else gif_oddity(content, image.size)
    for frame in ImageSequence.Iterator(image) if frames > 1 else [image]:
        frame.load()
    return oddity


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
        raise BadValueError(_why_not_an_image(content)) from None
    except Exception as error:  # each decoder fails in its own way
        raise BadValueError(f"is a damaged image ({error!s:.100})") from None


def _stored(content: bytes, max_side: int | None, check_only: bool) -> tuple[bytes, ImageFacts]:
    """Return the bytes to store for an image, and its facts.

    The bytes are unchanged if possible. Otherwise the image is turned upright and re-encoded: a normal JPEG
    as JPEG, and anything else as PNG.
    """
    with opened_image(content) as image:
        is_supported = image.format in (*_JPEG, "PNG", "GIF") or (
            image.format == "BMP" and is_plain_bmp(content)
        )
        is_jpeg, tags = image.format in _JPEG, getattr(image, "tag_v2", None)
        source_size = (tags[_WIDTH], tags[_HEIGHT]) if tags else image.size
        size, fits = _scaled_size(source_size, max_side), max(source_size) <= (max_side or MAX_SIDE)
        # A PNG's orientation tag may follow its pixels. Decoding a TIFF rotates it and removes the tag.
        orientation = 1 if image.format == "PNG" else _orientation(image)
        # Decode at twice the target size, so that the better filter does the last step of the resize.
        oddity = check_image(image, content, 1 if fits and orientation == 1 else 2 * max(size))
        orientation = _orientation(image) if image.format == "PNG" else orientation
        facts = ImageFacts(
            "",
            "JPEG" if is_jpeg else str(image.format),
            source_size,
            orientation,
            size[::-1] if orientation > 4 else size,
        )
        if is_supported and fits and orientation == 1 and not oddity:
            return content, facts
        if (frames := _frames(image)) > 1:
            cause = f"is {oddity}. It " if oddity else ""
            raise BadValueError(
                f"{cause}has {frames:,} frames, and only one could be kept. Save each as a file"
            )
        if fits and _loses_bits(image, content):
            raise BadValueError(
                "has 16-bit colours, of which 8 would be lost. The type `file` keeps its bytes"
            )
        if image.mode in ("I", "F"):
            raise BadValueError("has 32-bit pixels, which PNG can't store. The type `file` keeps its bytes")
        if check_only and 5 * size[0] * size[1] < MAX_ROW_BYTES:
            return content, facts
        facts = facts._replace(format="JPEG" if is_jpeg and not oddity else "PNG")
        stored = _encoded(image, facts, None if tags else _TRANSPOSES.get(orientation))
    if len(stored) > MAX_ROW_BYTES:
        raise BadValueError("would be larger than 64 MiB, the limit for a row. Set a lower `max_side`")
    return stored, facts


def _orientation(image: ImageFile) -> int:
    with suppress(Exception):  # viewers show an image with damaged EXIF data as it is
        if (orientation := image.getexif().get(_ORIENTATION)) in _TRANSPOSES:
            return int(orientation)
    return 1


def _scaled_size(size: tuple[int, int], side: int | None) -> tuple[int, int]:
    scale = min((side or MAX_SIDE) / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _frames(image: ImageFile) -> int:
    return 1 if image.format in _JPEG else getattr(image, "n_frames", 1)


def _loses_bits(image: ImageFile, content: bytes) -> bool:
    """Whether Pillow would drop bits. It keeps 16 bits only for greyscale images."""
    bits = content[24:25] if image.format == "PNG" else getattr(image, "tag_v2", {}).get(_BITS, ())
    return 16 in bits and not image.mode.startswith("I")


def _encoded(image: Image.Image, facts: ImageFacts, transpose: Image.Transpose | None) -> bytes:
    output, size = io.BytesIO(), facts.written
    profile = image.info.get("icc_profile") if image.mode in _PNG_MODES else None
    if image.mode.startswith("I;16"):  # Pillow resizes only little-endian pixels correctly
        image = Image.fromarray(np.asarray(image).astype("<u2"))
    elif image.mode not in _PNG_MODES or (image.mode in ("1", "P") and size != facts.upright):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    image = (image if transpose is None else image.transpose(transpose)).resize(
        size, Image.Resampling.LANCZOS
    )
    keys = {"quality": _JPEG_QUALITY} if facts.format == "JPEG" else {}
    image.save(output, facts.format, exif=b"", xmp=b"", icc_profile=profile, **keys)
    return output.getvalue()


def _too_large() -> BadValueError:
    return BadValueError(f"is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side")


def _why_not_an_image(content: bytes) -> str:
    if not content:
        return "is empty"
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        return "is an HTML page, not an image"
    kind = kind_of(content[:512])
    if kind and any(
        accepts and accepts(content[:16]) for _, accepts in map(Image.OPEN.__getitem__, _FORMATS)
    ):
        return "is a damaged image, or of a rare kind such as a 12-bit JPEG (its header can't be read)"
    return f"is {kind}, not an image" if kind else f"is not an image ({', '.join(_FORMATS)})"
