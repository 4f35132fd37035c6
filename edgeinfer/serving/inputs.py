"""From the values that a request carries to what its engine takes."""

import itertools
import math

import numpy as np

from edgeinfer.errors import InvalidRequestError, quote, quote_all
from edgeinfer.models.model_io import ModelIO
from edgeinfer.runtime.engine import GpuImages
from edgeinfer.serving.budget import SMALL_BYTES, FrameBudget
from edgeinfer.serving.pictures import PictureReader
from edgeinfer.serving.request import Request
from edgeinfer.tensors import Array, TensorSpec, format_shape, type_name
from edgeinfer.vision.decoders.base import Detect
from edgeinfer.vision.extra_inputs import TARGET_SIZES, extra_inputs
from edgeinfer.vision.images import EncodedImage, RawImage
from edgeinfer.vision.resize import Views

_MAX_WAITING_PIXELS = (8 << 20) // 3  # a file with more is made small at once, on the CPU


class InputReader:
    """What it takes of the budget stays the request's until that is answered."""

    def __init__(self, max_image_pixels: int, budget: FrameBudget) -> None:
        self._pictures, self._memory = PictureReader(max_image_pixels, budget), budget.inputs

    def read(self, request: Request, model_io: ModelIO) -> tuple[dict[str, Array | GpuImages], Views | None]:
        """The inputs by name, and how the model sees the first picture among them, if there is one."""
        specs = model_io.interface.inputs
        inputs: dict[str, Array | GpuImages] = {}
        views = []
        self._make_room(request)
        for name, read in request.inputs:
            spec = _find_input(name, model_io)
            try:
                if spec.name in inputs:
                    raise InvalidRequestError("is given twice")
                if isinstance(value := read(), np.ndarray):
                    inputs[spec.name] = _admit(value, spec, model_io)
                else:
                    inputs[spec.name], view = self._from_image(request, value, spec, model_io)
                    views.append(view)
            except InvalidRequestError as error:
                raise InvalidRequestError(f"input {quote(spec.name)} {error}") from None
        if len(model_io.needed_inputs) < len(specs):
            if views and isinstance(request.answer, Detect):  # the views lead from the model's pixels, and no others
                inputs.pop(TARGET_SIZES, None)
            inputs |= extra_inputs(specs, inputs)
        if missing := [spec.name for spec in specs if spec.name not in inputs]:
            raise InvalidRequestError(f"inputs are missing: {quote_all(missing)}")
        return inputs, views[0] if views else None

    def read_picture(self, request: Request) -> RawImage:
        """A pipeline's one input, at its full size."""
        self._make_room(request)
        inputs = list(itertools.islice(request.inputs, 2))
        try:
            if len(inputs) == 1 and not isinstance(image := inputs[0][1](), np.ndarray):
                return self._pictures.pixels(request, self._pictures.open(image))
        except InvalidRequestError as error:
            raise InvalidRequestError(f"the picture {error}") from None
        raise InvalidRequestError(
            "a pipeline takes one picture; send it as an image, as with `Image.bgr` or `Image.open`"
        )

    def _make_room(self, request: Request) -> None:
        if request.copied_bytes > SMALL_BYTES:
            self._memory.take(id(request), request.copied_bytes, request.check_alive)

    def _from_image(
        self, request: Request, image: RawImage | EncodedImage, spec: TensorSpec, model_io: ModelIO
    ) -> tuple[Array | GpuImages, Views]:
        """A model with a fixed batch gets the picture in every row."""
        preprocessor, rows = model_io.preprocessor(spec.name), model_io.fixed_batch
        shape = preprocessor.shape if spec.name in model_io.fused else None
        picture = self._pictures.open(image)
        if shape and (isinstance(picture, RawImage) or math.prod(picture.file.size) <= _MAX_WAITING_PIXELS):
            raw = self._pictures.pixels(request, picture)
            view = preprocessor.view(raw.layout.region)
            return GpuImages((rows, *shape[1:]) if rows else shape, [raw] * (rows or 1)), view
        tensor, region = self._pictures.tensor(request, picture, preprocessor, rows or 1)
        spec.check(tensor)
        return tensor, preprocessor.view(region)


def _admit(value: Array, spec: TensorSpec, model_io: ModelIO) -> Array:
    try:
        return model_io.admit(spec, value)
    except InvalidRequestError:
        # A camera's array or a file's name, which no cast would mend.
        if "c" in model_io.image_axes(spec.name) and value.dtype in (np.uint8, object) and not spec.fits(value.shape):
            raise InvalidRequestError(
                f"is {type_name(value.dtype)} {list(value.shape)}, but the model takes {spec.dtype} "
                f"{format_shape(spec.shape)}; send a picture as an image, as with `Image.bgr` or `Image.open`"
            ) from None
        raise


def _find_input(name: str, model_io: ModelIO) -> TensorSpec:
    specs = model_io.interface.inputs
    if not name and len(model_io.needed_inputs) == 1:
        return model_io.needed_inputs[0]
    for spec in specs + model_io.optional_inputs:
        if name == spec.name:
            return spec
    problem = f"there is no input {quote(name)}" if name else "an input has no name"
    raise InvalidRequestError(f"{problem}; the model takes {quote_all(spec.name for spec in specs)}")
