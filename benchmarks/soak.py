"""Streams frames through a daemon while its model is swapped and it is killed, and checks every reply.

python -m benchmarks.soak              # a million frames, 200 swaps and 50 kills
python -m benchmarks.soak --kills 0    # also checks that memory, threads and descriptors stay level
"""

import argparse
import collections
import json
import random
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from edgeinfer.client import Client, OutcomeUnknownError, RequestError, Result
from tests.support import models
from tests.support.daemon import PATIENCE, Daemon

MODEL = "soak"  # version n adds n
IN_FLIGHT = 8
# Growth that is not called a leak: the allocator's and gRPC's own pools move by this much.
SLACK = {"memory_kib": 4096, "threads": 4, "descriptors": 2}


class SoakError(Exception):
    pass


class Soak:
    def __init__(self, daemon: Daemon, plan: argparse.Namespace) -> None:
        self._daemon, self._plan = daemon, plan
        self._counts = [collections.Counter() for _ in range(plan.streams)]
        self._version = 1
        self._life = 0  # odd from just before a kill until the daemon is back
        self._ended = threading.Event()
        self._failures: list[str] = []
        self._usage: list[dict[str, int]] = []

    def run(self) -> dict[str, object]:
        started = time.monotonic()
        threads = [self._start(self._direct), *(self._start(self._stream, n) for n in range(self._plan.streams))]
        try:
            while any(thread.is_alive() for thread in threads) and not self._failures:
                if time.monotonic() - started > self._plan.minutes * 60:
                    self._failures.append(f"it did not finish in {self._plan.minutes:g} minutes")
                self._sample()
                time.sleep(0.05)
        finally:
            self._ended.set()
            threads[0].join()  # or it might start a daemon that nobody stops
        growth = _growth(self._usage)
        leaks = [f"{name} grew by {amount}" for name, amount in growth.items() if amount > SLACK[name]]
        report = {name: self._total(name) for name in ("sent", "answered", "unknown")}
        report |= {"swaps": self._version - 1, "kills": self._life // 2, "seconds": round(time.monotonic() - started)}
        return report | {"growth": growth, "failures": self._failures + leaks}

    def _start(self, work: Callable[..., None], *arguments: int) -> threading.Thread:
        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:  # noqa: BLE001 - whatever it is, the soak has failed
                self._failures.append(f"{type(error).__name__}: {error}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _total(self, name: str) -> int:
        return sum(count[name] for count in self._counts)

    def _direct(self) -> None:
        """Spreads the events over the frames. The streams go on until both have reached their count."""
        chance = random.Random(self._plan.seed)
        events = [self._swap] * self._plan.swaps + [lambda: self._kill(chance.random())] * self._plan.kills
        chance.shuffle(events)
        for number, event in enumerate([*events, self._wait_until_live], 1):
            while self._total("answered") * (len(events) + 1) < self._plan.frames * number:
                if self._ended.wait(0.02):
                    return
            if self._ended.is_set():
                return
            event()
        self._sample()  # a short run's last build, with its pipes, may have filled all of the last quarter
        self._ended.set()

    def _sample(self) -> None:
        if not (self._plan.kills or self._ended.is_set()):
            self._usage.append(_usage(self._daemon.process.pid))

    def _swap(self) -> None:
        self._wait_until_live()
        self._version += 1
        self._daemon.drop(f"{MODEL}.onnx", models.add(self._version, shape="1, 4"))

    def _kill(self, delay: float) -> None:
        time.sleep(delay)  # after a swap, to fall anywhere in its build
        self._check_log()
        self._life += 1
        self._daemon.kill()
        self._daemon.client.close()
        self._daemon.start()
        self._life += 1

    def _wait_until_live(self) -> None:
        self._daemon.client.wait_ready(MODEL, version=self._version, timeout=PATIENCE)
        self._check_log()

    def _check_log(self) -> None:
        if errors := [line for line in self._daemon.log.splitlines() if '"level": "error"' in line]:
            raise SoakError(f"the daemon logged {errors[0]}")

    def _stream(self, index: int) -> None:
        count, version = self._counts[index], 1

        def frames() -> Iterator[np.ndarray]:
            while not self._ended.is_set():
                count["sent"] += 1
                yield _frame(index, count["sent"])

        with Client(self._daemon.address) as client:
            while not self._ended.is_set():
                life, unknown = self._life, count["unknown"]
                try:
                    client.wait_ready(MODEL, timeout=PATIENCE)
                    for result in client.stream(MODEL, frames(), in_flight=IN_FLIGHT):
                        if isinstance(result.error, OutcomeUnknownError):
                            count["unknown"] += 1
                        else:
                            _check(result, _frame(index, count["answered"] + count["unknown"] + 1), version)
                            count["answered"], version = count["answered"] + 1, result.version
                except RequestError:
                    if life == self._life and life % 2 == 0:
                        raise
                if count["sent"] != count["answered"] + count["unknown"] or count["unknown"] - unknown > IN_FLIGHT:
                    raise SoakError(f"the frames of stream {index} do not add up: {dict(count)}")


def _frame(stream: int, number: int) -> np.ndarray:
    """Unlike every other, and exact even in FP16."""
    return np.array([[stream, number >> 20, number >> 10 & 1023, number & 1023]], np.float32)


def _check(result: Result, frame: np.ndarray, last_version: int) -> None:
    if result.error:
        raise SoakError(f"a frame failed: {result.error}")
    if result.version < last_version:
        raise SoakError(f"version {result.version} answered after version {last_version}")
    if result.output.tolist() != (frame + result.version).tolist():
        raise SoakError(f"a wrong reply: version {result.version} made {result.output} of {frame}")


def _usage(pid: int) -> dict[str, int]:
    process = Path(f"/proc/{pid}")
    memory = re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", (process / "status").read_text())
    threads, descriptors = (len(list((process / name).iterdir())) for name in ("task", "fd"))
    return {"memory_kib": sum(map(int, memory)), "threads": threads, "descriptors": descriptors}


def _growth(usage: list[dict[str, int]]) -> dict[str, int]:
    """From the run's second quarter to its last. The first warms up, and a quarter's lowest ignores its builds."""
    if not (quarter := len(usage) // 4):
        return {}
    early, late = usage[quarter : 2 * quarter], usage[-quarter:]
    return {name: min(each[name] for each in late) - min(each[name] for each in early) for name in SLACK}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"frames": 1_000_000, "swaps": 200, "kills": 50, "streams": 2, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    parser.add_argument("--minutes", type=float, default=60, help="fail after this long; default 60")
    parser.add_argument("--backend", choices=["cpu", "gpu"], default="cpu")
    plan = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), plan.backend, listen=f"unix:{folder}/socket", settle_seconds=0.05).start()
        try:
            daemon.serve(MODEL, models.add(1, shape="1, 4"))
            report = Soak(daemon, plan).run()
        finally:
            daemon.kill()
    print(json.dumps(report, indent=2))
    sys.exit(1 if report["failures"] else 0)


if __name__ == "__main__":
    main()
