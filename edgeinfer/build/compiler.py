"""From an ONNX file to a TensorRT plan."""

from typing import Any

import structlog

from edgeinfer.build.onnx_file import OnnxFile
from edgeinfer.build.profiles import Profile, Ranges
from edgeinfer.build.progress import progress_monitor
from edgeinfer.build.records import Report
from edgeinfer.errors import ModelError, quote
from edgeinfer.runtime.trt.library import Library
from edgeinfer.settings.model import BuildSettings
from edgeinfer.vision.hints import read_hints

log = structlog.get_logger()

_NO_SUCH_TYPE = {"string", "int16", "uint16", "uint32", "uint64"}


def plan_from_onnx(
    library: Library, model: OnnxFile, settings: BuildSettings, cache: bytes, report: Report
) -> tuple[bytes, bytes]:
    """The plan, and the timing cache as it is afterwards. TensorRT-RTX has no timing cache."""
    trt = library.trt
    _check_interface(model)
    builder = trt.Builder(library.logger)
    network = builder.create_network(_network_flags(library))
    parser = trt.OnnxParser(network, library.logger)  # holds the weights until the build ends
    if not parser.parse_from_file(str(model.path)):
        raise ModelError(f"TensorRT {library.version} cannot read it: {_parser_errors(parser)}")

    config = builder.create_builder_config()
    if not library.can.strong_types:
        _allow_precisions(trt, config, model)
    inputs = list(map(network.get_input, range(network.num_inputs)))
    shape_tensors = {tensor.name for tensor in inputs if tensor.is_shape_tensor}
    hints = read_hints(model.metadata)
    for profile in Ranges(
        model.interface.inputs, model.axis_names, settings, hints, shape_tensors
    ).profiles():
        config.add_optimization_profile(_make_profile(builder, profile, shape_tensors))
    if library.can.progress:
        config.progress_monitor = progress_monitor(trt, report)
    timing_cache = None if library.can.rtx else _attach_timing_cache(config, cache)

    library.take_errors()
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise library.failure(f"TensorRT {library.version} cannot build it")
    _check_consistent(library)
    return bytes(plan), bytes(timing_cache.serialize()) if timing_cache else b""


def _check_interface(model: OnnxFile) -> None:
    for spec in model.interface.inputs + model.interface.outputs:
        if spec.dtype in _NO_SUCH_TYPE:
            raise ModelError(
                f"{quote(spec.name)} is {spec.dtype}, a type that TensorRT lacks; export it with another"
            )
    for spec in model.interface.inputs:
        if spec.shape is None:
            raise ModelError(f"input {quote(spec.name)} has no shape; export it with one")


def _network_flags(library: Library) -> int:
    flags = library.trt.NetworkDefinitionCreationFlag
    return 1 << int(flags.STRONGLY_TYPED if library.can.strong_types else flags.EXPLICIT_BATCH)


def _allow_precisions(trt: Any, config: Any, model: OnnxFile) -> None:
    if model.has_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    if model.precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)


def _parser_errors(parser: Any) -> str:
    def explain(error: Any) -> str:
        # TensorRT 8 knows only the node's number.
        operator = error.node_operator() if hasattr(error, "node_operator") else ""
        place = f"{operator} node {quote(error.node_name())}: " if operator else ""
        return place + " ".join(error.desc().split())

    causes = dict.fromkeys(explain(parser.get_error(index)) for index in range(min(parser.num_errors, 3)))
    return " | ".join(causes) or "the parser gave no cause"


def _make_profile(builder: Any, profile: Profile, shape_tensors: set[str]) -> Any:
    made = builder.create_optimization_profile()
    for name, limits in profile.items():
        set_range = made.set_shape_input if name in shape_tensors else made.set_shape
        set_range(name, limits.min, limits.opt, limits.max)
    return made


def _attach_timing_cache(config: Any, content: bytes) -> Any:
    cache = config.create_timing_cache(content)
    if cache is None or not config.set_timing_cache(cache, ignore_mismatch=False):
        log.warning("the stored timing cache does not apply; timing afresh")
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, ignore_mismatch=False)
    return cache


def _check_consistent(library: Library) -> None:
    """TensorRT only warns of this, and the engine then fails on real requests."""
    if warning := next((text for text in library.warnings if "not self-consistent" in text), None):
        raise ModelError(
            "it does not work over its whole range of shapes, most likely because a size was fixed when it "
            "was exported; export it again, or narrow `max_batch_size` or `shapes` in its settings. "
            f"TensorRT says: {warning[:400]}"
        )
