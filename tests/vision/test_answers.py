"""Classes and detections. Suppression is checked against OpenCV's."""

import json

import cv2
import grpc
import numpy as np
import onnx
import pytest
from PIL import Image as Pillow

from edgeinfer.client import Detect, Image, InvalidRequestError
from edgeinfer.client.result import result_from_bytes
from edgeinfer.settings.model import DetectionSettings
from edgeinfer.tensors import Interface, TensorSpec
from edgeinfer.vision.decoders import base
from edgeinfer.vision.decoders.choice import choose_detector
from edgeinfer.vision.hints import read_hints
from edgeinfer.vision.labels import top_classes
from edgeinfer.wire import inference_pb2 as pb
from tests.support import models
from tests.support.backends import DOUBLE, GPU, OLDEST, on
from tests.support.daemon import edgeinfer

RANDOM = np.random.default_rng(0)
CENTRES, SIDES = RANDOM.uniform(0, 96, (400, 2)), RANDOM.uniform(20, 40, (400, 2))
SCORES = RANDOM.uniform(0, 1, (400, 2)) ** 3
# Each row is centre, width and height, then a cat's and a dog's score.
SCENE = np.array(
    [[48, 32, 20, 10, 0.9, 0.1], [49, 32, 20, 10, 0.8, 0], [49, 32, 20, 10, 0, 0.5], [90, 8, 20, 8, 0.3, 0]]
)


def detect(output, metadata=models.YOLO_METADATA, asked=(), **settings):
    hints, spec = read_hints(metadata), TensorSpec("y", "float32", output.shape)
    detector = choose_detector(Interface((), (spec,)), DetectionSettings(**settings), hints)
    return detector({"y": output.astype("f4")}, detector.thresholds(base.Detect(*asked)))


def constant_detector(metadata=models.YOLO_METADATA):
    return models.constant({"output0": SCENE.T[None].astype("f4")}, metadata)


@pytest.mark.parametrize("across_classes", [False, True])
@pytest.mark.parametrize("kind", ["yolov8", "segment", "yolov5"])
def test_the_boxes_that_survive_are_opencvs(kind, across_classes):
    boxes, classes = np.hstack([CENTRES - SIDES / 2, SIDES]), SCORES.argmax(axis=1)
    kept = cv2.dnn.NMSBoxesBatched(boxes, SCORES.max(axis=1), classes * (not across_classes), 0.3, 0.4)
    if kind == "yolov5":
        objectness = SCORES.max(axis=1, keepdims=True) ** 0.5
        output, metadata = np.hstack([CENTRES, SIDES, objectness, SCORES / objectness]), {"names": "['cat', 'dog']"}
    else:
        masks = np.full((400, 32 * (kind == "segment")), 5)
        output = np.hstack([CENTRES, SIDES, SCORES, masks]).T
        metadata = models.YOLO_METADATA | ({"task": "segment"} if kind == "segment" else {})
    found = detect(output[None], metadata, (0.3, 0.4), across_classes=across_classes)
    assert 10 < len(kept) < 150
    assert found.classes.tolist() == classes[kept].tolist()
    corners = np.hstack([CENTRES - SIDES / 2, CENTRES + SIDES / 2])[kept]
    np.testing.assert_allclose(found.boxes, corners, atol=1e-4)


@pytest.mark.parametrize("says", [{"end2end": "True"}, {"args": "{'nms': True}"}, {}])
def test_end_to_end_rows_are_only_filtered_and_nonsense_is_left_out(says):
    rows = [[1, 2, 3, 4, 0.5, 1], [1, 2, 3, 4, 0.75, 1], [0] * 6, [np.nan, 0, 1, 1, 0.9, 0], [0, 0, 1, 1, 0.9, -1]]
    found = detect(np.array([rows, rows[::-1]]), models.YOLO_METADATA | says, limit=1)
    assert np.c_[found.rows, found.classes, found.scores, found.boxes].tolist() == [
        [row, 1, 0.75, 1, 2, 3, 4] for row in (0, 1)
    ]


def test_a_nan_leaves_the_other_rows_as_they_were():
    scores = np.zeros((2, 40), "f4")
    before = top_classes(scores, 3, ())[:3]
    scores[1, 0] = np.nan
    assert top_classes(scores, 3, ())[:3] == before


def test_classes_come_best_first_in_each_row_with_nan_last():
    scores = np.array([[1, np.nan, 3, 3], [-np.inf, 0, -1, 2]], "f2")
    assert [each[:2] for each in top_classes(scores, 9, "abcd")[:4]] == [(2, "c"), (3, "d"), (0, "a"), (1, "b")]
    assert top_classes(scores, 1, "ab")[1] == (3, None, 2, 1, None)


@on("cpu", OLDEST, DOUBLE, GPU)
def test_an_ultralytics_export_needs_no_settings_and_boxes_are_in_the_cameras_pixels(shared):
    shared.serve("yolo", constant_detector())
    assert shared.client.metadata("yolo").detects
    # 192x96 is halved, and gets 8 grey rows above it.
    image = Image.nv12(np.zeros((300, 400), "u1")).region(100, 50, 192, 96)
    result = shared.client.infer("yolo", image, detect=True)
    assert [(each.label, each.box) for each in result.detections] == [
        ("cat", (176, 88, 216, 108)),
        ("dog", (178, 88, 218, 108)),
        ("cat", (260, 50, 292, 58)),
    ]
    assert (result.outputs, result.timing.postprocess_ns > 0) == ({}, True)
    picky = shared.client.infer("yolo", image, detect=Detect(confidence=0.6, iou=1), outputs="output0")
    assert ([each.index for each in picky.detections], picky.output.shape) == ([0, 0], (1, 6, 4))
    with pytest.raises(InvalidRequestError, match="from 0 to 1"):
        shared.client.infer("yolo", image, detect=Detect(iou=float("nan")))


def test_boxes_come_as_arrays_or_as_a_list_and_classes_are_chosen_before_the_limit(shared):
    shared.serve("arrays", constant_detector())
    image = Image.gray(np.zeros((64, 96), "u1"))
    result = shared.client.infer("arrays", image, detect=True)
    assert result.boxes.tolist() == [[38, 27, 58, 37], [39, 27, 59, 37], [80, 4, 96, 12]]
    assert (result.class_indices.tolist(), result.scores.tolist()) == ([0, 1, 0], pytest.approx([0.9, 0.5, 0.3]))
    assert {(each.keypoints, each.mask, each.angle, each.track) for each in result.detections} == {(None,) * 4}
    assert shared.client.infer("arrays", image, detect=Detect(confidence=1)).boxes.shape == (0, 4)

    picture = {"format": "IMAGE_FORMAT_GRAY", "width": 96, "height": 64, "data": bytes(96 * 64)}
    request = pb.InferRequest(model="arrays", inputs=[{"image": picture}], detect={})
    with grpc.insecure_channel(shared.address) as channel:
        data = channel.unary_unary("/edgeinfer.v1.Inference/Infer")(request.SerializeToString())
    assert [(each.label, each.left) for each in pb.InferReply.FromString(data).detections] == [
        ("cat", 38), ("dog", 39), ("cat", 80)
    ]  # fmt: skip
    assert result_from_bytes(data).detections == result.detections

    for classes in (["dog"], [1], "dog", np.array([1])):
        (found,) = shared.client.infer("arrays", image, detect=Detect(classes=classes, limit=1)).detections
        assert found == result.detections[1]
    for unknown, words in [("Dog", "no class 'Dog'; its labels are 'cat', 'dog'"), (2, "no class 2"), (-1, "0 to 1")]:
        with pytest.raises(InvalidRequestError, match=words):
            shared.client.infer("arrays", image, detect=Detect(classes=["cat", unknown]))


@pytest.mark.parametrize("encoded", [False, True])
def test_a_crop_is_the_whole_pixels_that_a_box_touches_inside_the_picture(shared, encoded):
    shared.serve("crop", models.identity("1, 1, h, w"), "image.scale = 1")
    pixels = np.arange(48, dtype="u1").reshape(6, 8)
    image = Image.encoded(cv2.imencode(".png", pixels)[1]) if encoded else Image.gray(pixels)
    for box, part in [((1.9, 2, 4.1, 5), pixels[2:5, 1:5]), (np.float32([-3, 4.5, np.inf, 7]), pixels[4:])]:
        assert shared.client.infer("crop", image.crop(box)).output[0, 0].tolist() == part.tolist()
    with pytest.raises(InvalidRequestError, match="empty or leaves its 8x6"):
        shared.client.infer("crop", image.crop((9, 0, 12, 3)))


def test_the_top_classes_have_labels_and_what_a_model_cannot_give_is_refused(shared):
    shared.drop("names.txt", "a\nb\nc\nd\x1b")
    shared.serve("scores", models.add(1), 'labels = "names.txt"')
    (result,) = shared.client.stream("scores", [models.X], top=2)
    assert [(each.index, each.label, each.score) for each in result.classes] == [(3, r"d\x1b", 5), (2, "c", 4)]
    shared.serve("picture", models.identity("1, 3, 2, 2"))
    for option, words in [
        ({"detect": True}, "no detections"),
        ({"top": 1}, "no output holds"),
        ({"top": 0}, "1 or more"),
    ]:
        with pytest.raises(InvalidRequestError, match=words):
            shared.client.infer("picture", np.zeros((1, 3, 2, 2), "f4"), **option)
    shared.drop("scores.toml", '[detections]\nformat = "yolov5"')
    shared.refused("scores", "[detections] does not suit", "[batch, boxes, 5 + classes]")


def test_infer_prints_and_draws_the_boxes(shared, tmp_path):
    shared.serve("drawn", constant_detector())
    Pillow.new("RGB", (960, 640)).save(tmp_path / "in.png")
    command = ["infer", "drawn", tmp_path / "in.png", "--address", shared.address]
    assert "cat  0.9000  (380, 270) to (580, 370)" in edgeinfer(*command, "--draw", tmp_path / "out.png").stdout
    drawn = np.asarray(Pillow.open(tmp_path / "out.png")).any(axis=2)
    assert (drawn[320, 380], drawn[320, 480], drawn[370, 480]) == (True, False, True)
    (record,) = json.loads(edgeinfer(*command, "--json", "--confidence", 0.6).stdout)["results"]
    assert [(each["label"], each["box"]) for each in record["detections"]] == [("cat", [380, 270, 580, 370])]


def test_a_detector_that_has_only_names_is_letterboxed_too(shared):
    shared.serve("named", constant_detector({"stride": "32", "names": "{0: 'cat', 1: 'dog'}"}))
    best = shared.client.infer("named", Image.gray(np.zeros((96, 192), "u1")), detect=True).detections[0]
    assert best.box == (76, 38, 116, 58)


@pytest.mark.parametrize("toml", ['labels = "names.txt"\n[image]', 'detections.format = "yolov8"'])
def test_a_detectors_samples_are_letterboxed_as_its_frames_are(tmp_path, toml):
    onnx.save(constant_detector({}), tmp_path / "m.onnx")
    (tmp_path / "m.toml").write_text(toml)
    (tmp_path / "names.txt").write_text("cat\ndog")
    Pillow.new("RGB", (192, 96)).save(tmp_path / "black.png")
    assert edgeinfer("verify", tmp_path / "m.onnx", "--record", "--input", tmp_path / "black.png").returncode == 0
    seen = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "m.golden/test_data_set_0/input_0.pb"))
    assert (seen[0, 0, :, 0] * 255).round().tolist() == [114] * 8 + [0] * 48 + [114] * 8
