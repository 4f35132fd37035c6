"""The runtime, engines and execution contexts."""

import ctypes
import json
import os
import pickle
import sys
import time
import weakref

import numpy as np
import onnxruntime
from pycuda import driver

from . import formats
from .base import (
    DLA_CORES,
    EARLY_ACCESS,
    RELEASE,
    VERSION,
    ILogger,
    Strict,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    call_back,
    crash,
    log_error,
    raise_without_the_gil,
)
from .builder import MAGIC

WORKING_MEMORY_BYTES = 1 << 20
_NUMPY = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4", "INT64": "i8", "BOOL": "?"}
_DECLARED = {"tensor(int64)": np.int64, "tensor(double)": np.float64, "tensor(float)": np.float32}


class Runtime(Strict):
    logger = None
    num_DLA_cores = DLA_CORES
    DLA_core = 0

    def __init__(self, logger):
        driver.need_context()
        self.logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        if not bytes(serialized_engine).startswith(MAGIC):
            return log_error(self.logger, "Serialization assertion failed: the magic tag does not match")
        try:
            plan = pickle.loads(serialized_engine[len(MAGIC) :])
        except (pickle.UnpicklingError, EOFError):
            return log_error(self.logger, "Serialization assertion failed: the plan is cut short")
        if plan["version"] != VERSION:
            return log_error(self.logger, f"The plan is from {plan['version']}, but this is {VERSION}")
        if any(layer["LayerType"] == "DLA" for layer in plan["layers"]):
            broken = os.environ.get("DOUBLE_DLA_FAULT") == "load" and "serve" in sys.argv
            if broken or self.DLA_core >= DLA_CORES:
                return log_error(self.logger, "NvDlaLoad failed")
            self.logger.log(ILogger.Severity.WARNING, f"loaded on DLA core {self.DLA_core}")
        if len(plan["profiles"]) > 1 and os.environ.get("DOUBLE_ONE_PROFILE"):
            return log_error(self.logger, "Internal Error (missing offset in id2offset)")
        return ICudaEngine(plan, self.logger)


class EngineInspector:
    def __init__(self, plan, logger):
        self._plan, self._logger = plan, logger

    def get_engine_information(self, format):
        layers = [self.get_layer_information(index, format) for index in range(len(self._plan["layers"]))]
        return f'{{"Layers": [{", ".join(layers)}]}}' if all(layers) else ""

    def get_layer_information(self, layer_index, format):
        layer = self._plan["layers"][layer_index]
        if EARLY_ACCESS and layer["LayerType"] == "NON_ZERO":
            log_error(self._logger, "Assertion slots failed. encoded reference to slot found, but slots missing")
            return ""
        kind = os.environ.get("DOUBLE_DLA_LAYER_TYPE", "DLA")
        return json.dumps(layer if self._plan["detailed"] else layer["Name"]).replace('"DLA"', f'"{kind}"')


def _for_any_profile(method):
    return method if EARLY_ACCESS else lambda self, name, profile_index=0: method(self, name)


class ICudaEngine(Strict):
    num_io_tensors = num_layers = num_optimization_profiles = 0

    def __init__(self, plan, logger):
        self._plan, self._logger = plan, logger
        self._tensors = {tensor.name: tensor for tensor in plan["inputs"] + plan["outputs"]}
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._session = onnxruntime.InferenceSession(plan["model"], options)
        self.num_io_tensors, self.num_layers = len(self._tensors), len(plan["layers"])
        self.num_optimization_profiles = len(plan["profiles"])

    if RELEASE < (10, 0):
        device_memory_size = WORKING_MEMORY_BYTES

        def create_execution_context(self):
            return IExecutionContext(self, has_memory=True)

        def create_execution_context_without_device_memory(self):
            return IExecutionContext(self, has_memory=False)

    else:
        device_memory_size_v2 = WORKING_MEMORY_BYTES

        def create_execution_context(self, strategy=None):
            return IExecutionContext(self, has_memory=not strategy or strategy.name == "STATIC")

    def serialize(self):
        return memoryview(MAGIC + pickle.dumps(self._plan))

    def create_engine_inspector(self):
        return EngineInspector(self._plan, self._logger)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_dtype(self, name):
        return self._tensors[name].dtype

    def get_tensor_shape(self, name):
        varies = any(layer["LayerType"] in ("NMS", "NON_ZERO") for layer in self._plan["layers"])
        if EARLY_ACCESS and varies and not self._plan["profiles"][0] and self._tensors[name] in self._plan["inputs"]:
            log_error(self._logger, "Unexpected exception vector::_M_range_check")
            return _InvalidDims()
        low, _, high = self._plan["profiles"][0].get(name, [None, None, ()])
        fixed_in_the_first_profile = RELEASE < (10, 0) and low == high and not self._tensors[name].is_shape_tensor
        return low if fixed_in_the_first_profile else self._tensors[name].shape

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._tensors[name] in self._plan["inputs"] else TensorIOMode.OUTPUT

    def get_tensor_location(self, name):
        return TensorLocation.HOST if self._tensors[name].is_shape_tensor else TensorLocation.DEVICE

    def _format(self, name):
        return TensorFormat(self._tensors[name].allowed_formats.bit_length() - 1)

    def _lanes(self, name):
        lanes = formats.LANES.get(self._format(name).name, 1)
        return lanes if lanes > 1 else -1

    def _vectorized_dim(self, name):
        return 1 if self._lanes(name) > 1 else -1

    get_tensor_format = _for_any_profile(_format)
    get_tensor_components_per_element = _for_any_profile(_lanes)
    get_tensor_vectorized_dim = _for_any_profile(_vectorized_dim)

    def get_tensor_profile_shape(self, name, profile_index):
        return self._plan["profiles"][profile_index].get(name, [self._tensors[name].shape] * 3)

    if RELEASE >= (10, 0):

        def get_tensor_profile_values(self, name, profile_index):
            """The real bindings have these two the wrong way round as well."""
            return self._plan["profiles"][name][profile_index]


class _InvalidDims:
    def __iter__(self):
        raise ValueError("__len__() should return >= 0")


class IExecutionContext(Strict):
    engine = profiler = None

    def __init__(self, engine, has_memory):
        self.engine = engine
        self._inputs, self._outputs = engine._plan["inputs"], engine._plan["outputs"]
        self._profile = engine._plan["profiles"][0]
        self._shapes = {name: tensor.shape for name, tensor in engine._tensors.items()}
        if RELEASE < (10, 0) and engine.num_optimization_profiles == 1:  # a range of one shape needs no setting
            self._shapes |= {name: engine.get_tensor_shape(name) for name in self._profile}
        self._addresses, self._allocators = {}, {}
        self._changes, self._inferred_for = 0, None
        self._memory = 0
        if has_memory:
            memory = driver.mem_alloc(WORKING_MEMORY_BYTES)
            self._memory = int(memory)
            weakref.finalize(self, driver.allocations.pop, self._memory)

    def _select(self, profile_index):
        self._profile = self.engine._plan["profiles"][profile_index]

    def _use(self, memory):
        self._memory = memory

    if RELEASE < (10, 0):
        active_optimization_profile = property(None, _select)
        device_memory = property(None, _use)
    else:

        def set_device_memory(self, memory, size):
            self._use(memory)

    def set_optimization_profile_async(self, profile_index, stream_handle):
        if driver.is_broken():
            raise_without_the_gil("Error in set optimization profile async.")
        self._select(profile_index)
        return True

    def set_input_shape(self, name, shape):
        low, _, high = self._profile[name]
        self._shapes[name] = tuple(shape)
        self._changes += 1
        return all(a <= b <= c for a, b, c in zip(low, shape, high, strict=True))

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        self._changes += 1
        return True

    def set_output_allocator(self, name, output_allocator):
        self._allocators[name] = output_allocator
        return True

    def get_tensor_shape(self, name):
        if self.engine._tensors[name] in self._outputs and not self._infer():
            return _InvalidDims()
        return self._shapes[name]

    def get_tensor_strides(self, name):
        return formats.strides(self._shapes[name], *self._type_and_format(self.engine._tensors[name]))

    def infer_shapes(self):
        if not self._infer():
            raise_without_the_gil("infer_shapes error code: -1")
        return []

    def _infer(self):
        """Whether the inputs' shapes fit together."""

        def stand_in(tensor):
            dtype, _ = self._type_and_format(tensor)
            return self._read(tensor) if tensor.is_shape_tensor else np.ones(self._shapes[tensor.name], dtype)

        state = [
            self._read(each).tolist() if each.is_shape_tensor else self._shapes[each.name] for each in self._inputs
        ]
        if state != self._inferred_for:
            try:
                values = self._compute(stand_in)
            except Exception as error:  # noqa: BLE001
                return bool(log_error(self.engine._logger, str(error)))
            for tensor, value in zip(self._outputs, values, strict=True):
                self._shapes[tensor.name] = tensor.shape if tensor._data_dependent else value.shape
            self._inferred_for = state
        return True

    def execute_async_v3(self, stream_handle):
        stream, changes, plan = driver.streams[stream_handle], self._changes, self.engine._plan
        on_dla = any(layer["LayerType"] == "DLA" for layer in plan["layers"])
        waits = self._allocators or self.profiler
        if stream.capture is not None and on_dla:
            crash()  # how the real one fails is not known
        if stream.capture is not None and (waits or os.environ.get("DOUBLE_NO_CAPTURE")):
            stream.spoilt = True
            return bool(log_error(self.engine._logger, "operation not permitted when stream is capturing"))
        if self._allocators:  # it waits for the shapes that depend on the data, and so sees whether they fit
            stream.synchronize()
            try:
                self._compute(self._read)
            except Exception as error:  # noqa: BLE001
                return bool(log_error(self.engine._logger, str(error)))

        def work():
            driver.device_bytes(self._memory, WORKING_MEMORY_BYTES)
            if changes != self._changes:
                raise driver.Error("a graph was launched after its context had changed")
            start = time.monotonic()
            for tensor, value in zip(self._outputs, self._compute(self._read), strict=True):
                self._write(tensor, value + value * plan["rounding"] if value.dtype.kind == "f" else value)
            time.sleep(plan["milliseconds"] / 1000)
            each_ms = (time.monotonic() - start) * 1000 / max(1, len(plan["layers"]))
            for layer in plan["layers"] if self.profiler else ():
                call_back(self.profiler.report_layer_time, layer["Name"], each_ms)

        stream.enqueue(work)
        return True

    def _type_and_format(self, tensor):
        return np.dtype(_NUMPY[tensor.dtype.name]), self.engine.get_tensor_format(tensor.name).name

    def _compute(self, read):
        session = self.engine._session
        types = {each.name: _DECLARED.get(each.type) for each in session.get_inputs()}
        feed = {tensor.name: read(tensor) for tensor in self._inputs}
        return session.run(None, {name: np.asarray(value, types[name]) for name, value in feed.items()})

    def _read(self, tensor):
        (dtype, layout), shape = self._type_and_format(tensor), self._shapes[tensor.name]
        places, count = formats.positions(shape, dtype, layout)
        address, nbytes = self._addresses[tensor.name], count * dtype.itemsize
        memory = (ctypes.string_at if tensor.is_shape_tensor else driver.device_bytes)(address, nbytes)
        return np.frombuffer(memory, dtype)[places]

    def _write(self, tensor, value):
        dtype, layout = self._type_and_format(tensor)
        data = formats.arrange(value.astype(dtype), layout).tobytes()
        address = self._addresses.get(tensor.name, 0)
        if tensor._data_dependent:
            allocator = self._allocators[tensor.name]
            address = call_back(allocator.reallocate_output, tensor.name, address, len(data), 256, on_error=0)
            call_back(allocator.notify_shape, tensor.name, value.shape)
        driver.device_bytes(address, len(data))[:] = np.frombuffer(data, np.uint8)
