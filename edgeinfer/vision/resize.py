"""Fitting a picture to a model's size."""

from PIL import Image

Size = tuple[int, int]  # width, height

_LETTERBOX_GREY = "#727272"  # what YOLO models are trained with
_PILLOW_FILTERS = {"pillow-bilinear": Image.Resampling.BILINEAR, "pillow-bicubic": Image.Resampling.BICUBIC}


def fit(picture: Image.Image, size: Size, mode: str, crop_fraction: float, interpolation: str) -> Image.Image:
    if picture.size == size and crop_fraction == 1:
        return picture
    if mode == "stretch":
        return _scale(picture, size, (0, 0, *picture.size), interpolation)
    if mode == "letterbox":
        return _letterbox(picture, size, interpolation)
    return _crop(picture, size, crop_fraction, interpolation)


def _letterbox(picture: Image.Image, size: Size, interpolation: str) -> Image.Image:
    ratio = min(size[0] / picture.width, size[1] / picture.height)
    inner = (max(1, round(picture.width * ratio)), max(1, round(picture.height * ratio)))
    canvas = Image.new(picture.mode, size, _LETTERBOX_GREY)
    corner = ((size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2)
    canvas.paste(_scale(picture, inner, (0, 0, *picture.size), interpolation), corner)
    return canvas


def _crop(picture: Image.Image, size: Size, fraction: float, interpolation: str) -> Image.Image:
    """Scale to cover size / fraction, then take the centre, rounding as torchvision does.

    Only the centre is ever computed, so a picture one pixel high cannot ask for a huge one.
    """
    width, height = picture.size
    cover_width, cover_height = (int(side / fraction) for side in size)
    if cover_width * height >= cover_height * width:
        cover_height = cover_width * height // width
    else:
        cover_width = cover_height * width // height
    left, top = round((cover_width - size[0]) / 2), round((cover_height - size[1]) / 2)
    box = (
        left * width / cover_width,
        top * height / cover_height,
        (left + size[0]) * width / cover_width,
        (top + size[1]) * height / cover_height,
    )
    return _scale(picture, size, box, interpolation)


def _scale(picture: Image.Image, size: Size, box: tuple[float, float, float, float], interpolation: str) -> Image.Image:
    if interpolation in _PILLOW_FILTERS:
        return picture.resize(size, _PILLOW_FILTERS[interpolation], box)
    # Unlike resize, transform does not widen its filter when it shrinks. That is OpenCV's INTER_LINEAR.
    return picture.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)
