"""The ONNX parser, and the network that it fills."""

from .base import RELEASE, WEAK_TYPES, DataType, LayerType, NetworkDefinitionCreationFlag, Strict, TensorFormat

_TYPES = {1: "FLOAT", 2: "UINT8", 3: "INT8", 6: "INT32", 7: "INT64", 9: "BOOL", 10: "HALF", 11: "FLOAT"}
_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression"}
_AFTER_TENSORRT_8 = {"Gelu", "Mish", "CastLike"}
_TAKE_A_SHAPE = {"Expand", "Reshape"}
_LAYER_TYPES = {
    **dict.fromkeys(["Add", "Sub", "Mul"], "ELEMENTWISE"),
    **dict.fromkeys(["Gemm", "MatMul"], "MATRIX_MULTIPLY"),
    **dict.fromkeys(["Flatten", "Reshape"], "SHUFFLE"),
    "Conv": "CONVOLUTION",
    "Relu": "ACTIVATION",
    "MaxPool": "POOLING",
    "Softmax": "SOFTMAX",
    "Constant": "CONSTANT",
    "Identity": "IDENTITY",
    "Cast": "CAST",
    "Shape": "SHAPE",
    "NonMaxSuppression": "NMS",
    "NonZero": "NON_ZERO",
}


class ITensor(Strict):
    name = dtype = shape = is_shape_tensor = None
    allowed_formats = 1 << TensorFormat.LINEAR

    def __init__(self, name, dtype, shape, is_shape_tensor=False, data_dependent=False):
        self.name, self.dtype, self.shape, self.is_shape_tensor = name, dtype, shape, is_shape_tensor
        self._data_dependent, self._range = data_dependent, None

    if WEAK_TYPES:

        def set_dynamic_range(self, min, max):
            self._range = max
            return True


class ILayer(Strict):
    name = type = num_inputs = num_outputs = None

    def __init__(self, node, inputs, outputs):
        self.name = node.name or node.op_type  # so layers without names share one
        self.type = LayerType[_LAYER_TYPES.get(node.op_type, "UNARY")]
        self.num_inputs, self.num_outputs = len(inputs), len(outputs)
        self._inputs, self._outputs, self._output_types = inputs, outputs, {}

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    if WEAK_TYPES:
        precision = None

        def set_output_type(self, index, dtype):
            self._output_types[index] = dtype


class INetworkDefinition:
    def __init__(self, flags):
        self._flags = {flag.name for flag in NetworkDefinitionCreationFlag if flags & (1 << flag)}
        self._inputs, self._outputs, self._layers, self._model = [], [], [], None

    @property
    def num_layers(self):
        return len(self._layers)

    def get_layer(self, index):
        return self._layers[index]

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
    def __init__(self, text, node=None, place=-1):
        self._text, self._node, self._place = text, node, place

    def node(self):
        return self._place

    def desc(self):
        return self._text

    if RELEASE >= (10, 0):

        def node_name(self):
            return self._node.name if self._node else ""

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
        for place, node in enumerate(model.graph.node):
            if node.domain not in ("", "ai.onnx") or (node.op_type in _AFTER_TENSORRT_8 and RELEASE < (10, 0)):
                self._errors.append(ParserError("Plugin not found", node, place))
            if node.op_type == "ReduceMean" and len(node.input) > 1 and RELEASE < (10, 0):
                self._errors.append(ParserError("reshape changes volume"))  # it looks for the axes as an attribute
        if not self._errors:
            self._fill(model, onnx.shape_inference.infer_shapes(model).graph.value_info)
        return not self._errors

    def _fill(self, model, inferred):
        graph, network = model.graph, self._network
        shapes = {node.input[1] for node in graph.node if node.op_type in _TAKE_A_SHAPE}
        varying = set()
        for node in graph.node:
            if node.op_type in _DATA_DEPENDENT or varying.intersection(node.input):
                varying.update(node.output)

        def tensor(value):
            kind = value.type.tensor_type
            dtype = DataType.__members__.get(_TYPES.get(kind.elem_type, "FLOAT"), DataType.INT32)
            shape = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in kind.shape.dim)
            return ITensor(value.name, dtype, shape, value.name in shapes, value.name in varying and -1 in shape)

        constants = {each.name for each in graph.initializer}
        network._inputs = [tensor(value) for value in graph.input if value.name not in constants]
        network._outputs = list(map(tensor, graph.output))
        network._model = model
        known = {each.name: each for each in [*map(tensor, inferred), *network._inputs, *network._outputs]}

        def find(names):
            return [known.setdefault(name, ITensor(name, DataType.FLOAT, ())) if name else None for name in names]

        network._layers = [ILayer(node, find(node.input), find(node.output)) for node in graph.node]
        for layer in network._layers:
            layer._has_fixed_shapes = lambda: all(-1 not in each.shape for each in network._inputs)
