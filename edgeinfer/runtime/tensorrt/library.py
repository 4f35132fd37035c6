"""The TensorRT library: finding it, its log and its plugins."""

import collections
import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import structlog

from edgeinfer.errors import MachineError, ModelError, UsageError
from edgeinfer.runtime.tensorrt.edition import Edition

log = structlog.get_logger()

_LEVELS = {"INTERNAL_ERROR": "error", "ERROR": "error", "WARNING": "warning"}
# By name, since the numbers move between versions. trt.nptype lacks most of the later ones.
_TYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "E8M0": "float8_e8m0fnu",
    "FP4": "float4_e2m1fn",
    "INT4": "int4",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
    "BOOL": "bool",
}


class Library:
    """Get it from `open_library`: TensorRT keeps the first logger that it is given for good."""

    def __init__(self, trt: Any) -> None:
        self.trt = trt
        self.edition = Edition.of(trt)
        self.version = self.edition.version
        self.verbose = False  # whether all of its log goes into ours at the usual level
        self._listeners: list[Callable[[str], None]] = []
        self._errors: collections.deque[str] = collections.deque(maxlen=20)
        self.logger = self._make_logger()
        trt.init_libnvinfer_plugins(self.logger, "")

    def load_plugins(self, paths: Sequence[Path]) -> None:
        for path in paths:
            try:
                plugin = ctypes.CDLL(str(path), os.RTLD_GLOBAL)
            except OSError as error:
                raise UsageError(f"cannot load the plugin library {error}; mend `plugins`") from error
            # Most libraries register themselves as they load. The others wait to be asked.
            if hasattr(plugin, "getCreators") or hasattr(plugin, "getPluginCreators"):
                self.trt.get_plugin_registry().load_library(str(path))
            log.info("plugin library loaded", path=str(path))

    @contextlib.contextmanager
    def messages(self, *markers: str) -> Iterator[list[str]]:
        """Collects what is logged meanwhile, at any level, with one of `markers` in it. Some facts are only there."""
        found: list[str] = []
        self._listeners.append(lambda text: found.append(text) if any(each in text for each in markers) else None)
        try:
            yield found
        finally:
            self._listeners.pop()

    def take_errors(self) -> str:
        """The errors logged since the last call. TensorRT's calls return only None or False."""
        said, self._errors = self._errors, collections.deque(maxlen=20)
        return " | ".join(dict.fromkeys(said))[:1000] or "TensorRT gave no cause"

    def failure(self, what: str) -> MachineError | ModelError:
        cause = self.take_errors()
        out_of_memory = "outofmemory" in cause.lower().replace(" ", "")
        return (MachineError if out_of_memory else ModelError)(f"{what}: {cause}")

    def _make_logger(self) -> Any:
        def forward(_: object, severity: Any, message: str) -> None:
            level = _LEVELS.get(severity.name, "info" if self.verbose else "debug")
            if level == "error":
                self._errors.append(" ".join(message.split()))
            for listener in self._listeners:
                listener(message)
            getattr(log, level)("tensorrt", message=message)

        return implement(self.trt.ILogger, log=forward)


def implement(interface: Any, **methods: Any) -> Any:
    """An instance of one of TensorRT's callback classes, which exist only once it is imported."""
    return type(f"Our{interface.__name__}", (interface,), methods)()


def dtype_name(dtype: Any) -> str:
    return _TYPES[dtype.name]


@functools.cache
def open_library() -> Library:
    name = next(filter(importlib.util.find_spec, ["tensorrt", "tensorrt_rtx"]), None)
    if name is None:
        raise MachineError(
            "TensorRT is not installed; on a Jetson make the environment with --system-site-packages, "
            "and on a PC install the extra `tensorrt` or `tensorrt-rtx`"
        )
    try:
        trt = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise MachineError(
            f"{name} is installed, but does not load: {error}; on a Jetson, install nvidia-l4t-dla-compiler too"
        ) from error
    if not Edition.of(trt).is_supported:
        raise MachineError(f"TensorRT {trt.__version__} is too old; 8.6 (JetPack 6) or later is needed")
    return Library(trt)
