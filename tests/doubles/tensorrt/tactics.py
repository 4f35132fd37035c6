"""Choosing tactics by timings that are pure noise, so that two builds hardly ever agree by chance."""

import hashlib
import itertools
import os
import random

from .base import EARLY_ACCESS, RELEASE, DataType, ILogger, Strict, TensorFormat, call_back


class BuildError(Exception):
    pass


class IAlgorithmVariant(Strict):
    implementation = tactic = None


class IAlgorithmIOInfo(Strict):
    dtype = strides = vectorized_dim = components_per_element = None
    if RELEASE < (10, 0):
        tensor_format = None


class IAlgorithm(Strict):
    algorithm_variant = workspace_size = None

    def __init__(self, tactic, vectorized):
        self._number = tactic * 2 + vectorized
        self.algorithm_variant = IAlgorithmVariant()
        self.algorithm_variant.implementation, self.algorithm_variant.tactic = 0x80000000, tactic
        self.workspace_size = (tactic + 3) % 8 // 2 << 22  # with ties

    def get_algorithm_io_info(self, index):
        if os.environ.get("DOUBLE_CALLBACK_FAULT"):
            raise RuntimeError("a planted fault")
        info, vectorized = IAlgorithmIOInfo(), self._number % 2
        info.dtype, info.strides = DataType.FLOAT, (4, 1) if vectorized else (16, 1)
        info.vectorized_dim, info.components_per_element = (1, 4) if vectorized else (-1, 1)
        if RELEASE < (10, 0):
            info.tensor_format = TensorFormat.CHW4 if vectorized else TensorFormat.LINEAR
        return info


class IAlgorithmContext(Strict):
    name = None
    num_inputs = num_outputs = 1

    def __init__(self, name, shapes, identity=""):
        self.name, self._shapes = name, shapes
        self._key = "0x" + hashlib.md5(f"{name}{shapes}{identity}".encode()).hexdigest()

    def get_shape(self, index):
        return self._shapes


def choose(context, config, logger):
    """The algorithm for one layer."""
    withdrawn = os.environ.get("DOUBLE_WITHDRAWN_TACTICS", "").split(",")
    offered = list(itertools.starmap(IAlgorithm, itertools.product(range(8), (0, 1))))
    offered = [each for each in offered if str(each.algorithm_variant.tactic) not in withdrawn]
    offered = [each for each in offered if each.workspace_size <= (config._workspace or 1 << 40)]
    if config.builder_optimization_level:  # level 0 times nothing, and takes the first
        random.shuffle(offered)
    uses_cache = config._cache and "DISABLE_TIMING_CACHE" not in config._flags and config.builder_optimization_level
    entries = config._cache._entries if uses_cache else {}
    if selector := getattr(config, "algorithm_selector", None):  # a cache does not bypass it
        if EARLY_ACCESS and not config.builder_optimization_level:
            raise BuildError(f"Could not find any implementation for node {context.name}.")
        allowed = call_back(selector.select_algorithms, context, offered, on_error=[])
        offered = [offered[index] for index in allowed] or offered
    if cached := [each for each in offered if each._number == entries.get(context._key)]:
        return cached[0]
    if "ERROR_ON_TIMING_CACHE_MISS" in config._flags and uses_cache:
        raise BuildError("a timing cache miss is an error")
    if "EDITABLE_TIMING_CACHE" in config._flags:
        logger.log(ILogger.Severity.VERBOSE, f"Autotuning op {context.name}(key: {context._key}):")
    entries[context._key] = offered[0]._number
    return offered[0]
