"""New weights in a stored engine."""

import numpy as np
import onnxruntime
import pytest

from tests.support import models
from tests.support.backends import DOUBLE, FULL, OLDEST, on
from tests.support.board import read_entries, write_lock
from tests.support.models import PICTURE, convolutions
from tests.support.resnet import distance

STRONG = "double-11.4.0"


def retrain(daemon, before, after, settings=None):
    """Gives the notes of the second version, whose answer must be its own."""
    daemon.serve("m", before, settings)
    daemon.drop("m.onnx", after)
    notes = " | ".join(daemon.live("m", 2).notes)
    expected = onnxruntime.InferenceSession(after.SerializeToString()).run(None, {"x": PICTURE})[0]
    assert distance(daemon.client.infer("m", PICTURE).output, expected) < 0.05
    return notes


def refits(daemon):
    return [event["refitted"] for event in daemon.events("build finished")]


def clipped(seed, limit):
    graph = "(float[1, 3, 8, 8] x) => (float[1, 3, 6, 6] y) { c = Conv(x, w)  y = Clip(c, low, high) }"
    weights = np.random.default_rng(seed).uniform(0, 0.2, (3, 3, 3, 3)).astype("f4")
    return models.model(graph, {"w": weights, "low": np.float32(0), "high": np.float32(limit)})


@on(OLDEST, STRONG, FULL)
def test_new_weights_are_refitted_and_checked_and_another_board_builds_the_same_bits(daemon, board):
    assert "its engine was refitted" in retrain(daemon, convolutions(1), convolutions(1, seed=1))
    status = daemon.status("m")
    assert (status.algorithms, status.precision, status.instances[0].checked) == ("replayed", "fp16", "reference")
    assert refits(daemon) == [False, True]

    board.lock.write_bytes((daemon.state / "store/m/model.lock").read_bytes())
    built = board.build(convolutions(1, seed=1), "--strict")
    assert ("outputs" in built["verified"], built["entry"]["refittable"]) == (True, True)


@on(DOUBLE)
def test_new_matmul_weights_in_a_fused_region_are_built(daemon):
    assert "not refitted: it has fused regions" in retrain(daemon, convolutions(1), convolutions(1, head=1))


@on(DOUBLE, FULL)
def test_a_constant_that_shapes_a_layer_is_no_weight(daemon):
    assert "not refitted: it has new constants" in retrain(daemon, clipped(0, 6), clipped(1, 1))


@on(DOUBLE)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("DOUBLE_FOLDED_WEIGHT", "cannot replace the weights 'w1'"), ("DOUBLE_LOST_WEIGHT", "it differs")],
)
def test_a_partial_refit_becomes_a_build(unstarted, fault, cause):
    notes = retrain(unstarted.start(**{fault: "w1"}), convolutions(2), convolutions(2, seed=1))
    assert "it was built, not refitted" in notes
    assert cause in notes


@on(DOUBLE)
def test_a_refit_that_does_not_give_the_locks_outputs_becomes_a_build(daemon, board):
    daemon.serve("m", convolutions(2))
    board.lock.write_bytes((daemon.state / "store/m/model.lock").read_bytes())
    write_lock(board.lock, board.build(convolutions(2, seed=1))["entry"] | {"outputs": {"y": "0" * 64}})
    daemon.stop()
    daemon.drop("m.lock", board.lock.read_bytes())
    daemon.drop("m.onnx", convolutions(2, seed=1))
    assert "a refit does not repeat the lock" in " ".join(daemon.start().live("m", 2).notes)


@on(DOUBLE)
def test_an_engine_with_other_choices_than_the_locks_is_not_refitted(daemon, board):
    daemon.serve("m", convolutions(2))
    theirs = board.build(convolutions(2))
    daemon.stop()
    daemon.drop("m.lock", (board.state / "store/m/model.lock").read_bytes())
    daemon.drop("m.onnx", convolutions(2, seed=1))
    daemon.start().live("m", 2)
    assert refits(daemon) == [False]
    assert read_entries(daemon.state / "store/m/model.lock")[-1]["choices"] == theirs["entry"]["choices"]


@on(DOUBLE)
@pytest.mark.parametrize(
    "settings", ["refit = false", 'devices = "dla"', 'calibration.data = "data"', "sparse_weights = true"]
)
def test_what_is_always_built(unstarted, settings):
    (unstarted.models / "data").mkdir()
    np.save(unstarted.models / "data/0.npy", PICTURE)
    daemon = unstarted.start(DOUBLE_DLA_CORES=int("dla" in settings))
    assert "refit" not in retrain(daemon, convolutions(2), convolutions(2, seed=1), settings)
    assert refits(daemon) == [False, False]


@on(OLDEST, FULL)
def test_a_model_that_does_not_build_to_be_refitted_is_built_plainly(daemon):
    graph = "(float[4] x) => (int64[1, found] y) { scaled = Mul(x, w)  kept = Relu(scaled)  y = NonZero(kept) }"
    status = daemon.serve("m", models.model(graph, {"w": np.float32([1, -1, 2, 0])}))
    print(status.notes)
    assert daemon.backend == "gpu" or "new weights will need a build" in " ".join(status.notes)
    assert daemon.client.infer("m", np.ones(4, "f4")).output.tolist() == [[0, 2]]


@on(DOUBLE)
def test_a_lock_that_is_not_refittable_replays_as_it_was_recorded(daemon, board):
    entry = board.build(convolutions(2))["entry"]
    del entry["refittable"], entry["one_profile"]
    write_lock(board.lock, entry)
    daemon.drop("m.lock", board.lock.read_bytes())
    retrain(daemon, convolutions(2), convolutions(2, seed=1), 'lock_mode = "strict"')
    assert refits(daemon) == [False, False]
    assert not read_entries(daemon.state / "store/m/model.lock")[-1]["refittable"]
