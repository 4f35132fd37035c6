"""Enums and callback classes."""

import enum
import os
import traceback

VERSION = os.environ["TENSORRT_DOUBLE"]
RELEASE = tuple(int(part) for part in VERSION.split(".")[:2])
WEAK_TYPES = RELEASE < (11, 0)


def since(first, last=(99, 0)):
    """Keeps a method only in the releases from `first` up to `last`."""

    def absent(self):
        raise AttributeError(f"TensorRT {VERSION} lacks this")

    return lambda method: method if first <= RELEASE <= last else property(absent)


def _enum(name, *groups):
    """The numbers are not NVIDIA's, so that code which relies on them fails."""
    return enum.IntEnum(name, " ".join(filter(None, groups)), start=2)


DataType = _enum("DataType", "FLOAT HALF INT8 INT32 BOOL UINT8 FP8", RELEASE >= (10, 0) and "BF16 INT64 INT4")
TensorFormat = _enum("TensorFormat", "LINEAR CHW2 HWC8 CHW4 CHW16 CHW32 HWC DLA_LINEAR DLA_HWC4 HWC16")
TensorIOMode = _enum("TensorIOMode", "INPUT OUTPUT")
TensorLocation = _enum("TensorLocation", "DEVICE HOST")
BuilderFlag = _enum("BuilderFlag", "TF32", WEAK_TYPES and "FP16 INT8")
NetworkDefinitionCreationFlag = _enum(
    "NetworkDefinitionCreationFlag", WEAK_TYPES and "EXPLICIT_BATCH", RELEASE >= (10, 0) and "STRONGLY_TYPED"
)


class ILogger:
    Severity = _enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")


class IOutputAllocator:
    pass


class IProgressMonitor:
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


def log_error(logger, message):
    logger.log(ILogger.Severity.ERROR, message)
