"""Load an image from a path or bytes as upright, opaque RGB, the way a viewer would show it.

In these functions, `locate()` describes the cell's location in its table, for error messages.
"""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kccadaml.core.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 120_000_000
MAX_BYTES = 500_000_000
# Scaling a very thin image's short side up to the network's input size would take gigabytes.
MAX_ASPECT_RATIO = 50
# An allowlist, because Pillow decodes some formats (EPS) by running an external program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
GREY_DEPTHS = (8, 10, 12, 14, 16)
# The version of the steps from a file to a vector. A stored model keeps its own, so that it
# predicts the same. Version 1 assumes that grey of over 8 bits has 16, and that every network has
# a class token.
IMAGE_VERSION = 2


def read_bytes(cell: str | bytes | Path, locate: Callable[[], str]) -> bytes:
    """The bytes of the image's file."""
    if isinstance(cell, bytes):
        return cell
    path = Path(cell)
    try:
        if not path.is_file():
            raise InputError(
                f"{locate()}: there is no image file at {path}. Correct the path, which is "
                "relative to the table's file, or leave the cell empty."
            )
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise _too_large_error(cell, locate, f"{MAX_BYTES // 10**6} MB")
        if not size:
            raise _damaged_error(cell, locate)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{locate()}: cannot read {path}: {error.strerror}. Make it readable, or leave the "
            "cell empty."
        ) from None


def load_rgb(
    cell: str | bytes | Path, locate: Callable[[], str], version: int = IMAGE_VERSION
) -> "Image":
    from PIL import Image

    file = io.BytesIO(read_bytes(cell, locate))
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            _turn_upright(image)
            return _crop_to_max_aspect_ratio(_to_rgb(image, version))
    except Image.DecompressionBombError:
        raise _too_large_error(cell, locate, f"{MAX_PIXELS // 10**6} million pixels") from None
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001  Pillow's decoders raise many exception types
        raise _damaged_error(cell, locate) from None


def _turn_upright(image: "Image") -> None:
    """In place, so that it stays turned if Pillow then fails to rewrite a faulty EXIF tag."""
    from PIL import ImageOps

    image.load()
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001  a viewer ignores faulty tags of any kind
        return


def _to_rgb(image: "Image", version: int) -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        # Greyscale of over 8 bits. Rescale it: Pillow would clip at 255, leaving it nearly white.
        grey = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = min(grey.min(), 0), max(grey.max(), 1 if image.mode == "F" else 65535)
        if image.mode != "F" and version > 1:
            # Scanners and cameras store 10 or 12 bits in 16, and the file does not say so.
            span = grey.max() - low
            high = low + next((2**bits - 1 for bits in GREY_DEPTHS if span < 2**bits), span)
        image = Image.fromarray(np.rint((grey - low) * (255 / (high - low))).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _crop_to_max_aspect_ratio(image: "Image") -> "Image":
    width, height = (min(side, MAX_ASPECT_RATIO * min(image.size)) for side in image.size)
    if (width, height) == image.size:
        return image
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _describe(cell: str | bytes | Path) -> str:
    return "the image" if isinstance(cell, bytes) else str(cell)


def _damaged_error(cell: str | bytes | Path, locate: Callable[[], str]) -> InputError:
    return InputError(
        f"{locate()}: {_describe(cell)} is damaged, or in none of these formats: "
        f"{', '.join(FORMATS)}. Save it again as one of them, or leave the cell empty."
    )


def _too_large_error(cell: str | bytes | Path, locate: Callable[[], str], limit: str) -> InputError:
    return InputError(f"{locate()}: {_describe(cell)} has over {limit}. Scale it down.")
