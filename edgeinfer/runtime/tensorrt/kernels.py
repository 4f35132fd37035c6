"""TensorRT-RTX's runtime caches, which hold its compiled kernels."""

import weakref
from typing import Any

import structlog

from edgeinfer.files import digest_bytes

log = structlog.get_logger()


class Kernels:
    """A live cache. It is freed with the last engine that holds it."""

    def __init__(self, config: Any, content: bytes) -> None:
        self.cache = config.create_runtime_cache()
        self.is_from_store = bool(content and self.cache.deserialize(content))
        if content and not self.is_from_store:
            log.warning("the runtime cache does not apply, so its kernels will be compiled again")


_live: weakref.WeakValueDictionary[str, Kernels] = weakref.WeakValueDictionary()


def kernels_from(config: Any, content: bytes) -> Kernels:
    """Reading or freeing a cache holds the GIL for long, so a swap to new weights keeps the old version's."""
    if not content:
        return Kernels(config, content)
    key = digest_bytes(content)
    return _live.get(key) or _live.setdefault(key, Kernels(config, content))
