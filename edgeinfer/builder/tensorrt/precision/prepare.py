"""From an ONNX file to a TensorRT network that will build in the wanted precision."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from edgeinfer.artifacts.job import Job, Report
from edgeinfer.builder.onnx.file import OnnxFile, load_whole, save_whole
from edgeinfer.builder.onnx.fp16 import to_fp16
from edgeinfer.builder.onnx.int8 import to_int8
from edgeinfer.builder.patterns import matching
from edgeinfer.builder.references import NoReferenceError
from edgeinfer.builder.samples import Samples
from edgeinfer.builder.tensorrt.fp32_reference import references
from edgeinfer.builder.tensorrt.network import Network
from edgeinfer.builder.tensorrt.precision import calibration, flags
from edgeinfer.builder.tensorrt.precision.table import ranges_from_table
from edgeinfer.errors import ModelError
from edgeinfer.runtime.tensorrt.backend import TensorRtBackend
from edgeinfer.settings.parsing import read_text


@dataclass
class Preparer:
    """`ranges`, `used_calibrator` and `notes` are filled in by `network`."""

    backend: TensorRtBackend
    job: Job
    model: OnnxFile
    samples: Samples
    report: Report

    def __post_init__(self) -> None:
        self._settings = self.job.recipe.settings
        self.ranges: dict[str, float] = {}
        self.used_calibrator = False
        self.notes: list[str] = []

    def network(self, precision: str) -> Network:
        if self._uses_flags(precision):
            return self._by_flags(precision, calibrate=precision == "int8" != self.model.precision)
        matching("keep_fp32", self._settings.keep_fp32, self.model.layer_names)  # also where nothing is converted
        return self._parse(self.file(precision), strong_types=True)

    def file(self, precision: str) -> Path:
        """The one for TensorRT to parse."""
        as_it_is = self._uses_flags(precision) or precision == self.model.precision
        return self.model.path if as_it_is else self._converted(precision)

    def _uses_flags(self, precision: str) -> bool:
        edition, as_exported = self.backend.library.edition, precision == self.model.precision
        # Flags would let TensorRT lower the FP32 parts of a mixed model too, but a DLA needs them.
        has_own_types = as_exported and precision not in ("fp32", "int8") and self.job.recipe.device == "gpu"
        return edition.has_weak_types and not (has_own_types and edition.has_strong_types)

    def _parse(self, path: Path, strong_types: bool) -> Network:
        return Network(self.backend.library, self.job, self.model, path, strong_types, self.report)

    def _by_flags(self, precision: str, calibrate: bool) -> Network:
        network = self._parse(self.model.path, strong_types=False)
        if calibrate:
            self._find_ranges(flags.float_tensors(network), network)
            flags.set_ranges(network, self.ranges, self._settings.calibration.default_range)
        flags.allow(network, precision, self._settings.keep_fp32)
        return network

    def _converted(self, precision: str) -> Path:
        self.report(f"converting to {precision}", 0)
        whole, settings = load_whole(self.model.path), self._settings
        if precision == "fp16":
            return save_whole(to_fp16(whole, settings.keep_fp32), self.job.scratch)
        self._find_ranges({name for node in whole.graph.node for name in (*node.input, *node.output)}, None)
        whole = to_int8(whole, self.ranges, settings.calibration.default_range, settings.keep_fp32)
        return save_whole(whole, self.job.scratch)

    def _find_ranges(self, tensors: Collection[str], network: Network | None) -> None:
        """`network` is there if TensorRT can calibrate."""
        job, given = self.job, self._settings.calibration
        locked = job.locking.to_replay
        if locked and locked.ranges and locked.model == job.recipe.model_digest:
            self.ranges = locked.ranges
            return
        if job.data.table:
            self.ranges = self._read_table(job.data.table, tensors)
        elif job.data.samples:
            self.ranges = self._calibrate(tensors, network)
        for pattern, limit in given.ranges.items():
            self.ranges |= dict.fromkeys(sorted(matching("calibration.ranges", [pattern], tensors)), limit)

    def _calibrate(self, tensors: Collection[str], network: Network | None) -> dict[str, float]:
        job, failure = self.job, self.job.avoid.get("calibrator")
        self.report("calibrating", 0)
        if network and not failure:
            self.used_calibrator = True
            return calibration.calibrate_in_tensorrt(network, self.samples, job)
        trusted = references(self.backend, job)
        try:
            ranges, reference = calibration.calibrate_in_reference(trusted, self.model, self.samples, job.scratch)
        except NoReferenceError as error:
            earlier = f". TensorRT's calibrator had failed first: {failure}" if failure else ""
            raise ModelError(f"calibration failed: {error}{earlier}") from error
        if failure:
            self.notes.append(f"the INT8 ranges come from {reference}, as TensorRT's calibrator failed: {failure}")
        return {name: limit for name, limit in ranges.items() if name in tensors}

    def _read_table(self, path: Path, tensors: Collection[str]) -> dict[str, float]:
        try:
            ranges = ranges_from_table(read_text(path))
            if not any(name in tensors for name in ranges):
                raise ValueError("it names none of the model's tensors, so it is another model's")
        except ValueError as error:
            raise ModelError(f"its calibration table {path.name}: {error}") from None
        return ranges
