"""Telling a model's weights from the constants that shape it, such as a Clip's limits or a Resize's scales."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from edgeinfer.builder.onnx.file import load_whole
from edgeinfer.builder.onnx.graph import Node, read_nodes
from edgeinfer.tensors import Array

# TensorRT's parser hands these operators' constants on as they are. It folds a BatchNormalization's, for one.
_TAKE_WEIGHTS = {
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "LayerNormalization", "PRelu"),
    *("Add", "Sub", "Mul", "Div", "Gather", "Concat"),
}
# It adds a layer for these too, so they pass a weight on to one of the above.
_PASS_WEIGHTS = {"Expand", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Tile"}
_FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16}


class Parts(NamedTuple):
    structure: str  # a digest of all but the values of the weights
    weights: dict[str, Array]
    multiplied: frozenset[str]  # the tensors that a MatMul takes, as in a transformer


def take_apart(path: Path) -> Parts:
    """In a model with control flow, no constant counts as a weight."""
    nodes, model = read_nodes(path, {}), load_whole(path)
    graph, weights = model.graph, {}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    if not any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        for name in sorted(tensors.keys() - _shaping(nodes)):
            if (tensor := tensors[name]).data_type in _FLOATS:
                weights[name] = onnx.numpy_helper.to_array(tensor)
                tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    for part in (*graph.node, *graph.initializer):  # exporters keep paths and stack traces here
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    digest = hashlib.sha256()
    for part in (*model.opset_import, *graph.node, *graph.initializer, *(value.type for value in graph.input)):
        digest.update(part.SerializeToString(deterministic=True))
    multiplied = frozenset(name for node in graph.node if node.op_type == "MatMul" for name in node.input)
    return Parts(digest.hexdigest(), weights, multiplied)


def _shaping(nodes: Sequence[Node]) -> set[str]:
    """The constants whose values the parser may look at, and all that they are made from."""
    names: set[str] = set()
    for node in reversed(nodes):
        hands_on = node.operator in _TAKE_WEIGHTS | _PASS_WEIGHTS
        if not hands_on or any(each.name in names for each in node.outputs):
            names.update(each.name for each in node.inputs if each.constant)
    return names
