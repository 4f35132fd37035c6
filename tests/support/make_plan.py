"""Builds a plan as another tool would: python make_plan.py MODEL.onnx PLAN FORMAT"""

import sys
from pathlib import Path

import pycuda.driver as cuda

try:
    import tensorrt as trt
except ImportError:
    import tensorrt_rtx as trt


class Logger(trt.ILogger):
    def log(self, severity, message):
        if severity.name == "ERROR":
            print(message, file=sys.stderr)


def build(model, tensor_format):
    logger = Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(model)
    for tensor in (network.get_input(0), network.get_output(0)):
        tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, tensor_format))
    return bytes(builder.build_serialized_network(network, builder.create_builder_config()))


if __name__ == "__main__":
    cuda.init()
    cuda.Device(0).retain_primary_context().push()
    try:
        Path(sys.argv[2]).write_bytes(build(sys.argv[1], sys.argv[3]))
    finally:
        cuda.Context.pop()
