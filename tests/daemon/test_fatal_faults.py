"""Faults that only a new process can mend, and memory on the GPU."""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from edgeinfer.client import Image, RequestError
from tests.support import models
from tests.support.backends import DOUBLE, GPU, on, planted
from tests.support.daemon import PATIENCE, until
from tests.support.metrics import gpu_memory, scrape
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


@pytest.fixture
def faulty(unstarted, backend):
    """A daemon in which tests/support/gpu_faults can make CUDA fail."""
    marker = {} if backend == "gpu" else {"DOUBLE_FAULT": unstarted.folder / "fault"}
    return unstarted.start(**planted("gpu_faults", backend), **marker)


def come_back(daemon):
    """Gives what the daemon said as it went."""
    assert daemon.process.wait(PATIENCE) == 1
    (farewell,) = daemon.events("cannot go on serving")
    (daemon.folder / "fault").unlink(missing_ok=True)
    daemon.start()
    return farewell


@on(DOUBLE, GPU)
def test_after_a_sticky_cuda_error_the_daemon_is_not_ready_exits_and_comes_back_from_its_store(faulty):
    faulty.serve("m", models.add(1, "1, 4"))
    with health_of(faulty) as changes:
        faulty.process.send_signal(signal.SIGUSR1)
        until(lambda: faulty.events("accessed illegally"))
        assert "unusable until the daemon restarts" in failure_of(faulty, "m", X)
        assert next(changes).status == health_pb2.HealthCheckResponse.NOT_SERVING
    farewell = come_back(faulty)
    assert "illegal" in farewell["cause"].lower()
    assert farewell["suspects"] == []  # the model only found it so
    assert (faulty.client.infer("m", X).output == X + 1).all()
    assert not faulty.events("build started")


@on(DOUBLE, GPU)
def test_a_sticky_cuda_error_sets_aside_the_model_that_makes_it_not_the_one_that_notices_it(faulty):
    def run_both():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(failure_of, faulty, "sound", np.full_like(X, 555))
            until(lambda: faulty.events("staying at work"))
            assert failure_of(faulty, "bad", np.full_like(X, 666))
        return [model for model, _ in come_back(faulty)["suspects"]]

    for name in ("sound", "bad"):
        faulty.serve(name, models.add(1, "1, 4"))
    assert run_both() == ["bad", "sound"]
    assert [run_both() for _ in range(3)] == [["bad"]] * 3  # as they now take turns
    assert "stopped the daemon 3 times" in faulty.status("bad").reason
    assert (faulty.client.infer("sound", X).output == X + 1).all()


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
    daemon.drop("m.toml", "[image]")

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
    daemon = unstarted.start(metrics="127.0.0.1:0", settle_seconds=0, keep_versions=2)
    frame, shape, used = Image.nv12(np.full((1620, 1920), 128, "u1")), "1, 3, 1024, 1024", []
    daemon.drop("m.toml", 'precision = "fp32"\ncontexts = 2\n[image]')
    for version in range(1, 102):
        daemon.drop("m.onnx", models.add(version % 2, shape))
        daemon.live("m", version)
        assert all(int(daemon.client.infer("m", frame).output.max()) == version % 2 for _ in range(2))
        if version in (11, 101):
            until(lambda: not daemon.builders())
            used.append(gpu_memory(daemon))
    print(f"GPU memory in use after 10 and 100 swaps: {used}")
    # TensorRT-RTX 1.4 never frees 40 KiB of each context. That is 7 MiB here, and the driver counts in steps of 2.
    assert used[1] - used[0] < 12 << 20


@on(DOUBLE)
@pytest.mark.cold
def test_a_stop_succeeds_while_a_thread_is_still_in_cuda(daemon):
    daemon.serve("m", models.add(1))
    daemon.restart(DOUBLE_FREE_SECONDS=60).live("m")
    daemon.stop()
    assert daemon.process.returncode == 0
