"""The state folder: copies of the sources, the engines, and which version is live.

store/NAME/index.json           the versions
store/NAME/sources/DROP/...     a drop's files, as they lay in the model folder
store/NAME/engines/RECIPE/...   manifest.json, and what the build wrote
drafts/                         unfinished work, which is renamed into place or thrown away
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pydantic
import structlog

from edgeinfer import files
from edgeinfer.build.records import CACHE_FILE, Manifest, Recipe, Record
from edgeinfer.errors import MachineError
from edgeinfer.models.drop import Drop
from edgeinfer.runtime.engine import Platform

log = structlog.get_logger()

FORMAT = 1
_KEPT_VERSIONS = 2
_INDEX, _MANIFEST = "index.json", "manifest.json"

R = TypeVar("R", bound=Record)


class StoredVersion(Record):
    number: int
    drop: Drop
    recipe: str


class Index(Record):
    versions: tuple[StoredVersion, ...] = ()  # the latest to go live first
    live: int | None = None
    highest: int = 0

    @property
    def live_drop(self) -> Drop | None:
        return next((version.drop for version in self.versions if version.number == self.live), None)

    def number_for(self, drop: Drop) -> int:
        if drop.number is not None:
            return drop.number
        unchanged = self.live_drop and self.live_drop.digest == drop.digest
        return self.live if unchanged and self.live is not None else self.highest + 1

    def with_live(self, version: StoredVersion) -> "Index":
        others = [each for each in self.versions if each.number != version.number]
        versions = (version, *others)[:_KEPT_VERSIONS]
        return Index(versions=versions, live=version.number, highest=max(self.highest, version.number))


@dataclass(frozen=True)
class StoredEngine:
    folder: Path
    manifest: Manifest

    def file(self, name: str) -> Path | None:
        return self.folder / name if name in self.manifest.files else None


class Store:
    """Only one process at a time may have a state folder open."""

    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            files.make_folder(root)
            # A lock on the folder itself works on a read-only disk too.
            self._lock = os.open(root, os.O_RDONLY)
        except OSError as error:
            raise MachineError(
                f"cannot use the state folder {root}: {error.strerror}; choose another with --state"
            ) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise MachineError(
                f"the state folder {root} is in use by another edgeinfer; stop that one, or choose another "
                "folder with --state"
            ) from None
        shutil.rmtree(root / "drafts", ignore_errors=True)

    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"store/*/{_INDEX}"))

    def shelf(self, name: str) -> "Shelf":
        return Shelf(self, self.root / "store" / name)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A path that does not exist yet. What is still there afterwards is removed."""
        files.make_folder(self.root / "drafts")
        with tempfile.TemporaryDirectory(dir=self.root / "drafts", ignore_cleanup_errors=True) as folder:
            yield Path(folder) / "draft"

    def close(self) -> None:
        os.close(self._lock)


class Shelf:
    """One model's part of the store. Whatever is read is checked against its digest first."""

    def __init__(self, store: Store, folder: Path) -> None:
        self.store, self._folder = store, folder

    def read_index(self) -> Index:
        return _read_record(Index, self._folder / _INDEX) or Index()

    def write_index(self, index: Index) -> None:
        with self.store.draft() as draft:
            _write_record(index, draft)
            files.publish(draft, self._folder / _INDEX)

    def source(self, drop: Drop) -> Path:
        """The folder with our own copy of the drop, made now if need be."""
        folder = self._folder / "sources" / drop.digest
        if _intact(folder, drop.files):
            return folder
        if not drop.origins:
            raise MachineError("its stored copy is damaged; copy it into the model folder again")
        with self.store.draft() as draft:
            for name, digest in drop.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                with (draft / name).open("wb") as copy:
                    if files.digest_file(drop.origins[name], copy) != digest:
                        raise MachineError(f"{name} changed while it was being read")
            self._replace(folder, draft)
        return folder

    def engine(self, recipe: Recipe) -> StoredEngine | None:
        folder = self._folder / "engines" / recipe.digest
        manifest = _read_record(Manifest, folder / _MANIFEST)
        return StoredEngine(folder, manifest) if manifest and _intact(folder, manifest.files) else None

    def add_engine(self, draft: Path, manifest: Manifest) -> StoredEngine:
        folder = self._folder / "engines" / manifest.recipe.digest
        _write_record(manifest, draft / _MANIFEST)
        self._replace(folder, draft)
        return StoredEngine(folder, manifest)

    def latest_cache(self, platform: Platform) -> Path | None:
        """The timing or runtime cache of the last build for this platform."""
        for path in sorted(self._folder.glob(f"engines/*/{CACHE_FILE}"), key=lambda p: -p.stat().st_mtime_ns):
            manifest = _read_record(Manifest, path.parent / _MANIFEST)
            fits = manifest and manifest.recipe.platform == platform
            if manifest and fits and files.digest_file(path) == manifest.files.get(CACHE_FILE):
                return path
        return None

    def prune(self, index: Index, spare_recipe: str | None = None) -> None:
        """Remove what no version uses, except the engine of `spare_recipe`."""
        kept = {spare_recipe, *(v.recipe for v in index.versions), *(v.drop.digest for v in index.versions)}
        for folder in [*self._folder.glob("sources/*"), *self._folder.glob("engines/*")]:
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)

    def _replace(self, folder: Path, draft: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        files.publish(draft, folder)


def _intact(folder: Path, digests: Mapping[str, str]) -> bool:
    if not folder.exists():
        return False
    for name, digest in digests.items():
        if not (folder / name).is_file() or files.digest_file(folder / name) != digest:
            log.warning("a stored file is damaged, and will be made again", path=str(folder / name))
            return False
    return True


def _write_record(record: Record, path: Path) -> None:
    path.write_bytes(files.seal(record.model_dump(mode="json"), FORMAT))


def _read_record(kind: type[R], path: Path) -> R | None:
    try:
        return kind.model_validate(files.unseal(path.read_bytes(), str(path), FORMAT))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (files.DamagedFileError, pydantic.ValidationError) as error:
        log.warning("a stored file is damaged, and will be made again", path=str(path), cause=str(error))
        return None
