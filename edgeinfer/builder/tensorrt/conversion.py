"""Giving TensorRT's parser a copy of a model that it cannot read as it is: mostly, as its opset is too new."""

import dataclasses
from pathlib import Path

from edgeinfer.builder.checks.compare import compare
from edgeinfer.builder.checks.tolerance import Tolerance
from edgeinfer.builder.onnx.file import OnnxFile, load_whole, save_whole
from edgeinfer.builder.onnx.opset import NoOlderFormError, to_opset
from edgeinfer.builder.references import ONNX_RUNTIME, NoReferenceError, Runner, in_reference
from edgeinfer.builder.samples import Batch, Samples
from edgeinfer.errors import ModelError, quote
from edgeinfer.runtime.tensorrt.edition import Edition
from edgeinfer.settings.model import CheckSettings


def parsable(model: OnnxFile, edition: Edition, scratch: Path) -> OnnxFile:
    """The model itself, or a converted copy."""
    if model.opset <= edition.newest_opset:
        if "CastLike" in model.operators and not edition.reads_cast_like:  # converting makes a Cast of each
            return dataclasses.replace(model, path=save_whole(to_opset(load_whole(model.path), model.opset), scratch))
        if model.has_external_doubles:
            return dataclasses.replace(model, path=save_whole(load_whole(model.path), scratch))
        return model
    try:
        converted = to_opset(load_whole(model.path), edition.newest_opset)
    except NoOlderFormError as error:
        raise _refusal(model, edition, f"that one lacks {error}") from None
    return dataclasses.replace(model, path=save_whole(converted, scratch), opset=edition.newest_opset)


def checked_copy(model: OnnxFile, edition: Edition, scratch: Path, samples: Samples) -> OnnxFile:
    """As `parsable`. A copy in another opset must give the original's outputs, and has a note about that."""
    if (copy := parsable(model, edition, scratch)).opset == model.opset:
        return copy
    _, inputs = next(samples.for_checks(None, model.traits.table_rows))

    def run(runner: Runner) -> Batch:
        return runner.run(inputs).outputs

    try:
        expected, actual = (in_reference([ONNX_RUNTIME], each, run)[0] for each in (model, copy))
    except NoReferenceError as error:
        outcome = f"which could not be compared with the original: {error}"
    else:
        outcome, tolerance = "which gives the original's outputs", Tolerance.of(model.precision, CheckSettings())
        for name in expected.keys() - model.traits.choices:
            if fault := compare(actual[name], expected[name], tolerance).fault:
                raise _refusal(model, edition, f"in a converted copy, output {quote(name)} {fault}")
    note = f"it has opset {model.opset}, so TensorRT {edition.version} built a copy in opset {copy.opset}, {outcome}"
    return dataclasses.replace(copy, notes=(*model.notes, note))


def _refusal(model: OnnxFile, edition: Edition, cause: str) -> ModelError:
    return ModelError(
        f"it has opset {model.opset}, but TensorRT {edition.version} reads up to {edition.newest_opset}, and {cause}; "
        f"export it with opset_version={edition.newest_opset} (PyTorch, with dynamo=False) or "
        f"opset={edition.newest_opset} (Ultralytics, Optimum, tf2onnx)"
    )
