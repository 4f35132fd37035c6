"""What only the TensorRT backend does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import models
from tests.support.backends import DOUBLE, DOUBLES, FULL, GPU, IS_RTX, OLDEST, RTX, on, planted
from tests.support.daemon import PATIENCE, ROOT, edgeinfer, environment
from tests.support.metrics import gpu_memory
from tests.support.models import X
from tests.support.native import compile_library

BEYOND_THE_GPU = {"CHW4", "CHW16", "HWC8", "DLA_LINEAR"} if IS_RTX else {"DLA_LINEAR"}


@pytest.fixture
def make_plan(tmp_path, backend):
    def make(model, tensor_format="LINEAR"):
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        command = [
            sys.executable,
            "-m",
            "tests.support.make_plan",
            tmp_path / "m.onnx",
            tmp_path / "m.plan",
            tensor_format,
        ]
        made = subprocess.run(command, env=environment(backend), cwd=ROOT, capture_output=True, text=True)
        if made.returncode and backend == "gpu" and tensor_format in BEYOND_THE_GPU:
            pytest.skip(f"this TensorRT cannot build {tensor_format}: {made.stderr[:300]}")
        assert made.returncode == 0, made.stderr
        return (tmp_path / "m.plan").read_bytes()

    return make


@on(DOUBLE, GPU)
def test_ready_plans_serve_bare_or_wrapped(shared, make_plan):
    plan = make_plan(models.add(5, "1, 4"))
    metadata = {"names": dict(enumerate("abcd")), "imgsz": [64, 64], "args": {"half": True}}
    shared.drop("bare.plan", plan)
    shared.drop("wrapped.engine", models.wrap_plan(plan, metadata))
    shared.drop("numbered/4/model.plan", plan)

    assert shared.live("bare").precision == "unknown"
    assert shared.live("wrapped").precision == "fp16"
    shared.live("numbered", 4)
    assert shared.client.metadata("wrapped").labels == ("a", "b", "c", "d")
    for name in ("bare", "wrapped", "numbered"):
        np.testing.assert_array_equal(shared.client.infer(name, X).output, X + 5)

    shared.drop("bare.plan", plan[: len(plan) // 2])
    assert shared.refused("bare", "bare.plan", "cannot load the plan", "drop the ONNX file").version == 1


@on(OLDEST)
def test_a_ready_plan_that_cannot_tell_its_shapes_is_refused_by_name(shared, make_plan):
    shared.drop("nms.plan", make_plan(models.nms()))
    assert shared.refused("nms", "the shape of 'boxes'", "optimization profile").state == "failed"


@on(DOUBLE, GPU)
@pytest.mark.parametrize("tensor_format", ["CHW2", "CHW4", "CHW16", "CHW32", "HWC", "HWC8", "DLA_LINEAR"])
def test_a_plan_with_vectorized_formats_takes_plain_arrays(shared, make_plan, tensor_format):
    kind, dtype = ("float", "f4") if tensor_format == "HWC" else ("float16", "f2")
    # Each channel has a factor of its own, so that the same mistake going in and out does not cancel.
    factors = np.arange(1, 6, dtype=dtype).reshape(1, 5, 1, 1)
    graph = f"({kind}[2, 5, 3, 7] x) => ({kind}[2, 5, 3, 7] y) {{ y = Mul(x, factors) }}"
    shared.drop(f"{tensor_format}.plan", make_plan(models.model(graph, {"factors": factors}), tensor_format))
    shared.client.wait_ready(tensor_format)
    x = np.arange(210, dtype=dtype).reshape(2, 5, 3, 7)
    np.testing.assert_array_equal(shared.client.infer(tensor_format, x).output, x * factors)


@on(OLDEST, DOUBLE, GPU)
def test_an_unknown_operator_is_named(shared):
    shared.drop("custom.onnx", models.model("(float[1] x) => (float[1] y) { y = acme.Frobnicate(x) }"))
    assert shared.refused("custom", "custom.onnx", "cannot read it", "Frobnicate").state == "failed"


@on(DOUBLE)
def test_plain_enqueue_serves_where_capture_fails(unstarted):
    daemon = unstarted.start(DOUBLE_NO_CAPTURE=1)
    assert "no CUDA graph: capture failed" in daemon.serve("m", models.add(1)).notes[0]
    for number in range(8):
        np.testing.assert_array_equal(daemon.client.infer("m", X * number).output, X * number + 1)
    assert any("capturing" in event["message"] for event in daemon.events("tensorrt"))


@on(DOUBLE, RTX)
def test_where_plain_enqueue_is_racy_a_run_without_a_graph_has_the_gpu_to_itself(unstarted, backend):
    spoilt = unstarted.folder / "spoilt"
    daemon = unstarted.start(**planted("gpu_faults", backend), SPOIL_CAPTURE=spoilt)
    daemon.serve("captured", models.add(1, "1, 4"))
    spoilt.touch()
    daemon.serve("plain", models.add(2, "1, 4"))
    with daemon.traffic("captured", lambda _: X, streams=3):
        assert all((result.output == X + 2).all() for result in daemon.client.stream("plain", [X] * 200))
    assert {event["others"] for event in daemon.events("launched without a graph")} == {0}


@on(DOUBLE)
def test_no_graph_is_tried_with_dla_layers(unstarted, board):
    """The double crashes if one is."""
    board.settings["DOUBLE_DLA_CORES"] = 1
    daemon = unstarted.start(DOUBLE_DLA_CORES=1)
    daemon.drop("ready.plan", Path(board.build(models.convolutions())["plan"]).read_bytes())
    for status in (daemon.serve("m", models.convolutions()), daemon.live("ready")):
        assert status.device == "dla0"
        assert "no CUDA graph: a DLA's work cannot be captured" in status.notes
        assert len(list(daemon.client.stream(status.name, [models.PICTURE] * 8))) == 8


@on(*DOUBLES, GPU)
def test_the_profiles_of_a_dynamic_batch_share_their_working_memory(unstarted, backend):
    side = 4096 if backend == "gpu" else 4
    graph = f"""(float[N, {side}, 2] x) => (float[N, {side}, 2] y) {{
        turned = Transpose<perm = [0, 2, 1]>(x)  pairs = MatMul(x, turned)  shares = Softmax<axis = 1>(pairs)
        y = MatMul(shares, x)
    }}"""
    model, settings = models.model(graph), 'precision = "fp32"\ncontexts = 1\noptimization_level = 1'
    daemon = unstarted.start(metrics="127.0.0.1:0")
    daemon.serve("first", models.add(1))  # it pays for what the library takes once
    before = gpu_memory(daemon)
    daemon.serve("m", model, settings)
    used = gpu_memory(daemon) - before
    (plan,) = daemon.state.glob("store/m/engines/*/engine.plan")
    script = f"from tests.support.make_plan import print_working_memory; print_working_memory({str(plan)!r})"
    needed = int(subprocess.check_output([sys.executable, "-c", script], env=environment(backend), cwd=ROOT))
    print(f"the engine needs {needed} bytes, and took {used}")
    assert needed <= used < 1.5 * needed


@on(FULL)
def test_a_standard_plugin_runs(shared, make_plan):
    graph = """(float[1, 3, 4] boxes, float[1, 3, 2] scores)
        => (int32[1, 1] count, float[1, 2, 4] kept, float[1, 2] best, int32[1, 2] classes) {
        count, kept, best, classes = acme.EfficientNMS_TRT<
            score_threshold = 0.5, iou_threshold = 0.5, max_output_boxes = 2, background_class = -1,
            score_activation = 0, box_coding = 0, plugin_version = "1">(boxes, scores)
    }"""
    shared.drop("plugin.plan", make_plan(models.model(graph)))
    shared.client.wait_ready("plugin", timeout=PATIENCE)
    boxes = np.float32([[[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]])
    outputs = shared.client.infer(
        "plugin", {"boxes": boxes, "scores": np.float32([[[0.9, 0], [0.8, 0], [0, 0.7]]])}
    ).outputs
    assert (outputs["count"].item(), outputs["classes"].tolist()) == (2, [[0, 1]])
    np.testing.assert_array_equal(outputs["kept"], boxes[:, [0, 2]])


@on(DOUBLE)
def test_a_start_on_the_cpu_does_not_cost_tensorrt_its_engine(daemon):
    daemon.serve("m", models.add(1))
    daemon.restart("cpu").live("m")
    assert daemon.restart(DOUBLE).status("m").state == "ready"


@on(DOUBLE, GPU)
def test_a_damaged_stored_plan_is_rebuilt(daemon):
    daemon.serve("m", models.add(1))
    daemon.stop()
    (plan,) = daemon.state.rglob("engine.plan")
    plan.write_bytes(plan.read_bytes()[:-1])
    assert daemon.start().live("m").algorithms == "replayed"
    assert len(daemon.events("build started")) == 1
    np.testing.assert_array_equal(daemon.client.infer("m", X).output, X + 1)


@on(DOUBLE, GPU)
def test_a_plugin_library_loads_in_the_daemon_and_in_the_builder(unstarted, tmp_path):
    marks = tmp_path / "marks"
    source = f"""#include <stdio.h>
        __attribute__((constructor)) void mark(void) {{
            FILE *f = fopen("{marks}", "a"); fputc('x', f); fclose(f);
        }}"""
    unstarted.start(plugins=compile_library(source, tmp_path / "p.so")).serve("m", models.add(1))
    assert marks.read_text() == "xx"


def test_a_plugin_in_the_model_folder_or_a_missing_one_is_refused(tmp_path):
    flags = ["serve", "--models", tmp_path / "models", "--state", tmp_path / "state"]
    inside = edgeinfer(*flags, backend=DOUBLE, plugins=tmp_path / "models/p.so")
    missing = edgeinfer(*flags, backend=DOUBLE, plugins=tmp_path / "p.so")
    assert (inside.returncode, missing.returncode) == (2, 2)
    assert "is inside the model folder" in inside.stderr
    assert "cannot load the plugin library" in missing.stderr


@on(DOUBLE)
def test_auto_takes_tensorrt_or_says_why_not(unstarted):
    daemon = unstarted.start(EDGEINFER_BACKEND="auto")
    assert daemon.client.status().platform.startswith("tensorrt 10.3.0")

    status = daemon.restart(DOUBLE_NO_GPU=1).client.status()
    assert status.platform.startswith("onnxruntime")
    assert "no CUDA-capable device" in status.platform_reason


@pytest.mark.parametrize(
    ("backend_name", "settings", "cause"),
    [(DOUBLE, {"DOUBLE_NO_GPU": 1}, "no usable GPU"), ("double-8.5.2", {}, "8.5.2 is too old")],
)
def test_tensorrt_asked_for_by_name_never_falls_back(tmp_path, backend_name, settings, cause):
    done = edgeinfer("serve", "--state", tmp_path, backend=backend_name, **settings)
    assert done.returncode == 1
    assert cause in done.stderr
