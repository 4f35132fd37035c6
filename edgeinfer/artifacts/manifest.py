"""What a build made: its files, and the facts about its engine."""

import contextlib
from pathlib import Path

from pydantic import Field

from edgeinfer.artifacts.placement import Placement
from edgeinfer.artifacts.recipe import Recipe
from edgeinfer.artifacts.record import Record
from edgeinfer.artifacts.replay import Replay
from edgeinfer.errors import ModelError
from edgeinfer.runtime.engine import Backend, Engine
from edgeinfer.settings.model import Scores
from edgeinfer.tensors import Interface, TensorSpec
from edgeinfer.vision.hints import read_hints

PLAN_FILE = "engine.plan"
KERNELS_FILE = "kernels.cache"  # TensorRT-RTX's runtime cache
LOCK_FILE = "engine.lock"  # with this engine's entry alone


class NetworkDigests(Record):
    """Of the file that TensorRT parsed, so that a refit can prove that nothing else is new."""

    structure: str  # of all but its weights
    weights: dict[str, str]  # by name


class Manifest(Record):
    recipe: Recipe
    interface: Interface
    precision: str
    metadata: dict[str, str]
    optional_inputs: tuple[TensorSpec, ...] = ()  # they have a value in the model, which only the CPU can replace
    scores: dict[str, Scores] = Field(default_factory=dict)  # what the graph itself shows its outputs to be
    provisional: bool = False  # "auto" chose FP16, which serves only if the gate finds it right
    notes: tuple[str, ...] = ()
    replay: Replay = Replay()
    placement: Placement = Placement()
    untried: bool = False  # made-up inputs do not suit it
    latency_ms: float | None = None  # of the trial runs
    context_seconds: float | None = None  # to create its contexts, reading the runtime cache included
    lock_digest: str = ""
    output_digests: dict[str, str] = Field(default_factory=dict)  # for the seeded inputs
    files: dict[str, str] = Field(default_factory=dict)  # what the build wrote, with digests
    seconds: float = 0
    network: NetworkDigests | None = None  # if the engine can be refitted
    refitted: bool = False
    used_calibrator: bool = False  # this build had TensorRT's calibrator find its INT8 ranges

    @property
    def device(self) -> str:
        return "dla" if self.loadables else "gpu" if PLAN_FILE in self.files else "cpu"

    @property
    def loadables(self) -> int:
        """How many parts a DLA runs. A ready plan may say that it has some only in its metadata."""
        only_named = self.named_core is not None and not self.placement.is_known
        return self.placement.loadables or int(only_named and PLAN_FILE in self.files)

    @property
    def named_core(self) -> int | None:
        """The DLA core that a ready plan's exporter built it for."""
        return read_hints(self.metadata).dla_core

    def warm_up(self, engine: Engine) -> None:
        """Raises ModelError, unless the build has seen that failure too and has excused it."""
        with contextlib.suppress(ModelError) if self.untried else contextlib.nullcontext():
            engine.warm_up(is_compiled=KERNELS_FILE in self.files)

    def load(self, backend: Backend, folder: Path, model: Path, dla_core: int | None) -> Engine:
        """From the `folder` that the build wrote. The CPU has no plan, and runs `model` itself."""
        plan = folder / PLAN_FILE if PLAN_FILE in self.files else model
        kernels = (folder / KERNELS_FILE).read_bytes() if KERNELS_FILE in self.files else b""
        return backend.load(plan, self.interface, kernels, dla_core)
