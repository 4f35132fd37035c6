"""What precision does to values: FP16 overflows, INT8 clips, and calibration reads batches."""

import os
import struct

import numpy as np
from pycuda import driver

from .base import call_back, crash
from .tactics import BuildError


def model_as_built(network, config):
    """Under the FP16 flag, each layer that is not held in FP32 turns large values into infinity.

    Under the INT8 flag, the first input is clipped to its range.
    """
    from onnx import ModelProto, helper, numpy_helper

    model = ModelProto()
    model.CopyFrom(network._model)
    # An output in the middle of the graph ends a fusion, and with it any fault that only the fused kernel had.
    unfused = os.environ.get("DOUBLE_FUSED_FP16") and len(model.graph.output) > 1
    if "FP16" not in config._flags or unfused:
        return model
    nodes, obeys = [], "OBEY_PRECISION_CONSTRAINTS" in config._flags
    all_fp32 = {value.type.tensor_type.elem_type for value in model.graph.input} == {1}
    for node, layer in zip(model.graph.node, network._layers, strict=True):
        nodes.append(node)
        name, held = node.output[0], obeys and layer.precision is not None and layer._output_types
        if not held and layer.type.name in ("ELEMENTWISE", "MATRIX_MULTIPLY") and all_fp32:
            node.output[0] = f"{name}/exact"
            nodes.append(helper.make_node("Greater", [node.output[0], "fp16/max"], [f"{name}/over"]))
            nodes.append(helper.make_node("Where", [f"{name}/over", "fp16/inf", node.output[0]], [name]))
    limits = {"fp16/max": 65504, "fp16/inf": np.inf}
    if "INT8" in config._flags and (first := network._inputs[0])._range:
        limits |= {"int8/min": -first._range, "int8/max": first._range}
        for node in nodes:
            node.input[:] = ["int8/input" if name == first.name else name for name in node.input]
        nodes.insert(0, helper.make_node("Clip", [first.name, "int8/min", "int8/max"], ["int8/input"]))
    weights = [*model.graph.initializer, *(numpy_helper.from_array(np.array(v, "f4"), k) for k, v in limits.items())]
    model.graph.CopyFrom(helper.make_graph(nodes, "g", model.graph.input, model.graph.output, weights))
    return model


def calibrate(network, config):
    """Every tensor gets the largest input value as its range."""
    if (fault := os.environ.get("DOUBLE_CALIBRATOR_FAULT")) == "crash":
        crash()
    if fault == "error":
        raise BuildError("Assertion item.second != nullptr failed. region should have been removed from Graph::regions")
    calibrator, (tensor, *_) = config.int8_calibrator, network._inputs
    if -1 in tensor.shape and tensor.name not in config._calibration_profile:
        raise BuildError("calibration needs a profile")
    shape = config._calibration_profile[tensor.name][1] if -1 in tensor.shape else tensor.shape
    largest = 0
    while addresses := call_back(calibrator.get_batch, [each.name for each in network._inputs]):
        largest = max(largest, abs(driver.device_bytes(addresses[0], 4 * np.prod(shape)).view("f4")).max())
    largest /= 6 if fault == "narrow" else 1
    names = [tensor.name, *(layer.get_output(0).name for layer in network._layers)]
    lines = ["TRT-100300-EntropyCalibration2", *(f"{name}: {struct.pack('>f', largest / 127).hex()}" for name in names)]
    call_back(calibrator.write_calibration_cache, memoryview("\n".join(lines).encode()))
