"""Named regions of POSIX shared memory.

They are read and written by system calls, never mapped: a client can shrink its file at any moment, and
touching a mapping past the end would kill the process.
"""

import os
import stat
import threading
import weakref
from pathlib import Path

import numpy as np

from edgeinfer.errors import AlreadyExistsError, InvalidRequestError, NotFoundError, OverloadedError, quote

_FOLDER = Path("/dev/shm")


class Region:
    """Its file stays open while anything refers to it, so unregistering does not harm a request in flight."""

    def __init__(self, name: str, key: str, offset: int, size: int, owner: str) -> None:
        self.name, self.key, self.offset, self.size, self.owners = name, key, offset, size, {owner}
        try:
            if "/" in (file := key.removeprefix("/")):
                raise ValueError("a key is one name, such as /frames")
            self._descriptor = os.open(_FOLDER / file, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InvalidRequestError(f"cannot open the shared memory {quote(key)}: {cause}") from None
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size < offset + size:
            raise InvalidRequestError(
                f"the shared memory {quote(key)} has {status.st_size} bytes, but the region ends at {offset + size}"
            )

    @property
    def is_abandoned(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def check(self, offset: int, size: int) -> None:
        """Errors here and below read on from a tensor's name."""
        if not 0 <= offset <= offset + size <= self.size:
            raise InvalidRequestError(
                f"lies at bytes {offset} to {offset + size} of region {quote(self.name)}, which has {self.size}"
            )
        if os.fstat(self._descriptor).st_size < self.offset + offset + size:
            raise self._truncated()

    def read(self, offset: int, size: int) -> memoryview:
        self.check(offset, size)
        data = np.empty(size, np.uint8).data
        if os.preadv(self._descriptor, [data], self.offset + offset) != size:
            raise self._truncated()
        return data

    def write(self, offset: int, data: bytes) -> None:
        self.check(offset, len(data))
        try:
            written = os.pwrite(self._descriptor, data, self.offset + offset)
        except OSError:
            written = -1
        if written != len(data):
            raise OverloadedError(f"cannot be written to region {quote(self.name)}; is {_FOLDER} full?")

    def _truncated(self) -> InvalidRequestError:
        return InvalidRequestError(f"is in region {quote(self.name)}, whose file has been cut short; register it again")


class Regions:
    """Any caller may use a region, as one program may have several connections. Its owners registered it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._regions: dict[str, Region] = {}
        self._lock = threading.Lock()

    def add(self, region: Region) -> None:
        with self._lock:
            old = self._regions.get(region.name)
            if old and not old.is_abandoned:
                # A client that crashed cannot unregister, and its successor must not be locked out by that.
                if (old.key, old.offset, old.size) != (
                    region.key,
                    region.offset,
                    region.size,
                ) or old.owners & region.owners:
                    raise AlreadyExistsError(
                        f"the region {quote(region.name)} is already registered; unregister it first"
                    )
                region.owners |= old.owners
            if not old and len(self._regions) >= self._limit:
                self._regions = {name: each for name, each in self._regions.items() if not each.is_abandoned}
                if len(self._regions) >= self._limit:
                    raise OverloadedError(
                        f"{self._limit} regions are registered; unregister some, or raise `max_regions`"
                    )
            self._regions[region.name] = region

    def get(self, name: str) -> Region:
        if (region := self._regions.get(name)) is None:
            raise NotFoundError(f"there is no shared-memory region {quote(name)}; register it at this address first")
        return region

    def all(self) -> list[Region]:
        with self._lock:
            return list(self._regions.values())

    def remove(self, name: str, owner: str) -> None:
        """With no name, all of this owner's."""
        with self._lock:
            if name:
                self._regions.pop(name, None)
                return
            for region in self._regions.values():
                region.owners.discard(owner)
            self._regions = {name: region for name, region in self._regions.items() if region.owners}
