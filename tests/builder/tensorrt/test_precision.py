"""FP16 and INT8, by flags where TensorRT has them and by rewriting the graph where it does not."""

import shutil
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image

from edgeinfer import client
from edgeinfer.builder.onnx.fp16 import to_fp16
from edgeinfer.builder.onnx.int8 import to_int8
from edgeinfer.commands.demo import ASSETS
from tests.support import models
from tests.support.backends import DOUBLE, FULL, GPU, RTX, on
from tests.support.board import Board, read_double_plan, read_entries
from tests.support.models import PICTURE, X, convolutions
from tests.support.resnet import distance

STRONG = "double-11.4.0"


def run(model, **inputs):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def table(**ranges):
    lines = (f"{name}: {struct.pack('>f', limit / 127).hex()}" for name, limit in ranges.items())
    return "\n".join(["TRT-8600-EntropyCalibration2", *lines])


def test_the_fp16_graph_keeps_its_interface_and_casts_only_at_its_ends():
    model, half = convolutions(), to_fp16(convolutions(), ())
    assert (half.graph.input, half.graph.output) == (model.graph.input, model.graph.output)
    assert [node.op_type for node in half.graph.node] == ["Cast", *(n.op_type for n in model.graph.node), "Cast"]
    assert {tensor.data_type for tensor in half.graph.initializer} == {onnx.TensorProto.FLOAT16}
    assert 0 < distance(run(half, x=PICTURE), run(model, x=PICTURE)) < 0.01


def test_a_kept_layers_result_never_passes_through_fp16():
    with np.errstate(over="ignore"):
        lost, kept = (ReferenceEvaluator(to_fp16(models.squares(), k)).run(None, {"x": X})[0] for k in ([], ["y"]))
    assert np.isinf(lost).all()
    np.testing.assert_array_equal(kept, (X * 1000) ** 2)


def test_what_fp16_would_spoil_stays_in_fp32():
    graph = """(float[1, 1, 2, 2] x, bool c) => (float[1, 1, 4, 4] y) {
        wide = Resize(x, "", scales)
        size = Shape(x)  count = Cast<to = 1>(size)  half = Mul(count, one)
        masked = Add(wide, huge)  back = Sub(masked, huge)
        y = If(c) <then_branch = a () => (float[1, 1, 4, 4] t) { t = Add(wide, half) },
                   else_branch = b () => (float[1, 1, 4, 4] e) { e = Identity(back) }>
    }"""
    weights = {"scales": np.float32([1, 1, 2, 2]), "one": np.float32(1), "huge": np.float32(1e6)}
    half = to_fp16(models.model(graph, weights), ())
    assert {node.op_type for node in half.graph.node if node.output[0].endswith("/fp16")} == {"Cast", "Resize"}
    for branch in (True, False):
        inputs = {"x": X.reshape(1, 1, 2, 2), "c": np.array(branch)}
        np.testing.assert_array_equal(run(half, **inputs), run(models.model(graph, weights), **inputs))


def test_the_int8_graph_reads_the_digits_in_onnx_runtime():
    quantized = to_int8(onnx.load(ASSETS / "digits-2.onnx"), {"image": 1}, 12, ["*Gemm"])
    digits = np.stack([np.asarray(Image.open(ASSETS / f"{n}.pgm"), "f4")[None] / 255 for n in range(10)])
    assert run(quantized, image=digits).argmax(1).tolist() == list(range(10))
    assert sum(node.op_type == "QuantizeLinear" for node in quantized.graph.node) == 4


@on(DOUBLE, STRONG, GPU)
def test_auto_takes_fp16_where_it_is_close_enough(shared):
    status = shared.serve("close", convolutions(2))
    assert status.precision == "fp16"
    assert status.instances[0].checked == "reference"
    result = shared.client.infer("close", PICTURE)
    assert (result.precision, result.output.dtype) == ("fp16", np.float32)
    assert distance(result.output, run(convolutions(2), x=PICTURE)) < 0.01


@on(DOUBLE, RTX)
def test_auto_takes_fp32_where_fp16_overflows_until_that_layer_is_kept(shared):
    status = shared.serve("squares", models.squares())
    assert status.precision == "fp32"
    assert any("took FP32" in note and "4 of them NaN or infinite" in note for note in status.notes)
    shared.drop("squares.toml", 'keep_fp32 = "z"')
    assert "`keep_fp32` in its settings has 'z'" in shared.refused("squares", "keep_fp32").reason
    shared.drop("squares.toml", 'keep_fp32 = "y"')
    assert shared.live("squares", 2).precision == "fp16"
    np.testing.assert_allclose(shared.client.infer("squares", X).output, (X * 1000) ** 2, rtol=0.01)


@on(FULL)
def test_fp16_by_flags_overflows_in_a_model_that_gains_from_it_until_those_layers_are_kept(board):
    graph = """(float[2048, 2048] x) => (float[2048, 2048] y) {
        big = MatMul(x, w)  square = Mul(big, big)  y = MatMul(square, v)
    }"""
    model = models.model(graph, {"w": np.eye(2048, dtype="f4") * 1000, "v": np.eye(2048, dtype="f4") / 1000})
    assert "NaN or infinite" in board.refusal(model, toml='precision = "fp16"')
    built = board.build(toml='precision = "fp16"\nkeep_fp32 = ["square", "y"]')
    assert (built["precision"], built["check"]["checked"]) == ("fp16", "reference")


@on(DOUBLE)
def test_a_supplied_lock_fixes_what_auto_chose(board, tmp_path):
    other = Board(tmp_path / "other", DOUBLE)
    board.build(models.squares())
    board.run("lock", "export", "m", "-o", other.lock)
    harmless = models.squares()
    harmless.graph.initializer[0].raw_data = np.eye(4, dtype="f4").tobytes()
    assert other.build(harmless)["precision"] == "fp32"
    assert other.build(None, "--retune")["precision"] == "fp16"

    other.run("lock", "export", "m", "-o", board.lock)
    assert "NaN or infinite" in board.refusal(None, "--strict")  # FP16 was right for other weights only
    assert board.build()["precision"] == "fp32"


def test_an_operator_that_is_newer_than_the_opset_stays_in_fp32():
    graph = "(float[1, 4] x) => (float[1, 4] y) { y = LayerNormalization(x, w) }"
    model = models.model(graph, {"w": X[0]}, opset=14)
    assert list(to_fp16(model, ()).graph.node) == list(model.graph.node)


@on(DOUBLE)
def test_the_builder_gets_its_settings(board):
    toml = 'precision = "fp32"\ntf32 = false\nsparse_weights = true\nworkspace_mb = 9\noptimization_level = 1'
    plan = read_double_plan(board.build(convolutions(), toml=toml))
    assert (plan["flags"], plan["workspace"], plan["level"]) == ({"SPARSE_WEIGHTS", "DISABLE_TIMING_CACHE"}, 9 << 20, 1)
    assert "was exported in fp16" in board.refusal(models.identity("2", "float16"))


@on(STRONG)
def test_a_verbose_build_shows_tensorrts_whole_log(board):
    assert "Autotuning op" not in board.attempt(convolutions(1)).stderr
    assert "Autotuning op" in board.attempt(None, "--retune", toml="verbose_build = true").stderr


@on(DOUBLE, GPU)
def test_with_io_formats_the_client_still_sends_plain_arrays(shared):
    shared.serve("formats", convolutions(1), 'precision = "fp32"\nio_formats = "hwc"')
    assert distance(shared.client.infer("formats", PICTURE).output, run(convolutions(1), x=PICTURE)) < 0.01


@on(DOUBLE, FULL)
def test_a_half_precision_io_format_narrows_the_engines_tensor_only(shared):
    shared.serve("narrow", convolutions(1), 'io_formats.x = "chw16"')
    assert 0 < distance(shared.client.infer("narrow", PICTURE).output, run(convolutions(1), x=PICTURE)) < 0.01


@on(DOUBLE, STRONG)
@pytest.mark.parametrize("source", ["data", "data/list.txt"])
def test_calibration_sees_the_chosen_batches_as_serving_would(board, source):
    (data := board.folder / "data").mkdir()
    for number, grey in enumerate([250, 250, 10, 20, 30, 100, 250]):
        Image.new("RGB", (20, 10), (grey,) * 3).save(data / f"{number}.png")
    np.save(data / "3.npy", PICTURE[0])
    (data / "3.png").unlink()
    (data / "list.txt").write_text("\n".join(sorted(path.name for path in data.glob("?.*"))))
    toml = f'image.scale = 0.02\n[calibration]\ndata = "{source}"\nbatch_size = 2\nfirst_batch = 1\nbatches = 2'
    built = board.build(convolutions(1, batch="N"), toml=toml)
    assert (built["precision"], built["entry"]["ranges"][("a0" if board.backend == STRONG else "x")]) == (
        "int8",
        pytest.approx(100 * 0.02),
    )
    assert (built["check"]["checked"], built["check"]["cases"]) == ("reference", 4)
    assert board.build(None, "--strict")["entry"]["ranges"] == built["entry"]["ranges"]

    (data / "5.png").write_bytes(b"broken")  # TensorRT would take the error for the end of the data
    assert "the calibration file data/5.png is not a picture" in board.refusal()


@on(FULL)
@pytest.mark.parametrize("source", ["calibrator", "ranges", "q-dq"])
def test_the_digits_are_read_in_int8(shared, source):
    model = onnx.load(ASSETS / "digits-2.onnx")
    shutil.copytree(ASSETS, shared.models / "data", ignore=shutil.ignore_patterns("digits*"), dirs_exist_ok=True)
    settings = {
        "calibrator": 'calibration.data = "data"',
        "ranges": 'calibration = { ranges = { image = 1, "/0/0.[012]/*" = 4, scores = 1 }, default_range = 21 }',
        "q-dq": "",
    }
    model = to_int8(model, {"image": 1}, 12, ["*Gemm"]) if source == "q-dq" else model
    # By their timings, TensorRT would take FP32 kernels for so small a model.
    toml = f'max_batch_size = 1\nlock_mode = "min-workspace"\n{settings[source]}\n[image]'
    assert shared.serve(source, model, toml).precision == "int8"
    pictures = (client.Image.open(ASSETS / f"{digit}.pgm") for digit in range(10))
    assert [result.output.argmax() for result in shared.client.stream(source, pictures)] == list(range(10))
    (entry,) = read_entries(shared.state / "store" / source / "model.lock")
    assert source != "calibrator" or len(entry["ranges"]) > 5
    assert any("int8" in choice for choice in entry["choices"].values()), entry["choices"]


@on(DOUBLE)
def test_a_note_says_that_a_model_exported_in_fp16_is_not_calibrated(board):
    built = board.build(to_fp16(convolutions(1), []), toml="calibration.default_range = 7")
    assert built["precision"] == "fp16"
    assert "exported in fp16, so its [calibration] is not used" in built["said"]


@on(STRONG)
def test_ranges_that_spoil_the_model_are_refused(board):
    (board.folder / "data").mkdir()
    np.save(board.folder / "data/0.npy", PICTURE)
    assert "for data/0.npy, output 'y'" in board.refusal(
        convolutions(1), toml='calibration = { data = "data", ranges.a0 = 0.01 }'
    )


@on(DOUBLE)
def test_named_ranges_beat_the_table_and_a_default_fills_in(board):
    (board.folder / "t").write_text(table(x=5, c0=6))
    for calibration, expected in [('table = "t"', 5), ('table = "t"\nranges.x = 3', 3), ("default_range = 7", 7)]:
        built = board.build(convolutions(1), toml=f"[calibration]\n{calibration}")
        assert read_double_plan(built)["ranges"]["x"] == pytest.approx(expected)
    (board.folder / "t").write_text(table(stranger=5))
    assert "another model's" in board.refusal(toml='calibration.table = "t"')
    assert "INT8 needs ranges" in board.refusal(toml='precision = "int8"')


@on(DOUBLE, STRONG)
def test_new_weights_with_the_old_table_serve_but_are_flagged_and_no_table_is_an_error(daemon):
    def is_stale(version):
        return any("m.table is stale" in note for note in daemon.live("m", version).notes)

    daemon.drop("m.table", table(x=1, a0=1))
    daemon.serve("m", convolutions(1), 'calibration.table = "m.table"')
    assert not is_stale(1)
    for seed in (1, 2):
        daemon.drop("m.onnx", convolutions(1, seed))
        assert is_stale(seed + 1)
        assert distance(daemon.client.infer("m", PICTURE).output, run(convolutions(1, seed), x=PICTURE)) < 0.05
    daemon.drop("m.table", table(x=1.1, a0=1.1))
    assert not is_stale(4)
    (daemon.models / "m.table").unlink()
    assert daemon.refused("m", "'m.table'", "missing").version == 4
