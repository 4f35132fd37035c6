"""Publishers' files and metadata, from their text to the pixels that a model gets."""

import json

import numpy as np
import pytest
from PIL import Image

from edgeinfer.builder.shape_ranges import Ranges
from edgeinfer.errors import ModelError
from edgeinfer.settings.model import BuildSettings, ImageSettings
from edgeinfer.tensors import Interface, ShapeRange, TensorSpec
from edgeinfer.vision.hints import read_hints
from edgeinfer.vision.hints.files import read_publishers_files
from edgeinfer.vision.image_settings import UnknownPixelsError
from edgeinfer.vision.preprocess import Preprocessor
from tests.support.disk import write

PHOTO = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype="u1")).resize((91, 60))
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
OPEN = (-1, -1, -1, -1)
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 28, "image_mean": MEAN, "image_std": STD}
DETR = {"image_processor_type": "DetrImageProcessorFast", "size": 40, "max_size": 50}


def timm(**changes):
    pictures = {"input_size": [3, 28, 28], "mean": MEAN, "std": STD, "crop_pct": 0.875, "interpolation": "bicubic"}
    return {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": pictures | changes}


@pytest.fixture
def read(tmp_path):
    def read(processor=None, config=None):
        files = {"config.json": config, "preprocessor_config.json": processor}
        write(tmp_path, {name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()})
        return read_publishers_files(tmp_path, *(each and name for name, each in files.items()))

    return read


def prepare(hints, shape=OPEN, dtype="float32", own=None):
    return Preprocessor(TensorSpec("x", dtype, shape), own, hints, None)(PHOTO)[0].transpose(1, 2, 0)


def assert_gives(actual, size, resample, box=None, mean=MEAN, std=STD):
    pixels = np.asarray(PHOTO.resize(size, resample).crop(box))
    np.testing.assert_allclose((actual * std + mean) * 255, pixels, atol=1.01)


def test_transformers_crops_one_pixel_further_left_than_timm(read):
    assert_gives(prepare(read(CONVNEXT | {"crop_pct": 0.85})), (48, 32), BICUBIC, (10, 2, 38, 30))
    assert_gives(prepare(read(CONVNEXT | {"crop_pct": 0.8})), (53, 35), BICUBIC, (12, 3, 40, 31))
    assert_gives(prepare(read(config=timm(crop_pct=0.8))), (53, 35), BICUBIC, (12, 4, 40, 32))


def test_squashing_resizes_both_sides_before_it_crops(read):
    assert_gives(prepare(read(config=timm(crop_mode="squash"))), (32, 32), BICUBIC, (2, 2, 30, 30))


def test_a_crop_size_leads_back_to_the_size_whatever_the_rounding(read):
    for size in range(29, 58):
        hints = read({"image_processor_type": "CLIPImageProcessor", "size": size, "crop_size": 28})
        assert int(28 / hints.image["crop_fraction"]) == size


def test_an_early_file_is_understood_by_the_models_type(read):
    hints = read({"size": 16, "resample": None}, {"model_type": "vit"})
    assert_gives(prepare(hints), (16, 16), BILINEAR, mean=0.5, std=0.5)
    assert_gives(prepare(hints, (1, 3, 20, 24)), (24, 20), BILINEAR, mean=0.5, std=0.5)


def test_rt_detr_lists_a_mean_but_does_not_use_it(read):
    hints = read({"image_processor_type": "RTDetrImageProcessor", "size": [16, 24], "image_mean": MEAN})
    assert_gives(prepare(hints), (24, 16), BILINEAR, mean=0, std=1)


def test_detrs_pictures_keep_their_proportions(read):
    assert_gives(prepare(read(DETR)), (49, 33), BILINEAR)  # transformers too cuts 49.99... down
    assert_gives(prepare(read(DETR | {"max_size": 99})), (60, 40), BILINEAR)
    assert_gives(prepare(read(DETR), own=ImageSettings(width=32, height=32)), (32, 32), BILINEAR)


def test_the_users_settings_beat_the_publishers_one_by_one(read):
    assert_gives(prepare(read(CONVNEXT), own=ImageSettings(resize="stretch", mean=0)), (28, 28), BICUBIC, mean=0)


def test_rf_detrs_metadata_gives_scaling_and_sparse_labels():
    said = {"task": "detect", "means": MEAN, "stds": STD, "class_id_to_name": {"1": "cat", "3": "owl"}}
    hints = read_hints({"rfdetr_inference": json.dumps(said)})
    assert (hints.format, hints.labels) == ("rf-detr", ("0", "cat", "2", "owl"))
    assert_gives(prepare(hints, (1, 3, 60, 91)), (91, 60), BILINEAR)


def test_config_json_gives_the_labels_and_the_task(read):
    hints = read(
        config={"model_type": "detr", "architectures": ["DetrForObjectDetection"], "id2label": {1: "b", 0: "a"}}
    )
    assert (hints.labels, hints.task, hints.format, hints.image) == (("a", "b"), "detect", "detr", None)
    hints = read(config=timm() | {"label_names": ["a", "b"]})
    assert (hints.labels, hints.scores, hints.sources["labels"]) == (("a", "b"), "logits", "config.json")
    assert not read(config={"threshold": 3, "id2label": 4}).sources


@pytest.mark.parametrize(
    ("files", "tensor", "words"),
    [
        ({"processor": {"image_processor_type": "DPTImageProcessor"}}, {}, "the processor 'DPTImageProcessor'"),
        ({"processor": {"size": 8}}, {}, "a processor that neither it nor a config.json names"),
        ({"processor": CONVNEXT | {"resample": 1}}, {}, "filter number 1.*`crop_fraction = 0.875`"),
        ({"processor": DETR | {"pad_size": {"height": 64, "width": 64}}}, {}, "pad_size"),
        ({"processor": DETR | {"size": {"max_height": 64, "max_width": 64}}}, {}, "a size without"),
        ({"processor": DETR}, {"shape": (1, 3, 40, 50)}, "this input's is fixed"),
        ({"processor": CONVNEXT}, {"dtype": "uint8"}, "scaled pixels, but this input is uint8"),
        ({"config": timm(crop_mode="border")}, {}, "crop_mode 'border'"),
    ],
)
def test_what_cannot_be_reproduced_is_named_until_the_user_accepts_a_near_match(read, files, tensor, words):
    with pytest.raises(UnknownPixelsError, match=f"config.json asks for .*{words}"):
        prepare(read(**files), **tensor)
    assert prepare(read(**files), **tensor, own=ImageSettings()).shape[2] == 3


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"processor": '{"size": 2'}, "preprocessor_config.json: it is not valid JSON"),
        ({"processor": CONVNEXT | {"image_std": [0, 1, 1]}}, "preprocessor_config.json: 'image_std' is '0'"),
        ({"config": {"model_type": "vit", "id2label": {"a": "cat"}}}, "config.json: each label's number"),
        ({"config": timm(input_size=None)}, "config.json: 'input_size' is missing"),
    ],
)
def test_a_broken_file_is_named(read, files, words):
    with pytest.raises(ModelError, match=f"^{words}"):
        read(**files)


def test_the_publishers_sizes_give_tensorrt_its_ranges(read):
    def ranges(hints, *specs):
        names = {spec.name: [""] * len(spec.shape) for spec in specs}
        return [spec.range for spec in Ranges(Interface(specs, ()), names, BuildSettings(), hints).applied()]

    picture, mask = TensorSpec("pixel_values", "float32", OPEN), TensorSpec("pixel_mask", "int64", OPEN[1:])
    assert ranges(read(CONVNEXT), picture) == [ShapeRange((1, 3, 28, 28), (1, 3, 28, 28), (8, 3, 28, 28))]
    assert ranges(read({"image_processor_type": "DetrImageProcessor"}), picture, mask) == [
        ShapeRange((1, 3, 128, 128), (1, 3, 800, 1333), (8, 3, 1333, 1333)),
        ShapeRange((1, 128, 128), (1, 800, 1333), (8, 1333, 1333)),
    ]
