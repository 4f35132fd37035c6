"""Strict where CUDA is: calls need a current context, and queued work happens only at a synchronize."""

import atexit
import collections
import ctypes
import functools
import gc
import itertools
import json
import os
import threading
import time
import weakref
from pathlib import Path

import numpy as np

from . import kernel

_thread = threading.local()
_handles, _pushes = itertools.count(1), []
atexit.register(lambda: _pushes and os.abort())  # as pycuda does if a thread ends with its context
streams, events, graphs, allocations = weakref.WeakValueDictionary(), {}, {}, {}
pinned, pagelocked, functions = set(), set(), {}


class Error(Exception):
    pass


def need_context():
    if not getattr(_thread, "depth", 0):
        raise Error("invalid device context")


def is_broken():
    """A sticky error, for as long as the file that DOUBLE_FAULT names is there."""
    return "DOUBLE_FAULT" in os.environ and os.access(os.environ["DOUBLE_FAULT"], os.F_OK)


def init():
    if os.environ.get("DOUBLE_NO_GPU"):
        raise Error("cuInit failed: no CUDA-capable device is detected")


def get_driver_version():
    return 12060


class Context:
    def push(self):
        _thread.depth = getattr(_thread, "depth", 0) + 1
        _pushes.append(None)

    @staticmethod
    def pop():
        need_context()
        _thread.depth -= 1
        _pushes.pop()


class device_attribute:
    INTEGRATED = "integrated"


class Device:
    def __init__(self, number):
        pass

    def name(self):
        return os.environ.get("DOUBLE_GPU_NAME", "Test double")

    def compute_capability(self):
        return 8, 7

    def get_attribute(self, attribute):
        return {"integrated": 1}[attribute]

    def retain_primary_context(self):
        return Context()


class Stream:
    def __init__(self, flags):
        need_context()
        self.handle = next(_handles)
        self.queue, self.capture, self.spoilt = [], None, False
        streams[self.handle] = self

    def enqueue(self, work):
        need_context()
        (self.queue if self.capture is None else self.capture).append(work)

    def synchronize(self):
        need_context()
        if self.capture is not None:
            self.spoilt = True
            raise Error("operation not permitted when stream is capturing")
        while self.queue and not is_broken():
            self.queue.pop(0)()
        if is_broken():
            raise Error("an illegal memory access was encountered")


class DeviceAllocation:
    def __init__(self, nbytes):
        need_context()
        self._memory = np.full(nbytes, 0xAB, np.uint8)
        allocations[int(self)] = self._memory

    def __int__(self):
        return self._memory.ctypes.data

    def free(self):
        need_context()
        time.sleep(float(os.environ.get("DOUBLE_FREE_SECONDS", 0)))
        del allocations[int(self)]


mem_alloc = DeviceAllocation


def pagelocked_empty(shape, dtype):
    need_context()
    array, handle = np.full(shape, 0xCD, dtype), next(_handles)
    pagelocked.add(handle)
    # pycuda leaks it if another thread drops it without the context.
    weakref.finalize(array, lambda: getattr(_thread, "depth", 0) and pagelocked.remove(handle))
    return array


def _census():
    """How many there are of each thing that holds GPU memory, TensorRT's objects too."""
    classes = (type(each) for each in gc.get_objects())
    counts = collections.Counter(each.__name__ for each in classes if each.__module__ == "tensorrt.runtime")
    tables = ("streams", "events", "graphs", "allocations", "pinned", "pagelocked")
    return {**counts, **{name: len(globals()[name]) for name in tables}}


def mem_get_info():
    need_context()
    if path := os.environ.get("DOUBLE_CENSUS"):
        Path(path).write_text(json.dumps(_census()))
    return (8 << 30) - sum(memory.size for memory in list(allocations.values())), 8 << 30


def device_bytes(address, nbytes):
    for start, memory in list(allocations.items()):
        if 0 <= (offset := int(address) - start) <= memory.size - nbytes:
            return memory[offset : offset + nbytes]
    raise Error("an illegal memory access was encountered")


def memcpy_htod_async(address, source, stream):
    stream.enqueue(lambda: np.copyto(device_bytes(address, source.nbytes), source))


def memcpy_dtoh_async(target, address, stream):
    stream.enqueue(lambda: np.copyto(target, device_bytes(address, target.nbytes)))


def _new_handle(pointer, table, value):
    pointer._obj.value = handle = next(_handles)
    table[handle] = value


class _Libcuda:
    """The driver calls that edgeinfer makes through ctypes. Each returns a status, None being success."""

    def cuGetErrorName(self, status, name):
        name._obj.value = b"CUDA_ERROR_ILLEGAL_ADDRESS" if status == 700 else b"CUDA_ERROR_%d" % status

    def cuEventCreate(self, event, flags):
        _new_handle(event, events, None)

    def cuEventDestroy_v2(self, event):
        del events[event.value]

    def cuEventRecordWithFlags(self, event, stream, flags):
        stream = streams[stream.value]
        if bool(flags) != (stream.capture is not None):
            return 401
        return stream.enqueue(lambda: events.update({event.value: time.perf_counter()}))

    def cuLaunchHostFunc(self, stream, function, argument):
        return streams[stream.value].enqueue(lambda: function(argument))

    def cuEventElapsedTime(self, milliseconds, start, end):
        milliseconds._obj.value = (events[end.value] - events[start.value]) * 1e3

    def cuStreamBeginCapture_v2(self, stream, mode):
        streams[stream.value].capture, streams[stream.value].spoilt = [], False

    def cuStreamEndCapture(self, stream, graph):
        stream = streams[stream.value]
        work, stream.capture = stream.capture, None
        return 901 if stream.spoilt else _new_handle(graph, graphs, work)

    def cuGraphGetEdges_v2(self, graph, sources, targets, kinds, count):
        count._obj.value = 0

    def cuGraphInstantiateWithFlags(self, executable, graph, flags):
        _new_handle(executable, graphs, graphs[graph.value])

    def cuGraphLaunch(self, executable, stream):
        for work in graphs[executable.value]:
            streams[stream.value].enqueue(work)

    def cuGraphDestroy(self, graph):
        del graphs[graph.value]

    cuGraphExecDestroy = cuGraphDestroy

    def cuDevicePrimaryCtxSetFlags_v2(self, device, flags):
        assert flags == 4, "a Jetson's threads must sleep while they wait"

    def cuStreamQuery(self, stream):
        return 700 if is_broken() else 600 if streams[stream.value].queue else None

    def cuCtxSynchronize(self):
        return 700 if is_broken() else None

    def cuMemcpyHtoDAsync_v2(self, address, source, nbytes, stream):
        streams[stream.value].enqueue(lambda: ctypes.memmove(device_bytes(address, nbytes).ctypes.data, source, nbytes))

    def cuMemsetD8Async(self, address, value, nbytes, stream):
        streams[stream.value].enqueue(lambda: device_bytes(address.value, nbytes.value).fill(value))

    def cuMemHostRegister_v2(self, address, nbytes, flags):
        need_context()
        if address.value in pinned:
            return 712
        return pinned.add(address.value)

    def cuMemHostGetDevicePointer_v2(self, device, address, flags):
        assert address.value in pinned
        device._obj.value = address.value

    def cuMemHostUnregister(self, address):
        need_context()
        pinned.remove(address.value)

    def cuModuleLoadData(self, module, ptx):
        need_context()

    def cuModuleGetFunction(self, function, module, name):
        _new_handle(function, functions, name.decode())

    def cuLaunchKernel(self, function, *rest):
        *sizes, _, stream, arguments, _ = rest
        streams[stream.value].enqueue(kernel.launcher(functions[function.value], sizes, arguments))


class _Library:
    def __getattr__(self, name):
        return functools.partial(getattr(_Libcuda(), name))  # ctypes' own functions take attributes too


def _or_libcuda(load):
    return lambda name, *rest, **more: _Library() if name == "libcuda.so.1" else load(name, *rest, **more)


ctypes.CDLL, ctypes.PyDLL = _or_libcuda(ctypes.CDLL), _or_libcuda(ctypes.PyDLL)
