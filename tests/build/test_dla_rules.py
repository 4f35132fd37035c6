import json

import numpy as np
import pytest

from edgeinfer.build.dla_rules import estimate
from edgeinfer.build.graph import read_nodes
from tests.support import models
from tests.support.backends import DOUBLE, on
from tests.support.daemon import edgeinfer

WEIGHTS = {
    "w3": np.zeros((8, 8, 3, 3), "f4"),
    "w33": np.zeros((8, 8, 33, 1), "f4"),
    "six": np.float32(6),
    "many": np.float32(200),
    "twice": np.float32([1, 1, 2, 2]),
    "partly": np.float32([1, 1, 1.5, 1.5]),
}


@pytest.mark.parametrize(
    ("layer", "rule"),
    [
        ("Conv<pads = [1, 1, 1, 1]>(x, w3)", None),
        ("Conv<strides = [9, 9]>(x, w3)", "the stride must be from 1 to 8"),
        ("Conv(x, w33)", "the kernel must be from 1 to 32"),
        ("Conv<pads = [3, 3, 3, 3]>(x, w3)", "the padding must be smaller"),
        ("ConvTranspose<pads = [1, 1, 1, 1]>(x, w3)", "no padding"),
        ("MaxPool<kernel_shape = [8, 8]>(x)", None),
        ("AveragePool<kernel_shape = [9, 9]>(x)", "the window"),
        ('Clip(x, "", six)', None),
        ('Clip(x, "", many)', "from 1 to 127"),
        ("Concat<axis = 1>(x, x)", None),
        ("Concat<axis = 2>(x, x)", "by their channels"),
        ('Resize(x, "", twice)', None),
        ('Resize(x, "", partly)', "whole factors"),
        ("MatMul(x, x)", "constant weights"),
        ("Softmax<axis = 0>(x)", "over the batch"),
        ("Transpose<perm = [1, 0, 2, 3]>(x)", "leave the batch alone"),
        ("GlobalAveragePool(x)", "a DLA has no GlobalAveragePool"),
    ],
)
def test_each_rule(tmp_path, layer, rule):
    model = models.model(f"(float[1, 8, 64, 64] x) => (float[?, ?, ?, ?] y) {{ y = {layer} }}", WEIGHTS)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (verdict,) = estimate(read_nodes(tmp_path / "m.onnx", {})).verdicts
    assert rule in verdict.objection.rule if rule else verdict.objection is None


def test_inspect_estimates_on_a_laptop(tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.convolutions(middle="HardSwish", batch="N").SerializeToString())
    arguments = ["inspect", tmp_path / "m.onnx", "--dla", "--state", tmp_path / "state"]
    dla = json.loads(edgeinfer(*arguments, "--json").stdout)["dla"]
    assert (dla["layers"], dla["on_dla"], dla["parts"], dla["fits"]) == (15, 13, 3, False)
    assert [each["name"] for each in dla["fallbacks"]] == ["hardswish_a4", "flatten_flat"]
    assert "to mend: write it with Add, Clip and Mul" in edgeinfer(*arguments).stdout
    assert not (tmp_path / "state").exists()


@on(DOUBLE)
def test_inspect_shows_the_placement_of_a_file_or_a_served_model(unstarted):
    daemon = unstarted.start(DOUBLE_DLA_CORES=1)
    daemon.serve("m", models.convolutions())
    by_file = edgeinfer("inspect", daemon.models / "m.onnx", "--state", daemon.state).stdout
    by_name = edgeinfer("inspect", "m", "--address", daemon.address).stdout
    for text in (by_file, by_name):
        assert "input  x: float32 [1, 3, 8, 8]" in text
        assert "dla  DLA           {ForeignNode[relu_a0...relu_a6]}" in text
    assert "conv_c0: Conv(a0) -> c0 [1, 3, 8, 8]" in by_file
    assert "2 choices by selector" in by_file
