"""TensorRT's own FP32 build, as the reference where ONNX Runtime cannot be."""

import functools

from edgeinfer.artifacts.job import Job
from edgeinfer.builder.onnx.file import OnnxFile
from edgeinfer.builder.references import ONNX_RUNTIME, Reference, Runner
from edgeinfer.builder.tensorrt.conversion import parsable
from edgeinfer.builder.tensorrt.network import Network
from edgeinfer.errors import ModelError
from edgeinfer.runtime.tensorrt.backend import TensorRtBackend
from edgeinfer.settings.model import BuildSettings


def references(backend: TensorRtBackend, job: Job) -> list[Reference]:
    """In order of trust."""
    own = Reference("TensorRT's own FP32 build", functools.partial(_load, backend, job))
    return [ONNX_RUNTIME, own] if backend.gpu else [ONNX_RUNTIME]


def _load(backend: TensorRtBackend, job: Job, model: OnnxFile) -> Runner:
    if model.precision != "fp32":
        raise ModelError(f"it was exported in {model.precision}, so TensorRT has no FP32 build of it")
    (plan := job.scratch / "reference.plan").write_bytes(_build(backend, job, model))
    return backend.load(plan, model.interface)


def _build(backend: TensorRtBackend, job: Job, model: OnnxFile) -> bytes:
    """On the GPU and as quickly as can be, since it runs only a few times."""
    assert backend.gpu
    given, edition = job.recipe.settings, backend.library.edition
    plain = BuildSettings(max_batch_size=given.max_batch_size, shapes=given.shapes, tf32=False, optimization_level=0)
    job = job.model_copy(update={"recipe": job.recipe.model_copy(update={"settings": plain, "target": "gpu"})})
    path = parsable(model, edition, job.scratch).path
    with backend.gpu:
        network = Network(backend.library, job, model, path, not edition.has_weak_types, lambda *_: None)
        network.choose_profiles(only_one=True)
        return network.build(network.new_config())
