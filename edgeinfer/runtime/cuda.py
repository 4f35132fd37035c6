"""The GPU, through pycuda. Graphs, which pycuda lacks, go to the driver through ctypes.

Everything here must be made, used and dropped inside `with gpu:`.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pycuda.driver as cuda

from edgeinfer.errors import MachineError
from edgeinfer.tensors import Array

CudaError: type[Exception] = cuda.Error

_STREAM_NON_BLOCKING = 1
_CAPTURE_THREAD_LOCAL = 1  # other threads may go on allocating and running meanwhile
_EVENT_RECORD_EXTERNAL = 1  # makes the record a node of the graph, so that each launch is timed
_SMALLEST_BUFFER = 256  # TensorRT wants an address even for an empty tensor


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(status, ctypes.byref(name))
        raise CudaError(f"{function} failed: {(name.value or b'').decode() or status}")


class Gpu:
    """The first GPU. `with gpu:` makes its primary context, which TensorRT shares, this thread's own."""

    def __init__(self) -> None:
        try:
            cuda.init()
            device = cuda.Device(0)
            self._context = device.retain_primary_context()
        except CudaError as error:
            raise MachineError(
                f"no usable GPU ({error}); check the driver, and that this user is in the groups video and render"
            ) from error
        major, minor = device.compute_capability()
        self.name = f"{device.name()} (sm_{major}{minor})"
        driver = cuda.get_driver_version()
        self.cuda_version = f"{driver // 1000}.{driver % 1000 // 10}"

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, *exception: object) -> None:
        cuda.Context.pop()


class Graph:
    def __init__(self, handle: ctypes.c_void_p, stream: ctypes.c_void_p) -> None:
        self._handle, self._stream = handle, stream

    def launch(self) -> None:
        _call("cuGraphLaunch", self._handle, self._stream)

    def close(self) -> None:
        _call("cuGraphExecDestroy", self._handle)


class Stream:
    """A queue of GPU work, with events that time its stages."""

    def __init__(self, stages: int) -> None:
        self.raw = cuda.Stream(_STREAM_NON_BLOCKING)
        self.handle: int = self.raw.handle
        self._pointer = ctypes.c_void_p(self.handle)
        self._events = [ctypes.c_void_p() for _ in range(stages + 1)]
        self._capturing = False
        for event in self._events:
            _call("cuEventCreate", ctypes.byref(event), 0)

    def mark(self, boundary: int) -> None:
        """Note when the work so far is done. Stage n runs from boundary n to n + 1."""
        flags = _EVENT_RECORD_EXTERNAL if self._capturing else 0
        _call("cuEventRecordWithFlags", self._events[boundary], self._pointer, flags)

    def wait(self) -> None:
        self.raw.synchronize()

    def stage_ns(self, stage: int) -> int:
        milliseconds = ctypes.c_float()
        _call("cuEventElapsedTime", ctypes.byref(milliseconds), *self._events[stage : stage + 2])
        return int(milliseconds.value * 1e6)

    def capture(self, enqueue: Callable[[], None], serialize: bool) -> Graph:
        """Record, without running, what `enqueue` puts on this stream. Raises if that cannot be done.

        With `serialize`, no kernel may start before the one ahead of it has ended.
        """
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        _call("cuStreamBeginCapture_v2", self._pointer, _CAPTURE_THREAD_LOCAL)
        self._capturing = True
        try:
            try:
                enqueue()
            finally:
                self._capturing = False
                _call("cuStreamEndCapture", self._pointer, ctypes.byref(graph))
            if serialize:
                _make_edges_plain(graph)
            _call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_ulonglong(0))
        finally:
            if graph:
                _call("cuGraphDestroy", graph)
        return Graph(executable, self._pointer)

    def close(self) -> None:
        while self._events:
            _call("cuEventDestroy_v2", self._events.pop())
        del self.raw


def _make_edges_plain(graph: ctypes.c_void_p) -> None:
    """Replace the edges of programmatic dependent launch. Needs CUDA 12.3."""
    count = ctypes.c_size_t()
    _call("cuGraphGetEdges_v2", graph, None, None, None, ctypes.byref(count))
    # Two node handles, and eight bytes that are zero for a plain edge.
    sources, targets, kinds = ((ctypes.c_uint64 * count.value)() for _ in range(3))
    _call("cuGraphGetEdges_v2", graph, sources, targets, kinds, ctypes.byref(count))
    if any(kinds):
        _call("cuGraphRemoveDependencies_v2", graph, sources, targets, kinds, count)
        _call("cuGraphAddDependencies_v2", graph, sources, targets, None, count)


class Buffer:
    """Pinned host memory and its mirror on the device. It grows when asked to, and never shrinks."""

    def __init__(self) -> None:
        self.host: Array = np.empty(0, np.uint8)
        self.address = 0
        self._device: Any = None

    def reserve(self, nbytes: int) -> None:
        """Growing moves the buffer and loses its content."""
        if self._device is None or nbytes > self.host.size:
            self.close()
            nbytes = max(nbytes, _SMALLEST_BUFFER)
            self.host, self._device = cuda.pagelocked_empty(nbytes, np.uint8), cuda.mem_alloc(nbytes)
            self.address = int(self._device)

    def upload(self, nbytes: int, stream: Stream) -> None:
        if nbytes:
            cuda.memcpy_htod_async(self.address, self.host[:nbytes], stream.raw)

    def download(self, nbytes: int, stream: Stream) -> None:
        if nbytes:
            cuda.memcpy_dtoh_async(self.host[:nbytes], self.address, stream.raw)

    def close(self) -> None:
        if self._device is not None:
            self._device.free()
        self.host, self.address, self._device = np.empty(0, np.uint8), 0, None
