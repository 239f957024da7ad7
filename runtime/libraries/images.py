"""Decoding images, with Pillow."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from .functions import Compute

# Those that the standard lists. Pillow's other readers may start programs.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")


def decode_image(mode: str) -> Compute:
    """Gives the pixels in one of Pillow's modes, and their height and width.

    As the standard says, what cannot be decoded is an empty image.
    """

    def decode(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            with Image.open(io.BytesIO(data.data), formats=_FORMATS) as image:
                pixels = np.asarray(image.convert(mode))
        except Image.DecompressionBombError as error:
            raise ValueError(error) from None
        except (OSError, ValueError, SyntaxError, EOFError):
            pixels = np.empty((0, 0), np.uint8)
        return pixels, np.array(pixels.shape[:2])

    return decode
