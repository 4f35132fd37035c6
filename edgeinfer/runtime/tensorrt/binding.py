"""One input or output of one execution context: its buffer, and the way into and out of it."""

from typing import Any

import numpy as np

from edgeinfer.errors import InvalidRequestError, RequestError, quote
from edgeinfer.runtime.cuda import Buffer, CudaError, CudaStream
from edgeinfer.runtime.engine import Copy, GpuDecoder, GpuImages, GpuPreprocessor
from edgeinfer.runtime.memory_layout import MemoryLayout
from edgeinfer.runtime.tensorrt.library import Library, dtype_name, implement
from edgeinfer.tensors import DYNAMIC, Array, Shape, TensorSpec, numpy_type

_INT32 = np.iinfo(np.int32)


class Binding:
    def __init__(self, library: Library, engine: Any, profile: int, spec: TensorSpec) -> None:
        self.name = name = spec.name
        self.spec = spec
        # TensorRT itself reads and writes the tensors that decide shapes, on the host.
        self.on_host: bool = engine.get_tensor_location(name).name == "HOST"
        self._dtype = dtype_name(engine.get_tensor_dtype(name))
        self._format, self._vector_axis, self._lanes = library.edition.tensor_format(engine, name, profile)
        self._buffer = Buffer()
        self._layout = MemoryLayout(self._dtype, (0,))

    def close(self) -> None:
        self._buffer.close()

    def _bind(self, context: Any, shape: Shape) -> None:
        strides = None if self._format == "LINEAR" else tuple(context.get_tensor_strides(self.name))
        self._layout = MemoryLayout(self._dtype, shape, strides, self._vector_axis, self._lanes)
        self._buffer.reserve(self._layout.nbytes)
        host = self._buffer.host  # made now, since a capture may not allocate
        context.set_tensor_address(self.name, host.ctypes.data if self.on_host else self._buffer.address)


class InputBinding(Binding):
    gpu_preprocessor: GpuPreprocessor | None = None

    def extent(self, value: Any) -> Shape:
        """What a profile limits: the shape, or the values of a tensor that decides shapes."""
        return tuple(value.reshape(-1).tolist() if self.on_host else value.shape)

    def bind(self, context: Any, shape: Shape) -> None:
        if DYNAMIC in (self.spec.shape or ()) and not context.set_input_shape(self.name, shape):
            raise InvalidRequestError(f"TensorRT refuses shape {list(shape)} for input {quote(self.name)}")
        self._bind(context, shape)

    def write(self, array: Array) -> None:
        narrowed = self._dtype == "int32" != self.spec.dtype and array.size
        if narrowed and not _INT32.min <= array.min() <= array.max() <= _INT32.max:
            raise InvalidRequestError(
                f"input {quote(self.name)} has values beyond int32, which this TensorRT computes in; "
                "TensorRT 10 and later have int64"
            )
        self._layout.write(array, self._buffer.host)

    def upload(self, stream: CudaStream) -> None:
        if not self.on_host:
            self._buffer.upload(self._layout.nbytes, stream)

    def add_gpu_preprocessor(self, gpu_preprocessor: GpuPreprocessor) -> bool:
        self.gpu_preprocessor = gpu_preprocessor
        return not self.on_host and gpu_preprocessor.can_write(self._dtype, self._vector_axis)

    def stage(self, value: GpuImages) -> list[Copy]:
        assert self.gpu_preprocessor
        return self.gpu_preprocessor.stage(value.parts)

    def feed(self) -> None:
        assert self.gpu_preprocessor
        self.gpu_preprocessor.enqueue(self._buffer.address, self._dtype, self._layout)

    def close(self) -> None:
        super().close()
        if self.gpu_preprocessor:
            self.gpu_preprocessor.close()


class OutputBinding(Binding):
    gpu_decoder: GpuDecoder | None = None

    def __init__(self, library: Library, engine: Any, profile: int, spec: TensorSpec) -> None:
        super().__init__(library, engine, profile, spec)
        self._trt = library.trt
        self._allocator: Any = None
        self._allocation_error: Exception | None = None
        self.data_dependent = False

    def bind(self, context: Any) -> None:
        """Call this once the inputs are bound."""
        shape = tuple(context.get_tensor_shape(self.name))
        self.data_dependent = DYNAMIC in shape
        if not self.data_dependent:
            self._bind(context, shape)
            if self.gpu_decoder:
                self.gpu_decoder.bind(self._buffer.address, self._dtype, self._layout)
        elif self._allocator is None:
            self._allocator = implement(
                self._trt.IOutputAllocator,
                reallocate_output=self._reallocate,  # later versions fall back to this one
                notify_shape=self._notify_shape,
            )
            context.set_output_allocator(self.name, self._allocator)

    def add_gpu_decoder(self, gpu_decoder: GpuDecoder) -> bool:
        """Call this once it is bound."""
        if self.on_host or self.data_dependent or not gpu_decoder.can_read(self._dtype, self._vector_axis):
            return False
        self.gpu_decoder = gpu_decoder
        gpu_decoder.bind(self._buffer.address, self._dtype, self._layout)
        return True

    def download(self, stream: CudaStream) -> None:
        if not self.on_host:
            self._buffer.download(self._layout.nbytes, stream)

    def read(self) -> Array:
        return self._layout.read(self._buffer.host).astype(numpy_type(self.spec.dtype), copy=False)

    def raise_allocation_error(self) -> None:
        """TensorRT swallows what its callbacks raise."""
        error, self._allocation_error = self._allocation_error, None
        if error:
            raise RequestError(f"no GPU memory for output {quote(self.name)}: {error}")

    def close(self) -> None:
        super().close()
        self._allocator = None
        if self.gpu_decoder:
            self.gpu_decoder.close()

    def _reallocate(self, name: str, memory: int, size: int, alignment: int) -> int:
        try:
            self._buffer.reserve(size)
        except CudaError as error:
            self._allocation_error = error
        return self._buffer.address

    def _notify_shape(self, name: str, shape: Any) -> None:
        self._layout = MemoryLayout(self._dtype, tuple(shape))
