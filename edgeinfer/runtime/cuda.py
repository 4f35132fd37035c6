"""The GPU, through pycuda. Graphs, which pycuda lacks, and what they hold go to the driver through ctypes.

Everything here must be made, used and dropped inside `with gpu:`.
"""

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pycuda.driver as cuda
import structlog

from edgeinfer.errors import MachineError
from edgeinfer.runtime.turns import Turns
from edgeinfer.tensors import Array

log = structlog.get_logger()

CudaError: type[Exception] = cuda.Error

_STREAM_NON_BLOCKING = 1
_CAPTURE_THREAD_LOCAL = 1  # other threads may go on allocating and running meanwhile
_EVENT_RECORD_EXTERNAL = 1  # makes the record a node of the graph, so that each launch is timed
_SCHEDULE_YIELD, _SCHEDULE_BLOCKING = 2, 4
_REGISTER_DEVICE_MAP = 2
_NOT_READY = 600
_CAPTURE_ERRORS = range(900, 909)  # they say that another thread is capturing
_SMALLEST_BUFFER = 256  # TensorRT wants an address even for an empty tensor
_LARGEST_SPARE = 40 << 20  # above a 4K camera's frames, and below a large photograph


# A frame's short calls keep the GIL: letting go of it, with other frames waiting, costs more than they do.
_SHORT_CALLS = {
    "cuEventRecordWithFlags": (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint),
    "cuEventElapsedTime": (ctypes.c_void_p,) * 3,
    "cuMemcpyHtoDAsync_v2": (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p),
    "cuStreamQuery": (ctypes.c_void_p,),
    "cuGraphLaunch": (ctypes.c_void_p,) * 2,
}


@functools.cache
def _function(name: str) -> Any:
    function = getattr((ctypes.PyDLL if name in _SHORT_CALLS else ctypes.CDLL)("libcuda.so.1"), name)
    if name in _SHORT_CALLS:
        function.argtypes = _SHORT_CALLS[name]
    return function


def _call(function: str, *arguments: Any) -> None:
    if (status := _function(function)(*arguments)) and status != _NOT_READY:  # which only a query gives
        name = ctypes.c_char_p()
        _function("cuGetErrorName")(status, ctypes.byref(name))
        raise CudaError(f"{function} failed: {(name.value or b'').decode() or status}")


class Pinned(NamedTuple):
    """The addresses of host memory."""

    for_copies: int
    for_kernels: int | None


class Gpu:
    """The first GPU. `with gpu:` makes its primary context, which TensorRT shares, this thread's own."""

    def __init__(self) -> None:
        try:
            cuda.init()
            device = cuda.Device(0)
            # By default CUDA may spin while it waits. A Jetson has no core to spare for that, and its waits are long.
            self.is_jetson = device.get_attribute(cuda.device_attribute.INTEGRATED)
            _function("cuDevicePrimaryCtxSetFlags_v2")(0, _SCHEDULE_BLOCKING if self.is_jetson else _SCHEDULE_YIELD)
            self._context = device.retain_primary_context()
        except CudaError as error:
            raise MachineError(
                f"no usable GPU ({error}); check the driver, and that this user is in the groups video and render"
            ) from error
        major, minor = device.compute_capability()
        self.name = f"{device.name()} (sm_{major}{minor})"
        driver = cuda.get_driver_version()
        self.cuda_version = f"{driver // 1000}.{driver % 1000 // 10}"
        self._pinned: dict[int, Pinned | None] = {}  # by the id of their array
        self._pinning = threading.Lock()
        # Freeing memory waits for the whole device, which would spoil another engine's graph capture.
        self.housekeeping = threading.Lock()
        self.turns = Turns()
        self.at_work: set[object] = set()  # whoever has work on the GPU now
        self._spare_buffers: list[Buffer] = []
        self._suspects: list[frozenset[object]] = []  # as each failed call saw them

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, *exception: object) -> None:
        cuda.Context.pop()

    def fault_suspects(self) -> frozenset[object] | None:
        """None unless an error, such as an illegal access, has spoilt the context for as long as the process lives.

        CUDA does not say whose it was, so these are all who were at work when it was first seen.
        """
        at_work = frozenset(self.at_work)
        with contextlib.suppress(CudaError), self:
            if _function("cuCtxSynchronize")() in (None, 0, *_CAPTURE_ERRORS):
                return None
        self._suspects.append(at_work)
        return self._suspects[0]

    @contextlib.contextmanager
    def spare_buffer(self) -> Iterator["Buffer"]:
        """Freeing it waits for the whole GPU, so it is kept for the next caller unless it has grown huge.

        Any thread may leave this.
        """
        try:
            buffer = self._spare_buffers.pop()
        except IndexError:
            buffer = Buffer()
        try:
            yield buffer
        finally:
            if buffer.nbytes <= _LARGEST_SPARE:
                self._spare_buffers.append(buffer)
            else:
                with contextlib.suppress(CudaError), self:
                    buffer.close()

    def pin(self, memory: Array) -> Pinned | None:
        """Let the GPU read this array for as long as it lives. None if CUDA refuses."""
        if id(memory) not in self._pinned:
            with self._pinning:
                if id(memory) not in self._pinned:
                    self._pinned[id(memory)] = self._register(memory)
                    weakref.finalize(memory, self._unpin, id(memory), memory.base).atexit = False
        return self._pinned[id(memory)]

    def _register(self, memory: Array) -> Pinned | None:
        host, device = ctypes.c_void_p(memory.ctypes.data), ctypes.c_void_p()
        try:
            _call("cuMemHostRegister_v2", host, ctypes.c_size_t(memory.nbytes), _REGISTER_DEVICE_MAP)
        except CudaError as error:
            log.warning("cannot pin shared memory, so its frames cost one more copy", cause=str(error))
            return None
        with contextlib.suppress(CudaError):
            _call("cuMemHostGetDevicePointer_v2", ctypes.byref(device), host, 0)
        return Pinned(memory.ctypes.data, device.value)

    def _unpin(self, key: int, _kept_mapped: object) -> None:
        if pinned := self._pinned.pop(key):
            with contextlib.suppress(CudaError), self:
                _call("cuMemHostUnregister", ctypes.c_void_p(pinned.for_copies))


class Graph:
    def __init__(self, handle: ctypes.c_void_p, stream: ctypes.c_void_p) -> None:
        self._handle, self._stream = handle, stream

    def launch(self) -> None:
        _call("cuGraphLaunch", self._handle, self._stream)

    def close(self) -> None:
        _call("cuGraphExecDestroy", self._handle)


class CudaStream:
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
        """Note when the work so far is done."""
        flags = _EVENT_RECORD_EXTERNAL if self._capturing else 0
        _call("cuEventRecordWithFlags", self._events[boundary], self._pointer, flags)

    def check(self) -> None:
        """Raises if CUDA has failed already."""
        _call("cuStreamQuery", self._pointer)

    def wait(self) -> None:
        self.raw.synchronize()

    def pause(self, microseconds: int) -> None:
        """Hold back the work that follows. libc does the sleeping, on the driver's thread and without the GIL."""
        _call("cuLaunchHostFunc", self._pointer, ctypes.CDLL(None).usleep, ctypes.c_void_p(microseconds))

    def between_ns(self, first: int, last: int) -> int:
        milliseconds = ctypes.c_float()
        _call("cuEventElapsedTime", ctypes.byref(milliseconds), self._events[first], self._events[last])
        return int(milliseconds.value * 1e6)

    def copy_in(self, address: int, pinned_address: int, nbytes: int) -> None:
        _call("cuMemcpyHtoDAsync_v2", address, pinned_address, nbytes, self._pointer)

    def zero(self, address: int, nbytes: int) -> None:
        _call("cuMemsetD8Async", ctypes.c_void_p(address), 0, ctypes.c_size_t(nbytes), self._pointer)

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


class Kernel:
    """The driver compiles the PTX for this GPU. It stays loaded for good."""

    def __init__(self, ptx: bytes, name: str) -> None:
        module, self._function = ctypes.c_void_p(), ctypes.c_void_p()
        _call("cuModuleLoadData", ctypes.byref(module), ptx)
        _call("cuModuleGetFunction", ctypes.byref(self._function), module, name.encode())

    def launch(self, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any], stream: CudaStream) -> None:
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        _call("cuLaunchKernel", self._function, *grid, *block, 0, ctypes.c_void_p(stream.handle), pointers, None)


class Buffer:
    """Device memory, and a pinned mirror of it once that is needed. It grows when asked to, and never shrinks."""

    def __init__(self) -> None:
        self.address = self.host_address = self.nbytes = 0
        self._device: Any = None
        self._host: Array | None = None

    @property
    def host(self) -> Array:
        if self._host is None:
            self._host = cuda.pagelocked_empty(self.nbytes, np.uint8)
            self.host_address = self._host.ctypes.data
        return self._host

    def reserve(self, nbytes: int) -> None:
        """Growing moves the buffer and loses its content."""
        if self._device is None or nbytes > self.nbytes:
            self.close()
            nbytes = max(nbytes, _SMALLEST_BUFFER)
            self._device = cuda.mem_alloc(nbytes)
            self.address, self.nbytes = int(self._device), nbytes

    def fill(self, content: bytes, stream: CudaStream) -> None:
        self.reserve(len(content))
        self.host.data[: len(content)] = content
        stream.copy_in(self.address, self.host_address, len(content))

    def upload(self, nbytes: int, stream: CudaStream) -> None:
        if nbytes:
            cuda.memcpy_htod_async(self.address, self.host[:nbytes], stream.raw)

    def download(self, nbytes: int, stream: CudaStream) -> None:
        if nbytes:
            cuda.memcpy_dtoh_async(self.host[:nbytes], self.address, stream.raw)

    def close(self) -> None:
        if self._device is not None:
            self._device.free()
        self._host, self._device, self.address, self.nbytes = None, None, 0, 0
