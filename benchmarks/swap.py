"""What swapping ResNet-50 does to another model's stream: its longest pause, with and without swaps.

python -m benchmarks.swap cpu|gpu        needs torchvision
"""

import contextlib
import gc
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import models, resnet
from tests.support.daemon import Daemon

SWAPS = 5


def longest_pause(daemon: Daemon, work: Callable[[], object]) -> float:
    """The longest time between two replies on a stream, in milliseconds, while `work` runs."""
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        frames = itertools.takewhile(lambda _: not job.done(), itertools.repeat(models.X))
        times = [time.perf_counter() for _ in daemon.client.stream("bystander", frames, in_flight=1)]
        job.result()
    return max(later - earlier for earlier, later in itertools.pairwise(times)) * 1e3


def main(backend: str) -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Daemon(Path(name), backend)) as daemon:
        print(daemon.start().client.status().platform)
        daemon.serve("bystander", models.add(1))
        files = [resnet.resnet50(seed, half=backend == "gpu") for seed in (0, 1)]
        daemon.serve("resnet", files[1])

        def swap(version: int) -> None:
            daemon.drop("resnet.onnx", files[version % 2])
            daemon.client.wait_ready("resnet", version=version)
            time.sleep(0.5)  # the old version is freed after the swap

        gc.freeze()  # collecting PyTorch's objects would pause this client
        quiet, swapping = [], []
        for version in range(2, SWAPS + 2):
            quiet.append(longest_pause(daemon, lambda: time.sleep(1)))
            swapping.append(longest_pause(daemon, lambda version=version: swap(version)))
    for label, pauses in (("no swap", quiet), ("during a swap", swapping)):
        print(f"{label:14} longest pause: median {statistics.median(pauses):.1f} ms, worst {max(pauses):.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
