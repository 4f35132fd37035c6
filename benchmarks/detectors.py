"""1080p NV12 frames to a detector's boxes, and on through a second stage, against the engines' own times.

    yolo export model=yolov8n.yaml format=onnx
    python -m benchmarks.detectors yolov8n.onnx

The detector needs no training, as objects are planted in its output. The second stage is ResNet-18.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import json
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from benchmarks.speed.gpu import CLIENTS, Camera, stages
from benchmarks.speed.rounds import Case, Report, in_rounds, timed, timed_replies
from edgeinfer.client import Image, Result
from tests.support import scenes
from tests.support.daemon import Daemon
from tests.support.plain_resnet import resnet18

FEW, MANY = 20, 100
PIPELINES = {"both": '[stages.kind]\nmodel = "resnet"\ntop = 1', "untracked": "", "tracked": "track = true"}


def planted(export: Path, objects: int) -> onnx.ModelProto:
    """Its own output still counts a little, so that none of its layers can be left out."""
    model = onnx.load(export)
    graph, name = model.graph, model.graph.output[0].name
    for node in graph.node:
        node.output[:] = ["unplanted" if each == name else each for each in node.output]
    constants = {"faintness": np.float32(1e-3), "objects": scenes.yolo_output(objects)}
    graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items())
    graph.node.append(onnx.helper.make_node("Mul", ["unplanted", "faintness"], ["faint"]))
    graph.node.append(onnx.helper.make_node("Add", ["faint", "objects"], [name]))
    return model


def serve(daemon: Daemon, export: Path) -> None:
    daemon.serve("few", planted(export, FEW))
    daemon.serve("many", planted(export, MANY))
    daemon.serve("resnet", resnet18(0, "N"), "[image]")
    for name, settings in PIPELINES.items():
        daemon.drop(f"{name}.pipeline.toml", f'detect = "few"\n{settings}')
        daemon.live(name)


def restarted(daemon: Daemon) -> Daemon:
    daemon.restart()
    for name in ("many", *PIPELINES):
        daemon.client.wait_ready(name)
    return daemon


def ask(camera: Camera, model: str) -> Result:
    result = camera.client.infer(model, Image.nv12(next(camera.slots)), detect=True)
    assert len(result.boxes) == (MANY if model == "many" else FEW)
    return result


_cameras: dict[str, Camera] = {}


def count_frames(address: str, model: str, start: float, seconds: float) -> int:
    """In a process of its own."""
    camera = _cameras.get(address) or _cameras.setdefault(address, Camera(address))
    time.sleep(max(0, start - time.monotonic()))
    results = (ask(camera, model) for _ in itertools.count())
    return sum(1 for _ in itertools.takewhile(lambda _: time.monotonic() < start + seconds, results))


def measure(daemon: Daemon, rounds: int, count: int, seconds: float) -> Report:
    report, camera = Report(daemon.client.status().platform), Camera(daemon.address)
    crops = np.zeros((FEW, 3, 224, 224), np.float32)
    assert len(ask(camera, "both").stages["kind"].classes) == FEW

    def calls(model: str) -> Case:
        return lambda: timed(lambda: ask(camera, model), count)

    def on_a_stream(in_flight: int) -> list[float]:
        frames, start = itertools.islice(map(Image.nv12, camera.slots), count), time.perf_counter()
        assert all(len(each.boxes) for each in camera.client.stream("few", frames, detect=True, in_flight=in_flight))
        return [(time.perf_counter() - start) * 1e3 / count]

    def moving(model: str) -> list[float]:
        """The detector sees a region that pans to and fro, so its objects move across the frame."""
        frames = (Image.nv12(slot).region(2 * abs(n % 80 - 40), 0, 1840, 1080) for n, slot in enumerate(camera.slots))
        with contextlib.closing(camera.client.stream(model, frames, in_flight=1)) as results:
            return timed_replies((result.boxes for result in results), count)

    def flat_out(model: str) -> list[float]:
        start = time.monotonic() + 0.05
        counts = [pool.submit(count_frames, daemon.address, model, start, seconds) for _ in range(CLIENTS)]
        return [seconds * 1e3 / sum(each.result() for each in counts)]

    cases: dict[str, Case] = {
        "detector's engine": lambda: [ask(camera, "few").timing.compute_ns / 1e6 for _ in range(count)],
        "second engine": lambda: [camera.client.infer("resnet", crops).timing.compute_ns / 1e6 for _ in range(5)],
        "20 objects": calls("few"),
        "100 objects": calls("many"),
        "both stages": calls("both"),
        "one stream, one in flight": lambda: on_a_stream(1),
        "one stream, four in flight": lambda: on_a_stream(4),
        "moving objects": lambda: moving("untracked"),
        "moving objects, tracked": lambda: moving("tracked"),
        "eight cameras": lambda: flat_out("few"),
        "eight cameras, both stages": lambda: flat_out("both"),
    }
    with ProcessPoolExecutor(CLIENTS, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(time.sleep, [2] * CLIENTS))
        gc.freeze()
        ms = report.add(in_rounds(cases, rounds), "ms a frame")
    for model in ("few", "both"):
        report.add(stages(model, iter(functools.partial(ask, camera, model), None), count))
    one, two = ms["detector's engine"], ms["detector's engine"] + ms["second engine"]
    report.hold("20 objects / the engine", ms["20 objects"] / one, at_most=1.8)
    report.hold("100 objects / the engine", ms["100 objects"] / one, at_most=2)
    report.hold("both stages / the two engines", ms["both stages"] / two, at_most=1.5)
    report.hold("eight cameras / the engine's serial rate", one / ms["eight cameras"], at_least=1.3)
    report.hold("the same with both stages", two / ms["eight cameras, both stages"], at_least=1)
    report.hold(
        "one stream's rate, four in flight / one", ms["one stream, one in flight"] / ms["one stream, four in flight"]
    )
    report.hold("with tracking / without", ms["moving objects, tracked"] / ms["moving objects"], at_most=1.5)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path, help="a YOLOv8 of 80 classes at 640, as Ultralytics exports it")
    parser.add_argument("--backend", choices=["cpu", "gpu"], default="gpu")
    parser.add_argument("--runs", type=int, default=3, help="each has a fresh daemon")
    parser.add_argument("--rounds", type=int, default=5, help="in a run")
    parser.add_argument("--frames", type=int, default=100, help="of each case in a round")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long the cameras send in a round")
    parser.add_argument("--json", type=Path, help="write the figures here too")
    plan = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), plan.backend, listen=f"unix:{folder}/s")
        with contextlib.closing(daemon):
            serve(daemon.start(), plan.export)
            reports = [measure(restarted(daemon), plan.rounds, plan.frames, plan.seconds) for _ in range(plan.runs)]
    print("The medians of all runs, and their ranges:")
    for name in reports[0].ratios:
        values = [report.ratios[name]["value"] for report in reports]
        print(f"{name:60} {statistics.median(values):7.2f}  ({min(values):.2f} to {max(values):.2f})")
    if plan.json:
        plan.json.write_text(json.dumps(list(map(vars, reports)), indent=1))


if __name__ == "__main__":
    main()
