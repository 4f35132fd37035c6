"""What every backend must do, through a real daemon."""

import numpy as np
import pytest

from edgeinfer.client import Image, InvalidRequestError, ShapeRange
from edgeinfer.tensors import numpy_type
from tests.support import models
from tests.support.backends import DOUBLE, DOUBLES, FULL, GPU, OLDEST, is_tensorrt_8, on
from tests.support.models import X

SMALL = np.array([[-8, -3, -1, 0], [1, 2, 5, 7]])
# The models with a layer or a type that a library lacks, by the start of its version.
BEYOND = {
    "rtx-": {"from-int8", "from-float8_e4m3fn", "nms", "nms-batches"},
    "8.": {"brain", "from-float8_e4m3fn", "to-float8_e4m3fn", "nibbles"},
}


def serve_if_it_can(daemon, name, model):
    """A library that cannot must refuse the model, and say why."""
    daemon.drop(f"{name}.onnx", model)
    status = daemon.wait(name, lambda status: status.state != "building")
    if any(name in names and status.reason.startswith(f"{name}.onnx: TensorRT {v}") for v, names in BEYOND.items()):
        pytest.skip(status.reason[:200])
    assert status.state == "ready", status.reason


@on("cpu", *DOUBLES, GPU)
def test_several_inputs_and_outputs_keep_their_types(shared):
    graph = """(float[2] f, float16[2] h, double[2] d, int32[2] i, int64[2] l, uint8[2] u, bool[2] b)
        => (float[2] f2, float16[2] h2, double[2] d2, int32[2] i2, int64[2] l2, float[2] u2, bool[2] b2) {
        f2 = Neg(f)  h2 = Neg(h)  d2 = Neg(d)  i2 = Neg(i)  l2 = Neg(l)
        u2 = Cast<to = 1>(u)  b2 = Not(b)
    }"""
    shared.serve("types", models.model(graph))
    types = {"f": "f4", "h": "f2", "d": "f8", "i": "i4", "l": "i8", "u": "u1", "b": "?"}
    inputs = {name: np.array([0, 100], dtype) for name, dtype in types.items()}

    outputs = shared.client.infer("types", inputs).outputs

    assert {name: (array.dtype.str[1:], array.tolist()) for name, array in outputs.items()} == {
        **{f"{name}2": (types[name], [0, -100]) for name in "fhdil"},
        "u2": ("f4", [0, 100]),
        "b2": ("b1", [True, False]),
    }


@on("cpu", GPU)
def test_bfloat16_goes_in_and_comes_out(shared):
    graph = "(bfloat16[3] x) => (bfloat16[3] y) { f = Cast<to = 1>(x)  n = Neg(f)  y = Cast<to = 16>(n) }"
    serve_if_it_can(shared, "brain", models.model(graph))
    output = shared.client.infer("brain", np.array([1, -2.5, 3e30]).astype(numpy_type("bfloat16"))).output
    assert output.dtype.name == "bfloat16"
    np.testing.assert_allclose(output.astype(float), [-1, 2.5, -3e30], rtol=1e-2)


@on("cpu", GPU)
@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn"])
def test_quantized_inputs(shared, dtype):
    graph = f"({dtype.replace('_', '')}[2, 4] x) => (float[2, 4] y) {{ y = DequantizeLinear(x, scale, zero) }}"
    weights = {"scale": np.float32(2), "zero": np.zeros((), numpy_type(dtype))}
    serve_if_it_can(shared, f"from-{dtype}", models.model(graph, weights, opset=21))
    output = shared.client.infer(f"from-{dtype}", SMALL.astype(numpy_type(dtype))).output
    np.testing.assert_array_equal(output, SMALL * 2)


@on("cpu", GPU)
@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn"])
def test_quantized_outputs(shared, dtype):
    graph = f"(float[2, 4] x) => ({dtype.replace('_', '')}[2, 4] y) {{ y = QuantizeLinear(x, scale, zero) }}"
    weights = {"scale": np.float32(2), "zero": np.zeros((), numpy_type(dtype))}
    serve_if_it_can(shared, f"to-{dtype}", models.model(graph, weights, opset=21))
    output = shared.client.infer(f"to-{dtype}", SMALL.astype("f4") * 2).output
    assert (output.dtype.name, output.astype("f4").tolist()) == (dtype, SMALL.tolist())


@on("cpu", GPU)
def test_four_bit_values_keep_their_places(shared):
    graph = "(int4[2, 4] x) => (int4[4, 2] y) { y = Transpose(x) }"
    serve_if_it_can(shared, "nibbles", models.model(graph, opset=21))
    output = shared.client.infer("nibbles", SMALL.astype(numpy_type("int4"))).output
    assert (output.dtype.name, output.astype(int).tolist()) == ("int4", SMALL.T.tolist())


@on("cpu", DOUBLE, GPU)
def test_scalars_and_empty_tensors(shared):
    graph = "(float s, float[N, 2] x) => (float t, float[N, 2] y) { t = Neg(s)  y = Mul(x, s) }"
    shared.serve("edges", models.model(graph), "shapes.x = { min = [0, 2], opt = [1, 2], max = [3, 2] }")
    for rows in (2, 0, 3, 0):
        outputs = shared.client.infer("edges", {"s": np.float32(3), "x": np.ones((rows, 2), "f4")}).outputs
        assert (outputs["t"].shape, outputs["t"]) == ((), -3)
        assert outputs["y"].shape == (rows, 2)
        assert (outputs["y"] == 3).all()


@on("cpu", *DOUBLES, GPU)
def test_int64_is_exact_or_refused(shared):
    shared.serve("wide", models.model("(int64[1] x) => (int64[1] y) { y = Add(x, x) }"))
    assert shared.client.infer("wide", np.array([21])).output.tolist() == [42]
    if is_tensorrt_8(shared):
        with pytest.raises(InvalidRequestError, match="'x' has values beyond int32"):
            shared.client.infer("wide", np.array([1 << 40]))
    else:
        assert shared.client.infer("wide", np.array([1 << 40])).output.tolist() == [1 << 41]


@on("cpu", *DOUBLES, GPU)
def test_a_dynamic_batch_works_as_dropped(shared):
    status = shared.serve("batch", models.add(1))
    assert not status.notes
    # Long runs of one shape get a CUDA graph, which must not outlive that shape.
    for number, rows in enumerate([1] * 6 + [8] * 6 + [3, 1, 8, 3] + [2] * 6 + [8]):
        batch = np.tile(X, (rows, 1)) * number
        np.testing.assert_array_equal(shared.client.infer("batch", batch).output, batch + 1)


@on("cpu", DOUBLE, GPU)
def test_a_request_outside_the_range_is_told_the_range_and_builds_nothing(shared):
    shared.serve("limited", models.add(1), "max_batch_size = 4")
    builds = len(shared.events("build started"))
    with pytest.raises(InvalidRequestError, match=r"'x' has shape \[5, 4\].* \[1, 4\] to \[4, 4\].*max_batch_size"):
        shared.client.infer("limited", np.zeros((5, 4), "f4"))
    assert shared.client.infer("limited", np.zeros((4, 4), "f4")).output.shape == (4, 4)
    assert len(shared.events("build started")) == builds


@on(DOUBLE, GPU)
def test_the_setting_named_in_the_reason_makes_a_dynamic_size_work(shared):
    shared.drop("sized.onnx", models.add(1, "N, 3, H, W"))
    reason = shared.refused("sized", "sized.onnx", "input 'x'", "shapes.x = ").reason

    shared.drop("sized.toml", reason[reason.index("shapes.x = ") :])
    shared.live("sized")
    for shape in [(1, 3, 256, 256), (2, 3, 33, 500), (1, 3, 32, 32)]:
        picture = np.random.default_rng(0).random(shape, np.float32)
        np.testing.assert_array_equal(shared.client.infer("sized", picture).output, picture + 1)


@on(DOUBLE, GPU)
def test_an_ultralytics_export_needs_no_settings(shared):
    shared.serve("yolo", models.add(0, "batch, 3, height, width", models.YOLO_METADATA))
    metadata = shared.client.metadata("yolo")
    assert metadata.inputs[0].range == ShapeRange((1, 3, 32, 32), (1, 3, 64, 96), (8, 3, 96, 96))
    assert metadata.labels == ("cat", "dog")
    assert shared.client.infer("yolo", np.zeros((1, 3, 96, 32), "f4")).output.shape == (1, 3, 96, 32)
    assert shared.client.infer("yolo", Image.gray(np.zeros((10, 10), "u1"))).output.shape == (1, 3, 64, 96)


@on("cpu", *DOUBLES, GPU)
@pytest.mark.parametrize(
    ("name", "graph"),
    [
        ("joined", "(float[N, 4] a, float[N, 4] b) => (float[N, 8] y) { y = Concat<axis = 1>(a, b) }"),
        ("summed", "(float[N, 4] a, float[M, 4] b) => (float y) { c = Add(a, b)  y = ReduceSum<keepdims = 0>(c) }"),
    ],
)
def test_inputs_that_do_not_fit_together_are_the_clients_fault(shared, name, graph):
    shared.serve(name, models.model(graph))
    for _ in range(2):
        with pytest.raises(InvalidRequestError):
            shared.client.infer(name, {"a": np.zeros((2, 4), "f4"), "b": np.zeros((3, 4), "f4")})
        assert shared.client.infer(name, {"a": X.repeat(2, 0), "b": X.repeat(2, 0)}).output.sum() == 40


@on(*DOUBLES, GPU)
def test_an_input_whose_values_are_a_shape(shared):
    graph = "(float[1] x, int64[2] size) => (float[H, W] y) { y = Expand(x, size) }"
    shared.drop("fill.onnx", models.model(graph))
    shared.refused("fill", "input 'size' decides shapes by its values", "shapes.size")
    shared.drop("fill.toml", "shapes.size = { min = [1, 1], opt = [2, 2], max = [4, 8] }")
    if is_tensorrt_8(shared):
        assert shared.refused("fill", "needs TensorRT 10").state == "failed"
        return
    shared.live("fill")
    for size in [[2, 2], [4, 8], [1, 3]] + [[3, 5]] * 6:
        output = shared.client.infer("fill", {"x": np.float32([7]), "size": np.array(size)}).output
        assert output.tolist() == np.full(size, 7).tolist()
    with pytest.raises(InvalidRequestError, match=r"'size' \[1, 1\] to \[4, 8\]"):
        shared.client.infer("fill", {"x": np.float32([7]), "size": np.array([9, 9])})


@on("cpu", *DOUBLES, GPU)
@pytest.mark.parametrize(("name", "batch"), [("nms", 1), ("nms-batches", "N")])
def test_data_dependent_outputs_have_exact_shapes(shared, name, batch):
    serve_if_it_can(shared, name, models.nms(batch))
    boxes = (np.arange(300, dtype="f4")[:, None] * 10 + np.float32([0, 0, 1, 1]))[None]
    for kept in ([], [7], list(range(300)), [42]):
        scores = np.zeros((1, 1, 300), "f4")
        scores[0, 0, kept] = 0.9
        selected = shared.client.infer(name, {"boxes": boxes, "scores": scores}).output
        assert (selected.shape, selected.dtype) == ((len(kept), 3), np.int64)
        assert sorted(selected[:, 2]) == kept


@on(OLDEST, FULL)
def test_a_shape_may_depend_on_the_data_where_no_output_shows_it(shared):
    graph = """(float[4] x) => (float[1, 1] y) {
        found = NonZero(x)  places = Cast<to = 1>(found)  y = ReduceSum(places)
    }"""
    shared.serve("hidden", models.model(graph), 'precision = "fp32"')
    assert shared.client.infer("hidden", np.float32([0, 5, 0, 7])).output.item() == 1 + 3


@on(DOUBLE, GPU)
def test_a_size_that_was_fixed_at_export_is_refused(shared):
    graph = "(float[N, 4] x) => (float[1, 4] y) { y = Reshape(x, shape) }"
    shared.drop("baked.onnx", models.model(graph, {"shape": np.array([1, 4])}))
    shared.wait("baked", lambda status: status.state == "failed")
    shared.drop("baked.toml", "max_batch_size = 1")
    shared.live("baked")


@on("cpu", DOUBLE, GPU)
def test_a_reply_says_what_served_it_and_where_its_time_went(shared, backend):
    shared.serve("timed", models.identity("64, 1024", "float16"))
    result = shared.client.infer("timed", np.ones((64, 1024), "f2"), id="frame 1")
    served = ("onnxruntime", "cpu") if backend == "cpu" else ("tensorrt", "gpu")
    assert (result.id, result.version, result.precision) == ("frame 1", 1, "fp16")
    assert (result.backend, result.device) == served
    *stages, total = vars(result.timing).values()
    assert sum(stages) <= total
    assert [stage > 0 for stage in stages] == [True, True, backend != "cpu", True, backend != "cpu", False]
