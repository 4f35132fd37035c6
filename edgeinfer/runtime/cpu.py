"""The CPU backend, on ONNX Runtime."""

import copy
import ctypes
import platform
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edgeinfer.errors import InvalidRequestError, ModelError, RequestError
from edgeinfer.runtime.engine import Engine, GpuImages, Inputs, MakeGpuDecoder, MakeGpuPreprocessor, Platform, Run
from edgeinfer.runtime.memory_layout import pack_nibbles, unpack_nibbles
from edgeinfer.runtime.samples import sample, usual_shape
from edgeinfer.tensors import (
    DYNAMIC,
    EXTENDED_TYPES,
    FOUR_BIT_TYPES,
    Array,
    Interface,
    TensorSpec,
    is_float,
    numpy_type,
    type_name,
)

_FATAL_ONLY = 4  # ONNX Runtime would print every error that it also raises


class CpuBackend:
    dla_cores = 0

    def __init__(self) -> None:
        self.platform = Platform("onnxruntime", onnxruntime.__version__, f"{platform.machine()} CPU")

    def load(self, plan: Path, interface: Interface, cache: bytes = b"", dla_core: int | None = None) -> "CpuEngine":
        return CpuEngine(plan, interface)


class CpuEngine:
    device = "cpu"
    batch_sizes: Sequence[int] = ()

    def __init__(self, model: Path, interface: Interface, trace_folder: Path | None = None) -> None:
        """With `trace_folder`, ONNX Runtime's profiler times every node until `end_trace`."""
        self.interface = interface
        self._output_names = [spec.name for spec in interface.outputs]
        self._extended = any(spec.dtype in EXTENDED_TYPES for spec in interface.inputs + interface.outputs)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Threads that spin after a run take the cores from gRPC and from the other models.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if trace_folder:
            options.enable_profiling, options.profile_file_prefix = True, str(trace_folder / "nodes")
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            raise ModelError(f"ONNX Runtime cannot load it: {_cause(error, model)}") from error

    def run(self, inputs: Inputs, thresholds: None = None) -> Run:
        start = time.monotonic_ns()
        try:
            values = self._run_extended(inputs) if self._extended else self._run_plain(inputs)
        except Exception as error:
            if isinstance(error, MemoryError) or "Failed to allocate memory" in str(error):
                raise RequestError("the daemon ran out of memory; send smaller inputs") from error
            raise InvalidRequestError(f"the model cannot run on these inputs: {_cause(error)}") from error
        return Run(dict(zip(self._output_names, values, strict=True)), 0, time.monotonic_ns() - start, 0)

    def warm_up(self, is_compiled: bool = False) -> list[str]:
        specs = self.interface.inputs
        try:
            self.run({spec.name: sample(spec.dtype, usual_shape(spec)) for spec in specs})
        except RequestError as error:
            # Only floats of a fixed shape are sure to be valid, whatever their values.
            if all(is_float(s.dtype) and s.shape is not None and DYNAMIC not in s.shape for s in specs):
                raise ModelError(f"it loads, but a trial run failed: {error}") from error
            return [f"no trial run: made-up inputs did not suit it ({error})"]
        return []

    def share(self) -> Engine:
        return copy.copy(self)  # a session may run on several threads, and goes with its last user

    def prepare_to_serve(self, contexts: int | None, max_batch: int) -> Sequence[Engine]:
        return ()  # one run already takes all cores

    def add_gpu_preprocessor(self, name: str, make: MakeGpuPreprocessor, example: GpuImages) -> bool:
        return False

    def add_gpu_decoder(self, make: MakeGpuDecoder) -> bool:
        return False

    def end_trace(self) -> Path:
        """The file that the profiler wrote, in Chrome's trace format."""
        return Path(self._session.end_profiling())

    def close(self) -> None:
        del self._session

    def _run_plain(self, inputs: Inputs) -> Any:
        return self._session.run(self._output_names, inputs)

    def _run_extended(self, inputs: Mapping[str, Any]) -> list[Array]:
        """ONNX Runtime converts only NumPy's own types, so the others cross as raw memory."""
        feed = {name: _value_from_array(array) for name, array in inputs.items()}
        values = self._session.run_with_ort_values(self._output_names, feed)
        return list(map(_array_from_value, values, self.interface.outputs))


def _value_from_array(array: Array) -> Any:
    name = type_name(array.dtype)
    if name not in EXTENDED_TYPES:
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.array(array, order="C"))
    data = (pack_nibbles(array) if name in FOUR_BIT_TYPES else array).tobytes()
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, EXTENDED_TYPES[name])
    ctypes.memmove(value.data_ptr() if data else 0, data, len(data))
    return value


def _array_from_value(value: Any, spec: TensorSpec) -> Array:
    if spec.dtype not in EXTENDED_TYPES:
        return np.array(value.numpy())
    array = np.empty(value.shape(), numpy_type(spec.dtype))
    if not array.size:
        return array
    if spec.dtype in FOUR_BIT_TYPES:
        packed = np.frombuffer(ctypes.string_at(value.data_ptr(), (array.size + 1) // 2), np.uint8)
        return unpack_nibbles(packed, array.dtype, array.shape)
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def _cause(error: Exception, model: Path | None = None) -> str:
    """The message without its prefix of codes, and without the path of our private copy."""
    text = str(error).split(" : ", 3)[-1].removeprefix(f"Load model from {model} failed:")
    return " ".join(text.split())[:600]
