"""A loaded plan, with an execution context for each of its profiles."""

import contextlib
import copy
import dataclasses
import json
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import structlog

from edgeinfer.errors import GpuFaultError, InvalidRequestError, MachineError, ModelError, RequestError, quote
from edgeinfer.runtime.cuda import Buffer, CudaError, Gpu
from edgeinfer.runtime.engine import GpuImages, Inputs, MakeGpuDecoder, MakeGpuPreprocessor, Run
from edgeinfer.runtime.tensorrt.context import Context
from edgeinfer.runtime.tensorrt.kernels import Kernels, kernels_from
from edgeinfer.runtime.tensorrt.library import Library, dtype_name, implement
from edgeinfer.tensors import DYNAMIC, Array, Interface, Shape, ShapeRange, TensorSpec

log = structlog.get_logger()

_LAUNCH_US = 50  # ample for a slow CPU to launch one layer


class TensorRtEngine:
    def __init__(
        self,
        library: Library,
        gpu: Gpu,
        plan: Path,
        declared: Interface | None,
        cache: bytes,
        dla_core: int | None,
    ) -> None:
        self.device = "gpu" if dla_core is None else f"dla{dla_core}"
        self._library, self._edition, self._gpu = library, library.edition, gpu
        self._origin = (plan, declared, cache)
        self.batch_sizes: Sequence[int] = ()
        self._contexts: list[Context] = []
        self._working_memory = Buffer()  # its contexts never run together, so they share it
        self._runtime: Any = None
        self._engine: Any = None
        self._config: Any = None
        self._kernels: Kernels | None = None
        self._takes_trials = True  # until made-up inputs have failed
        try:
            with self._preparing():
                self._load(plan.read_bytes(), declared, cache, dla_core)
        except BaseException:
            self.close()
            raise

    def run(self, inputs: Inputs, thresholds: Any = None) -> Run:
        extents = self._contexts[0].extents(inputs)
        # Contexts for fixed shapes come first, so the first that fits is the fastest.
        for context in self._contexts:
            if context.takes(extents):
                return self._run_in(context, inputs, extents, thresholds)
        allowed = " or ".join(
            ", ".join(f"{quote(name)} {limits}" for name, limits in context.ranges.items())
            for context in self._contexts
        )
        raise InvalidRequestError(f"the inputs fit none of the engine's profiles, which allow {allowed}")

    def warm_up(self, is_compiled: bool = False) -> list[str]:
        # Compiling kernels for a new shape can hold a request up for seconds.
        must_compile = self._kernels is not None and not (is_compiled and self._kernels.is_from_store)
        try:
            with self._preparing():
                for context in self._contexts:
                    context.warm_up(every_batch=must_compile)
        except ModelError:
            self._takes_trials = False
            raise
        return sorted({f"no CUDA graph: {each.no_graph_reason}" for each in self._contexts if each.no_graph_reason})

    def share(self) -> "TensorRtEngine | None":
        return self._another() if self._edition.shares_profiles else None

    def prepare_to_serve(self, contexts: int | None, max_batch: int) -> Sequence["TensorRtEngine"]:
        count = (contexts or self._usual_contexts()) if self.device == "gpu" else 1
        others: list[TensorRtEngine] = []
        with contextlib.ExitStack() as stack:
            try:
                others += (stack.enter_context(contextlib.closing(self._another())) for _ in range(count - 1))
            except (MachineError, ModelError) as error:
                if contexts:
                    raise MachineError(f"{error}; lower `contexts`") from error
                log.warning("no room for another execution context", contexts=1 + len(others), cause=str(error))
            if self._edition.races_without_graph and self._takes_trials:  # every change of shape would cost a capture
                for engine in (self, *others):
                    engine._fix_batches([1 << power for power in range(1, max_batch.bit_length())])
            stack.pop_all()
        return others

    def add_gpu_preprocessor(self, name: str, make: MakeGpuPreprocessor, example: GpuImages) -> bool:
        with self._preparing():
            return all(context.add_gpu_preprocessor(name, make, example) for context in self._contexts)

    def add_gpu_decoder(self, make: MakeGpuDecoder) -> bool:
        with self._preparing():
            return all(context.add_gpu_decoder(make) for context in self._contexts)

    def trial_inputs(self) -> dict[str, Array]:
        """Made-up inputs of the usual shapes; the same each time."""
        return self._contexts[0].trial_inputs()

    def describe_layers(self) -> list[Any]:
        """The inspector's list: a dict for each layer, or only its name if the plan was built without detail."""
        with self._gpu:
            inspector = self._engine.create_engine_inspector()
            as_json = self._library.trt.LayerInformationFormat.JSON
            if text := inspector.get_engine_information(as_json):
                return list(_read_json(text)["Layers"])
            # TensorRT 8 cannot describe some layers with data-dependent shapes, though it runs them. Go without those.
            layers = [inspector.get_layer_information(index, as_json) for index in range(self._engine.num_layers)]
        self._library.take_errors()
        return [_read_json(layer) for layer in layers if layer]

    def time_layers(self, report: Callable[[str, float], None]) -> None:
        """From now on, each run reports every layer's name and milliseconds. That costs it the CUDA graph."""
        self._profiler = implement(self._library.trt.IProfiler, report_layer_time=lambda _, *layer: report(*layer))
        head_start_us = _LAUNCH_US * len(self.describe_layers())
        with self._gpu:
            for context in self._contexts:
                context.attach(self._profiler, head_start_us)

    def allow_graphs(self) -> None:
        """Try to capture them where that is known to fail, so that the self-test can see how."""
        for context in self._contexts:
            context.no_graph_reason = ""

    def export_cache(self) -> bytes:
        """The kernels that TensorRT-RTX has compiled so far; nothing on other versions."""
        with self._gpu:
            return bytes(self._kernels.cache.serialize()) if self._kernels else b""

    def close(self) -> None:
        with self._gpu.housekeeping, self._gpu:
            parts: list[Context | Buffer] = [*self._contexts, self._working_memory]
            self._contexts = []
            for part in parts:
                try:
                    part.close()
                except CudaError as error:
                    log.warning("cannot free an engine's GPU memory", cause=str(error))
            # Each must outlive the one before it.
            self._config = None
            self._kernels = None
            self._engine = None
            self._runtime = None

    def _usual_contexts(self) -> int:
        """A large GPU has room for more frames at once than a Jetson's, and memory to spare."""
        runs_alone = self._edition.races_without_graph and any(each.no_graph_reason for each in self._contexts)
        if runs_alone or not self._edition.shares_profiles:
            return 1
        return 2 if self._gpu.is_jetson else 4

    def _another(self) -> "TensorRtEngine":
        """The same engine with contexts of its own. It shares the weights where TensorRT allows."""
        if not self._edition.shares_profiles:
            other = TensorRtEngine(self._library, self._gpu, *self._origin, dla_core=None)
        else:
            other = copy.copy(self)
            other._contexts, other._working_memory, other.batch_sizes = [], Buffer(), ()
        try:
            with self._preparing():
                for profile in range(len(other._contexts), self._engine.num_optimization_profiles):
                    other._contexts.append(other._make_context(profile))
                for context in other._contexts if self._takes_trials else ():
                    context.warm_up(every_batch=False)
        except BaseException:
            other.close()
            raise
        return other

    def _fix_batches(self, sizes: list[int]) -> None:
        """Give each of these batch sizes a context of its own, on the last profile."""
        profile, wide = self._engine.num_optimization_profiles - 1, self._contexts[-1].ranges
        with self._preparing():
            for size in sizes:
                shapes = {name: (size, *limits.opt[1:]) for name, limits in wide.items()}
                if all(shape in wide[name] for name, shape in shapes.items()):
                    self._contexts.insert(-1, context := self._make_context(profile))
                    context.ranges = {name: ShapeRange.fixed(shape) for name, shape in shapes.items()}
                    context.warm_up(every_batch=False)
                    self.batch_sizes = (*(self.batch_sizes or [1]), size)

    def _make_context(self, profile: int) -> Context:
        if self._uses_dla:  # it has one profile, and TensorRT must map the memory for the core
            made = self._engine.create_execution_context()
        else:
            self._working_memory.reserve(nbytes := self._edition.working_memory_bytes(self._engine))
            address = self._working_memory.address
            made = self._edition.context_with_memory(self._library.trt, self._engine, self._config, address, nbytes)
        if made is None:
            raise self._library.failure("TensorRT cannot prepare the engine to run")
        context = Context(self._library, self._gpu, made, profile, self._specs)
        if self._uses_dla:
            context.no_graph_reason = "a DLA's work cannot be captured"
        return context

    def _run_in(self, context: Context, inputs: Inputs, extents: list[Shape], thresholds: Any) -> Run:
        gpu = self._gpu
        try:
            with gpu:
                context.stream.check()  # a fault from before this run must not count against it
                gpu.at_work.add(self)
                return context.run(inputs, extents, thresholds)
        except CudaError as error:
            raise self._failure(error) from error
        finally:
            gpu.at_work.discard(self)

    def _failure(self, error: Exception) -> RequestError:
        if (suspects := self._gpu.fault_suspects()) is None:
            return RequestError(f"the GPU failed: {error}")
        return GpuFaultError(f"the GPU failed, and is unusable until the daemon restarts: {error}", suspects)

    @contextlib.contextmanager
    def _preparing(self) -> Iterator[None]:
        with self._gpu.housekeeping:
            self._gpu.at_work.add(self)
            try:
                with self._gpu:
                    yield
            except CudaError as error:
                raise MachineError(str(self._failure(error))) from error
            finally:
                self._gpu.at_work.discard(self)

    def _load(self, plan: bytes, declared: Interface | None, cache: bytes, dla_core: int | None) -> None:
        library = self._library
        library.take_errors()
        self._runtime = library.trt.Runtime(library.logger)
        if dla_core is not None:
            self._runtime.DLA_core = dla_core  # a plan does not remember its core
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise library.failure(
                f"TensorRT {library.version} cannot load the plan. A plan works only with the version and "
                "GPU that built it, so drop the ONNX file instead"
            )
        self._uses_dla = dla_core is not None or (self._runtime.num_DLA_cores > 0 and self._may_have_dla_layers())
        start = time.monotonic()
        if self._edition.compiles_at_run_time:
            self._config = self._engine.create_runtime_config()
            self._kernels = kernels_from(self._config, cache)
            self._config.set_runtime_cache(self._kernels.cache)
        self._specs = specs = _read_interface(self._engine, declared)
        for profile in range(self._engine.num_optimization_profiles):
            self._contexts.append(self._make_context(profile))
        self.context_seconds = time.monotonic() - start
        self.interface = Interface(tuple(map(self._with_range, specs.inputs)), specs.outputs)

    def _may_have_dla_layers(self) -> bool:
        """A plan without detail has only names, and a DLA's parts are named like the GPU's fused regions."""
        layers = self.describe_layers()
        return any(each["LayerType"] == "DLA" if isinstance(each, dict) else "ForeignNode" in each for each in layers)

    def _with_range(self, spec: TensorSpec) -> TensorSpec:
        """Add the range that spans all profiles."""
        if DYNAMIC not in (spec.shape or ()):
            return spec
        ranges = [context.ranges[spec.name] for context in self._contexts]
        low = tuple(map(min, zip(*(limits.min for limits in ranges), strict=True)))
        high = tuple(map(max, zip(*(limits.max for limits in ranges), strict=True)))
        return dataclasses.replace(spec, range=ShapeRange(low, ranges[0].opt, high))


def _read_json(text: str) -> Any:
    return json.loads(text, strict=False)  # names are not always escaped as JSON wants


def _read_interface(engine: Any, declared: Interface | None) -> Interface:
    """The plan's tensors, with the model's own types and order: TensorRT 8 narrows int64, for one."""
    specs = {}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        dtype = dtype_name(engine.get_tensor_dtype(name))
        specs[name] = TensorSpec(name, dtype, _read_shape(engine, name))
    if declared is None:
        inputs = tuple(spec for spec in specs.values() if engine.get_tensor_mode(spec.name).name == "INPUT")
        return Interface(inputs, tuple(spec for spec in specs.values() if spec not in inputs))

    def as_declared(spec: TensorSpec) -> TensorSpec:
        if spec.name not in specs:
            raise ModelError(f"TensorRT left {quote(spec.name)} out of the engine; remove it from the model")
        shape = specs[spec.name].shape or ()
        several = engine.num_optimization_profiles > 1 and spec in declared.outputs
        return TensorSpec(spec.name, spec.dtype, _either(shape, spec.shape) if several else shape)

    return Interface(tuple(map(as_declared, declared.inputs)), tuple(map(as_declared, declared.outputs)))


def _read_shape(engine: Any, name: str) -> Shape:
    """TensorRT 8 may answer for the first profile alone, so look at them all."""
    try:
        shape = tuple(engine.get_tensor_shape(name))
    except ValueError:
        raise ModelError(
            f"TensorRT cannot tell the shape of {quote(name)}; build the plan with an optimization profile, or drop "
            "the ONNX file instead"
        ) from None
    on_device = engine.get_tensor_location(name).name == "DEVICE"
    if engine.num_optimization_profiles > 1 and on_device and engine.get_tensor_mode(name).name == "INPUT":
        for profile in range(engine.num_optimization_profiles):
            for corner in engine.get_tensor_profile_shape(name, profile):
                shape = _either(shape, tuple(corner))
    return shape


def _either(shape: Shape, other: Shape | None) -> Shape:
    """`shape`, made dynamic wherever `other` has another size."""
    if other is None or len(other) != len(shape):
        return shape
    return tuple(size if size == alternative else DYNAMIC for size, alternative in zip(shape, other, strict=True))
