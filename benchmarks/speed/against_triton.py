"""Round trips, start-up and memory, beside a real Triton. Its wheel has only the Python backend."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.floors import bare_server
from benchmarks.speed.rounds import Case, Report, in_rounds, timed
from tests.support import models, peers
from tests.support.daemon import Daemon, children, until
from tests.support.servers import free_port, is_listening
from tests.support.triton import grpcclient, start_stream, status_of, tensors

ROUNDS, STARTS = 12, 5
# Floats, runs in a round, and the targets in the message and in shared memory.
SIZES = {
    "16 B": (4, 200, 0.9, None),
    "602 KB": (3 * 224 * 224, 100, 0.85, 0.9),
    "4.9 MB": (3 * 640 * 640, 20, 1.0, 0.9),
    "6.2 MB": (1920 * 1080 * 3 // 4, 20, 1.0, 0.9),
}
GRAPH = "(float[N] x) => (float[1] y) { y = Slice(x, zero, one) }"
TENSORS = " ".join(
    f'{kind} {{ name: "{name}" data_type: TYPE_FP32 dims: {size} }}'
    for kind, name, size in [("input", "x", -1), ("output", "y", 1)]
)
_REPLY = grpcclient.service_pb2.ModelStreamInferResponse(
    infer_response={
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [1]}],
        "raw_output_contents": [np.float32(1).tobytes()],
    }
).SerializeToString()


def make_repository(folder: Path, backend: str, file: str, model: bytes) -> None:
    (version := folder / "m/1").mkdir(parents=True)
    (folder / "m/config.pbtxt").write_text(f'backend: "{backend}" {TENSORS}')
    (version / file).write_bytes(model)


def canned_reply(_: bytes) -> bytes:
    return _REPLY


def wait_for(address: str) -> str:
    """Before gRPC tries, since it backs off after a refusal."""
    until(lambda: is_listening(int(address.rpartition(":")[2])), address)
    return address


@contextlib.contextmanager
def ready_client(address: str) -> Iterator[Any]:
    with grpcclient.InferenceServerClient(wait_for(address)) as client:
        until(lambda: status_of(client.is_server_live) == "OK" and client.is_model_ready("m"), address)
        yield client


def round_trips(client: Any, server: str, key: str | None) -> dict[str, Case]:
    answers, cases = start_stream(client), {}
    if key:
        client.register_system_shared_memory("frames", key, Path(f"/dev/shm{key}").stat().st_size)

    def case(inputs: list[Any], runs: int) -> Case:
        def call() -> None:
            client.async_stream_infer("m", inputs)
            assert answers.get().as_numpy("y") == 1

        return lambda: timed(call, runs)

    for size, (count, runs, _, shared_target) in SIZES.items():
        cases[f"{server}, {size}"] = case(tensors(x=np.ones(count, "f4")), runs)
        if shared_target and key:
            shared = grpcclient.InferInput("x", [count], "FP32").set_shared_memory("frames", 4 * count)
            cases[f"{server}, {size} shared"] = case([shared], runs)
    return cases


def pss_megabytes(pid: int) -> float:
    """With all that it started."""
    kibibytes = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return kibibytes * 1024 / 1e6 + sum(map(pss_megabytes, children(pid)))


def measure_round_trips(report: Report, daemon: Daemon, repository: Path) -> None:
    shared = Path(f"/dev/shm/edgeinfer-benchmark-{os.getpid()}")
    with contextlib.ExitStack() as stack:
        stack.callback(shared.unlink)
        np.ones(max(count for count, *_ in SIZES.values()), "f4").tofile(shared)
        addresses = {
            "Triton": stack.enter_context(peers.triton_server(repository)),
            "edgeinfer": daemon.start().address,
        }
        stack.callback(daemon.stop)
        bare = f"127.0.0.1:{free_port()}"
        stack.enter_context(bare_server("inference.GRPCInferenceService/ModelStreamInfer", canned_reply, bare))
        cases = round_trips(stack.enter_context(grpcclient.InferenceServerClient(wait_for(bare))), "bare grpcio", None)
        for server, address in addresses.items():
            cases |= round_trips(stack.enter_context(ready_client(address)), server, f"/{shared.name}")
        ms = report.add(in_rounds(cases, ROUNDS))
    for size, (_, _, *targets) in SIZES.items():
        for name, target in zip([size, f"{size} shared"], targets, strict=True):
            if target:
                report.hold(f"edgeinfer / Triton, {name}", ms[f"edgeinfer, {name}"] / ms[f"Triton, {name}"], target)


def measure_starts(report: Report, daemon: Daemon, repository: Path) -> None:
    memory: dict[str, list[float]] = {"Triton, idle PSS": [], "edgeinfer, idle PSS": []}

    @contextlib.contextmanager
    def ours() -> Iterator[str]:
        with contextlib.closing(daemon.start()):
            yield daemon.address

    def start(server: str, running: contextlib.AbstractContextManager[str]) -> list[float]:
        before, begun = set(children(os.getpid())), time.perf_counter()
        with running as address, ready_client(address) as client:
            seconds = time.perf_counter() - begun
            client.infer("m", tensors(x=np.ones(4, "f4")))
            time.sleep(1)
            memory[f"{server}, idle PSS"].append(sum(map(pss_megabytes, set(children(os.getpid())) - before)))
        return [seconds]

    cases: dict[str, Case] = {
        "Triton, start": lambda: start("Triton", peers.triton_server(repository)),
        "edgeinfer, start": lambda: start("edgeinfer", ours()),
    }
    found = report.add(in_rounds(cases, STARTS), "s") | report.add(memory, "MB")
    for name, target in [("start", 0.5), ("idle PSS", 1.0)]:
        report.hold(f"edgeinfer / Triton, {name}", found[f"edgeinfer, {name}"] / found[f"Triton, {name}"], target)


def measure(report: Report, folder: Path) -> None:
    make_repository(repository := folder / "triton", "python", "model.py", peers.PYTHON_MODEL.format("x[:1]").encode())
    onnx = models.model(GRAPH, {"zero": [0], "one": [1]}).SerializeToString()
    with contextlib.closing(Daemon(folder / "ours")) as daemon:
        make_repository(daemon.models, "onnxruntime", "model.onnx", onnx)
        measure_round_trips(report, daemon, repository)
        measure_starts(report, daemon, repository)
