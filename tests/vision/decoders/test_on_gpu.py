"""The kernels keep the boxes that the CPU keeps. Without a GPU, their source runs on the CPU, in real threads."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgeinfer.client import Detect, Image
from tests.support import scenes
from tests.support.backends import DOUBLE, GPU, OLDEST, on
from tests.support.daemon import ROOT, environment

RUN_DECODER = [sys.executable, "-m", "tests.support.run_decoder"]
ASKED = [True, Detect(classes=["car"], limit=5), Detect(confidence=0.88), Detect(iou=0), Detect(confidence=1)]


def agreed(command, variables=None):
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert re.search(r"\d{4} boxes agree", done.stdout), done.stderr
    return done.stdout


@on(DOUBLE, GPU)
def test_seeded_crowds_give_the_same_bits(backend):
    agreed(RUN_DECODER, environment(backend, DOUBLE_THREADS=5))


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "initcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(tool):
    assert re.search(r"SUMMARY: 0 (errors|hazards)", agreed(["compute-sanitizer", "--tool", tool, *RUN_DECODER]))


@on(OLDEST, DOUBLE, GPU)
def test_only_the_boxes_come_back_also_from_a_batch_of_different_questions(shared):
    model = scenes.detector(scenes.crowd(60), batch="N")
    status = shared.serve("m", model, "dynamic_batching = true\ncontexts = 1")  # only requests that wait are joined
    assert not [note for note in status.notes if "on the CPU" in note]

    def compare(number):
        image, asked = Image.rgb(scenes.picture(100 + number, 70) // (number % 3 + 1)), ASKED[number % len(ASKED)]
        ours = shared.client.infer("m", image, detect=asked)
        theirs = shared.client.infer("m", image, detect=asked, outputs=["output0"])
        assert (ours.timing.copy_out_ns, bool(theirs.timing.copy_out_ns)) == (0, True)
        assert [(each.label, each.row) for each in ours.detections] == [(each.label, 0) for each in theirs.detections]
        np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.1)
        return len(ours.boxes)

    with ThreadPoolExecutor(10) as pool:
        assert {0, 5} < set(pool.map(compare, range(100)))
    assert shared.runs("m") < shared.totals("m").succeeded
