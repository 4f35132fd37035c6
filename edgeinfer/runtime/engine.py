"""What every backend provides."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from edgeinfer.tensors import Array, Interface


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
    """The outputs belong to the caller."""

    outputs: dict[str, Array]
    copy_in_ns: int
    compute_ns: int
    copy_out_ns: int


class Engine(Protocol):
    """Any thread may call an engine, but only one at a time."""

    interface: Interface
    device: str

    def run(self, inputs: Mapping[str, Array]) -> Run:
        """The inputs have been checked against the interface. Raises RequestError."""

    def warm_up(self) -> list[str]:
        """Do the slow first runs. Returns notes on what could not be tried; raises ModelError."""

    def close(self) -> None:
        """Give back all memory now. This can pause other threads, so keep it off the frame path."""


class Backend(Protocol):
    platform: Platform
    dla_cores: int

    def load(self, plan: Path, interface: Interface, cache: bytes = b"", dla_core: int | None = None) -> Engine:
        """Load what a build made. Raises ModelError or MachineError."""
