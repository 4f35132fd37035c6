"""What every backend provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from edgeinfer.runtime.memory_layout import MemoryLayout
from edgeinfer.tensors import Array, Interface, Shape

if TYPE_CHECKING:  # it imports pycuda
    from edgeinfer.runtime.cuda import CudaStream, Gpu

MAX_GPU_IMAGES = 64


@dataclass(frozen=True)
class Platform:
    """What an engine is built for. An engine from another platform is never loaded."""

    backend: str
    version: str
    hardware: str
    cuda: str = ""

    def __str__(self) -> str:
        return f"{self.backend} {self.version} on {self.hardware}"

    @property
    def in_full(self) -> str:
        return f"{self} with CUDA {self.cuda}" if self.cuda else str(self)


class Run(NamedTuple):
    """The outputs belong to the caller. A run that decodes on the GPU has `decoded` in their place."""

    outputs: dict[str, Array]
    copy_in_ns: int
    compute_ns: int
    copy_out_ns: int
    preprocess_ns: int = 0
    decode_ns: int = 0
    decoded: Any = None


@dataclass(slots=True)
class GpuImages:
    """An input that the GPU makes for itself, from parts that each stand for one row of the batch or several."""

    shape: Shape
    parts: Sequence[Any]


Inputs = Mapping[str, Array | GpuImages]


class Copy(NamedTuple):
    """From pinned memory to the GPU."""

    target: int
    source: int
    nbytes: int


class GpuPreprocessor(Protocol):
    """Makes one context's input from pictures, on that context's stream."""

    def can_write(self, dtype: str, vector_axis: int) -> bool: ...

    def stage(self, parts: Sequence[Any]) -> list[Copy]:
        """Do all that differs from run to run, but for the copies that it returns. They stay outside the CUDA graph."""

    def enqueue(self, address: int, dtype: str, layout: MemoryLayout) -> None:
        """Write what was staged into the input's buffer. This may be captured, and then is not called again."""

    def close(self) -> None: ...


class GpuDecoder(Protocol):
    """Makes one context's answer from one of its outputs, on that context's stream."""

    output: str
    also_needs: list[str]  # outputs that it wants on the host
    trial_thresholds: Any

    def can_read(self, dtype: str, vector_axis: int) -> bool: ...

    def bind(self, address: int, dtype: str, layout: MemoryLayout) -> None:
        """The output has a new shape, and perhaps a new place."""

    def stage(self, thresholds: Any) -> None:
        """Do all that differs from run to run."""

    def enqueue(self) -> None:
        """This may be captured, and then is not called again."""

    def read(self, outputs: Mapping[str, Array]) -> Any:
        """The answer, once the stream is done, from those that it also needs. It belongs to the caller."""

    def agrees_with_cpu(self, outputs: Mapping[str, Array]) -> bool:
        """After a run with the trial's thresholds, which gave these outputs."""

    def close(self) -> None: ...


MakeGpuPreprocessor = Callable[["Gpu", "CudaStream"], GpuPreprocessor]
MakeGpuDecoder = Callable[["CudaStream"], GpuDecoder]


class Engine(Protocol):
    """Any thread may call an engine, but only one at a time."""

    interface: Interface
    device: str
    batch_sizes: Sequence[int]  # the only ones that it runs without first preparing for them; empty if all are alike

    def run(self, inputs: Inputs, thresholds: Any = None) -> Run:
        """The inputs have been checked against the interface. With thresholds, the GPU decodes. Raises RequestError."""

    def share(self) -> "Engine | None":
        """As if it were loaded again, but without a second copy of its weights. None if the backend cannot do that.

        This one may run meanwhile, and either may be closed first.
        """

    def prepare_to_serve(self, contexts: int | None, max_batch: int) -> Sequence["Engine"]:
        """Get ready for batches up to `max_batch`. Returns further engines that can run beside this one.

        They are warm, and must be closed before this one. With no number of `contexts`, the engine chooses.
        """

    def add_gpu_preprocessor(self, name: str, make: MakeGpuPreprocessor, example: GpuImages) -> bool:
        """Whether input `name` may be GpuImages from now on."""

    def add_gpu_decoder(self, make: MakeGpuDecoder) -> bool:
        """Whether a run may have thresholds from now on."""

    def warm_up(self, is_compiled: bool = False) -> list[str]:
        """Do the slow first runs. Returns notes on what could not be tried; raises ModelError.

        With `is_compiled`, its build has stored the kernels for every size of batch, so not each is run again.
        """

    def close(self) -> None:
        """Give back all memory now. This can pause other threads, so keep it off the frame path."""


class Backend(Protocol):
    platform: Platform
    dla_cores: int

    def load(self, plan: Path, interface: Interface, cache: bytes = b"", dla_core: int | None = None) -> Engine:
        """Load what a build made. Raises ModelError or MachineError."""
