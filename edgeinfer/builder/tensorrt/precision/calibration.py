"""Finding INT8 ranges from data: by TensorRT's calibrator where there is one, and else by watching a reference."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.artifacts.job import Job
from edgeinfer.builder.checks.layers import mark_all
from edgeinfer.builder.onnx.file import OnnxFile, read_onnx
from edgeinfer.builder.onnx.graph import read_nodes
from edgeinfer.builder.references import Reference, Runner, in_reference
from edgeinfer.builder.risky_steps import risky
from edgeinfer.builder.samples import Batch, Samples
from edgeinfer.builder.tensorrt.network import Network
from edgeinfer.builder.tensorrt.precision.table import ranges_from_table
from edgeinfer.errors import ModelError
from edgeinfer.runtime.tensorrt.library import dtype_name, implement
from edgeinfer.tensors import numpy_type

_PERCENTILE = 99.99  # the rare larger values cost more digits than they are worth


def calibrate_in_reference(
    references: Sequence[Reference], model: OnnxFile, samples: Samples, scratch: Path
) -> tuple[dict[str, float], str]:
    """Watches every tensor as a reference runs the data. Also gives that one's name, or raises NoReferenceError."""

    def watch(runner: Runner) -> dict[str, float]:
        ranges: dict[str, float] = {}
        for batch in samples.batches():
            for name, values in (batch | runner.run(batch).outputs).items():
                if values.dtype.kind == "f" and values.size:
                    ranges[name] = max(ranges.get(name, 0), float(np.percentile(np.abs(values), _PERCENTILE)))
        return {name: limit for name, limit in ranges.items() if 0 < limit < math.inf}

    marked = read_onnx(mark_all(model.path, read_nodes(model.path, {}), scratch))
    return in_reference(references, marked, watch)


def calibrate_in_tensorrt(network: Network, samples: Samples, job: Job) -> dict[str, float]:
    """A quick build of its own, so that the real build sees the same ranges when recording and replaying."""
    trt, config = network.library.trt, network.new_config(on_dla=False)
    batches = samples.batches()
    first = next(batches)
    with contextlib.closing(_Calibrator(network, itertools.chain([first], batches))) as calibrator:
        config.set_flag(trt.BuilderFlag.INT8)
        config.builder_optimization_level = 0
        config.int8_calibrator = implement(
            trt.IInt8EntropyCalibrator2,
            get_batch_size=lambda _: 1,  # the batch is part of the shape
            get_batch=calibrator.next_batch,
            read_calibration_cache=lambda _: None,
            write_calibration_cache=calibrator.keep_table,
        )
        if network.profiles:
            config.set_calibration_profile(network.fixed_profile({name: a.shape for name, a in first.items()}))
        try:
            with risky(job, "calibrator"):
                network.build(config)
                return calibrator.ranges()
        finally:
            if calibrator.failure:  # the data's fault, not TensorRT's
                raise calibrator.failure


class _Calibrator:
    def __init__(self, network: Network, batches: Iterator[Batch]) -> None:
        from edgeinfer.runtime.cuda import Buffer, CudaStream

        self._batches = batches
        self._types = {tensor.name: numpy_type(dtype_name(tensor.dtype)) for tensor in network.inputs}
        self._buffers = {name: Buffer() for name in self._types}
        self._stream = CudaStream(stages=0)
        self._table = ""
        self.failure: Exception | None = None

    def next_batch(self, names: Sequence[str]) -> list[int] | None:
        """TensorRT would take an exception for the end of the data, so keep it for afterwards."""
        try:
            batch = next(self._batches, None)
            return None if batch is None else [self._upload(name, batch) for name in names]
        except Exception as error:  # noqa: BLE001
            self.failure = error
            return None

    def keep_table(self, table: Any) -> None:
        self._table = bytes(table).decode(errors="replace")

    def ranges(self) -> dict[str, float]:
        try:
            return ranges_from_table(self._table)
        except ValueError as error:
            raise ModelError(f"it gave no usable table: {error}") from None

    def close(self) -> None:
        for buffer in self._buffers.values():
            buffer.close()
        self._stream.close()

    def _upload(self, name: str, batch: Batch) -> int:
        buffer = self._buffers[name]
        buffer.fill(batch[name].astype(self._types[name]).tobytes(), self._stream)
        self._stream.wait()
        return buffer.address
