"""Crops that cannot share a batch."""

from edgeinfer.client import Image
from tests.support import models, scenes


def test_each_box_gets_its_own_answer_from_a_fixed_batch_whose_size_follows_the_picture(daemon):
    graph = "(float[4, 3, H, W] x) => (float[4, 3] y) { y = ReduceMean<axes = [2, 3], keepdims = 0>(x) }"
    daemon.serve("kind", models.model(graph), '[image]\nresize = "short-side"\nshort_side = 32\nlong_side = 64')
    daemon.serve("street", scenes.detector(scenes.crowd(9)))
    daemon.drop("shop.pipeline.toml", 'detect = "street"\n[stages.kind]\nmodel = "kind"\ntop = 1')
    daemon.live("shop")
    image = Image.rgb(scenes.picture(202, 202))
    found = daemon.client.infer("shop", image).detections
    assert len(found) == 9
    for each in found:
        assert each.stages["kind"].classes == daemon.client.infer("kind", image.crop(each.box), top=1).classes
