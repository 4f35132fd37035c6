"""A double of TensorRT; see ../README.md. Names that a version lacks are missing here too."""

from .base import (
    RELEASE,
    VERSION,
    BuilderFlag,
    DataType,
    ILogger,
    IOutputAllocator,
    IProgressMonitor,
    NetworkDefinitionCreationFlag,
    TensorFormat,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from .builder import Builder
from .network import OnnxParser
from .runtime import Runtime

__version__ = VERSION

if RELEASE < (10, 0):
    del IProgressMonitor
