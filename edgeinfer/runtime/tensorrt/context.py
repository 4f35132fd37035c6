"""One execution context: a profile, its buffers, and CUDA graphs for the shapes in use."""

import contextlib
import functools
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import structlog

from edgeinfer.errors import InvalidRequestError, MachineError, ModelError, RequestError, quote
from edgeinfer.runtime.cuda import CudaError, CudaStream, Gpu, Graph
from edgeinfer.runtime.engine import (
    MAX_GPU_IMAGES,
    Copy,
    GpuDecoder,
    GpuImages,
    Inputs,
    MakeGpuDecoder,
    MakeGpuPreprocessor,
    Run,
)
from edgeinfer.runtime.samples import sample, trial_extents
from edgeinfer.runtime.tensorrt.binding import InputBinding, OutputBinding
from edgeinfer.runtime.tensorrt.library import Library
from edgeinfer.tensors import DYNAMIC, Array, Interface, Shape, ShapeRange, numpy_type

log = structlog.get_logger()

_COPY_IN, _PREPROCESS, _COMPUTE, _FINISH, _END = range(5)
# A graph holds only until the context's shapes change, so wait for them to repeat before paying for one.
_RUNS_BEFORE_CAPTURE = 3
_CAPTURE_TRIES = 3


class _Steps(NamedTuple):
    """What the GPU does in a run beside the engine's work. Each choice has a graph of its own."""

    fed: tuple[InputBinding, ...]  # the inputs that it prepares
    decoder: GpuDecoder | None


class Context:
    """Call everything inside `with gpu:`."""

    def __init__(self, library: Library, gpu: Gpu, context: Any, profile: int, specs: Interface) -> None:
        self._library, self._gpu, self._context = library, gpu, context
        engine = context.engine
        self._inputs = [InputBinding(library, engine, profile, spec) for spec in specs.inputs]
        self._outputs = [OutputBinding(library, engine, profile, spec) for spec in specs.outputs]
        self._dynamic = [each for each in self._inputs if each.on_host or DYNAMIC in (each.spec.shape or ())]
        self.ranges = {each.name: _read_range(library, engine, profile, each) for each in self._dynamic}
        self.stream = CudaStream(stages=_END)
        self.stream.check()  # a GPU that has failed would make the next call end the process
        try:
            library.edition.select_profile(context, profile, self.stream.handle)
        except RuntimeError:
            self.stream.close()
            raise library.failure(f"TensorRT cannot select the engine's profile {profile}") from None
        self._racy = library.edition.races_without_graph
        self._sharing = gpu.turns if self._racy else contextlib.nullcontext()
        self._failed_captures = 0
        self._extents: list[Shape] | None = None
        self._runs = 0
        self._graphs: dict[_Steps, Graph] = {}
        self._trial_pictures: dict[str, GpuImages] = {}
        self._decoder: GpuDecoder | None = None
        self._head_start_us = 0
        self.no_graph_reason = ""

    def extents(self, inputs: Inputs) -> list[Shape]:
        """What decides which context can take these inputs. It is the same from each of an engine's."""
        return [each.extent(inputs[each.name]) for each in self._dynamic]

    def takes(self, extents: list[Shape]) -> bool:
        return extents == self._extents or all(map(ShapeRange.__contains__, self.ranges.values(), extents))

    def run(self, inputs: Inputs, extents: list[Shape], thresholds: Any = None) -> Run:
        if extents != self._extents:
            self._reshape(inputs)
            self._extents = extents
        stream, start = self.stream, time.monotonic_ns()
        steps = self._steps_for(inputs, thresholds)
        copies = self._stage(inputs, steps, thresholds)
        staging_ns, copies_in = time.monotonic_ns() - start, bool(copies) or len(steps.fed) < len(self._inputs)
        with self._sharing:
            graph = self._graphs.get(steps) or self._graph_if_due(steps)
            if graph or not self._racy:
                self._launch(graph, steps, copies, copies_in)
        if self._racy and not graph:
            with self._gpu.turns.alone():
                self._launch(None, steps, copies, copies_in)
        start = time.monotonic_ns()
        outputs = {each.name: each.read() for each in self._wanted(steps)}
        decoded = steps.decoder and steps.decoder.read(outputs)
        finish_ns = time.monotonic_ns() - start + stream.between_ns(_FINISH, _END)
        copied = _PREPROCESS if self._works_before_compute(steps) else _COMPUTE
        return Run(
            {} if steps.decoder else outputs,
            copy_in_ns=staging_ns + (stream.between_ns(_COPY_IN, copied) if copies_in else 0),
            compute_ns=stream.between_ns(_COMPUTE, _FINISH),
            copy_out_ns=0 if steps.decoder else finish_ns,
            preprocess_ns=stream.between_ns(_PREPROCESS, _COMPUTE) if steps.fed else 0,
            decode_ns=finish_ns if steps.decoder else 0,
            decoded=decoded,
        )

    def warm_up(self, every_batch: bool) -> None:
        """The largest shapes come first and size the buffers; the usual ones come last and get the graph."""
        *others, usual = trial_extents(self.ranges, every_batch)
        for extents in others:
            self._try(self._samples(extents))
        self._try_until_captured(self._samples(usual))

    def add_gpu_preprocessor(self, name: str, make: MakeGpuPreprocessor, example: GpuImages) -> bool:
        binding = next(each for each in self._inputs if each.name == name)
        if not binding.add_gpu_preprocessor(make(self._gpu, self.stream)):
            return False
        inputs = self.trial_inputs()
        shape = inputs[name].shape
        if shape[1:] == example.shape[1:] and (shape == example.shape or example.shape[0] == 1):
            rows = [*example.parts] * (shape[0] // example.shape[0])
            if len(rows) <= MAX_GPU_IMAGES:
                self._trial_pictures[name] = GpuImages(shape, rows)
                self._try_until_captured({**inputs, **self._trial_pictures})
        return True

    def add_gpu_decoder(self, make: MakeGpuDecoder) -> bool:
        decoder, inputs = make(self.stream), self.trial_inputs()
        output = next(each for each in self._outputs if each.name == decoder.output)
        self._try(inputs)
        if not output.add_gpu_decoder(decoder):
            return False
        self._decoder = decoder
        self._try(inputs, decoder.trial_thresholds)
        output.download(self.stream)
        self.stream.wait()
        read = [output, *self._wanted(_Steps((), decoder))]
        if not decoder.agrees_with_cpu({each.name: each.read() for each in read}):
            raise MachineError("in a trial, the GPU found other boxes than the CPU; please report this")
        self._try_until_captured({**inputs, **self._trial_pictures}, decoder.trial_thresholds)
        return True

    def attach(self, profiler: Any, head_start_us: int) -> None:
        """The GPU waits while the layers are launched, or their times would include each wait for the CPU."""
        self._head_start_us = head_start_us
        self._drop_graphs()
        self.no_graph_reason = "its layers are being timed"
        self._context.profiler = profiler

    def trial_inputs(self) -> dict[str, Array]:
        return self._samples({name: limits.opt for name, limits in self.ranges.items()})

    def close(self) -> None:
        self._drop_graphs()
        self._context = None
        for each in (*self._inputs, *self._outputs):
            each.close()
        self.stream.close()

    def _samples(self, extents: Mapping[str, Shape]) -> dict[str, Array]:
        return {each.name: _sample(each, extents) for each in self._inputs}

    def _try(self, inputs: Inputs, thresholds: Any = None) -> None:
        try:
            self.run(inputs, self.extents(inputs), thresholds)
        except RequestError as error:
            shapes = ", ".join(f"{quote(name)} {list(value.shape)}" for name, value in inputs.items())
            raise ModelError(f"a trial run with {shapes} failed: {error}") from error

    def _try_until_captured(self, inputs: Inputs, thresholds: Any = None) -> None:
        self._try(inputs, thresholds)
        while self._steps_for(inputs, thresholds) not in self._graphs and not self.no_graph_reason:
            self._try(inputs, thresholds)

    def _reshape(self, inputs: Mapping[str, Any]) -> None:
        self._extents, self._runs = None, 0
        self._drop_graphs()
        for each in self._inputs:
            each.bind(self._context, inputs[each.name].shape)
            if each.on_host:
                each.write(inputs[each.name])
        if not self._library.edition.shapes_fit(self._context, (each.name for each in self._outputs)):
            raise InvalidRequestError(f"the shapes of the inputs do not fit together: {self._library.take_errors()}")
        for output in self._outputs:
            output.bind(self._context)
            if output.data_dependent:
                self.no_graph_reason = "the shape of an output depends on the data"

    def _steps_for(self, inputs: Inputs, thresholds: Any) -> _Steps:
        fed = [each for each in self._inputs if isinstance(inputs[each.name], GpuImages)]
        return _Steps(tuple(fed), self._decoder if thresholds else None)

    def _stage(self, inputs: Inputs, steps: _Steps, thresholds: Any) -> list[Copy]:
        copies = []
        for each in self._inputs:
            if isinstance(value := inputs[each.name], GpuImages):
                copies += each.stage(value)
            else:
                each.write(value)
        if steps.decoder:
            steps.decoder.stage(thresholds)
        return copies

    def _launch(self, graph: Graph | None, steps: _Steps, copies: list[Copy], copies_in: bool) -> None:
        """Returns when the GPU is done."""
        try:
            if copies_in:
                self.stream.mark(_COPY_IN)
            for copy in copies:
                self.stream.copy_in(*copy)
            if graph:
                graph.launch()
            else:
                self._enqueue(steps)
        finally:
            self.stream.wait()

    def _works_before_compute(self, steps: _Steps) -> bool:
        """Only then does the end of the copies need a mark of its own."""
        return bool(steps.fed or self._head_start_us)

    def _enqueue(self, steps: _Steps) -> None:
        stream = self.stream
        for each in self._inputs:
            if each not in steps.fed:
                each.upload(stream)
        if self._works_before_compute(steps):
            stream.mark(_PREPROCESS)
        for each in steps.fed:
            each.feed()
        if self._head_start_us:
            stream.pause(self._head_start_us)
        stream.mark(_COMPUTE)
        if not self._context.execute_async_v3(stream.handle):
            for output in self._outputs:
                output.raise_allocation_error()
            raise RequestError(f"TensorRT cannot run the engine: {self._library.take_errors()}")
        stream.mark(_FINISH)
        if steps.decoder:
            steps.decoder.enqueue()
        self._download(self._wanted(steps))
        stream.mark(_END)

    def _download(self, outputs: list[OutputBinding]) -> None:
        for output in outputs:
            if output.data_dependent:
                self.stream.wait()  # only then is its shape sure to be known
            output.download(self.stream)

    def _wanted(self, steps: _Steps) -> list[OutputBinding]:
        """The outputs that come back to the host."""
        decoder = steps.decoder
        return [each for each in self._outputs if each.name in decoder.also_needs] if decoder else self._outputs

    def _graph_if_due(self, steps: _Steps) -> Graph | None:
        self._runs += 1
        if self.no_graph_reason or (self._runs <= _RUNS_BEFORE_CAPTURE and not self._racy):
            return None
        if self._runs == 1:  # TensorRT puts off work for new shapes until their first run
            self._enqueue(steps)
            self.stream.wait()
        try:
            self._graphs[steps] = self.stream.capture(functools.partial(self._enqueue, steps), serialize=self._racy)
        except (CudaError, RequestError) as error:
            # Another thread that frees GPU memory can spoil a capture, so one failure proves nothing.
            self._failed_captures += 1
            if self._failed_captures == _CAPTURE_TRIES:
                self.no_graph_reason = f"capture failed ({error})"
                log.info("using plain enqueue", cause=str(error))
        else:
            self._failed_captures = 0
        return self._graphs.get(steps)

    def _drop_graphs(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close()


def _sample(binding: InputBinding, extents: Mapping[str, Shape]) -> Array:
    spec, shape = binding.spec, binding.spec.shape or ()
    if binding.on_host:
        return np.array(extents[spec.name], numpy_type(spec.dtype)).reshape(shape)
    return sample(spec.dtype, extents.get(spec.name, shape))


def _read_range(library: Library, engine: Any, profile: int, binding: InputBinding) -> ShapeRange:
    if not binding.on_host:
        corners = engine.get_tensor_profile_shape(binding.name, profile)
    elif not (corners := library.edition.value_range(engine, binding.name, profile)):
        raise ModelError(
            f"input {quote(binding.name)} decides shapes by its values, which needs TensorRT 10 or later; "
            "export the model with it as a constant"
        )
    return ShapeRange(*map(tuple, corners))
