"""The ONNX parser, and the network that it fills."""

import dataclasses

from .base import RELEASE, DataType, NetworkDefinitionCreationFlag, TensorFormat, since

_TYPES = {1: "FLOAT", 2: "UINT8", 3: "INT8", 6: "INT32", 7: "INT64", 9: "BOOL", 10: "HALF", 11: "FLOAT"}
_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression"}
_TAKE_A_SHAPE = {"Expand", "Reshape"}


@dataclasses.dataclass
class ITensor:
    name: str
    dtype: DataType
    shape: tuple
    is_shape_tensor: bool = False
    allowed_formats: int = 1 << TensorFormat.LINEAR
    _data_dependent: bool = False


class INetworkDefinition:
    def __init__(self, flags):
        self._flags = {flag.name for flag in NetworkDefinitionCreationFlag if flags & (1 << flag)}
        self._inputs, self._outputs, self._model = [], [], None

    @property
    def num_inputs(self):
        return len(self._inputs)

    @property
    def num_outputs(self):
        return len(self._outputs)

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]


class ParserError:
    def __init__(self, text, node=None):
        self._text, self._node = text, node

    def desc(self):
        return self._text

    @since((10, 0))
    def node_name(self):
        return self._node.name if self._node else ""

    @since((10, 0))
    def node_operator(self):
        return self._node.op_type if self._node else ""


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors = network, []

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index):
        return self._errors[index]

    def parse_from_file(self, model):
        import onnx

        model = onnx.load(model)
        if RELEASE < (10, 0) and "EXPLICIT_BATCH" not in self._network._flags:
            self._errors.append(ParserError("the parser needs a network with EXPLICIT_BATCH"))
        for node in model.graph.node:
            if node.domain not in ("", "ai.onnx"):
                self._errors.append(ParserError(f"Plugin not found: {node.op_type}", node))
        if not self._errors:
            self._fill(model)
        return not self._errors

    def _fill(self, model):
        graph, network = model.graph, self._network
        shapes = {node.input[1] for node in graph.node if node.op_type in _TAKE_A_SHAPE}
        varying = set()
        for node in graph.node:
            if node.op_type in _DATA_DEPENDENT or varying.intersection(node.input):
                varying.update(node.output)

        def tensor(value):
            kind = value.type.tensor_type
            dtype = DataType.__members__.get(_TYPES[kind.elem_type], DataType.INT32)
            shape = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in kind.shape.dim)
            return ITensor(
                value.name, dtype, shape, value.name in shapes, _data_dependent=value.name in varying
            )

        constants = {each.name for each in graph.initializer}
        network._inputs = [tensor(value) for value in graph.input if value.name not in constants]
        network._outputs = list(map(tensor, graph.output))
        network._model = model
