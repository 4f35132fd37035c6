"""Putting new weights into a stored engine, which takes a moment where a build takes minutes.

TensorRT reports success for a refit that leaves old weights in place, so nothing here relies on it. Nor is its parser
used, since making the builder that it needs takes several times as long as the whole refit.
"""

from edgeinfer.artifacts.job import Refittable
from edgeinfer.artifacts.manifest import NetworkDigests
from edgeinfer.builder.onnx.structure import Parts
from edgeinfer.errors import ModelError, quote_all
from edgeinfer.files import digest_bytes
from edgeinfer.runtime.tensorrt.library import Library


def network_digests(parts: Parts) -> NetworkDigests:
    weights = {name: digest_bytes(values.tobytes()) for name, values in parts.weights.items()}
    return NetworkDigests(structure=parts.structure, weights=weights)


def refit(library: Library, stored: Refittable, parts: Parts, digests: NetworkDigests, is_all_pinned: bool) -> bytes:
    """The stored plan with these weights. Raises ModelError unless it is sure that none is left out."""
    if digests.structure != stored.network.structure:
        raise ModelError("it has new constants that TensorRT builds in, such as a batch norm's that is not folded")
    changed = {name for name, digest in digests.weights.items() if digest != stored.network.weights[name]}
    if not is_all_pinned and changed & parts.multiplied:
        raise ModelError("it has fused regions and new MatMul weights, and then a refit gives other bits than a build")
    library.take_errors()
    runtime = library.trt.Runtime(library.logger)
    if (engine := runtime.deserialize_cuda_engine(stored.plan.read_bytes())) is None:
        raise library.failure("TensorRT cannot load the stored engine")
    refitter = library.trt.Refitter(engine, library.logger)
    # Also those that are as they were, since weights that TensorRT has fused must come together.
    offered = {name: parts.weights[name].reshape(-1) for name in refitter.get_all_weights() if name in parts.weights}
    if unset := sorted(changed - offered.keys()):
        raise ModelError(f"TensorRT cannot replace the weights {quote_all(unset, limit=3)}")
    all_set = all(refitter.set_named_weights(name, values) for name, values in offered.items())
    if missing := refitter.get_missing_weights():
        raise ModelError(f"TensorRT has fused its weights with others of its own: {quote_all(missing, limit=3)}")
    if not (all_set and refitter.refit_cuda_engine()):
        raise library.failure("TensorRT refuses the new weights")
    return bytes(engine.serialize())
