"""Times Ultralytics' own predictor on the job of benchmarks.detectors: YOLOv8n, 1080p NV12 and planted objects.

    python tools/time_ultralytics.py

Ultralytics is an outside tool, so install it first. This runs its PyTorch model, in FP16 if there is a GPU.
"""

import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics import YOLO

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.scenes import yolo_output

RUNS = 300 if torch.cuda.is_available() else 5
FRAME = np.random.default_rng(0).integers(16, 236, (1620, 1920), np.uint8)


def milliseconds(objects: int) -> float:
    model, times = YOLO("yolov8n.yaml"), []
    scene = torch.from_numpy(yolo_output(objects)).to("cuda" if torch.cuda.is_available() else "cpu")
    model.model.model[-1].register_forward_hook(lambda _, inputs, outputs: (outputs[0] * 1e-3 + scene, *outputs[1:]))
    for _ in range(RUNS):
        start = time.perf_counter()
        picture = cv2.cvtColor(FRAME, cv2.COLOR_YUV2BGR_NV12)
        (result,) = model.predict(picture, rect=False, quantize=16 if scene.is_cuda else None, verbose=False)
        assert len(result.boxes.xyxy.cpu().numpy()) == objects
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


if __name__ == "__main__":
    for count in (20, 100):
        print(f"{count} objects: {milliseconds(count):.2f} ms")
