"""A build goes on another way where a part of TensorRT, or ONNX Runtime, fails it."""

import numpy as np
import pytest

from tests.support import models
from tests.support.backends import DOUBLE, FULL, GPU, OLDEST, RTX, on, planted
from tests.support.board import Board
from tests.support.models import PICTURE, X, convolutions


def with_data(board):
    (board.folder / "data").mkdir()
    np.save(board.folder / "data/0.npy", PICTURE)
    return 'calibration.data = "data"'


@on(DOUBLE, GPU)
def test_without_onnx_runtime_auto_still_takes_fp16(unstarted, backend):
    daemon = unstarted.start(**planted("aborts", backend))
    (instance,) = daemon.serve("m", convolutions(1)).instances
    assert (instance.precision, instance.checked) == ("fp16", "reference")
    assert "against TensorRT's own FP32 build (since ONNX Runtime crashed (Aborted)" in instance.check_detail


@on(DOUBLE, RTX)
def test_without_onnx_runtime_the_gate_still_catches_an_overflow(unstarted, backend):
    daemon = unstarted.start(**planted("aborts", backend))
    assert daemon.serve("squares", models.squares()).precision == "fp32"
    np.testing.assert_allclose(daemon.client.infer("squares", X).output, (X * 1000) ** 2, rtol=0.01)


@on(DOUBLE)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("error", "should have been removed"), ("crash", "Segmentation fault"), ("narrow", "wrong for data/0.npy")],
)
def test_where_the_calibrator_fails_the_ranges_come_from_onnx_runtime(board, fault, cause):
    board.settings["DOUBLE_CALIBRATOR_FAULT"] = fault
    built = board.build(convolutions(1), toml=with_data(board))
    assert "the INT8 ranges come from ONNX Runtime, as TensorRT's calibrator failed" in built["said"]
    assert cause in built["said"]
    assert (built["precision"], list(built["entry"]["ranges"])) == ("int8", ["x", "y", "a0", "c0", "a1", "flat"])
    assert built["entry"]["ranges"]["x"] == pytest.approx(PICTURE.max(), rel=0.01)
    assert board.build(None, "--strict")["entry"]["ranges"] == built["entry"]["ranges"]


@on(DOUBLE, FULL)
def test_with_neither_the_calibrator_nor_onnx_runtime_they_come_from_an_fp32_build(board):
    board.settings |= planted("aborts", board.backend) | {"ABORT_CALIBRATOR": 1}
    built = board.build(convolutions(1), toml=with_data(board))
    assert (built["precision"], built["check"]["checked"]) == ("int8", "reference")
    assert "the INT8 ranges come from TensorRT's own FP32 build" in built["said"]


@on(DOUBLE)
def test_where_nothing_can_calibrate_the_refusal_gives_both_causes(board):
    board.settings["DOUBLE_CALIBRATOR_FAULT"] = "error"
    graph = "(float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { a = Mul(x, w)  i = Cast<to = 7>(a)  y = Gather(w, i) }"
    refusal = board.refusal(models.model(graph, {"w": np.float32([100])}), toml=with_data(board))
    assert "out of data bounds" in refusal
    assert "should have been removed" in refusal


@on(OLDEST)
def test_where_two_profiles_do_not_load_one_serves_and_the_lock_passes_that_on(unstarted, tmp_path):
    daemon = unstarted.start(DOUBLE_ONE_PROFILE=1)
    status = daemon.serve("m", convolutions(1, batch="N"))
    assert status.precision == "fp16"
    assert any("batch 1 has no profile of its own" in note and "id2offset" in note for note in status.notes)
    assert [len(daemon.client.infer("m", PICTURE.repeat(rows, 0)).output) for rows in (1, 8)] == [1, 8]

    sound = Board(tmp_path / "sound", OLDEST)
    sound.lock.write_bytes((daemon.state / "store/m/model.lock").read_bytes())
    assert sound.build(convolutions(1, batch="N"), "--strict")["verified"] == ["choices", "outputs"]


@on(OLDEST)
def test_the_builders_log_shows_a_dlas_parts_where_the_inspector_does_not(unstarted):
    daemon = unstarted.start(DOUBLE_DLA_CORES=1, DOUBLE_DLA_LAYER_TYPE="Foreign")
    assert daemon.serve("m", convolutions()).device == "dla0"


@on(OLDEST, "double-10.16.2", FULL)
def test_at_optimization_level_0_only_the_outputs_prove_a_replay(board):
    assert "only the outputs can show a replay" in board.build(convolutions(1), toml="optimization_level = 0")["said"]
    assert board.build(None, "--strict")["verified"] == ["outputs"]


@on(DOUBLE)
def test_a_selector_that_works_at_optimization_level_0_is_used(board):
    board.build(convolutions(1), toml="optimization_level = 0")
    assert board.build(None, "--strict")["verified"] == ["choices", "outputs"]
