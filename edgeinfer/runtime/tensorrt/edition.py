"""How TensorRT's editions differ. Other code asks for a trait or makes a call here, and never looks at a version."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Mechanism = Literal["selector", "timing-cache", "runtime-cache"]

_RTX = "rtx-"
_LATEST = (1000,)  # TensorRT-RTX has numbers of its own, and the API of the newest TensorRT


@dataclass(frozen=True)
class Edition:
    """`version` is as a Platform has it, such as "10.3.0" or "rtx-1.4.0.76"."""

    version: str

    @classmethod
    def of(cls, trt: Any) -> "Edition":
        return cls(_RTX + trt.__version__ if trt.__name__ == "tensorrt_rtx" else trt.__version__)

    @property
    def _is_rtx(self) -> bool:
        return self.version.startswith(_RTX)

    def _since(self, *release: int) -> bool:
        return (_LATEST if self._is_rtx else tuple(map(int, self.version.split(".")[:3]))) >= release

    @property
    def is_supported(self) -> bool:
        return self._since(8, 6)

    # Building

    @property
    def compiles_at_run_time(self) -> bool:
        """It builds in seconds, repeatably and without a GPU, and compiles kernels for each shape that it meets."""
        return self._is_rtx

    @property
    def mechanism(self) -> Mechanism:
        """How a build's choices are recorded and replayed."""
        return "runtime-cache" if self._is_rtx else "timing-cache" if self._since(10, 8) else "selector"

    @property
    def newest_opset(self) -> int:
        """That its ONNX parser knows. It takes a newer one without a word, and then misreads some operators."""
        return 24 if self._since(10, 15) else 20 if self._since(10) else 17

    @property
    def reads_cast_like(self) -> bool:
        """The operator is from opset 15, but TensorRT 8's parser lacks it."""
        return self._since(10)

    @property
    def has_weak_types(self) -> bool:
        """Precision flags, INT8 ranges and calibrators."""
        return not self._since(11)

    @property
    def has_strong_types(self) -> bool:
        return self._since(10)

    @property
    def has_int8_convolutions(self) -> bool:
        return not self._is_rtx

    @property
    def always_uses_tf32(self) -> bool:
        """Its FP32 shows TF32's errors with the flag cleared too."""
        return self._is_rtx

    @property
    def data_dependent_shapes_need_profile(self) -> bool:
        """Even with fixed inputs. Without one the engine builds, but cannot tell its shapes or make a context."""
        return not self._since(10)

    @property
    def reports_progress(self) -> bool:
        return self._since(10)

    def network_flags(self, trt: Any, strong_types: bool) -> int:
        flags = trt.NetworkDefinitionCreationFlag
        if strong_types:
            return 1 << int(flags.STRONGLY_TYPED)
        return 0 if self._since(10) else 1 << int(flags.EXPLICIT_BATCH)

    def faulty_node(self, error: Any, nodes: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
        """The operator and the name, for a parser's error. TensorRT 8 knows only the node's place among `nodes`."""
        if self._since(10):
            return (error.node_operator(), error.node_name()) if error.node_operator() else None
        return nodes[error.node()] if 0 <= error.node() < len(nodes) else None

    def format_number(self, io_info: Any) -> int | None:
        """Of a tensor in a selector's algorithm. Only TensorRT 8 tells it."""
        return None if self._since(10) else int(io_info.tensor_format)

    # Running

    @property
    def shares_profiles(self) -> bool:
        """Several contexts may use one profile."""
        return self._since(10)

    @property
    def races_without_graph(self) -> bool:
        """It lets a kernel start before the last has ended.

        On Hopper that spoils about one result in a hundred while another engine runs, so a result must come from a
        CUDA graph with the overlap taken out, or from a run that has the GPU to itself.
        """
        return self._is_rtx

    def working_memory_bytes(self, engine: Any) -> int:
        """Enough for any of its profiles."""
        return int(engine.device_memory_size_v2 if self._since(10, 1) else engine.device_memory_size)

    def context_with_memory(self, trt: Any, engine: Any, config: Any, address: int, nbytes: int) -> Any:
        """An execution context that works in our memory, or None. `config` is for `compiles_at_run_time`."""
        if not self._since(10, 1):
            if context := engine.create_execution_context_without_device_memory():
                context.device_memory = address
            return context
        strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if config:
            config.set_execution_context_allocation_strategy(strategy)
        if context := engine.create_execution_context(config or strategy):
            context.set_device_memory(address, nbytes)
        return context

    def tensor_format(self, engine: Any, name: str, profile: int) -> tuple[str, int, int]:
        """The format's name, its vectorized axis and that axis's lanes."""
        where = (name, profile) if self._since(8, 6, 1) else (name,)
        lanes = engine.get_tensor_components_per_element(*where)
        return engine.get_tensor_format(*where).name, engine.get_tensor_vectorized_dim(*where), lanes

    def value_range(self, engine: Any, name: str, profile: int) -> Any:
        """Of an input whose values are a shape. None on TensorRT 8, whose bindings give back only the first value."""
        return engine.get_tensor_profile_values(profile, name) if self._since(10) else None  # keywords are swapped

    # Before 10.13, `set_optimization_profile_async` and `infer_shapes` raise without holding the GIL, which ends
    # the process. They are the only calls of ours that do.

    def select_profile(self, context: Any, profile: int, stream: int) -> None:
        """Raises RuntimeError. From 10.0 to 10.12 only the first profile can be had without the risky call."""
        if not self._since(10):
            context.active_optimization_profile = profile
        elif profile:
            context.set_optimization_profile_async(profile, stream)

    def shapes_fit(self, context: Any, outputs: Iterable[str]) -> bool:
        """Whether the inputs' shapes, once all are set, fit together."""
        try:
            if self._since(10, 13):
                return not context.infer_shapes()
            for name in outputs:
                tuple(context.get_tensor_shape(name))  # raises then, also for an output whose shape is fixed
        except (RuntimeError, ValueError):
            return False
        return True
