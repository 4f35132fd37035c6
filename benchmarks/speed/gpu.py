"""1080p NV12 frames to ResNet-50's top five, on a GPU. Every case has the same daemon, model and settings."""

import contextlib
import gc
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.speed.floors import BareGraphs, bare_grpc
from benchmarks.speed.rounds import Case, Report, in_rounds, timed, timed_replies
from edgeinfer import logs
from edgeinfer.client import Client, Image, Result, Slot
from edgeinfer.settings.model import ImageSettings
from edgeinfer.tensors import Array
from tests.support.daemon import Daemon
from tests.support.plain_resnet import resnet50

ROUNDS, RUNS, CLIENTS, SWAPS, SLOTS = 10, 100, 8, 5, 4
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SETTINGS = f'labels = "labels.txt"\n[image]\nmean = {MEAN}\nstd = {STD}'
FRAME = np.random.default_rng(0).integers(16, 236, (1620, 1920), np.uint8)


class Camera:
    """A client whose frame is already in shared memory, as a camera's would be."""

    def __init__(self, address: str, lane: bool = True) -> None:
        self.client = Client(address, lane=lane)
        self._ring = self.client.ring(FRAME.shape, slots=SLOTS)
        slots = [self._ring.take() for _ in range(SLOTS)]
        for slot in slots:
            slot.array[:] = FRAME
        self.slots = itertools.cycle(slots)

    def call(self, slot: Slot | None = None) -> Result:
        result = self.client.infer("resnet", Image.nv12(slot or next(self.slots)), top=5)
        assert len(result.classes) == 5
        return result

    def copy_and_call(self) -> Result:
        (slot := next(self.slots)).array[:] = FRAME
        return self.call(slot)

    def results(self) -> contextlib.AbstractContextManager[Iterator[Result]]:
        return contextlib.closing(self.client.stream("resnet", map(Image.nv12, self.slots), top=5, in_flight=1))

    def stream(self, count: int) -> list[float]:
        with self.results() as results:
            return timed_replies((result.classes for result in results), count)


def stages(case: str, results: Iterator[Result], count: int = ROUNDS * RUNS) -> dict[str, list[float]]:
    """Milliseconds in each of the daemon's stages, between them, and outside the daemon's request path."""
    stamped = [(time.perf_counter_ns(), result) for result in itertools.islice(results, count + 1)]
    rows = []
    for (start_ns, _), (end_ns, result) in itertools.pairwise(stamped):
        row = {name.removesuffix("_ns"): value for name, value in vars(result.timing).items()}
        total = row.pop("total")
        rows.append(row | {"between": total - sum(row.values()), "outside": end_ns - start_ns - total})
    return {f"{case}: {name}": [row[name] / 1e6 for row in rows] for name in rows[0]}


def with_opencv() -> Array:
    small = cv2.resize(cv2.cvtColor(FRAME, cv2.COLOR_YUV2RGB_NV12), (224, 224))
    planes = cv2.dnn.blobFromImage(small, 1 / 255, mean=tuple(255 * each for each in MEAN))
    return np.divide(planes, np.float32(STD).reshape(3, 1, 1), out=planes)


def usual_recipe(client: Client) -> list[float]:
    frames = (with_opencv() for _ in itertools.count())
    with contextlib.closing(client.stream("resnet", frames, in_flight=1)) as results:
        return timed_replies((result.output[0].argpartition(-5)[-5:] for result in results), RUNS // 2)


_cameras: dict[str, Camera] = {}


def count_frames(address: str, start: float, seconds: float) -> int:
    """In a process of its own."""
    camera = _cameras.get(address) or _cameras.setdefault(address, Camera(address))
    time.sleep(max(0, start - time.monotonic()))
    return sum(1 for _ in itertools.takewhile(lambda _: time.monotonic() < start + seconds, iter(camera.call, None)))


def frames_a_second(pool: ProcessPoolExecutor, address: str) -> list[float]:
    seconds, start = 0.5, time.monotonic() + 0.05
    counts = [pool.submit(count_frames, address, start, seconds) for _ in range(CLIENTS)]
    return [sum(count.result() for count in counts) / seconds]


def meanwhile(camera: Camera, work: Callable[[], object]) -> list[float]:
    """Every round trip on a stream, for as long as `work` takes."""
    with ThreadPoolExecutor(1) as pool:
        job, times = pool.submit(work), []
        frames = itertools.takewhile(lambda _: not job.done(), map(Image.nv12, camera.slots))
        for result in camera.client.stream("resnet", frames, top=5, in_flight=1):
            assert result.error is None
            times.append(time.perf_counter())
        job.result()
    return [(later - earlier) * 1e3 for earlier, later in itertools.pairwise(times)]


def measure(folder: Path) -> Report:
    from edgeinfer.runtime.cuda import Gpu

    logs.configure("warning")
    models, gpu = [resnet50(seed) for seed in (0, 1)], Gpu()
    with contextlib.closing(Daemon(folder, "gpu", listen=f"unix:{folder}/s")) as daemon, gpu:
        for name, content in [("labels.txt", "\n".join(map(str, range(1000)))), ("resnet.toml", SETTINGS)]:
            daemon.drop(name, content)
        daemon.drop("resnet.onnx", models[0])
        report = Report(daemon.start().client.status().platform)
        bare = BareGraphs(gpu, models[0], FRAME, ImageSettings(mean=MEAN, std=STD))
        daemon.client.wait_ready("resnet")
        camera = Camera(daemon.address)
        bare.launch_and_wait()
        assert [each.index for each in camera.call().classes][:1] == [bare.scores.argmax()]
        assert daemon.client.infer("resnet", with_opencv()).output.argmax() == bare.scores.argmax()
        gc.freeze()
        floor_ms = measure_frames(report, daemon, bare, camera)
        measure_changes(report, daemon, camera, models, floor_ms)
    return report


def measure_frames(report: Report, daemon: Daemon, bare: BareGraphs, camera: Camera) -> float:
    by_grpc, spawn = Camera(daemon.address, lane=False), multiprocessing.get_context("spawn")
    with bare_grpc(f"unix:{daemon.folder}/echo") as echo, ProcessPoolExecutor(CLIENTS, spawn) as pool:
        list(pool.map(time.sleep, [2] * CLIENTS))
        as_long_as_the_floor = b"%f" % statistics.median(timed(bare.launch_and_wait, RUNS))
        cases: dict[str, Case] = {
            "floor": lambda: timed(bare.launch_and_wait, RUNS),
            "empty gRPC": lambda: timed(lambda: echo(b""), RUNS),
            "empty gRPC, busy for the floor's time": lambda: timed(lambda: echo(as_long_as_the_floor), RUNS),
            "lane": lambda: timed(camera.call, RUNS),
            "lane, stream": lambda: camera.stream(RUNS),
            "lane, copying": lambda: timed(camera.copy_and_call, RUNS),
            "gRPC, shared memory": lambda: by_grpc.stream(RUNS),
            "usual recipe": lambda: usual_recipe(by_grpc.client),
            "floor at 30 fps": lambda: timed(bare.launch_and_wait, 10, 1 / 30),
            "lane at 30 fps": lambda: timed(camera.call, 10, 1 / 30),
            "kernel": lambda: bare.back_to_back(bare.kernel, RUNS),
            "OpenCV": lambda: timed(with_opencv, RUNS // 2),
            "bare engine": lambda: bare.back_to_back(bare.engine, RUNS),
            "eight clients": lambda: frames_a_second(pool, daemon.address),
        }
        values = in_rounds(cases, ROUNDS)
    (rate,) = report.add({"eight clients": values.pop("eight clients")}, "frames/s").values()
    with by_grpc.results() as results:
        values |= stages("gRPC", results)
    ms = report.add(values | stages("lane", iter(camera.call, None)))
    report.hold("lane / floor", ms["lane"] / ms["floor"], at_most=1.3)
    report.hold("lane / usual recipe", ms["lane"] / ms["usual recipe"], at_most=0.25)
    over_grpc = ms["gRPC, shared memory"] / (ms["floor"] + ms["empty gRPC"])
    report.hold("gRPC with shared memory / (floor + empty gRPC)", over_grpc, at_most=1.35)
    report.hold("eight clients / floor, in frames a second", rate * ms["floor"] / 1e3, at_least=2)
    report.hold("OpenCV / kernel", ms["OpenCV"] / ms["kernel"], at_least=20)
    report.hold("lane, stream / floor", ms["lane, stream"] / ms["floor"], at_most=1.5)
    report.hold("lane, copying / floor", ms["lane, copying"] / ms["floor"])
    report.hold("lane / floor, both at 30 fps", ms["lane at 30 fps"] / ms["floor at 30 fps"], at_most=2)
    report.hold("reported compute / bare engine", ms["lane: compute"] / ms["bare engine"])
    return ms["floor"]


def measure_changes(report: Report, daemon: Daemon, camera: Camera, models: list[bytes], floor_ms: float) -> None:
    def swap(version: int) -> None:
        daemon.drop("resnet.onnx", models[(version - 1) % 2])
        daemon.client.wait_ready("resnet", version=version)
        time.sleep(0.5)  # the old version is freed after the swap

    quiet, swapping = [], []
    for version in range(2, SWAPS + 2):
        quiet.append(max(meanwhile(camera, lambda: time.sleep(1))))
        swapping.append(max(meanwhile(camera, lambda version=version: swap(version))))
    building = meanwhile(camera, lambda: daemon.serve("other", models[1]))
    ms = report.add(
        {"longest pause, no swap": quiet, "longest pause, swap": swapping, "lane, stream, building": building}
    )
    report.hold("longest pause in any swap, in ms", max(swapping), at_most=25)
    report.hold("lane, stream, while another model builds / floor", ms["lane, stream, building"] / floor_ms)
