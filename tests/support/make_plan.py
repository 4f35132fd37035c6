"""Builds a plan as another tool would: python -m tests.support.make_plan MODEL.onnx PLAN FORMAT"""

import contextlib
import sys
from pathlib import Path

import pycuda.driver as cuda

from edgeinfer.runtime.tensorrt.edition import Edition

try:
    import tensorrt as trt
except ImportError:
    import tensorrt_rtx as trt


class Logger(trt.ILogger):
    def log(self, severity, message):
        if severity.name == "ERROR":
            print(message, file=sys.stderr)


@contextlib.contextmanager
def on_the_gpu():
    cuda.init()
    cuda.Device(0).retain_primary_context().push()
    try:
        yield
    finally:
        cuda.Context.pop()


@on_the_gpu()
def build(model, tensor_format):
    logger, edition = Logger(), Edition.of(trt)
    builder = trt.Builder(logger)
    network = builder.create_network(edition.network_flags(trt, edition.has_strong_types))
    parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
    if b"_TRT" in Path(model).read_bytes():  # a standard plugin
        trt.init_libnvinfer_plugins(logger, "")
        config.set_tactic_sources(0)  # or TensorRT 8 would want cuBLAS and cuDNN, although the plugin does not
    assert parser.parse_from_file(model)
    if not edition.has_strong_types:
        config.set_flag(trt.BuilderFlag.FP16)
    for tensor in (network.get_input(0), network.get_output(0)):
        tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, tensor_format))
    return bytes(builder.build_serialized_network(network, config))


@on_the_gpu()
def print_working_memory(plan):
    runtime = trt.Runtime(Logger())
    print(Edition.of(trt).working_memory_bytes(runtime.deserialize_cuda_engine(Path(plan).read_bytes())))


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(build(sys.argv[1], sys.argv[3]))
