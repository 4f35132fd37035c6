"""Decodes seeded crowds with the kernels alone, and compares them with the CPU's boxes, bit for bit.

The buffers have no byte to spare, so compute-sanitizer can watch this too.
"""

import itertools

import numpy as np

from edgeinfer.runtime.cuda import Buffer, CudaStream, Gpu
from edgeinfer.runtime.memory_layout import MemoryLayout
from edgeinfer.settings.model import DetectionSettings
from edgeinfer.tensors import Interface, TensorSpec
from edgeinfer.vision.decoders.base import Detect
from edgeinfer.vision.decoders.choice import choose_detector
from edgeinfer.vision.decoders.on_gpu import GpuYolo
from edgeinfer.vision.hints import Hints

ASKED = [Detect(), Detect(0, 0.2), Detect(0.1, 0.5, 7, (0, 2)), Detect(0.05, 1, 10_000), Detect(0.2, 0), Detect(1)]
DTYPES = ["float32", "float16"]
# Rows, anchors, settings, and the values that follow the classes.
CASES = [
    (1, 1800, {}, 0),
    (3, 70, {"across_classes": True}, 0),
    (2, 1, {}, 0),
    (2, 40, {"task": "pose", "keypoints": (2, 3)}, 6),
    (2, 20, {"task": "segment"}, 4),
]
random = np.random.default_rng(0)


def crowd(format, rows, anchors, dtype, extras):
    """Many overlap, many tie, and some make no sense."""
    boxes = np.concatenate([random.uniform(0, 200, (rows, anchors, 2)), random.uniform(-5, 60, (rows, anchors, 2))], 2)
    scores = random.integers(0, 40, (rows, anchors, 3 + (format == "yolov5"))) / 40
    values = np.concatenate([boxes, scores * (random.random((rows, anchors, 1)) < 0.7)], axis=2)
    values = np.concatenate([values, random.normal(0, 1, (rows, anchors, extras))], axis=2)
    odd = random.random(values.shape) < 0.005
    values[odd] = random.choice([np.nan, np.inf, -np.inf, 6e4, 1e-7], odd.sum())
    return np.ascontiguousarray(values if format == "yolov5" else values.transpose(0, 2, 1), dtype)


with Gpu():
    stream, boxes = CudaStream(stages=0), 0
    for format, dtype, (rows, anchors, settings, extras) in itertools.product(["yolov8", "yolov5"], DTYPES, CASES):
        outputs = {"y": (output := crowd(format, rows, anchors, dtype, extras))}
        if settings.get("task") == "segment":
            outputs["prototypes"] = random.normal(0, 1, (rows, extras, 50, 50)).astype(dtype)
        interface = Interface((), tuple(TensorSpec(name, dtype, array.shape) for name, array in outputs.items()))
        detector = choose_detector(interface, DetectionSettings(format=format, **settings), Hints())
        on_gpu, buffer = GpuYolo(detector, getattr(detector, "boxes", detector), stream), Buffer()
        buffer.fill(output.tobytes(), stream)
        on_gpu.bind(buffer.address, dtype, MemoryLayout(dtype, output.shape))
        for thresholds in map(detector.thresholds, ASKED):
            on_gpu.stage(thresholds)
            on_gpu.enqueue()
            stream.wait()
            ours, theirs = on_gpu.read(outputs), detector.decode(outputs, thresholds)
            assert (ours.keypoints is None, ours.masks is None) == (extras != 6, extras != 4)
            for name in ("boxes", "scores", "classes", "rows", "keypoints", "mask_places"):
                np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), f"{format} {thresholds}")
            for masks in zip(ours.masks, theirs.masks, strict=True) if extras == 4 else ():
                np.testing.assert_allclose(*masks, rtol=2e-3, atol=1e-3)
            boxes += len(ours)
        on_gpu.close()
        buffer.close()
print(f"{boxes} boxes agree")
