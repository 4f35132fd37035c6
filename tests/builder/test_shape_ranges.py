import pytest

from edgeinfer.builder.shape_ranges import Ranges
from edgeinfer.errors import ModelError
from edgeinfer.settings.model import BuildSettings
from edgeinfer.tensors import Interface, TensorSpec
from edgeinfer.vision.hints import Hints


def profiles(inputs, **settings):
    """`inputs` gives each dimension as a size or a name."""
    specs = [TensorSpec(n, "f", tuple(-1 if isinstance(d, str) else d for d in dims)) for n, dims in inputs.items()]
    names = {name: [d if isinstance(d, str) else "" for d in dims] for name, dims in inputs.items()}
    found = Ranges(Interface(tuple(specs), ()), names, BuildSettings(**settings), Hints()).profiles()
    return [{name: (each.min, each.max) for name, each in profile.items()} for profile in found]


def test_fixed_shapes_need_no_profile():
    assert profiles({"x": [1, 4], "scalar": []}) == []


def test_batch_one_has_a_fixed_profile_of_its_own():
    assert profiles({"x": ["n", 4], "k": [2]}) == [{"x": ((1, 4), (1, 4))}, {"x": ((1, 4), (8, 4))}]
    assert profiles({"x": ["n", 4]}, max_batch_size=1) == [{"x": ((1, 4), (1, 4))}]


@pytest.mark.parametrize(
    ("side", "output", "settings", "usual", "largest"),
    [
        (256, (-1, 10), {}, 16, 32),
        (257, (-1, 10), {}, 4, 8),
        (64, (-1, 6, 84), {}, 4, 8),
        (64, (-1, 10), {"max_batch_size": 2}, 2, 2),
        (64, (-1, 10), {"shapes": {"x": {"min": [1, 3, 64, 64], "opt": [3, 3, 64, 64], "max": [9, 3, 64, 64]}}}, 3, 9),
    ],
)
def test_a_small_classifier_takes_a_crowd_and_batches_are_tuned_half_full(side, output, settings, usual, largest):
    interface = Interface((TensorSpec("x", "f", (-1, 3, side, side)),), (TensorSpec("y", "f", output),))
    wide = Ranges(interface, {"x": [""] * 4}, BuildSettings(**settings), Hints()).profiles()[-1]["x"]
    assert (wide.min[0], wide.opt[0], wide.max[0]) == (1, usual, largest)


def test_an_input_without_a_batch_keeps_its_usual_shape():
    specs = (TensorSpec("x", "f", (1, 3, -1, -1)), TensorSpec("boxes", "f", (-1, 4)))
    names, hints = {"x": [""] * 4, "boxes": [""] * 2}, Hints(height_width=(64, 64))
    wide = Ranges(Interface(specs, ()), names, BuildSettings(), hints).profiles()[-1]
    assert wide["x"].opt == (1, 3, 64, 64)


def test_the_batch_is_the_dimension_called_so():
    assert profiles({"state": [2, "batch_size", 8]})[1] == {"state": ((2, 1, 8), (2, 8, 8))}


def test_a_range_carries_over_to_dimensions_of_the_same_name():
    shapes = {"ids": {"min": [1, 4], "opt": [2, 16], "max": [2, 64]}}
    single, wide = profiles({"ids": ["b", "length"], "mask": ["b", "length"]}, shapes=shapes)
    assert (single["mask"], wide["mask"]) == (((1, 16), (1, 16)), ((1, 4), (2, 64)))


@pytest.mark.parametrize(("end_to_end", "side"), [(False, 32), (True, 128)])
def test_an_ultralytics_export_takes_pictures_as_small_as_it_can_run(end_to_end, side):
    spec, hints = TensorSpec("x", "f", (1, 3, -1, -1)), Hints(height_width=(480, 640), stride=32, end_to_end=end_to_end)
    limits = Ranges(Interface((spec,), ()), {"x": [""] * 4}, BuildSettings(), hints).of(spec)
    assert (limits.min, limits.opt, limits.max) == ((1, 3, side, side), (1, 3, 480, 640), (1, 3, 640, 640))


def test_a_range_must_keep_the_fixed_dimensions():
    with pytest.raises(ModelError, match=r"do not fit its shape \[\?, 4\]"):
        profiles({"x": ["n", 4]}, shapes={"x": {"max": [1, 5]}})


def test_the_advice_quotes_a_name_that_toml_would_split():
    with pytest.raises(ModelError, match=r'shapes\."input\.1" = \{ min = \[1, 32\]'):
        profiles({"input.1": ["n", "w"]})
