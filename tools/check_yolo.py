"""Compares a daemon's detections with Ultralytics' own, from four NV12 streams at once.

    python -m tools.check_yolo FOLDER ADDRESS    after tools/train_yolo.py; the daemon serves FOLDER/digits.onnx

To show where a difference arises, it also compares the model's raw output, and the boxes that each side makes from it.
A near tie can fail the check, so read the causes that it prints.
"""

import functools
import itertools
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.utils.ops import xywh2xyxy

from edgeinfer.client import Client, Image, Result
from tests.support.cameras import nv12_from_rgb

# Each stream's size, and the part of the 96x72 pictures that it shows.
STREAMS = [((96, 72), np.s_[:]), ((640, 480), np.s_[:]), ((1280, 720), np.s_[9:63]), ((480, 640), np.s_[:, 21:75])]
FEWEST_BOXES = 20
TIE = 0.01
CONFIDENCE, SCORE_MARGIN = 0.25, 0.03  # a box that is this near the threshold may come or go
SUPPRESSION = 0.7  # of two boxes that overlap by more, both sides keep the better


def frames(folder: Path, size: tuple[int, int], part: object) -> list[np.ndarray]:
    pictures = (cv2.imread(str(path))[part] for path in sorted(folder.glob("images/val/*.png")))
    return [nv12_from_rgb(cv2.resize(picture, size)) for picture in pictures]


def served(address: str, streams: list[list[np.ndarray]], detect: bool) -> list[Result]:
    """The boxes or the raw output. Asked for both at once, a GPU would leave the boxes to the CPU."""
    with Client(address) as client, ThreadPoolExecutor(len(streams)) as pool:
        stream = functools.partial(client.stream, "digits", detect=detect)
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


def is_decoded_alike(ours: list[np.ndarray], theirs: np.ndarray) -> bool:
    return len(ours) == len(theirs) and all(
        any(overlap(a, b) > 0.999 and np.allclose(a[4:], b[4:]) for a in ours) for b in theirs
    )


def column_of(box: np.ndarray, output: np.ndarray) -> int:
    return np.abs(output[0, 4 + int(box[5])] - box[4]).argmin()


def is_same_class(ours: np.ndarray, theirs: np.ndarray, output: np.ndarray) -> bool:
    """Or one that is nearly tied with it, by the scores that the model gave our box."""
    return ours[4] - output[0, 4 + int(theirs[5]), column_of(ours, output)] < TIE


def take_match(ours: list[np.ndarray], theirs: np.ndarray, output: np.ndarray) -> np.ndarray | None:
    """Removes it from `ours`. The very same class goes before a tied one."""
    alike = [n for n, box in enumerate(ours) if overlap(box, theirs) > 0.9 and is_same_class(box, theirs, output)]
    return ours.pop(min(alike, key=lambda n: ours[n][5] != theirs[5])) if alike else None


def why_lacking(box: np.ndarray, has: np.ndarray, lacks: np.ndarray) -> Iterator[str]:
    """What could have removed a box, from the raw outputs of the side that has it and the side that lacks it."""
    both, column = np.concatenate([has, lacks]), column_of(box, has)
    corners, scores, classes = xywh2xyxy(both[:, :4].swapaxes(1, 2)), both[:, 4:].max(1), both[:, 4:].argmax(1)
    if scores[1, column] <= CONFIDENCE:
        yield f"the other side scores it {scores[1, column]:.4f}"
    if classes[0, column] != classes[1, column]:
        yield f"the other side gives it class {classes[1, column]}"
    for rival in np.flatnonzero((classes[1] == classes[1, column]) & (scores[1] > scores[1, column])):
        here, there = (overlap(each[column], each[rival]) for each in corners)
        if there > SUPPRESSION:
            yield (
                f"the other side has a rival of score {scores[1, rival]:.4f} against {scores[1, column]:.4f}, "
                f"overlap {there:.4f}; here: {scores[0, rival]:.4f}, class {classes[0, rival]}, overlap {here:.4f}"
            )


def main(folder: Path, address: str) -> None:
    model, streams = YOLO(folder / "digits.onnx"), [frames(folder, *each) for each in STREAMS]
    results, outputs = served(address, streams, True), [each.output for each in served(address, streams, False)]
    matches, unmatched, raw_gaps, overlapping, misdecoded = [], [], [], 0, 0
    for number, (frame, result, output) in enumerate(zip(itertools.chain(*streams), results, outputs, strict=True)):
        reference, ours = Reference(model, frame), [np.array([*d.box, d.score, d.index]) for d in result.detections]
        raw_gaps.append(np.abs(output - reference.output)[0, 4:].max())
        misdecoded += not is_decoded_alike(ours, reference.boxes_from(output))
        overlapping += sum(overlap(a, b) > 0 for a, b in itertools.combinations(reference.boxes, 2))
        for box in reference.boxes:
            if (match := take_match(ours, box, output)) is not None:
                matches.append((overlap(match, box), abs(match[4] - box[4]), match[5] != box[5]))
            else:
                unmatched.append((number, "Ultralytics", box, why_lacking(box, reference.output, output)))
        unmatched += [(number, "the daemon", box, why_lacking(box, output, reference.output)) for box in ours]
    for number, side, box, causes in unmatched:
        print(f"frame {number}: only {side} has class {box[5]:.0f}, score {box[4]:.3f} at {box[:4].round(1)}")
        for cause in causes:
            print(f"    {cause}")
    if len(matches) < FEWEST_BOXES:
        sys.exit(f"only {len(matches)} boxes agree, and {len(unmatched)} do not")
    overlaps, gaps, tied = np.transpose(matches)
    print(f"{results[0].backend}, {results[0].precision}: {len(matches)} boxes agree; {overlapping} pairs overlap")
    print(f"least overlap with Ultralytics' box {overlaps.min():.3f}; scores differ by at most {gaps.max():.3f}")
    print(f"{tied.sum():.0f} have another class that is tied with Ultralytics' to within {TIE}")
    print(f"raw scores differ by at most {max(raw_gaps):.3f}")
    print(f"from the daemon's raw output, Ultralytics makes other boxes in {misdecoded} of {len(results)} frames")
    best_unmatched = max((box[4] for _, _, box, _ in unmatched), default=0)
    if misdecoded or max(*gaps, *raw_gaps) > SCORE_MARGIN or best_unmatched > CONFIDENCE + SCORE_MARGIN:
        sys.exit("the detections differ by more than the margins allow")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
