"""A request and its reply, free of any transport's types."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from edgeinfer.errors import CancelledError, DeadlineError, RequestError
from edgeinfer.models.version import ServedBy
from edgeinfer.tensors import Array
from edgeinfer.vision.images import EncodedImage, RawImage

Value = Array | RawImage | EncodedImage


@dataclass(slots=True)
class Request:
    """Times are those of time.monotonic_ns."""

    model: str
    # Each value is decoded when called for, so that a bad one fails this request like any other fault.
    inputs: Iterable[tuple[str, Callable[[], Value]]]
    outputs: Sequence[str]
    arrived_ns: int
    taken_ns: int  # when a thread began to decode it
    deadline_ns: int | None
    is_wanted: Callable[[], bool]
    # A stream holds at most one place in a queue, so it may wait where a lone call is refused.
    on_stream: bool

    def check_alive(self) -> None:
        if self.deadline_ns is not None and time.monotonic_ns() > self.deadline_ns:
            raise DeadlineError("the request's time ran out before the model could run it; allow more, or send less")
        if not self.is_wanted():
            raise CancelledError("the client has gone")


@dataclass(slots=True)
class Timing:
    """The fields are explained in inference.proto."""

    queue_ns: int = 0
    preprocess_ns: int = 0
    copy_in_ns: int = 0
    compute_ns: int = 0
    copy_out_ns: int = 0
    total_ns: int = 0


@dataclass(slots=True)
class Reply:
    timing: Timing = field(default_factory=Timing)
    served_by: ServedBy | None = None
    outputs: dict[str, Array] = field(default_factory=dict)
    error: RequestError | None = None
