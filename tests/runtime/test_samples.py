from edgeinfer.runtime.samples import trial_extents
from edgeinfer.tensors import ShapeRange

BATCH = {"x": ShapeRange((1, 5), (2, 5), (4, 5))}


def shapes(ranges, every_batch):
    return [extents["x"] for extents in trial_extents(ranges, every_batch)]


def test_the_largest_comes_first_and_the_usual_last():
    assert shapes(BATCH, every_batch=False) == [(4, 5), (1, 5), (2, 5)]


def test_each_size_is_tried_only_if_one_small_dimension_varies():
    assert shapes(BATCH, every_batch=True) == [(4, 5), (3, 5), (2, 5), (1, 5), (2, 5)]
    assert shapes({"x": ShapeRange((1, 1), (1, 2), (4, 9))}, every_batch=True) == [(4, 9), (1, 1), (1, 2)]
    assert shapes({"x": ShapeRange((1,), (8,), (512,))}, every_batch=True) == [(512,), (1,), (8,)]
