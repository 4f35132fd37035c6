"""New weights for PyTorch's default export: from drop to live by a refit, against a replay. Also what it costs a frame.

python -m benchmarks.refit [NETWORK]     needs a GPU, the full TensorRT, and PyTorch as tests/support/exports.py says
"""

import contextlib
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from edgeinfer import logs
from edgeinfer.runtime.tensorrt.backend import TensorRtBackend
from tests.support.daemon import Daemon
from tests.support.exports import copy_in, exported

ROUNDS, RUNS = 20, 200
PATIENCE = 1800


def drop_to_live(daemon: Daemon, export: Path, version: int) -> float:
    start = time.monotonic()
    copy_in(export, daemon.models)
    while not ((status := daemon.status("m")) and status.version == version):
        assert time.monotonic() - start < PATIENCE, status
        assert not status or status.state != "failed", status
        time.sleep(0.02)
    return time.monotonic() - start


def latencies(plans: list[Path]) -> list[float]:
    """The median milliseconds of each, in shuffled rounds."""
    backend = TensorRtBackend(())
    with contextlib.ExitStack() as stack:
        engines = [stack.enter_context(contextlib.closing(backend.load(plan, None))) for plan in plans]
        times: dict[object, list[int]] = {engine: [] for engine in engines}
        for engine in random.sample(engines * ROUNDS, len(engines) * ROUNDS):
            inputs = engine.trial_inputs()
            times[engine] += (engine.run(inputs).compute_ns for _ in range(RUNS))
    return [statistics.median(each) / 1e6 for each in times.values()]


def main(network: str = "resnet18") -> None:
    logs.configure("error", "console")
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        old, new = exported(network, Path(name))
        refitting, replaying, plain = daemons = [
            stack.enter_context(contextlib.closing(Daemon(Path(name, each), "gpu", settle_seconds=0.5))).start()
            for each in ("refitting", "replaying", "plain")
        ]
        drop_to_live(refitting, old, 1)
        replaying.drop("m.lock", (refitting.state / "store/m/model.lock").read_bytes())
        refit, replay = drop_to_live(refitting, new, 2), drop_to_live(replaying, new, 1)
        print(refitting.client.status().platform, *refitting.status("m").notes, sep="\n")
        print(f"from drop to live: {refit:.1f} s by a refit, {replay:.1f} s by a replay; {refit / replay:.2f}x")
        digests = {each.status("m").instances[0].outputs_digest for each in (refitting, replaying)}
        print("their outputs are", "the same, bit for bit" if len(digests) == 1 else "different")

        plain.drop("m.toml", "refit = false")
        drop_to_live(plain, new, 1)
        refittable, fixed = latencies([next(each.state.rglob("engine.plan")) for each in daemons[1:]])
        print(f"compute: {refittable:.4f} ms if refittable, {fixed:.4f} ms if not; {refittable / fixed:.3f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
