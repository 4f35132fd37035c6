"""Decoding and suppression on the GPU, by the kernels in on_gpu.cu, so that only the kept boxes come back."""

import ctypes
import functools
import struct
from collections.abc import Mapping
from ctypes import c_int, c_longlong, c_void_p
from importlib import resources

import numpy as np

from edgeinfer.runtime.cuda import Buffer, CudaStream, Kernel
from edgeinfer.runtime.memory_layout import MemoryLayout
from edgeinfer.tensors import Array
from edgeinfer.vision.decoders.base import Detect, Detections, Thresholds
from edgeinfer.vision.decoders.detector import MAX_CANDIDATES, Detector
from edgeinfer.vision.decoders.families.yolo import Yolo

_FINDERS = 64  # threads in a block. Small blocks spread over all of the GPU.
_GROUP, _SLICES, _WINDOW = 32, 16, 1024  # as in on_gpu.cu
_BOX = np.dtype([("corners", "f4", 4), ("score", "f4"), ("anchor", "i4"), ("number", "i4"), ("row", "i4")])
_THRESHOLDS = struct.Struct("2f3i")
_COUNT_BYTES = 4
_TRIAL_BOXES = 100
_NOTHING: Array = np.empty(0)


class _Job(ctypes.Structure):
    _fields_ = (
        ("output", c_void_p),
        *((name, c_longlong) for name in ("row_step", "anchor_step", "value_step")),
        *((name, c_int) for name in ("is_half", "anchors", "classes", "has_objectness", "extras")),
        *((name, c_void_p) for name in ("thresholds", "found", "sorted", "found_counts")),
        *((name, c_void_p) for name in ("kept", "kept_extras", "kept_counts")),
    )


@functools.cache
def _kernel(name: str) -> Kernel:
    return Kernel(resources.files("edgeinfer.vision.decoders").joinpath("on_gpu.ptx").read_bytes(), name)


class GpuYolo:
    """Serves one execution context of a YOLOv5 or YOLOv8. The runtime's GpuDecoder explains the methods."""

    def __init__(self, detector: Detector, boxes: Yolo, stream: CudaStream) -> None:
        """`boxes` is the detector itself, or the part of it that finds the boxes for key points or masks."""
        self._detector, self._boxes, self._stream = detector, boxes, stream
        self._find, self._sort, self._suppress = map(_kernel, ("find_boxes", "sort_boxes", "suppress_boxes"))
        self._buffers = [Buffer() for _ in range(5)]
        self._thresholds, self._found, self._sorted, self._counts, self._extras = self._buffers
        self._staged: Thresholds | None = None
        self.output, *self.also_needs = (spec.name for spec in detector.outputs)
        self.trial_thresholds = detector.thresholds(Detect(confidence=0, limit=_TRIAL_BOXES))

    def can_read(self, dtype: str, vector_axis: int) -> bool:
        return dtype in ("float32", "float16") and vector_axis < 0

    def bind(self, address: int, dtype: str, layout: MemoryLayout) -> None:
        yolo = self._boxes
        value_axis, anchor_axis = yolo.axis, 3 - yolo.axis
        rows, anchors, values = layout.shape[0], layout.shape[anchor_axis], layout.shape[value_axis]
        end = min(yolo.classes_end(values), values)
        classes, extras = max(0, end - yolo.before_classes), values - end if yolo.extras else 0
        self._extras.reserve(rows * anchors * extras * 4)
        self._thresholds.reserve(_THRESHOLDS.size + classes)
        self._counts.reserve(rows * _COUNT_BYTES)
        for boxes in (self._found, self._sorted):
            boxes.reserve(rows * anchors * _BOX.itemsize)
        # The answer goes into the pinned mirrors of three of these, which have no other use.
        kept = np.ndarray((rows, anchors), _BOX, self._found.host.data)
        self._kept = [[row[name] for name in ("corners", "score", "number", "row")] for row in kept]
        self._kept_extras = np.ndarray((rows, anchors, extras), np.float32, self._extras.host.data)
        self._kept_counts = np.ndarray(rows, np.int32, self._counts.host.data)
        self._staged = None
        steps = [layout.place([int(each == axis) for each in range(3)]) for axis in (0, anchor_axis, value_axis)]
        self._job = _Job(
            address,
            *steps,
            is_half=dtype == "float16",
            anchors=anchors,
            classes=classes,
            has_objectness=yolo.before_classes - 4,
            extras=extras,
            thresholds=self._thresholds.address,
            found=self._found.address,
            sorted=self._sorted.address,
            found_counts=self._counts.address,
            kept=self._found.host_address,
            kept_extras=self._extras.host_address,
            kept_counts=self._counts.host_address,
        )

    def stage(self, thresholds: Thresholds) -> None:
        if thresholds != self._staged:
            confidence, iou, limit, classes, across_classes = thresholds
            wanted = np.isin(np.arange(self._job.classes), classes) | (not classes)
            numbers = _THRESHOLDS.pack(confidence, iou, limit, MAX_CANDIDATES, across_classes)
            self._thresholds.fill(numbers + wanted.tobytes(), self._stream)
            self._staged = thresholds

    def enqueue(self) -> None:
        rows, anchors = len(self._kept), self._job.anchors
        self._stream.zero(self._counts.address, rows * _COUNT_BYTES)
        for kernel, blocks, threads in (
            (self._find, anchors // _FINDERS + 1, _FINDERS),
            (self._sort, anchors // _GROUP + 1, _GROUP * _SLICES),
            (self._suppress, 1, _WINDOW),
        ):
            kernel.launch((blocks, rows, 1), (threads, 1, 1), [self._job], self._stream)

    def read(self, outputs: Mapping[str, Array]) -> Detections:
        parts = []
        for row, count in enumerate(self._kept_counts.tolist()):
            boxes, scores, classes, rows = [column[:count].copy() for column in self._kept[row]]
            parts.append(part := Detections(boxes, scores, classes, rows, labels=self._detector.labels))
            if self._job.extras:
                # The first output has stayed on the GPU, and no task looks at it again.
                values = [_NOTHING, *(outputs[name][row].astype(np.float32, copy=False) for name in self.also_needs)]
                with np.errstate(all="ignore"):
                    self._detector.complete(part, self._kept_extras[row, :count], values, self._detector.size)
        return Detections.join(parts)

    def agrees_with_cpu(self, outputs: Mapping[str, Array]) -> bool:
        ours, theirs = self.read(outputs), self._detector.decode(outputs, self.trial_thresholds)
        names = ("boxes", "scores", "classes", "rows")
        return all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in names)

    def close(self) -> None:
        self._kept, self._kept_extras, self._kept_counts = [], _NOTHING, _NOTHING
        for buffer in self._buffers:
            buffer.close()
