"""Small ONNX models, written in ONNX's text syntax."""

import json

import numpy as np
import onnx
from onnx import numpy_helper, parser

X = np.array([[1, 2, 3, 4]], np.float32)
YOLO_METADATA = {"imgsz": "[64, 96]", "stride": "32", "task": "detect", "names": "{0: 'cat', 1: 'dog'}"}


def model(graph, weights=None, metadata=None, opset=17):
    ir_version = 8 if opset <= 18 else 10
    made = parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "acme" : 1]> g {graph}')
    if "acme." not in graph:
        del made.opset_import[1]
    for name, value in (weights or {}).items():
        made.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    onnx.helper.set_model_props(made, metadata or {})
    return made


def to_bytes(made):
    return made if isinstance(made, bytes) else made.SerializeToString()


def constant(outputs, metadata=None, shape="1, 3, 64, 96"):
    """Gives these arrays, whatever picture it is shown."""
    kinds = {"float32": "float", "float64": "double"}
    declared = [f"{kinds.get(a.dtype.name, a.dtype.name)}{list(a.shape)} {name}" for name, a in outputs.items()]
    lines = [f"{name}_0 = CastLike(nothing, {name}_1)  {name} = Add({name}_1, {name}_0)" for name in outputs]
    graph = f"""(float[{shape}] images) => ({", ".join(declared)}) {{
        mean = ReduceMean<keepdims = 0>(images)  nothing = Mul(mean, zero)  {"  ".join(lines)}
    }}"""
    return model(graph, {f"{name}_1": array for name, array in outputs.items()} | {"zero": np.float32(0)}, metadata)


def add(amount, shape="N, 4", metadata=None):
    """y = x + amount"""
    graph = f"(float[{shape}] x) => (float[{shape}] y) {{ y = Add(x, amount) }}"
    return model(graph, {"amount": np.float32(amount)}, metadata)


def identity(shape, kind="float", opset=17):
    shape = f"[{shape}]" if shape else ""
    return model(f"({kind}{shape} x) => ({kind}{shape} y) {{ y = Identity(x) }}", opset=opset)


def scale(factor, size=1024):
    """y = x * factor, with weights large enough to go into a file of their own."""
    graph = f"(float[{size}] x) => (float[{size}] y) {{ y = Mul(x, w) }}"
    return model(graph, {"w": np.full(size, factor, np.float32)})


def split_weights(made, location):
    """The model's bytes, and those of the weight file that it then names."""
    (tensor,) = made.graph.initializer
    data = tensor.raw_data
    onnx.external_data_helper.set_external_data(tensor, location, offset=0, length=len(data))
    tensor.ClearField("raw_data")
    return made.SerializeToString(), data


def slow():
    """Takes about a millisecond for each of `rounds`, on one core. y is 400."""
    graph = """(int64 rounds) => (float y) {
        last = Loop(rounds, "", ones) <body = round (int64 i, bool go, float[20, 20] a) => (bool on, float[20, 20] b) {
            on = Identity(go)
            b = Loop(steps, "", a) <body = step (int64 j, bool yes, float[20, 20] c) => (bool more, float[20, 20] d) {
                more = Identity(yes)
                d = MatMul(c, w)
            }>
        }>
        y = ReduceSum<keepdims = 0>(last)
    }"""
    return model(graph, {"ones": np.ones((20, 20), "f4"), "w": np.eye(20, dtype="f4"), "steps": np.int64(300)})


def heavy():
    """Keeps every core busy, with a product of large matrices for each of `rounds`."""
    graph = """(int64 rounds) => (float y) {
        last = Loop(rounds, "", w)
        <body = step (int64 i, bool go, float[400, 400] a) => (bool on, float[400, 400] b) {
            on = Identity(go)
            b = MatMul(a, w)
        }>
        y = ReduceSum<keepdims = 0>(last)
    }"""
    return model(graph, {"w": np.eye(400, dtype=np.float32)})


def nms(batch=1):
    """Keeps the boxes that score above a half, so the shape of the output depends on the data."""
    graph = f"""(float[{batch}, 300, 4] boxes, float[{batch}, 1, 300] scores) => (int64[kept, 3] selected) {{
        selected = NonMaxSuppression(boxes, scores, limit, half, half)
    }}"""
    return model(graph, {"limit": np.array([300]), "half": np.array([0.5], np.float32)})


def wrap_plan(plan, metadata):
    """As Ultralytics writes an .engine file."""
    text = json.dumps(metadata).encode()
    return len(text).to_bytes(4, "little") + text + plan


def convolutions(count=6, seed=0, batch=1, middle="Relu", names=True, head=0):
    """A stack that a DLA could run, but for its fused head and perhaps for `middle`."""
    random = np.random.default_rng(seed)
    weights = {f"w{n}": random.normal(0, 0.2, (3, 3, 3, 3)).astype("f4") for n in range(count)}
    weights["head"] = np.random.default_rng(head).normal(0, 1, (3 * 8 * 8, 4)).astype("f4")
    lines = ["a0 = Relu(x)"]
    for n in range(count):
        lines.append(f"c{n} = Conv<pads = [1, 1, 1, 1]>(a{n}, w{n})")
        lines.append(f"a{n + 1} = {middle if n == count // 2 else 'Relu'}(c{n})")
    lines += [f"flat = Flatten(a{count})", "y = MatMul(flat, head)"]
    made = model(f"(float[{batch}, 3, 8, 8] x) => (float[{batch}, 4] y) {{ {'  '.join(lines)} }}", weights)
    for node in made.graph.node if names else ():
        node.name = f"{node.op_type.lower()}_{node.output[0]}"
    return made


def squares():
    """Overflows in FP16: it multiplies its input by 1,000 and squares that."""
    graph = "(float[1, 4] x) => (float[1, 4] y) { big = MatMul(x, w)  y = Mul(big, big) }"
    return model(graph, {"w": np.eye(4, dtype="f4") * 1000})


PICTURE = np.random.default_rng(0).random((1, 3, 8, 8), np.float32)


def accumulator(step=1):
    """y is the sum of `step` * x over all frames so far."""
    graph = """(float[N, 1] x, float[N, 1] before) => (float[N, 1] y, float[N, 1] after) {
        scaled = Mul(x, step)  after = Add(before, scaled)  y = Identity(after)
    }"""
    return model(graph, {"step": np.float32(step)})


def lstm():
    graph = """(float[1, 1, 8] x, float[1, 1, 16] h, float[1, 1, 16] c)
        => (float[1, 1, 1, 16] y, float[1, 1, 16] next_h, float[1, 1, 16] next_c) {
        y, next_h, next_c = LSTM<hidden_size = 16>(x, w, r, "", "", h, c)
    }"""
    random = np.random.default_rng(0)
    return model(
        graph,
        {"w": random.normal(0, 0.4, (1, 64, 8)).astype("f4"), "r": random.normal(0, 0.4, (1, 64, 16)).astype("f4")},
    )
