"""How much sooner ResNet-50's engine is ready from a lock than without one, each in an empty state folder.

python -m benchmarks.replay        needs a GPU, TensorRT, pycuda and torchvision
"""

import random
import shutil
import statistics
import tempfile
from pathlib import Path

from tests.support import resnet
from tests.support.board import Board

ROUNDS = 3


def main() -> None:
    model = resnet.resnet50(dynamic_batch=False)
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as name:
        first = Board(Path(name, "first"), "gpu").build(model)
        for number, locked in enumerate(random.sample([False, True] * ROUNDS, 2 * ROUNDS)):
            board = Board(Path(name, str(number)), "gpu")
            if locked:
                shutil.copy(first["lock"], board.lock)
            built = board.build(model)
            assert built["algorithms"] == ("replayed" if locked else "recorded")
            seconds[locked].append(built["context_seconds"])
    control, replay = map(statistics.median, seconds.values())
    print(first["platform"])
    print(f"to create the context: {control:.2f} s without a lock, {replay:.2f} s with one")
    print(f"{control / replay:.1f}x sooner")


if __name__ == "__main__":
    main()
