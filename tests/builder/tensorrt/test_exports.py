"""PyTorch's default exports, on the real TensorRT."""

import numpy as np
import onnx
import onnxruntime
import pytest

from edgeinfer.client import Client, Image
from tests.support import cameras, models
from tests.support.backends import FULL, GPU, IS_RTX, needs_rtx, on
from tests.support.board import Board
from tests.support.daemon import until
from tests.support.exports import copy_in, exported
from tests.support.resnet import distance


@needs_rtx
def test_float64_weights_in_a_file_of_their_own_build_as_rt_detr_has_them(tmp_path):
    graph = "(float[300] x) => (float[300] y) { wave = Sin(angles)  narrow = Cast<to = 1>(wave)  y = Add(x, narrow) }"
    board, model = Board(tmp_path, "gpu"), models.model(graph, {"angles": np.linspace(0, 3, 300)})
    onnx.save(model, board.model, save_as_external_data=True, location="m.onnx.data")
    assert board.build()["algorithms"] == "recorded"


@on(GPU)
@pytest.mark.timeout(900)
def test_resnet_18_serves_a_camera_over_the_lane_in_fp16_across_a_swap(unstarted, tmp_path):
    first, second = exported("resnet18", tmp_path)
    daemon = unstarted.start(listen=f"unix:{tmp_path}/s")
    frame = cameras.frame("nv12", 1920, 1080)
    tensor = cameras.fitted(frame.rgb, "stretch", (224, 224)).transpose(2, 0, 1)[None].astype("f4") / 255
    expected = [onnxruntime.InferenceSession(each / "m.onnx").run(None, {"x": tensor})[0] for each in (first, second)]
    assert distance(*expected) > 0.5

    daemon.drop("m.toml", "[image]")
    copy_in(first, daemon.models)
    before = daemon.client.wait_ready("m", timeout=600)
    results = []
    with Client(daemon.address) as client, client.ring((1620, 1920), slots=3) as ring:

        def frames():
            while sum(result.version == 2 for result in results[-50:]) < 50:
                slot = ring.take(timeout=60)
                slot.array.flat = np.frombuffer(frame.data, "u1")
                yield Image.nv12(slot)

        for result in client.stream("m", frames()):
            results.append(result)
            if len(results) == 50:
                assert [link[:6] for link in daemon.clients_files()] == ["/memfd"]  # only the lane passes those
                copy_in(second, daemon.models)
            assert not result.error
            assert distance(result.output, expected[result.version - 1]) < 0.02

    after = until(lambda: daemon.status("m"))
    print(f"{len(results)} frames;", *before.notes, *after.notes, sep="\n")
    assert [result.id for result in results] == list(map(str, range(len(results))))
    for status in (before, after):
        assert (status.precision, status.instances[0].checked) == ("fp16", "reference")
        assert not [note for note in status.notes if "no CUDA graph" in note or "prepared on the CPU" in note]
    assert any("refitted" in note for note in after.notes) != IS_RTX


@on(FULL)
@pytest.mark.timeout(900)
def test_a_refit_gives_the_bits_of_a_strict_build(daemon, board, tmp_path):
    second = retrain(daemon, "convolutional", tmp_path, "its engine was refitted")
    copy_in(second, board.folder)
    board.lock.write_bytes((daemon.state / "store/m/model.lock").read_bytes())
    assert board.build(None, "--strict")["verified"] == ["choices", "outputs"]


@on(FULL)
@pytest.mark.timeout(900)
def test_a_transformer_is_built_as_its_refit_would_give_other_bits(daemon, tmp_path):
    retrain(daemon, "transformer", tmp_path, "not refitted: it has fused regions")


def retrain(daemon, network, folder, note):
    """Gives the second export."""
    first, second = exported(network, folder)
    copy_in(first, daemon.models)
    daemon.client.wait_ready("m", timeout=600)
    copy_in(second, daemon.models)
    assert note in " ".join(daemon.live("m", 2).notes)
    return second
