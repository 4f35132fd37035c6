"""What a build for the DLA must hold to. Each refusal is a ModelError, and the next device gets its turn."""

import itertools
from collections.abc import Sequence
from typing import Any

from edgeinfer.artifacts.placement import Placement
from edgeinfer.artifacts.recipe import Target
from edgeinfer.builder.shape_ranges import Profile
from edgeinfer.errors import ModelError, quote_all
from edgeinfer.tensors import ShapeRange

_FEW_LAYERS = 3
_FREE = {"CONSTANT", "IDENTITY", "CAST", "SHAPE"}  # the builder folds these away


def fixed_profiles(profiles: list[Profile], target: Target) -> list[Profile]:
    """A DLA runs one shape: the usual one, at batch 1."""
    if target == "dla-if-it-fits" and any(each.min != each.max for p in profiles for each in p.values()):
        raise ModelError("its shapes are dynamic and a DLA's are fixed (`max_batch_size = 1` fixes a batch)")
    return [{name: ShapeRange.fixed(each.opt) for name, each in profile.items()} for profile in profiles[:1]]


def trunk(fits: Sequence[bool]) -> range | None:
    """Where a model is on a DLA if all but its ends can be: one stretch with most of the layers.

    The few layers in the ends that could also run there are not worth another hand-over.
    """
    runs = [list(run) for fit, run in itertools.groupby(range(len(fits)), fits.__getitem__) if fit]
    longest = max(runs, key=len, default=[])
    strays = sum(fits) - len(longest)
    if not longest or 2 * len(longest) < len(fits) or strays > max(_FEW_LAYERS, len(longest) // 10):
        return None
    return range(longest[0], longest[-1] + 1)


def ends(inputs: Sequence[Any], layers: Sequence[Any], config: Any, target: Target) -> list[Any]:
    """The layers to keep on the GPU. For `auto`, refuses a model that would bounce between the devices."""
    data = {tensor.name for tensor in inputs}
    working = []
    for layer in layers:
        sources = filter(None, map(layer.get_input, range(layer.num_inputs)))
        if layer.type.name != "SHAPE" and any(tensor.name in data for tensor in sources):
            data.update(layer.get_output(index).name for index in range(layer.num_outputs))
            working += [] if layer.type.name in _FREE else [layer]
    fits = list(map(config.can_run_on_DLA, working))
    if middle := trunk(fits):
        return [layer for index, layer in enumerate(working) if index not in middle]
    if target == "dla-if-it-fits":
        parts = sum(fit for fit, _ in itertools.groupby(fits))
        problem = f"it would be cut into {parts} parts" if parts > 1 else "most of it would stay on the GPU"
        unfit = quote_all((layer.name for layer, fit in zip(working, fits, strict=True) if not fit), limit=4)
        raise ModelError(f"{problem}, as a DLA cannot run {unfit}; `edgeinfer inspect --dla` says why")
    return []


def check_placement(placement: Placement, target: Target) -> list[str]:
    """With fallback on, TensorRT may put everything on the GPU without a word. Returns notes."""
    if not placement.loadables:
        raise ModelError("TensorRT put none of its layers on the DLA")
    if target == "dla-if-it-fits" and placement.loadables > 1:
        raise ModelError(f"TensorRT cut it into {placement.loadables} parts")
    if not placement.on_gpu:
        return []
    layers = quote_all(placement.on_gpu, limit=4)
    return [f"{placement.hand_overs} hand-over(s) between the DLA and the GPU, which runs {layers}"]
