"""Images as requests carry them, and their pixels."""

import io
from dataclasses import dataclass
from typing import Literal

from PIL import Image, ImageOps, UnidentifiedImageError

from edgeinfer.errors import InvalidRequestError

PixelFormat = Literal["rgb", "bgr", "gray"]

MAX_FILE_PIXELS = 1 << 28  # for pictures in the model folder
_FILE_FORMATS = ("JPEG", "PNG", "PPM")  # Pillow's PPM covers PGM
_RAW_MODES = {"rgb": ("RGB", "RGB"), "bgr": ("RGB", "BGR"), "gray": ("L", "L")}

Image.MAX_IMAGE_PIXELS = None  # `max_image_pixels` is the limit instead
Image.preinit()  # or the first frame would wait for the decoders to be imported


@dataclass(frozen=True)
class RawImage:
    format: PixelFormat
    width: int
    height: int
    data: bytes


@dataclass(frozen=True)
class EncodedImage:
    data: bytes


def decode(image: RawImage | EncodedImage, max_pixels: int) -> Image.Image:
    """An upright RGB or grey picture. Errors read on from the input's name."""
    if isinstance(image, EncodedImage):
        return _decode_file(image.data, max_pixels)
    mode, raw_mode = _RAW_MODES[image.format]
    size = (image.width, image.height)
    _check_size(size, max_pixels)
    if len(image.data) != (wanted := image.width * image.height * len(mode)):
        raise InvalidRequestError(
            f"has {len(image.data)} bytes, but {image.width}x{image.height} {image.format} takes {wanted}"
        )
    return Image.frombytes(mode, size, image.data, "raw", raw_mode)


def _decode_file(data: bytes, max_pixels: int) -> Image.Image:
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=_FILE_FORMATS)
        _check_size(picture.size, max_pixels)
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip
            picture = picture.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
        return picture if picture.mode in ("RGB", "L") else picture.convert("RGB")
    except InvalidRequestError:
        raise
    except UnidentifiedImageError:
        raise InvalidRequestError("is not a JPEG, PNG, PGM or PPM file; convert it to one") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InvalidRequestError(f"is a damaged image: {error}") from error


def _check_size(size: tuple[int, int], max_pixels: int) -> None:
    width, height = size
    if not 0 < width * height <= max_pixels:
        raise InvalidRequestError(
            f"is {width}x{height}, but an image must have from 1 to {max_pixels} pixels (`max_image_pixels`)"
        )
