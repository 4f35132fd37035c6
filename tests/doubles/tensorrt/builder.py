"""The builder. A plan is the pickled network, with the ONNX model inside."""

import json
import pickle

from pycuda import driver

from .base import RELEASE, VERSION, ILogger, call_back, log_error
from .network import INetworkDefinition

MAGIC = b"ftrt"


class IOptimizationProfile:
    def __init__(self):
        self._ranges = {}

    def set_shape(self, input, min, opt, max):
        self._ranges[input] = [tuple(min), tuple(opt), tuple(max)]

    def set_shape_input(self, input, min, opt, max):
        self._ranges[input] = [list(min), list(opt), list(max)]


class ITimingCache:
    def __init__(self, content):
        self._content = json.loads(content or json.dumps({"version": VERSION, "entries": {}}))

    def serialize(self):
        return memoryview(json.dumps(self._content).encode())


class IBuilderConfig:
    def __init__(self):
        self._flags, self._profiles, self._cache = {"TF32"}, [], None
        if RELEASE >= (10, 0):
            self.progress_monitor = None

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._ranges)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        try:
            return ITimingCache(serialized_timing_cache)
        except ValueError:
            return None

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache if ignore_mismatch or cache._content["version"] == VERSION else None
        return self._cache is not None


class Builder:
    def __init__(self, logger):
        driver.need_context()
        self.logger = logger

    def create_network(self, flags=0):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        for tensor in network._inputs:
            ranged = config._profiles and all(tensor.name in profile for profile in config._profiles)
            if (tensor.is_shape_tensor or -1 in tensor.shape) and not ranged:
                return log_error(
                    self.logger, f"{tensor.name}: dynamic input is missing dimensions in profile"
                )
        if not self._time_layers(network, config):
            return log_error(self.logger, "the build was cancelled")
        plan = {
            "version": VERSION,
            "model": network._model.SerializeToString(),
            "inputs": network._inputs,
            "outputs": network._outputs,
            "profiles": config._profiles or [{}],
            "flags": config._flags,
        }
        return memoryview(MAGIC + pickle.dumps(plan))

    def _time_layers(self, network, config):
        nodes, monitor = network._model.graph.node, getattr(config, "progress_monitor", None)
        entries = config._cache._content["entries"] if config._cache else {}
        if monitor:
            call_back(monitor.phase_start, "Timing tactics", None, len(nodes))
        for step, node in enumerate(nodes):
            if node.op_type not in entries:
                entries[node.op_type] = 0
                self.logger.log(ILogger.Severity.VERBOSE, f"Timing {node.op_type}")
            if monitor and not call_back(monitor.step_complete, "Timing tactics", step):
                return False
        if monitor:
            call_back(monitor.phase_finish, "Timing tactics")
        return True
