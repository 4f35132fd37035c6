"""The lock file. docs/locks.md describes its format."""

import base64
import binascii
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pydantic

from edgeinfer.artifacts.record import Record, first_fault
from edgeinfer.errors import ModelError
from edgeinfer.files import DamagedFileError, NewerFormatError, digest_json, seal, unseal
from edgeinfer.runtime.engine import Platform

FORMAT = 2
_ENTRIES_FOR_A_PLATFORM = 4
_MAX_CACHE_BYTES = 1 << 30
_LINE = 1 << 16


class Entry(Record):
    """One engine's record."""

    platform: Platform
    device: str  # "gpu" or "dla"
    settings: dict[str, Any]
    model: str
    graph: str
    precision: str
    workspace_mb: int | None
    mechanism: str
    choices: dict[str, str]  # by layer
    unpinned: tuple[str, ...]  # fused regions, whose inner choices cannot be seen
    plan: str | None  # only where plans are repeatable byte for byte
    outputs: dict[str, str]  # digests, for the seeded inputs
    ranges: dict[str, float]  # INT8's, so that a replay need not calibrate
    calibrated_for: str | None  # the model that the calibration table first came with
    cache: tuple[str, ...]  # the timing or runtime cache; see `pack_cache`
    # Format 1 has none of these.
    refittable: bool = False
    one_profile: bool = False  # batch 1 has no profile of its own, since that engine did not load
    for_batches: bool = False  # its last profile is sized and tuned for batches, and not for one row

    @property
    def digest(self) -> str:
        """The same on boards that made the same choices. A cache also holds timings, which never agree."""
        return digest_json(
            self.model_dump(mode="json", exclude={"cache", "calibrated_for", "outputs"}, exclude_defaults=True)
        )

    def applies(self, platform: Platform, settings: dict[str, Any]) -> bool:
        return self.platform == platform and self.settings == settings

    def unpack_cache(self) -> bytes:
        try:
            return zlib.decompressobj().decompress(base64.b64decode("".join(self.cache)), _MAX_CACHE_BYTES)
        except (binascii.Error, ValueError, zlib.error):
            raise ModelError("the cache inside its lock is damaged; export the lock again") from None


def pack_cache(content: bytes) -> tuple[str, ...]:
    """In lines, so that the daemon can read and write a lock without holding the GIL for long."""
    text = base64.b64encode(zlib.compress(content)).decode() if content else ""
    return tuple(text[start : start + _LINE] for start in range(0, len(text), _LINE))


class Lock(Record):
    entries: tuple[Entry, ...]

    def applying(self, platform: Platform, settings: dict[str, Any]) -> list[Entry]:
        return [entry for entry in self.entries if entry.applies(platform, settings)]

    def with_entries(self, new: Sequence[Entry]) -> "Lock":
        """Replace what was recorded on the same platform with the same settings. Other platforms' stay."""
        kept = [old for old in self.entries if not any(old.applies(n.platform, n.settings) for n in new)]
        return Lock(entries=tuple(_latest([*kept, *new])))

    def to_bytes(self) -> bytes:
        return seal(self.model_dump(mode="json"), FORMAT)


def _latest(entries: list[Entry]) -> Iterable[Entry]:
    for index, entry in enumerate(entries):
        if sum(later.platform == entry.platform for later in entries[index:]) <= _ENTRIES_FOR_A_PLATFORM:
            yield entry


def read_lock(path: Path, name: str) -> Lock:
    """Raises DamagedFileError or NewerFormatError. `name` is what the user calls the file."""
    try:
        return Lock.model_validate(unseal(path.read_bytes(), name, FORMAT))
    except pydantic.ValidationError as error:
        raise DamagedFileError(f"{name} is not a lock: {first_fault(error)}") from None


def read_supplied_lock(path: Path, name: str) -> Lock:
    try:
        return read_lock(path, name)
    except DamagedFileError as error:
        raise ModelError(f"{error}; export it again with `edgeinfer lock export`") from None
    except NewerFormatError as error:
        raise ModelError(str(error)) from None
