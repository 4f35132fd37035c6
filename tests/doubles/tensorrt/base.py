"""Enums and callback classes."""

import enum
import os
import signal
import traceback

VERSION = os.environ["TENSORRT_DOUBLE"]
RELEASE = tuple(int(part) for part in VERSION.split(".")[:2])
EARLY_ACCESS = VERSION == "8.6.0"
WEAK_TYPES = RELEASE < (11, 0)
EDITABLE_CACHE = RELEASE >= (10, 8)
DLA_CORES = int(os.environ.get("DOUBLE_DLA_CORES", 0))


class Strict:
    """Like a pybind11 class, it takes no attributes but its own."""

    def __setattr__(self, name, value):
        if not (name.startswith("_") or hasattr(type(self), name)):
            raise AttributeError(f"{type(self).__name__} has no {name} in TensorRT {VERSION}")
        super().__setattr__(name, value)


def _enum(name, *groups):
    """The numbers are not NVIDIA's, so that code which relies on them fails."""
    return enum.IntEnum(name, " ".join(filter(None, groups)), start=2)


DataType = _enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 FP8", RELEASE >= (10, 0) and "BF16 INT64 INT4")
TensorFormat = _enum("TensorFormat", "LINEAR CHW2 HWC8 CHW4 CHW16 CHW32 HWC DLA_LINEAR DLA_HWC4 HWC16")
TensorIOMode = _enum("TensorIOMode", "INPUT OUTPUT")
TensorLocation = _enum("TensorLocation", "DEVICE HOST")
BuilderFlag = _enum(
    "BuilderFlag",
    "TF32 SPARSE_WEIGHTS GPU_FALLBACK DISABLE_TIMING_CACHE REFIT",
    WEAK_TYPES and "FP16 INT8 OBEY_PRECISION_CONSTRAINTS",
    RELEASE >= (10, 0) and "ERROR_ON_TIMING_CACHE_MISS",
    EDITABLE_CACHE and "EDITABLE_TIMING_CACHE",
)
DeviceType = _enum("DeviceType", "GPU DLA")
LayerInformationFormat = _enum("LayerInformationFormat", "JSON")
LayerType = _enum(
    "LayerType",
    "CONVOLUTION ACTIVATION POOLING MATRIX_MULTIPLY ELEMENTWISE SOFTMAX UNARY NMS NON_ZERO",
    "CONSTANT IDENTITY CAST SHAPE",
    "SHUFFLE CONCATENATION SLICE GATHER",
)
ExecutionContextAllocationStrategy = _enum("ExecutionContextAllocationStrategy", "STATIC USER_MANAGED")
MemoryPoolType = _enum("MemoryPoolType", "WORKSPACE")
ProfilingVerbosity = _enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")
NetworkDefinitionCreationFlag = _enum(
    "NetworkDefinitionCreationFlag", WEAK_TYPES and "EXPLICIT_BATCH", RELEASE >= (10, 0) and "STRONGLY_TYPED"
)


class ILogger:
    Severity = _enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


class IOutputAllocator:
    pass


class IProfiler:
    pass


class IProgressMonitor:
    pass


class IAlgorithmSelector:
    pass


class IInt8EntropyCalibrator2:
    pass


class IPluginRegistry:
    def load_library(self, plugin_path):
        return plugin_path


def get_plugin_registry():
    return IPluginRegistry()


def init_libnvinfer_plugins(logger, namespace):
    return True


def call_back(function, *arguments, on_error=None):
    """As the real bindings do: what a callback raises is printed, and goes no further."""
    try:
        return function(*arguments)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        return on_error


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def raise_without_the_gil(message):
    """As the bindings' calls that have released it do before 10.13."""
    if RELEASE < (10, 13):
        crash()
    raise RuntimeError(message)


def log_error(logger, message):
    logger.log(ILogger.Severity.ERROR, message)
