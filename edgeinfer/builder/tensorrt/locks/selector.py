"""TensorRT 8.6 to 10.7: the algorithm selector, which sees each layer's candidates and may strike some."""

import collections
import re
from collections.abc import Callable, Sequence
from typing import Any

from edgeinfer.builder.tensorrt.locks.mechanism import Network, Recording, ReplaySource, numbered
from edgeinfer.builder.tensorrt.locks.sample_cache import SampleChoice, read_sample_cache
from edgeinfer.builder.tensorrt.locks.timing_cache import attach_cache
from edgeinfer.errors import MachineError, ModelError
from edgeinfer.runtime.tensorrt.edition import Edition
from edgeinfer.runtime.tensorrt.library import implement


def build(network: Network, source: ReplaySource) -> Recording:
    trt, config = network.library.trt, network.new_config()
    sample = read_sample_cache(source.foreign)
    selector = _Selector(source, sample or {}, network.library.edition)
    config.algorithm_selector = implement(
        trt.IAlgorithmSelector,
        select_algorithms=selector.guarded(selector.select),
        report_algorithms=selector.guarded(selector.report),
    )
    if source.foreign and sample is None:
        _keep_alive = attach_cache(config, source.foreign)
    else:
        config.set_flag(trt.BuilderFlag.DISABLE_TIMING_CACHE)  # beside a selector it pins nothing, and saves little
    try:
        plan = network.build(config)
    except ModelError:
        if config.builder_optimization_level != 0:
            raise
        # At that level TensorRT 8.6 offers a selector nothing, and fails. It times nothing, so needs no pinning.
        note = "optimization level 0 does not work with the selector, so only the outputs can show a replay"
        return Recording(network.build(network.new_config()), {}, notes=(note,))
    finally:
        if selector.failure:
            raise MachineError(f"the algorithm selector failed: {selector.failure!r}") from selector.failure
    choices = numbered(selector.reported)
    taken = f"{selector.imported} of the {len(sample or ())} choices in the imported cache were taken"
    return Recording(
        plan,
        choices,
        unpinned=tuple(layer for layer in choices if layer.startswith("{ForeignNode")),
        notes=(taken,) if sample else (),
    )


class _Selector:
    def __init__(self, source: ReplaySource, sample: dict[str, SampleChoice], edition: Edition) -> None:
        self._least_workspace, self._sample, self._edition = source.least_workspace, sample, edition
        self._locked: dict[str, collections.deque[str]] = collections.defaultdict(collections.deque)
        for layer, choice in source.choices.items():
            self._locked[re.sub(r" #\d+$", "", layer)].append(choice)
        self.reported: list[tuple[str, str]] = []
        self.imported = 0
        self.failure: Exception | None = None

    def guarded(self, callback: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        """TensorRT prints what a callback raises and builds on, so keep it for afterwards."""

        def method(_: object, *arguments: Any) -> Any:
            try:
                return callback(*arguments)
            except Exception as error:  # noqa: BLE001
                self.failure = self.failure or error
                return []

        return method

    def select(self, context: Any, algorithms: Sequence[Any]) -> list[int]:
        offered = [_describe(context, algorithm) for algorithm in algorithms]
        everything = list(range(len(offered)))
        if self._least_workspace and offered:
            return [min(everything, key=lambda index: (algorithms[index].workspace_size, offered[index]))]
        if sample := self._sample.get(context.name):
            return [index for index in everything if sample.matches(algorithms[index], self._edition)] or everything
        # Layers that share a name and shapes take that name's records in turn.
        records = self._locked[_layer(context)]
        if choice := next((record for record in records if record in offered), None):
            records.remove(choice)
            records.append(choice)
            return [offered.index(choice)]
        return everything

    def report(self, contexts: Sequence[Any], algorithms: Sequence[Any]) -> None:
        for context, algorithm in zip(contexts, algorithms, strict=True):
            self.reported.append((_layer(context), _describe(context, algorithm)))
            if sample := self._sample.get(context.name):
                self.imported += sample.matches(algorithm, self._edition)


def _layer(context: Any) -> str:
    """The name and the inputs' shapes, since each profile chooses anew under the same name."""
    inputs = (dict.fromkeys(map(_dims, context.get_shape(index))) for index in range(context.num_inputs))
    return f"{context.name} ({', '.join('..'.join(corners) for corners in inputs)})"


def _describe(context: Any, algorithm: Any) -> str:
    """A tactic is the same choice only with the same formats."""
    variant = algorithm.algorithm_variant
    formats = list(map(_format, map(algorithm.get_algorithm_io_info, range(context.num_inputs + context.num_outputs))))
    inputs, outputs = ", ".join(formats[: context.num_inputs]), ", ".join(formats[context.num_inputs :])
    return f"implementation {variant.implementation:#x}, tactic {variant.tactic:#x}, {inputs} -> {outputs}"


def _format(info: Any) -> str:
    vectors = f"/{info.components_per_element}@{info.vectorized_dim}" if info.vectorized_dim >= 0 else ""
    return f"{info.dtype.name.lower()}({_dims(info.strides)}){vectors}"


def _dims(dims: Any) -> str:
    try:
        return "x".join(map(str, tuple(dims)))
    except ValueError:  # the bindings' answer for a tensor that is absent
        return "-"
