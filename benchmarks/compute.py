"""The compute time that the daemon reports for ResNet-50 in FP16, against a bare CUDA-graph loop.

python -m benchmarks.compute        needs a GPU, TensorRT, pycuda and torchvision
"""

import contextlib
import ctypes
import functools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pycuda.driver as cuda

from edgeinfer.runtime.trt.library import open_library
from edgeinfer.tensors import Array
from tests.support import resnet
from tests.support.daemon import Daemon

ROUNDS, RUNS = 10, 100


class BareLoop:
    """A fixed-shape engine in one graph, with its input already on the GPU. It shares no serving code."""

    def __init__(self, model: bytes, picture: Array) -> None:
        trt, logger = open_library().trt, open_library().logger
        builder = trt.Builder(logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger)
        assert parser.parse(model)
        plan = builder.build_serialized_network(network, builder.create_builder_config())
        self.runtime = trt.Runtime(logger)
        self.context = self.runtime.deserialize_cuda_engine(plan).create_execution_context()
        self.buffers = {"x": cuda.to_device(picture), "y": cuda.mem_alloc(2000)}
        for name, buffer in self.buffers.items():
            self.context.set_tensor_address(name, int(buffer))
        self.stream = cuda.Stream()
        assert self.context.execute_async_v3(self.stream.handle)
        self.stream.synchronize()

        driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(self.stream.handle)
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        assert not driver.cuStreamBeginCapture_v2(stream, 1)
        assert self.context.execute_async_v3(self.stream.handle)
        assert not driver.cuStreamEndCapture(stream, ctypes.byref(graph))
        assert not driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_ulonglong(0))
        self.launch = functools.partial(driver.cuGraphLaunch, executable, stream)

    def one_at_a_time(self) -> list[float]:
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            assert not self.launch()
            self.stream.synchronize()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    def back_to_back(self) -> list[float]:
        start = cuda.Event().record(self.stream)
        for _ in range(RUNS):
            assert not self.launch()
        return [cuda.Event().record(self.stream).synchronize().time_since(start) / RUNS]


def measure(daemon: Daemon) -> dict[str, float]:
    picture, fixed = resnet.pictures(1), resnet.resnet50(dynamic_batch=False)
    daemon.serve("fixed", fixed)
    daemon.serve("dynamic", resnet.resnet50())
    bare = BareLoop(fixed, picture)

    def reported(model: str) -> list[float]:
        return [r.timing.compute_ns / 1e6 for r in daemon.client.stream(model, [picture] * RUNS, in_flight=1)]

    cases: dict[str, Callable[[], list[float]]] = {
        "bare graph, launch and wait": bare.one_at_a_time,
        "bare graph, back to back": bare.back_to_back,
        "daemon, fixed batch": lambda: reported("fixed"),
        "daemon, dynamic batch": lambda: reported("dynamic"),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name in random.sample(list(cases), len(cases)):
            times[name] += cases[name]()
    bare_output = cuda.from_device(bare.buffers["y"], (1, 1000), np.float16)
    assert resnet.distance(daemon.client.infer("dynamic", picture).output, bare_output) < 0.01
    return {name: statistics.median(values) for name, values in times.items()}


def main() -> None:
    from edgeinfer import logs
    from edgeinfer.runtime.cuda import Gpu

    logs.configure("warning")
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Daemon(Path(folder), "gpu")) as daemon, Gpu():
        print(daemon.start().client.status().platform)
        medians = measure(daemon)
    back_to_back = medians["bare graph, back to back"]
    for name, median in medians.items():
        print(f"{name:30} {median:.3f} ms, {median / back_to_back:.2f}x back to back")


if __name__ == "__main__":
    main()
