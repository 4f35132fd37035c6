"""What `edgeinfer inspect` finds out about a model, in the form that --json prints."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from edgeinfer.artifacts.manifest import Manifest
from edgeinfer.artifacts.model_formats import is_plan, unwrap_plan
from edgeinfer.builder.onnx.file import read_onnx
from edgeinfer.builder.onnx.graph import Node, read_nodes
from edgeinfer.builder.shape_ranges import Ranges
from edgeinfer.builder.tensorrt import dla_rules
from edgeinfer.client import Client
from edgeinfer.commands.locks import read_lock_file, summarize_entry
from edgeinfer.commands.offline_build import read_drop
from edgeinfer.errors import ModelError, UsageError
from edgeinfer.models.config import ModelConfig
from edgeinfer.models.discovery.drop import Drop
from edgeinfer.models.store.folder import ModelStore
from edgeinfer.models.usage import explain
from edgeinfer.settings.daemon import DaemonSettings
from edgeinfer.tensors import Interface
from edgeinfer.vision.hints import Hints

Details = dict[str, Any]


def of_file(path: Path, settings: DaemonSettings, dla: bool) -> Details:
    name, drop = read_drop(path, settings.models)
    model_store = ModelStore(settings.state, name)
    manifests = [each for each in model_store.manifests() if each.recipe.model == drop.files[drop.model]]
    config = _read_config(drop)
    if not is_plan(path):
        try:
            found = _of_onnx(path, config, dla)
        except ModelError as error:
            raise ModelError(f"{drop.model}: {error}") from None
    elif dla:
        raise UsageError("--dla needs an ONNX file; a plan's devices are already chosen")
    else:
        interface = manifests[0].interface if manifests else Interface((), ())
        hints = config.data.hints(unwrap_plan(path.read_bytes())[1], interface)
        found = {"precision": hints.precision or "unknown", **_usage(config, hints, interface), "layers": []}
    lock_file = drop.origins[drop.lock] if drop.lock else model_store.lock_file
    entries = read_lock_file(lock_file).entries if lock_file.exists() else None
    lock = None if entries is None else {"file": str(lock_file), "entries": list(map(summarize_entry, entries))}
    return {"name": name, **found, "engines": list(map(_stored_engine, manifests)), "lock": lock}


def of_served_model(name: str, address: str) -> Details:
    with Client(address) as client:
        metadata = dataclasses.asdict(client.metadata(name))
        status = client.status()
    instances = next(model.instances for model in status.models if model.name == name)
    placements = metadata["placements"] or [{"layers": []}] * len(instances)
    engines = [
        {"platform": status.platform, **dataclasses.asdict(instance), "layers": placement["layers"]}
        for instance, placement in zip(instances, placements, strict=False)
    ]
    shown = {key: metadata[key] for key in ("name", "version", "precision", "inputs", "outputs", "settings")}
    return shown | {"layers": [], "engines": engines, "lock": None}


def _read_config(drop: Drop) -> ModelConfig:
    """Through links, since a drop's files may lie in several places."""
    with tempfile.TemporaryDirectory() as folder:
        for name, origin in drop.origins.items():
            (link := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(origin)
        return ModelConfig(drop, Path(folder))


def _usage(config: ModelConfig, hints: Hints, interface: Interface) -> Details:
    return {**dataclasses.asdict(interface), "settings": [each._asdict() for each in explain(config, hints, interface)]}


def _of_onnx(path: Path, config: ModelConfig, dla: bool) -> Details:
    model = read_onnx(path)
    hints = config.data.hints(model.metadata, model.interface)
    inputs = Ranges(model.interface, model.axis_names, config.settings, hints).applied()
    nodes = read_nodes(path, {spec.name: spec.range.opt for spec in inputs if spec.range})
    found = {
        "precision": model.precision,
        **_usage(config, hints, Interface(inputs, model.interface.outputs)),
        "layers": [_layer(node) for node in nodes if node.on_data],
    }
    if not dla:
        return found
    estimate = dla_rules.estimate(nodes)
    dynamic = any(spec.range and spec.range.min != spec.range.max for spec in inputs)
    fallbacks = [
        {"name": each.node.name, "operator": each.node.operator, **each.objection._asdict()}
        for each in estimate.layers
        if each.objection
    ]
    counts = {name: getattr(estimate, name) for name in ("on_dla", "parts", "hand_overs", "fits")}
    return found | {"dla": {"layers": len(estimate.layers), **counts, "dynamic": dynamic, "fallbacks": fallbacks}}


def _layer(node: Node) -> Details:
    inputs = [each.name for each in node.inputs if not each.constant]
    outputs = [{"name": each.name, "shape": each.shape} for each in node.outputs if each.name]
    return {"name": node.name, "operator": node.operator, "inputs": inputs, "outputs": outputs}


def _stored_engine(manifest: Manifest) -> Details:
    return {
        "platform": str(manifest.recipe.platform),
        "device": manifest.device,
        **manifest.model_dump(include={"precision", "latency_ms"}),
        **manifest.replay.model_dump(include={"algorithms", "verified"}),
        "hand_overs": manifest.placement.hand_overs,
        **manifest.placement.model_dump(),
    }
