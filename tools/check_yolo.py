"""Compares a daemon's detections with Ultralytics' own, from four NV12 streams at once.

    python -m tools.check_yolo FOLDER ADDRESS    after tools/train_yolo.py; the daemon serves FOLDER/digits.onnx

Rounding can tip a box over the threshold of confidence or overlap, or change its class. So the whole result need only
nearly agree, and its two halves are held tightly: the model's raw output, and the boxes that are made from it.
"""

import functools
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics import YOLO

from edgeinfer.client import Client, Image, Result
from tests.support.cameras import nv12_from_rgb

# Each stream's size, and the part of the 96x72 pictures that it shows.
STREAMS = [((96, 72), np.s_[:]), ((640, 480), np.s_[:]), ((1280, 720), np.s_[9:63]), ((480, 640), np.s_[:, 21:75])]
FEWEST_BOXES, LEAST_SHARE = 20, 0.95
SCORE_MARGIN = 0.03


def frames(folder: Path, size: tuple[int, int], part: object) -> list[np.ndarray]:
    pictures = (cv2.imread(str(path))[part] for path in sorted(folder.glob("images/val/*.png")))
    return [nv12_from_rgb(cv2.resize(picture, size)) for picture in pictures]


def served(address: str, streams: list[list[np.ndarray]]) -> list[Result]:
    with Client(address) as client, ThreadPoolExecutor(len(streams)) as pool:
        stream = functools.partial(client.stream, "digits", detect=True, outputs="output0")
        return list(itertools.chain(*pool.map(lambda each: list(stream(map(Image.nv12, each))), streams)))


class Reference:
    """What Ultralytics makes of one frame. A box is left, top, right, bottom, score and class."""

    def __init__(self, model: YOLO, frame: np.ndarray) -> None:
        self._picture = cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV12)
        self.boxes = model(self._picture, imgsz=96, rect=False, device="cpu", verbose=False)[0].boxes.data.numpy()
        self._predictor = model.predictor
        self._input = self._predictor.preprocess([self._picture])
        self.output = self._predictor.inference(self._input).numpy()

    def boxes_from(self, output: np.ndarray) -> np.ndarray:
        return self._predictor.postprocess(torch.tensor(output), self._input, [self._picture])[0].boxes.data.numpy()


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = np.prod(np.maximum(np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:4] - a[:2]) + np.prod(b[2:4] - b[:2]) - shared)


def unmatched(boxes: np.ndarray, others: np.ndarray, least_overlap: float) -> list[np.ndarray]:
    return [a for a in boxes if not any(a[5] == b[5] and overlap(a, b) > least_overlap for b in others)]


def main(folder: Path, address: str) -> None:
    model, streams = YOLO(folder / "digits.onnx"), [frames(folder, *each) for each in STREAMS]
    results = served(address, streams)
    total = agreeing = extra = overlapping = misdecoded = score_gap = 0
    for number, (frame, result) in enumerate(zip(itertools.chain(*streams), results, strict=True)):
        reference = Reference(model, frame)
        ours, theirs = np.array([[*d.box, d.score, d.index] for d in result.detections]), reference.boxes
        only_ours, only_theirs = unmatched(ours, theirs, 0.9), unmatched(theirs, ours, 0.9)
        for side, boxes in (("the daemon", only_ours), ("Ultralytics", only_theirs)):
            for box in boxes:
                print(f"frame {number}: only {side} has class {box[5]:.0f}, score {box[4]:.3f} at {box[:4].round(1)}")
        total += len(theirs)
        agreeing += len(theirs) - len(only_theirs)
        extra += len(only_ours)
        overlapping += sum(overlap(a, b) > 0 for a, b in itertools.combinations(theirs, 2))
        score_gap = max(score_gap, np.abs(result.output - reference.output)[0, 4:].max())
        decoded = reference.boxes_from(result.output)
        misdecoded += len(ours) != len(decoded) or bool(unmatched(decoded, ours, 0.999))
    print(f"{results[0].backend}, {results[0].precision}: {agreeing} of Ultralytics' {total} boxes, and {extra} more")
    print(f"{overlapping} pairs overlap; raw scores differ by at most {score_gap:.3f}")
    print(f"from the daemon's raw output, Ultralytics makes other boxes in {misdecoded} of {len(results)} frames")
    if total < FEWEST_BOXES:
        sys.exit("the model finds too few boxes to tell; train it for longer")
    if misdecoded or score_gap > SCORE_MARGIN or agreeing < LEAST_SHARE * (total + extra):
        sys.exit("the detections differ by more than rounding explains")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
