"""A real network of real size. Needs torchvision."""

import functools
import io
import warnings

import numpy as np
import onnxruntime


@functools.cache
def resnet50(seed=0, half=True, dynamic_batch=True):
    """ONNX bytes. The weights are random, with batch norm fitted to noise so that values stay moderate."""
    import torch
    import torchvision

    torch.manual_seed(seed)
    network = torchvision.models.resnet50()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
        if isinstance(layer, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(layer.bn3.weight, 0.2)  # as in trained networks, or rounding errors explode
    with torch.no_grad():
        network.train()(torch.from_numpy(pictures(16, np.float32)))
    dtype = torch.float16 if half else torch.float32
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval().to(dtype),
            (torch.zeros(1, 3, 224, 224, dtype=dtype),),
            file,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}} if dynamic_batch else None,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def pictures(count, dtype=np.float16):
    """Noise with a contrast and a tint of its own in each picture, so that their outputs differ clearly."""
    random = np.random.default_rng(1)
    noise = random.normal(size=(count, 3, 224, 224))
    return (noise * random.uniform(0.3, 1.5, (count, 1, 1, 1)) + random.normal(size=(count, 3, 1, 1))).astype(dtype)


def reference(model, batch):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": batch})[0]


def distance(actual, expected):
    """Relative, in the Euclidean norm."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
