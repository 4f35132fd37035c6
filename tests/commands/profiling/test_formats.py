"""The JSON and its schema, the trace, and the command's refusals."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from edgeinfer.cli import app
from edgeinfer.commands.profiling.layers import identify
from edgeinfer.commands.profiling.record import Profile, read_profile, schema
from edgeinfer.commands.profiling.summary import describe_overhead
from edgeinfer.commands.profiling.trace import trace
from edgeinfer.commands.seeded_inputs import make_up, parse_shapes
from edgeinfer.errors import UsageError
from edgeinfer.tensors import ShapeRange, TensorSpec
from tests.support import profiles

PROFILE = profiles.made_up([("first", "Conv", "dla", 2), ("second", "Relu", "gpu", 1)])


def test_the_published_schema_is_that_of_the_code():
    """docs/profiling.md has the command that writes it again."""
    assert json.loads(profiles.SCHEMA.read_text()) == schema()


@pytest.mark.parametrize("time", [{"raw": [1, 1, 1]}, {"unit": "ms"}, profiles.ms(["fast"]), profiles.ms([-1])])
def test_the_schema_refuses_a_layer_without_a_proper_measurement(time):
    document = PROFILE.model_dump(mode="json")
    profiles.validate(document)
    profiles.stages(document)["compute"]["layers"][0]["time"] = time
    with pytest.raises(pytest.importorskip("jsonschema").ValidationError):
        profiles.validate(document)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "has format 2, but this release reads up to 1"),
        ({"format": "one"}, "is not a profile"),
        ({"kind": "compile"}, "times builds"),
        ({"runs": 4}, "one value for each of the 4 runs"),
        ({"inference": {}}, r"is damaged \('inference.start': Field required"),
    ],
)
def test_a_saved_profile_is_checked_when_it_is_read(tmp_path, change, words):
    path = tmp_path / "saved.json"
    path.write_text(PROFILE.model_dump_json())
    assert read_profile(path) == PROFILE
    path.write_text(json.dumps(PROFILE.model_dump(mode="json") | change))
    with pytest.raises(UsageError, match=f"saved.json .*{words}"):
        read_profile(path)


def test_a_fused_layers_onnx_nodes_are_read_from_the_inspector():
    metadata = "[ONNX Layer: /a[0]/Conv]\x1f[ONNX Layer: /Relu]__gemm_from_conv1x1"
    fused, bare = identify([{"Name": "__myl_Fc_0", "LayerType": "kgen", "Metadata": metadata}, "only a name"])
    assert fused == ("__myl_Fc_0", "kgen", "gpu", ("/a[0]/Conv", "/Relu"))
    assert bare == ("only a name", "", "", ())


@pytest.mark.parametrize(("compute_ms", "words"), [(2.995, "adds a little"), (2.985, "short ones look too long")])
def test_layers_that_add_up_to_more_than_the_margin_come_with_a_warning(compute_ms, words):
    document = PROFILE.model_dump()
    profiles.stages(document)["compute"]["time"] = profiles.ms([compute_ms] * 3)
    said = describe_overhead(Profile.model_validate(document))
    assert said.startswith(f"The layers add up to 3.000 ms, and compute takes {compute_ms} ms.")
    assert words in said


def slices(profile, process):
    events = (event for event in trace(profile)["traceEvents"] if event["ph"] == "X" and event["pid"] == process)
    return [(event["name"], event["ts"] / 1e3, event["dur"] / 1e3, event["tid"] % 10) for event in events]


def test_the_trace_nests_stages_in_runs_and_layers_in_compute():
    assert slices(PROFILE, 1)[3:6] == [("inference", 100, 6, 0), ("copy_in", 100, 2, 0), ("compute", 102, 3, 0)]
    assert slices(PROFILE, 2)[3:6] == [("compute", 3, 3, 0), ("first", 3, 2, 0), ("second", 5, 1, 0)]


def test_requests_that_overlap_get_a_track_each():
    runs = [each for each in slices(profiles.made_up([], starts=(0, 1, 2, 7, 9)), 1) if each[0] == "inference"]
    assert [track for *_, track in runs] == [0, 1, 2, 0, 1]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").touch()
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text(PROFILE.model_dump_json())
    return lambda line: CliRunner().invoke(app, ["profile", *line.split()], catch_exceptions=False)


def test_two_saved_profiles_make_a_page_without_a_run(command, tmp_path):
    assert "P50 IN a.json" in command("b.json --compare a.json --output both.html").stdout
    page = (tmp_path / "both.html").read_text()
    assert page.index('"label": "a.json"') < page.index('"label": "b.json"')


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent.onnx", "there is no file absent.onnx"),
        ("m.onnx --address 127.0.0.1:1", "--address does not go with a model's file"),
        ("m.onnx --compile --shape 1x4", "--shape does not go with --compile"),
        ("a.json --runs 3", "--runs does not go with a saved profile"),
        ("m.onnx --shape 1x4 --input x.npy", "not both"),
        ("m.onnx --shape 1xfour", "'1xfour' is not a shape"),
        ("m.onnx --output .", "is a folder"),
        ("m.onnx --compare m.onnx", "m.onnx is not a profile"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(command, line, words):
    with pytest.raises(UsageError, match=words):
        command(line)


SPECS = [
    TensorSpec("a=b", "float16", (-1, 4), ShapeRange((1, 4), (2, 4), (8, 4))),
    TensorSpec("ids", "int64", (-1, -1)),
    TensorSpec("gain", "float32", ()),
]


def test_made_up_inputs_follow_the_seed_and_the_shapes():
    one, same, other = (make_up(SPECS, parse_shapes(["ids=1,5"]), np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert [array.shape for array in one.values()] == [(2, 4), (1, 5), ()]
    assert [array.dtype for array in one.values()] == [spec.dtype for spec in SPECS]
    assert np.array_equal(one["a=b"], same["a=b"])
    assert not np.array_equal(one["a=b"], other["a=b"])


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("2x4", "must name one of the inputs"),
        ("a=b=9x4", r"takes \[1, 4\] to \[8, 4\]; widen"),
        ("ids=3", r"takes \[\?, \?\]"),
        (f"ids={10**12}x{10**12}", "do not fit in memory"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused(shape, words):
    with pytest.raises(UsageError, match=words):
        make_up(SPECS, parse_shapes([shape]), np.random.default_rng(0))
