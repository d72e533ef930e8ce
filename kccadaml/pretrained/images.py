"""An image cell as the upright, opaque RGB picture that a viewer would show."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kccadaml.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 120_000_000
MOST_BYTES = 500_000_000
# Scaling a sliver up to the network's size would take gigabytes.
MOST_ASPECT = 50
# Of Pillow's other formats, EPS starts an outside program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")


def content(cell: str | bytes | Path, place: Callable[[], str]) -> bytes:
    """The bytes of the image's file."""
    if isinstance(cell, bytes):
        return cell
    path = Path(cell)
    try:
        if not path.is_file():
            raise InputError(
                f"{place()}: there is no image file at {path}. Correct the path, which is "
                "relative to the table's file, or leave the cell empty."
            )
        size = path.stat().st_size
        if size > MOST_BYTES:
            raise _enormous(cell, place, f"{MOST_BYTES // 10**6} MB")
        if not size:
            raise _damaged(cell, place)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{place()}: cannot read {path}: {error.strerror}. Make it readable, or leave the "
            "cell empty."
        ) from None


def picture(cell: str | bytes | Path, place: Callable[[], str]) -> "Image":
    from PIL import Image, ImageOps

    file = io.BytesIO(content(cell, place))
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            return _middle(_rgb(ImageOps.exif_transpose(image)))
    except Image.DecompressionBombError:
        raise _enormous(cell, place, f"{MOST_PIXELS // 10**6} million pixels") from None
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001  Pillow's decoders raise many kinds
        raise _damaged(cell, place) from None


def _rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode[0] in "IF":
        # Pillow would clip deep greys at 255, which leaves nearly every pixel white.
        grey = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = min(grey.min(), 0), max(grey.max(), 1 if image.mode == "F" else 65535)
        image = Image.fromarray(np.rint((grey - low) * (255 / (high - low))).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _middle(image: "Image") -> "Image":
    width, height = (min(side, MOST_ASPECT * min(image.size)) for side in image.size)
    if (width, height) == image.size:
        return image
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _named(cell: str | bytes | Path) -> str:
    return "the image" if isinstance(cell, bytes) else str(cell)


def _damaged(cell: str | bytes | Path, place: Callable[[], str]) -> InputError:
    return InputError(
        f"{place()}: {_named(cell)} is damaged, or in none of these formats: "
        f"{', '.join(FORMATS)}. Save it again as one of them, or leave the cell empty."
    )


def _enormous(cell: str | bytes | Path, place: Callable[[], str], limit: str) -> InputError:
    return InputError(f"{place()}: {_named(cell)} has over {limit}. Scale it down.")
