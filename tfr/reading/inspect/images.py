"""Recognise encoded images, and make thumbnails of them."""

import io
import warnings

from PIL import Image

from tfr.signatures import kind_of

# Only these decoders get to see a stranger's bytes.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
_MOST_PIXELS = 50_000_000


def identify(content: bytes) -> tuple[str, int, int] | None:
    """Format, width and height, from the header alone."""
    image = _open(content) if kind_of(content) else None  # Pillow takes long to refuse other bytes
    return None if image is None else (str(image.format), image.width, image.height)


def thumbnail(content: bytes, side: int) -> bytes | None:
    """A small PNG, or None if the content is no sound image."""
    image = _open(content)
    if image is None or image.width * image.height > _MOST_PIXELS:
        return None
    output = io.BytesIO()
    try:
        image.thumbnail((side, side))
        image.convert("RGBA").save(output, "PNG")
    except Exception:  # each decoder fails in its own way
        return None
    return output.getvalue()


def _open(content: bytes) -> Image.Image | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(io.BytesIO(content), formats=_FORMATS)
    except Exception:  # as above
        return None
