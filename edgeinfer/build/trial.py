"""Loading and running a fresh plan, before anything depends on it."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeinfer.build.placement import Placement
from edgeinfer.errors import ModelError, RequestError
from edgeinfer.files import digest_bytes
from edgeinfer.runtime.trt.backend import TensorRtBackend
from edgeinfer.tensors import Interface

if TYPE_CHECKING:
    from edgeinfer.runtime.trt.engine import TensorRtEngine

_TIMED_RUNS = 9


@dataclass
class Trial:
    """Close its engine afterwards."""

    engine: "TensorRtEngine"
    notes: list[str]
    placement: Placement
    latency_ms: float
    output_digests: dict[str, str]  # of the outputs that are the same on every run

    @property
    def facts(self) -> dict[str, Any]:
        """For the manifest."""
        return {
            "placement": self.placement,
            "latency_ms": self.latency_ms,
            "context_seconds": self.engine.context_seconds,
        }


def try_plan(
    backend: TensorRtBackend, plan: Path, declared: Interface | None, cache: bytes, dla_core: int | None
) -> Trial:
    engine = backend.load(plan, declared, cache, dla_core)
    try:
        notes = engine.warm_up()
        inputs = engine.trial_inputs()
        latencies, digests = [], []
        for _ in range(_TIMED_RUNS):
            run = engine.run(inputs)
            latencies.append(run.compute_ns / 1e6)
            digests.append({name: digest_bytes(array.tobytes()) for name, array in run.outputs.items()})
        placement = Placement.from_inspector(engine.describe_layers())
    except BaseException as error:
        engine.close()
        if isinstance(error, RequestError):
            raise ModelError(f"a trial run failed: {error}") from error
        raise
    steady = {name: digest for name, digest in digests[0].items() if all(d[name] == digest for d in digests)}
    if len(steady) < len(digests[0]):
        notes.append("some outputs differ from run to run, so the lock cannot vouch for them")
    return Trial(engine, notes, placement, statistics.median(latencies), steady)
