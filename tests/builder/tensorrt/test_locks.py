"""Recording and replaying. The double's timings are noise, so only a lock makes two of its builds agree."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.artifacts.lock_file import Entry
from edgeinfer.client import UnavailableError
from tests.support import models
from tests.support.backends import DOUBLE, FULL, GPU, IS_RTX, MECHANISMS, on
from tests.support.board import Board, read_double_plan, read_entries, write_lock
from tests.support.models import PICTURE, convolutions

TIMING_CACHE = "double-11.4.0"


@pytest.fixture
def other(tmp_path, backend):
    return Board(tmp_path / "other", backend)


def result(built):
    return built["entry"]["choices"], built["entry"]["outputs"]


@on(*MECHANISMS)
def test_builds_differ_without_the_lock_and_agree_with_it(board, other, backend):
    model = convolutions(batch="N", names=False)  # two profiles, and layers that share a name
    first, control = board.build(model), other.build(model)
    assert first["algorithms"] == control["algorithms"] == "recorded"
    assert first["entry"]["choices"] != control["entry"]["choices"]

    assert board.run("lock", "export", "m", "-o", other.lock).returncode == 0
    by_selector = first["entry"]["mechanism"] == "selector"
    assert by_selector == (backend in ("double-8.6.2", DOUBLE))
    for again in (board.build(), other.build(None, "--strict")):  # the supplied lock beats the stored one
        assert result(again) == result(first)
        assert again["algorithms"] == "replayed"
        assert again["verified"] == (["choices", "outputs"] if by_selector else ["no-miss", "outputs"])
    assert ("cannot pin what is inside '{ForeignNode[" in first["said"]) == by_selector


@on(DOUBLE, TIMING_CACHE, GPU)
def test_new_weights_replay_the_choices_and_a_new_graph_keeps_those_that_fit(board):
    first, retrained = board.build(convolutions(3)), board.build(convolutions(3, seed=1), "--strict")
    assert retrained["algorithms"] == "replayed"
    assert retrained["verified"] == ["no-miss" if board.backend == TIMING_CACHE else "choices"]
    assert retrained["entry"]["choices"] == first["entry"]["choices"]
    assert retrained["entry"]["outputs"] != first["entry"]["outputs"]

    assert "does not repeat its lock: layer " in board.refusal(convolutions(4), "--strict")
    grown = board.build()
    assert grown["algorithms"] == "partial"
    assert any("conv_c3" in text for text in grown["differences"])
    assert not any("conv_c1" in text for text in grown["differences"])


@on(DOUBLE, TIMING_CACHE)
def test_a_choice_that_is_no_longer_offered_is_named_with_its_replacement(board):
    board.settings["DOUBLE_WITHDRAWN_TACTICS"] = "0,1,2,3"
    layer, locked = next(item for item in board.build(convolutions(1))["entry"]["choices"].items() if "conv" in item[0])
    board.settings["DOUBLE_WITHDRAWN_TACTICS"] = "4,5,6,7"
    assert f"layer {layer!r}: {locked}, now " in board.refusal(None, "--strict")
    assert board.build()["algorithms"] == "partial"
    assert f"layer {layer!r}: {locked}, now " in board.refusal(None, "--strict")  # the record was not overwritten


@on(DOUBLE, GPU)
def test_a_wrong_output_digest_under_a_right_checksum_fails_strict(board):
    entry = board.build(convolutions(1))["entry"]
    write_lock(board.lock, entry | {"outputs": {"y": "0" * 64}})
    assert "the digest of output 'y': 000000000000, now " in board.refusal(None, "--strict")
    relaxed = board.build()
    assert relaxed["algorithms"] == "partial"
    assert "outputs" not in relaxed["verified"]


@on(DOUBLE)
def test_a_lock_that_does_not_apply_fails_strict_and_is_kept_by_auto(board):
    assert "it has no lock" in board.refusal(convolutions(), "--strict")
    board.build()
    assert "other settings for tf32" in board.refusal(None, "--strict", toml="tf32 = false")
    board.settings["DOUBLE_GPU_NAME"] = "Other"
    assert "recorded on tensorrt 10.3.0 on Test double" in board.refusal(None, "--strict", toml="")
    built = board.build()
    assert (built["algorithms"], len(read_entries(built["lock"]))) == ("recorded", 2)
    assert "the stored lock does not apply" in built["said"]


@on(DOUBLE, TIMING_CACHE)
def test_retune_records_afresh_and_shows_the_difference(board, tmp_path):
    first = board.build(convolutions())
    old = shutil.copy(first["lock"], tmp_path / "old.lock")
    retuned = board.build(None, "--retune")
    assert retuned["algorithms"] == "recorded"
    assert result(board.build()) == result(retuned)

    diff = board.run("lock", "diff", old, "m", "--json")
    assert (diff.returncode, json.loads(diff.stdout)["differences"]) == (1, retuned["differences"])
    assert board.run("lock", "diff", old, old).returncode == 0
    assert "conv_c0" in board.run("lock", "show", "m").stdout


@on(DOUBLE, FULL)
def test_the_least_workspace_is_the_same_every_time(board, other):
    first, second = (each.build(convolutions(2), "--min-workspace") for each in (board, other))
    assert result(first) == result(second)
    if board.backend == DOUBLE:  # of whose tactics 5 and 6 need none
        assert all("tactic 0x5," in choice for choice in first["entry"]["choices"].values())


@on(TIMING_CACHE)
def test_without_a_selector_the_least_workspace_is_a_limit_that_replays_too(board):
    assert read_double_plan(board.build(convolutions(), "--min-workspace"))["workspace"] == 16 << 20
    assert read_double_plan(board.build(None, "--strict"))["workspace"] == 16 << 20


@on(DOUBLE)
def test_a_fault_inside_a_callback_is_not_swallowed(board):
    board.settings["DOUBLE_CALLBACK_FAULT"] = 1
    done = board.attempt(convolutions())
    assert done.returncode == 1
    assert "the algorithm selector failed: RuntimeError('a planted fault')" in done.stderr


@on("double-8.6.2", DOUBLE)
@pytest.mark.parametrize("tensor", ["5 2", "5 2 2 4 1 1 4", "2 2 4 1 1 4"], ids=["oldest", "8.6", "10"])
def test_the_samples_algorithm_cache_starts_a_lock(board, tmp_path, tensor):
    lines = [line for n in range(6) for line in f"conv_c{n} {1 << 31} {n} 1 1 {tensor} {tensor}".split()]
    (tmp_path / "AlgorithmCache.txt").write_text("\r\n".join(lines))
    built = board.build(convolutions(), "--start-from", tmp_path / "AlgorithmCache.txt")
    assert all(f"tactic {n:#x}," in built["entry"]["choices"][f"conv_c{n} (1)"] for n in range(6))
    assert "6 of the 6 choices" in built["said"]


@on(TIMING_CACHE)
def test_a_timing_cache_starts_a_lock(board, other, tmp_path):
    first = board.build(convolutions())
    (tmp_path / "timing.cache").write_bytes(Entry(**first["entry"]).unpack_cache())
    started = other.build(convolutions(), "--start-from", tmp_path / "timing.cache")
    assert started["entry"]["outputs"] == first["entry"]["outputs"]
    assert "refuses the timing cache" in other.refusal(None, "--start-from", other.model)


@on(DOUBLE)
def test_a_strict_drop_that_drifts_leaves_the_old_version_serving(daemon):
    assert daemon.serve("m", convolutions()).algorithms == "recorded"
    daemon.drop("m.toml", 'lock_mode = "strict"')
    assert daemon.live("m", 2).verified == ("choices", "outputs")
    daemon.drop("m.onnx", convolutions(7))
    assert daemon.refused("m", "m.onnx", "does not repeat its lock", "conv_c6").version == 2


@on(DOUBLE)
@pytest.mark.parametrize("may_relax", [True, False])
def test_after_a_jetpack_upgrade(daemon, board, may_relax):
    lock = daemon.drop("m.lock", Path(board.build(convolutions())["lock"]).read_bytes())
    daemon.serve("m", convolutions(), f'lock_mode = "strict"\nrelax_after_upgrade = {str(may_relax).lower()}')
    before = daemon.client.infer("m", PICTURE).output
    daemon.restart("double-10.16.2")
    if not may_relax:
        with pytest.raises(UnavailableError, match=r"m\.lock does not apply"):
            daemon.client.wait_ready("m")
        return
    status = daemon.live("m", 1)
    assert status.algorithms == "recorded"
    assert 'built as "auto", not "strict"' in " ".join(status.notes)
    assert "m.lock does not apply: it was recorded on tensorrt 10.3.0" in status.notes[0]
    np.testing.assert_allclose(daemon.client.infer("m", PICTURE).output, before, rtol=1e-3)
    stored = read_entries(daemon.state / "store/m/model.lock")
    assert [entry["platform"]["version"] for entry in stored] == ["10.3.0", "10.16.2"]
    assert len(read_entries(lock)) == 1

    daemon.drop("m.onnx", convolutions(seed=1))  # a new drop has no such excuse
    assert daemon.refused("m", "m.lock does not apply").version == 1


@on(DOUBLE)
def test_a_damaged_stored_lock_is_set_aside(daemon):
    daemon.serve("m", models.add(1))
    (daemon.state / "store/m/model.lock").write_text("{")
    daemon.drop("m.onnx", models.add(2))
    assert daemon.live("m", 2).algorithms == "recorded"
    assert (daemon.state / "store/m/model.damaged").read_text() == "{"


@on(DOUBLE)
def test_strict_is_not_dodged_by_another_precision_or_device(board):
    board.build(models.add(1))
    assert "precision: fp32, now fp16" in board.refusal(models.identity("2", "float16"), "--strict")

    board.settings["DOUBLE_DLA_CORES"] = 1
    built = board.build(convolutions(), toml='instances = ["dla0", "gpu"]')
    on_dla, on_gpu = read_entries(built["lock"])[-2:]
    assert on_dla["unpinned"] == on_gpu["unpinned"] == ["{ForeignNode[flatten_flat...matmul_y]} (1)"]
    write_lock(board.lock, on_dla | {"outputs": {"y": "0" * 64}}, on_gpu)
    assert "does not repeat its lock" in board.refusal(None, "--strict")


@on(DOUBLE)
@pytest.mark.parametrize(
    ("model", "way_out"),
    [(models.add(1), "Record a new lock"), (convolutions(1), "No lock can pin what is inside '{ForeignNode")],
    ids=["all pinned", "fused"],
)
def test_a_new_lock_is_not_advised_where_a_fused_region_may_be_the_cause(board, model, way_out):
    entry = board.build(model)["entry"]
    write_lock(board.lock, entry | {"outputs": {"y": "0" * 64}})
    assert way_out in board.refusal(None, "--strict")


@on(DOUBLE)
def test_a_strict_daemon_does_not_trust_an_engine_that_was_retuned_into_its_store(unstarted, board):
    unstarted.drop("m.lock", Path(board.build(convolutions())["lock"]).read_bytes())
    unstarted.drop("m.toml", 'lock_mode = "strict"')
    board.model, board.state = unstarted.drop("m.onnx", convolutions()), unstarted.state
    board.build(None, "--retune")
    assert unstarted.start().live("m").algorithms == "replayed"


@on(DOUBLE)
def test_a_retune_lasts_when_its_setting_is_taken_out_again(daemon):
    def lock_after(version, toml):
        daemon.drop("m.toml", toml)
        return daemon.live("m", version).instances[0].lock_digest

    first = daemon.serve("m", convolutions()).instances[0].lock_digest
    retuned = lock_after(2, 'lock_mode = "retune"')
    assert first != retuned == lock_after(3, "") == daemon.restart().live("m", 3).instances[0].lock_digest
    assert lock_after(4, 'lock_mode = "retune"') not in (first, retuned)


@pytest.mark.cold
@on(DOUBLE, GPU)
def test_five_rebuilds_at_once_each_the_others_load_repeat_the_lock(board, tmp_path, backend):
    model = convolutions(1 if backend == "gpu" else 6)
    first = board.build(model)
    others = [Board(tmp_path / str(number), backend) for number in range(6)]
    for each in others[1:]:
        shutil.copy(first["lock"], each.lock)
    with ThreadPoolExecutor(len(others)) as pool:
        control, *rebuilt = pool.map(lambda each: each.build(model), others)
    assert all((again["algorithms"], result(again)) == ("replayed", result(first)) for again in rebuilt)
    if backend != "gpu" or IS_RTX:  # the full TensorRT may agree by chance on so few layers
        assert (result(control) == result(first)) == (backend == "gpu")  # TensorRT-RTX times nothing


@on(DOUBLE)
def test_a_lock_from_before_larger_batches_keeps_its_own_until_the_graph_changes(daemon, board):
    def largest_batch(version):
        daemon.live("m", version)
        return daemon.client.metadata("m").inputs[0].range.max[0]

    entry = board.build(convolutions(2, batch="N"))["entry"]
    assert entry.pop("for_batches")
    write_lock(board.lock, entry)
    daemon.drop("m.lock", board.lock.read_bytes())
    daemon.drop("m.onnx", convolutions(2, batch="N"))
    assert largest_batch(1) == 8
    daemon.drop("m.onnx", convolutions(3, batch="N"))
    assert largest_batch(2) == 32
