"""Which precisions to try, in order."""

from typing import NamedTuple

from edgeinfer.artifacts.job import Job
from edgeinfer.builder.onnx.file import OnnxFile
from edgeinfer.errors import ModelError
from edgeinfer.settings.model import BuildSettings

# FP16 speeds these up. A model without any would only lose digits.
_HEAVY_OPERATORS = {"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"}


class Attempt(NamedTuple):
    precision: str
    provisional: bool = False
    note: str = ""


def attempts(job: Job, model: OnnxFile, can_run: bool) -> list[Attempt]:
    settings = job.recipe.settings
    if model.precision != "fp32":
        found = [_as_exported(settings, model)]
    elif settings.precision == "int8" or (settings.precision == "auto" and settings.calibration.given):
        if not settings.calibration.given:
            raise ModelError(
                "INT8 needs ranges; add [calibration] with a table, data or ranges to its settings, "
                "or export it with Q/DQ nodes"
            )
        found = [Attempt("int8")]
    elif settings.precision == "auto":
        found = _auto(job, model, can_run)
    else:
        found = [Attempt(settings.precision)]
    if job.recipe.device == "dla" and not (found := [each for each in found if each.precision in ("fp16", "int8")]):
        raise ModelError("a DLA runs only FP16 and INT8")
    return found


def _as_exported(settings: BuildSettings, model: OnnxFile) -> Attempt:
    if (asked := settings.precision) not in ("auto", model.precision):
        raise ModelError(
            f"it was exported in {model.precision}, so it cannot be built in {asked}; remove `precision` from "
            "its settings, or export it in FP32"
        )
    unused = f"it was exported in {model.precision}, so its [calibration] is not used; that needs an export in FP32"
    return Attempt(model.precision, note=unused if settings.calibration.given else "")


def _auto(job: Job, model: OnnxFile, can_run: bool) -> list[Attempt]:
    if job.recipe.fp16_failed:
        return [Attempt("fp32")]
    if (locked := job.locking.to_replay) and locked.precision in ("fp32", "fp16"):
        same_graph, same_weights = locked.graph == model.graph_digest, locked.model == job.recipe.model_digest
        # New weights in FP16 must pass the check again.
        if same_weights or (locked.precision == "fp32" and (same_graph or job.locking.mode == "strict")):
            return [Attempt(locked.precision)]
    if job.recipe.target == "dla":
        return [Attempt("fp16")]
    if not model.operators & _HEAVY_OPERATORS:
        return [Attempt("fp32")]
    if not can_run:
        return [Attempt("fp32", note="precision auto took FP32, since FP16 cannot be checked without a GPU")]
    return [Attempt("fp16", provisional=True), Attempt("fp32")]
