"""Ranges for dynamic inputs, from the settings, the publisher's sizes and the batch size."""

import dataclasses
import json
import math
from collections.abc import Collection, Mapping, Sequence

from edgeinfer.errors import ModelError, quote, quote_all
from edgeinfer.settings.model import DEFAULT_MAX_BATCH, BuildSettings
from edgeinfer.tensors import DYNAMIC, Interface, Shape, ShapeRange, TensorSpec, format_shape
from edgeinfer.vision.hints import Hints

Profile = dict[str, ShapeRange]
_Span = tuple[int, int, int]  # min, opt and max of one dimension
_STRIDES_FOR_TOP_K = 4  # a smaller picture has fewer than the 300 candidates that an end-to-end detector picks
_LEAST_SHORT_SIDE = 128  # what is left of a picture ten times as wide as high
_MASK = "pixel_mask"
_CROPS_BATCH, _LARGEST_CROP = 32, 3 * 256 * 256


class Ranges:
    """`shape_tensors` are the inputs whose values decide shapes. Their ranges limit those values.

    Without `for_batches`, a dynamic batch is as locks of format 1 have it: of the default size, and tuned for one row.
    """

    def __init__(
        self,
        interface: Interface,
        axis_names: Mapping[str, Sequence[str]],
        settings: BuildSettings,
        hints: Hints,
        shape_tensors: Collection[str] = (),
        for_batches: bool = True,
    ) -> None:
        self._inputs = {spec.name: spec for spec in interface.inputs}
        self._axis_names, self._hints, self._shape_tensors = axis_names, hints, shape_tensors
        self._for_batches = for_batches
        optional = axis_names.keys() - self._inputs.keys()  # an engine has their values built in
        self._given = {n: ShapeRange(s.min, s.opt, s.max) for n, s in settings.shapes.items() if n not in optional}
        self._by_axis_name: dict[str, _Span] = {}
        for name, limits in self._given.items():
            self._check(name, limits)
            if name not in shape_tensors:
                spans = zip(limits.min, limits.opt, limits.max, strict=True)
                self._by_axis_name |= {a: span for a, span in zip(axis_names[name], spans, strict=False) if a}
        self._batch: _Span = (1, 1, settings.max_batch_size or DEFAULT_MAX_BATCH)
        if for_batches and not settings.max_batch_size and self._suits_crops(interface):
            self._batch = (1, 1, _CROPS_BATCH)

    def of(self, spec: TensorSpec) -> ShapeRange | None:
        """None if nothing says how large some dimension may be."""
        if spec.name in self._given:
            return self._given[spec.name]
        if spec.shape is None or spec.name in self._shape_tensors:
            return None
        spans = [self._span(spec, axis, size) for axis, size in enumerate(spec.shape)]
        return ShapeRange(*zip(*filter(None, spans), strict=True)) if spans and all(spans) else None

    def applied(self) -> tuple[TensorSpec, ...]:
        """The inputs, each with its range if it is dynamic and has one."""
        return tuple(
            dataclasses.replace(spec, range=self.of(spec)) if DYNAMIC in (spec.shape or ()) else spec
            for spec in self._inputs.values()
        )

    def profiles(self, only_one: bool = False) -> list[Profile]:
        """TensorRT's optimization profiles. With a dynamic batch, the first is fixed at batch 1, unless `only_one`."""
        wide = {}
        for name, spec in self._inputs.items():
            if name in self._shape_tensors or DYNAMIC in (spec.shape or ()):
                if (limits := self.of(spec)) is None:
                    raise ModelError(self._ask_for_range(spec))
                wide[name] = limits
        axes = {name: self._batch_axis(self._inputs[name]) for name in wide}
        batches = [(wide[name].min[a], wide[name].max[a]) for name, a in axes.items() if a is not None]
        if only_one or not batches or not all(low <= 1 < high for low, high in batches):
            return [wide] if wide else []
        single = {}
        for name, limits in wide.items():
            shape = tuple(1 if axis == axes[name] else size for axis, size in enumerate(limits.opt))
            single[name] = ShapeRange.fixed(shape)
        only_batches = all(axes[name] == 0 and each.min[1:] == each.max[1:] for name, each in wide.items())
        if self._for_batches and only_batches and not self._given:  # as the first profile takes every single row
            wide = {name: dataclasses.replace(each, opt=_half_full(each)) for name, each in wide.items()}
        return [single, wide]

    def _suits_crops(self, interface: Interface) -> bool:
        """Whether it turns small pictures into scores or embeddings, as a pipeline's later stages do for a crowd."""
        if len(interface.inputs) != 1 or {len(spec.shape or ()) for spec in interface.outputs} != {2}:
            return False
        limits = self.of(interface.inputs[0])
        return bool(limits and len(limits.max) == 4 and math.prod(limits.max[1:]) <= _LARGEST_CROP)

    def _span(self, spec: TensorSpec, axis: int, size: int) -> _Span | None:
        if size != DYNAMIC:
            return size, size, size
        if span := self._by_axis_name.get(self._axis_names[spec.name][axis]):
            return span
        if axis == self._batch_axis(spec):
            return self._batch
        shape = spec.shape or ()
        if len(shape) == 4:
            return self._picture_span(("nhwc" if shape[3] in (1, 3) else "nchw")[axis])
        return self._picture_span("nhw"[axis]) if len(shape) == 3 and spec.name == _MASK else None

    def _picture_span(self, axis: str) -> _Span | None:
        """From the sizes that the model's publisher gives its pictures."""
        hints, image = self._hints, self._hints.image or {}
        usual = hints.height_width or (image.get("short_side", 0), image.get("long_side", 0))
        if not all(usual) or axis == "n":
            return None
        if axis == "c":
            return 3, 3, 3
        size = usual["hw".index(axis)]
        if not hints.height_width:
            return min(_LEAST_SHORT_SIDE, *usual), size, max(usual)
        if not hints.stride:
            return size, size, size
        # Ultralytics' clients letterbox to any multiple of the stride, on either side.
        return min(hints.stride * (_STRIDES_FOR_TOP_K if hints.end_to_end else 1), *usual), size, max(usual)

    def _batch_axis(self, spec: TensorSpec) -> int | None:
        """The dynamic dimension that is called a batch, or else the first if it is dynamic."""
        dynamic = [axis for axis, size in enumerate(spec.shape or ()) if size == DYNAMIC]
        named = [axis for axis in dynamic if "batch" in self._axis_names[spec.name][axis].lower()]
        return named[0] if named else 0 if 0 in dynamic else None

    def _check(self, name: str, limits: ShapeRange) -> None:
        if name not in self._inputs:
            raise ModelError(
                f"its settings give `shapes` for {quote(name)}, but its inputs are {quote_all(self._inputs)}"
            )
        spec = self._inputs[name]
        # Only TensorRT's parser knows whether a short list of integers is a shape.
        could_be_a_shape = spec.dtype in ("int32", "int64") and len(limits.max) == math.prod(spec.shape or ())
        if not could_be_a_shape and not (spec.fits(limits.min) and spec.fits(limits.max)):
            raise ModelError(
                f"its settings give input {quote(name)} the shapes {limits}, which do not fit its shape "
                f"{format_shape(spec.shape)}; only a dynamic dimension (?) may differ"
            )

    def _ask_for_range(self, spec: TensorSpec) -> str:
        if spec.name in self._shape_tensors:
            problem, corners = "decides shapes by its values, which need a range", ["[...]"] * 3
        else:
            problem = f"has the dynamic shape {format_shape(spec.shape)}, which needs a range"
            example = (32, 256, 512)
            spans = [self._span(spec, axis, size) or example for axis, size in enumerate(spec.shape or ())]
            corners = [str(list(corner)) for corner in zip(*spans, strict=True)]
        key = spec.name if spec.name.isidentifier() and spec.name.isascii() else json.dumps(spec.name)
        low, usual, high = corners
        return (
            f"input {quote(spec.name)} {problem}; add a line like this, with your own sizes, to the top of "
            f"the model's .toml file: shapes.{key} = {{ min = {low}, opt = {usual}, max = {high} }}"
        )


def _half_full(limits: ShapeRange) -> Shape:
    return max(2, limits.max[0] // 2), *limits.opt[1:]
