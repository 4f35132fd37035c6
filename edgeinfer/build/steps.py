"""One build from start to finish: read, compile, load and try. Only the child process runs this."""

import contextlib
import dataclasses
import time
from typing import NamedTuple

from edgeinfer.build.compiler import plan_from_onnx
from edgeinfer.build.formats import is_plan, unwrap_plan
from edgeinfer.build.onnx_file import read_onnx
from edgeinfer.build.profiles import Ranges
from edgeinfer.build.records import CACHE_FILE, PLAN_FILE, Job, Manifest, Report
from edgeinfer.errors import ModelError
from edgeinfer.files import digest_file
from edgeinfer.runtime.trt.backend import TensorRtBackend
from edgeinfer.settings.model import BuildSettings
from edgeinfer.tensors import DYNAMIC, Interface
from edgeinfer.vision.hints import read_hints

_COMPILING_STARTS, _TRIAL_STARTS = 0.05, 0.85


class _Outcome(NamedTuple):
    interface: Interface
    precision: str
    metadata: dict[str, str]
    notes: tuple[str, ...]


def build(job: Job, report: Report) -> Manifest:
    start = time.monotonic()
    report("reading", 0)
    if job.recipe.platform.backend == "onnxruntime":
        outcome = _for_cpu(job, report)
    elif is_plan(job.model):
        outcome = _from_plan(job, report)
    else:
        outcome = _from_onnx(job, report)
    files = {path.name: digest_file(path) for path in sorted(job.output.iterdir())}
    return Manifest(recipe=job.recipe, files=files, seconds=time.monotonic() - start, **outcome._asdict())


def _for_cpu(job: Job, report: Report) -> _Outcome:
    from edgeinfer.runtime.cpu import CpuBackend

    if is_plan(job.model):
        raise ModelError("a ready plan needs TensorRT, but the backend is ONNX Runtime; drop the ONNX file")
    model = read_onnx(job.model)
    interface = model.interface
    # The CPU needs no ranges. Those that the user sets still hold, so that a laptop behaves like the board.
    if job.recipe.settings != BuildSettings():
        ranges = Ranges(interface.inputs, model.axis_names, job.recipe.settings, read_hints(model.metadata))
        inputs = tuple(
            dataclasses.replace(spec, range=ranges.of(spec)) if DYNAMIC in (spec.shape or ()) else spec
            for spec in interface.inputs
        )
        interface = Interface(inputs, interface.outputs)
    report("trial run", _TRIAL_STARTS)
    with contextlib.closing(CpuBackend().load(job.model, interface)) as engine:
        return _Outcome(interface, model.precision, model.metadata, (*model.notes, *engine.warm_up()))


def _from_plan(job: Job, report: Report) -> _Outcome:
    plan, metadata = unwrap_plan(job.model.read_bytes())
    (job.output / PLAN_FILE).write_bytes(plan)
    del plan
    interface, notes = _try_plan(TensorRtBackend(job.plugins), job, None, report)
    if job.recipe.settings != BuildSettings():
        notes += ("a ready plan is already built, so the settings for building it are ignored",)
    return _Outcome(interface, read_hints(metadata).precision or "unknown", metadata, notes)


def _from_onnx(job: Job, report: Report) -> _Outcome:
    def report_compiling(phase: str, fraction: float) -> None:
        report(phase, _COMPILING_STARTS + fraction * (_TRIAL_STARTS - _COMPILING_STARTS))

    backend = TensorRtBackend(job.plugins, need_gpu=False)
    model = read_onnx(job.model)
    report_compiling("compiling", 0)
    with backend.gpu or contextlib.nullcontext():
        cache = job.cache.read_bytes() if job.cache else b""
        plan, cache = plan_from_onnx(backend.library, model, job.recipe.settings, cache, report_compiling)
    (job.output / PLAN_FILE).write_bytes(plan)
    del plan
    if cache:
        (job.output / CACHE_FILE).write_bytes(cache)
    if backend.gpu:
        interface, notes = _try_plan(backend, job, model.interface, report)
    else:
        interface = model.interface
        notes = (f"checks left out: loading the plan and a trial run, because {backend.no_gpu_reason}",)
    return _Outcome(interface, model.precision, model.metadata, model.notes + notes)


def _try_plan(
    backend: TensorRtBackend, job: Job, declared: Interface | None, report: Report
) -> tuple[Interface, tuple[str, ...]]:
    report("trial run", _TRIAL_STARTS)
    with contextlib.closing(backend.load(job.output / PLAN_FILE, declared, job.cache)) as engine:
        notes = engine.warm_up()
        if kernels := engine.export_cache():
            (job.output / CACHE_FILE).write_bytes(kernels)
        return engine.interface, tuple(notes)
