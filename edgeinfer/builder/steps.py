"""One job from start to finish: the build, then the gate. Only the child process runs this."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from edgeinfer.artifacts.job import Job, Outcome, Report
from edgeinfer.artifacts.manifest import KERNELS_FILE, PLAN_FILE, Manifest
from edgeinfer.artifacts.model_formats import is_plan, unwrap_plan
from edgeinfer.artifacts.verdict import Verdict
from edgeinfer.builder.checks.gate import check_engine
from edgeinfer.builder.onnx.file import read_onnx
from edgeinfer.builder.risky_steps import StepError
from edgeinfer.builder.shape_ranges import Ranges
from edgeinfer.builder.tensorrt.engine_build import build_with_tensorrt
from edgeinfer.builder.tensorrt.fp32_reference import references
from edgeinfer.builder.tensorrt.trial import excuse, steady_digests, try_engine
from edgeinfer.errors import ModelError
from edgeinfer.files import digest_file
from edgeinfer.runtime.engine import Backend
from edgeinfer.runtime.samples import sample, usual_shape
from edgeinfer.runtime.tensorrt.backend import TensorRtBackend
from edgeinfer.settings.model import BuildSettings
from edgeinfer.tensors import Interface
from edgeinfer.vision.hints import read_hints

_OLDEST_OPSET = 7


def carry_out(job: Job, report: Report) -> Outcome:
    report("reading", 0)
    backend = _open_backend(job)
    manifest = job.built or _build(backend, job, report)
    if isinstance(backend, TensorRtBackend) and not backend.gpu:
        return Outcome(manifest=manifest, verdict=Verdict(detail=backend.no_gpu_reason))
    report("checking", 0.9)
    trusted = references(backend, job) if isinstance(backend, TensorRtBackend) else []
    verdict = check_engine(backend, job, job.check_spec, manifest, trusted) if job.check_spec else Verdict()
    if verdict.failed_case and not job.built:
        _suspect_risky_steps(manifest, verdict)
    return Outcome(manifest=manifest, verdict=verdict)


def _suspect_risky_steps(manifest: Manifest, verdict: Verdict) -> None:
    """Only a build without such a step can show whose fault the wrong outputs are."""
    if manifest.refitted:
        raise StepError("refit", verdict.failure)
    if manifest.used_calibrator:  # it can cut off most of a tensor's values
        raise StepError("calibrator", f"with its ranges, the outputs were wrong for {verdict.failed_case}")


def _open_backend(job: Job) -> Backend:
    if job.recipe.platform.backend == "onnxruntime":
        from edgeinfer.runtime.cpu import CpuBackend  # loading ONNX Runtime can end a process that does not need it

        return CpuBackend()
    backend = TensorRtBackend(job.plugins, need_gpu=is_plan(job.model))
    backend.library.verbose = job.verbose
    return backend


def _build(backend: Backend, job: Job, report: Report) -> Manifest:
    start = time.monotonic()
    with _naming_an_old_opset(job.model):
        if isinstance(backend, TensorRtBackend):
            manifest = (_from_plan if is_plan(job.model) else build_with_tensorrt)(backend, job, report)
        else:
            manifest = _for_cpu(backend, job, report)
    files = {path.name: digest_file(path) for path in sorted(job.output.iterdir())}
    return manifest.model_copy(update={"files": files, "seconds": time.monotonic() - start})


@contextlib.contextmanager
def _naming_an_old_opset(model: Path) -> Iterator[None]:
    """Some such models work, and for the rest the runtimes only say that they lack an operator."""
    try:
        yield
    except ModelError as error:
        if type(error) is not ModelError or is_plan(model) or not 0 < (opset := read_onnx(model).opset) < _OLDEST_OPSET:
            raise
        raise ModelError(
            f"it has opset {opset}, but TensorRT and ONNX Runtime start at {_OLDEST_OPSET}; export it again with a "
            f"newer one, or download a later release of the model. The error was: {error}"
        ) from None


def _for_cpu(backend: Backend, job: Job, report: Report) -> Manifest:
    if is_plan(job.model):
        raise ModelError("a ready plan needs TensorRT, but the backend is ONNX Runtime; drop the ONNX file")
    model, settings = read_onnx(job.model), job.recipe.settings
    interface, notes = model.interface, list(model.notes)
    ranges = Ranges(interface, model.axis_names, settings, job.data.hints(model.metadata, interface))
    ranged = Interface(ranges.applied(), interface.outputs)
    # The CPU needs no ranges. Those that the user sets still hold, so that a laptop behaves like the board.
    if settings.limits_shapes:
        interface = ranged
    unused = settings.model_dump(exclude_defaults=True).keys() - {"shapes", "max_batch_size"}
    if job.recipe.lock or job.recipe.lock_mode != "auto":
        unused.add("the lock")
    if unused:
        notes.append(f"the CPU runs it as it was exported; only TensorRT uses {', '.join(sorted(unused))}")
    report("trial run", 0.5)
    with contextlib.closing(backend.load(job.model, ranged)) as engine:
        try:
            untried = engine.warm_up()
        except ModelError as error:
            untried = [excuse(error, job, ranged, model.traits.is_picky)]
        inputs = {spec.name: sample(spec.dtype, usual_shape(spec)) for spec in ranged.inputs}
        digests = {} if untried else steady_digests(engine.run(inputs) for _ in range(2))
    return Manifest(
        recipe=job.recipe,
        interface=interface,
        precision=model.precision,
        metadata=model.metadata,
        optional_inputs=model.optional_inputs,
        scores=model.traits.scores,
        notes=(*notes, *untried),
        untried=bool(untried),
        output_digests=digests,
    )


def _from_plan(backend: TensorRtBackend, job: Job, report: Report) -> Manifest:
    plan, metadata = unwrap_plan(job.model.read_bytes())
    (job.output / PLAN_FILE).write_bytes(plan)
    del plan
    report("trial run", 0.5)
    core = job.dla_core if job.dla_core is not None else read_hints(metadata).dla_core
    if core is not None and core >= backend.dla_cores:
        raise ModelError(f"it was built for DLA core {core}, but this machine has {backend.dla_cores} core(s)")
    trial = try_engine(backend.load(job.output / PLAN_FILE, None, b"", core), job)
    if backend.dla_cores and not trial.placement.is_known and core is None:
        trial.notes.append("the plan was built without detail, so its device is taken to be the GPU")
    with contextlib.closing(trial.engine):
        if kernels := trial.engine.export_cache():
            (job.output / KERNELS_FILE).write_bytes(kernels)
    if job.recipe.settings != BuildSettings() or job.recipe.lock:
        trial.notes.append("a ready plan is already built, so its lock and the settings for building are ignored")
    return Manifest(
        recipe=job.recipe,
        interface=trial.engine.interface,
        precision=read_hints(metadata).precision or "unknown",
        metadata=metadata,
        notes=tuple(trial.notes),
        **trial.facts,
    )
