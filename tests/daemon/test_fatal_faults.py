"""Faults that only a new process can mend, and memory on the GPU."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from edgeinfer.client import Image, RequestError
from tests.support import models
from tests.support.backends import DOUBLE, GPU, on
from tests.support.daemon import PATIENCE, ROOT, until
from tests.support.metrics import scrape
from tests.support.models import X


@contextlib.contextmanager
def health_of(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        changes = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(changes).status == health_pb2.HealthCheckResponse.SERVING
        yield changes


def failure_of(daemon, model, frame):
    try:
        daemon.client.infer(model, frame)
    except RequestError as error:
        return str(error)
    return ""


@on(DOUBLE, GPU)
def test_after_a_sticky_cuda_error_the_daemon_is_not_ready_exits_and_comes_back_from_its_store(unstarted, backend):
    fault, path = unstarted.folder / "fault", f"{ROOT}/tests/support/illegal_access:{os.environ.get('PYTHONPATH', '')}"
    daemon = unstarted.start(**{"PYTHONPATH": path} if backend == "gpu" else {"DOUBLE_FAULT": fault})
    daemon.serve("m", models.add(1))
    with health_of(daemon) as changes:
        if backend == "gpu":
            daemon.process.send_signal(signal.SIGUSR1)
        else:
            fault.touch()
        assert "unusable until the daemon restarts" in until(lambda: failure_of(daemon, "m", X))
        assert next(changes).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert daemon.process.wait(PATIENCE) == 1
    assert "illegal" in daemon.events("cannot go on serving")[0]["cause"].lower()
    fault.unlink(missing_ok=True)
    assert (daemon.start().client.infer("m", X).output == X + 1).all()
    assert not daemon.events("build started")


def test_a_hung_inference_ends_the_daemon_and_a_model_that_keeps_hanging_is_set_aside(unstarted):
    daemon = unstarted.start(hung_inference_seconds=2)
    daemon.serve("good", models.add(1))
    daemon.serve("slow", models.slow())
    for _ in range(3):
        with health_of(daemon) as changes, ThreadPoolExecutor(1) as pool:
            call = pool.submit(failure_of, daemon, "slow", np.int64(1 << 40))
            assert next(changes).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert (daemon.process.wait(PATIENCE), bool(call.result())) == (1, True)
        daemon.start()
    assert "hung for 2 s" in daemon.status("slow").reason
    assert (daemon.status("slow").state, daemon.status("good").state) == ("failed", "ready")


@on(DOUBLE)
def test_a_swap_frees_every_cuda_and_tensorrt_object_of_the_old_version(unstarted):
    file = unstarted.folder / "census"
    daemon = unstarted.start(metrics="127.0.0.1:0", DOUBLE_CENSUS=file)
    frame = Image.nv12(np.full((48, 32), 128, "u1"))

    def swap(version):
        daemon.drop("m.onnx", models.add(version, "1, 3, 8, 8"))
        daemon.live("m", version)
        assert all(int(daemon.client.infer("m", frame).output.max()) == version for _ in range(2))

    def census():
        scrape(daemon)
        return json.loads(file.read_text())

    swap(1)
    first = census()
    assert all(first[kind] for kind in ("IExecutionContext", "graphs", "pagelocked"))
    for version in (2, 3, 4):
        swap(version)
    until(lambda: census() == first, lambda: f"{census()} to be {first} again")


@on(GPU)
@pytest.mark.timeout(900)
def test_gpu_memory_is_level_over_a_hundred_swaps(unstarted):
    """The figure is the whole device's, so nothing else may use the GPU meanwhile."""
    daemon = unstarted.start(metrics="127.0.0.1:0", settle_seconds=0, keep_versions=2)
    frame, shape, used = Image.nv12(np.full((1620, 1920), 128, "u1")), "1, 3, 1024, 1024", []
    daemon.drop("m.toml", 'precision = "fp32"')
    for version in range(1, 102):
        daemon.drop("m.onnx", models.add(version % 2, shape))
        daemon.live("m", version)
        assert all(int(daemon.client.infer("m", frame).output.max()) == version % 2 for _ in range(2))
        if version in (11, 101):
            until(lambda: not daemon.builders())
            used.append(scrape(daemon)["gpu_memory_used_bytes",])
    print(f"GPU memory in use after 10 and 100 swaps: {used}")
    # TensorRT-RTX 1.4 never frees 40 KiB of each context. That is 7 MiB here, and the driver counts in steps of 2.
    assert used[1] - used[0] < 12 << 20
