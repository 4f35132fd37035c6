"""An ONNX file as a TensorRT network, and the builder's settings for it."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from edgeinfer.artifacts.job import Job, Report
from edgeinfer.builder.onnx.file import OnnxFile
from edgeinfer.builder.patterns import matching
from edgeinfer.builder.shape_ranges import Profile, Ranges
from edgeinfer.builder.tensorrt import dla
from edgeinfer.builder.tensorrt.progress import progress_monitor
from edgeinfer.errors import ModelError, quote
from edgeinfer.runtime.tensorrt.edition import Edition
from edgeinfer.runtime.tensorrt.library import Library
from edgeinfer.settings.model import ALL_TENSORS
from edgeinfer.tensors import DYNAMIC, Shape, ShapeRange

_NO_SUCH_TYPE = {"string", "int16", "uint16", "uint32", "uint64"}
# An error for the shape that a profile is tuned for. For its others only a warning, and real requests then fail.
_SHAPES_DO_NOT_FIT = ("violate shape constraints", "not self-consistent")
_DLA_PART = "[DlaLayer] "
_FP32_FORMATS = {"linear", "chw32", "hwc"}


class Network:
    """`path` is the model's file, or a copy in another precision. Add to `flags` before building."""

    def __init__(
        self, library: Library, job: Job, model: OnnxFile, path: Path, strong_types: bool, report: Report
    ) -> None:
        self.library, self.path, self._recipe, self._report = library, path, job.recipe, report
        self._dla_core, self._strong_types = job.dla_core, strong_types
        self.flags: list[Any] = []
        self.dla_parts: list[str] = []  # as the last build's log named them
        self.workspace_mb = job.recipe.settings.workspace_mb
        _check_interface(model)
        trt = library.trt
        self._builder = trt.Builder(library.logger)
        self._network = self._builder.create_network(library.edition.network_flags(trt, strong_types))
        self._parser = trt.OnnxParser(self._network, library.logger)  # holds the weights
        if not self._parser.parse_from_file(str(path)):
            cause = _parser_errors(self._parser, library.edition, path)
            raise ModelError(f"TensorRT {library.version} cannot read it: {cause}")

        self.inputs = list(map(self._network.get_input, range(self._network.num_inputs)))
        self.outputs = list(map(self._network.get_output, range(self._network.num_outputs)))
        self.layers = list(map(self._network.get_layer, range(self._network.num_layers)))
        self._shape_tensors = {tensor.name for tensor in self.inputs if tensor.is_shape_tensor}
        interface, settings = model.interface, job.recipe.settings
        hints = job.data.hints(model.metadata, interface)
        self._ranges = functools.partial(Ranges, interface, model.axis_names, settings, hints, self._shape_tensors)
        self.profiles = self._ranges().profiles()
        if job.recipe.device == "dla":
            self._fix_shapes(dla.fixed_profiles(self.profiles, job.recipe.target))

    def set_io_formats(self) -> None:
        """Call this after calibrating, which feeds plain tensors."""
        trt, tensors = self.library.trt, {tensor.name: tensor for tensor in self.inputs + self.outputs}
        # The names that are most specific come last.
        for pattern, name in sorted(self._recipe.settings.io_formats.items(), key=lambda item: item[0] != ALL_TENSORS):
            for tensor in map(tensors.__getitem__, matching("io_formats", [pattern], tensors)):
                if pattern == ALL_TENSORS and len(tensor.shape) < 3:  # it has no channels to arrange
                    continue
                tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, name.upper()))
                if name not in _FP32_FORMATS and tensor.dtype.name == "FLOAT" and not self._strong_types:
                    tensor.dtype = trt.DataType.HALF

    def choose_profiles(self, only_one: bool, for_batches: bool = True) -> bool:
        """Gives whether they are now other than without `for_batches`. Only then need a lock record it."""
        if self._recipe.device == "dla":
            return False
        self.profiles = self._ranges(for_batches).profiles(only_one)
        return self.profiles != self._ranges(False).profiles(only_one)

    def new_config(self, on_dla: bool = True) -> Any:
        trt, settings = self.library.trt, self._recipe.settings
        config = self._builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # or the placement cannot be read back
        for flag in self.flags + [trt.BuilderFlag.SPARSE_WEIGHTS] * settings.sparse_weights:
            config.set_flag(flag)
        if not settings.tf32:
            config.clear_flag(trt.BuilderFlag.TF32)
        if self.workspace_mb:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, self.workspace_mb << 20)
        if settings.optimization_level is not None:
            config.builder_optimization_level = settings.optimization_level
        if on_dla and self._recipe.device == "dla":
            config.default_device_type = trt.DeviceType.DLA
            config.DLA_core = self._dla_core
            if settings.gpu_fallback:
                config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
                for layer in dla.ends(self.inputs, self.layers, config, self._recipe.target):
                    config.set_device_type(layer, trt.DeviceType.GPU)
        for profile in self.profiles or self._profiles_for_fixed_inputs():
            config.add_optimization_profile(self._make_profile(profile))
        if self.library.edition.reports_progress:
            config.progress_monitor = progress_monitor(trt, self._report)
        return config

    def fixed_profile(self, shapes: Mapping[str, Shape]) -> Any:
        fixed = {name: ShapeRange.fixed(shapes[name]) for name in self.profiles[0].keys() - self._shape_tensors}
        return self._make_profile(self.profiles[0] | fixed)

    def build(self, config: Any) -> bytes:
        library = self.library
        library.take_errors()
        with library.messages(*_SHAPES_DO_NOT_FIT) as misfits, library.messages(_DLA_PART) as on_dla:
            plan = self._builder.build_serialized_network(self._network, config)
        if misfits:
            raise ModelError(
                "it does not work over its whole range of shapes, most likely because a size was fixed when "
                "it was exported; export it again, or narrow `max_batch_size` or `shapes` in its settings. "
                f"TensorRT says: {misfits[0][:400]}"
            )
        if plan is None:
            raise library.failure(f"TensorRT {library.version} cannot build it")
        self.dla_parts = [message.partition(_DLA_PART)[2].strip(" ,\n") for message in on_dla]
        return bytes(plan)

    def _fix_shapes(self, profiles: list[Profile]) -> None:
        """In the network itself, since no layer counts as fit for a DLA while a dimension is open."""
        for tensor in self.inputs:
            if profiles and tensor.name in profiles[0].keys() - self._shape_tensors:
                tensor.shape = profiles[0].pop(tensor.name).opt
        self.profiles = list(filter(None, profiles))

    def _profiles_for_fixed_inputs(self) -> list[Profile]:
        if self.library.edition.data_dependent_shapes_need_profile and self._has_data_dependent_shapes():
            return [{each.name: ShapeRange.fixed(tuple(each.shape)) for each in self.inputs}]
        return []

    def _has_data_dependent_shapes(self) -> bool:
        """Given that the inputs' shapes are fixed."""
        has_open_output = any(DYNAMIC in tuple(each.shape) for each in self.outputs)
        return has_open_output or any(layer.type.name in ("NMS", "NON_ZERO") for layer in self.layers)

    def _make_profile(self, profile: Profile) -> Any:
        made = self._builder.create_optimization_profile()
        for name, limits in profile.items():
            set_range = made.set_shape_input if name in self._shape_tensors else made.set_shape
            set_range(name, limits.min, limits.opt, limits.max)
        return made


def _check_interface(model: OnnxFile) -> None:
    for spec in model.interface.inputs + model.interface.outputs:
        if spec.dtype in _NO_SUCH_TYPE:
            raise ModelError(f"{quote(spec.name)} is {spec.dtype}, a type that TensorRT lacks; export it with another")
    for spec in model.interface.inputs:
        if spec.shape is None:
            raise ModelError(f"input {quote(spec.name)} has no shape; export it with one")


def _parser_errors(parser: Any, edition: Edition, path: Path) -> str:
    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    nodes = [(node.op_type, node.name or "".join(node.output[:1])) for node in graph.node]

    def explain(error: Any) -> str:
        place = f"{node[0]} node {quote(node[1])}: " if (node := edition.faulty_node(error, nodes)) else ""
        return place + " ".join(error.desc().split())

    causes = dict.fromkeys(explain(parser.get_error(index)) for index in range(min(parser.num_errors, 3)))
    return " | ".join(causes) or "the parser gave no cause"
