"""The state folder: copies of the sources, the engines, and which version is live.

docs/architecture.md shows its layout.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pydantic
import structlog

from edgeinfer import files
from edgeinfer.build.job import LOCK_FILE, Manifest, Recipe
from edgeinfer.build.lock.file import Lock, read_lock
from edgeinfer.build.record import Record
from edgeinfer.errors import MachineError
from edgeinfer.models.drop import Drop
from edgeinfer.models.index import Index

log = structlog.get_logger()

FORMAT = 1
_DRAFTS = ".drafts"  # no model's name starts with a dot
_INDEX, _MANIFEST = "index.json", "manifest.json"

R = TypeVar("R", bound=Record)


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
        shutil.rmtree(root / "store" / _DRAFTS, ignore_errors=True)

    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"store/*/{_INDEX}"))

    def shelf(self, name: str) -> "Shelf":
        return Shelf(self.root, name)

    def close(self) -> None:
        os.close(self._lock)


class Shelf:
    """One model's part of the store. Whatever is read is checked against its digest first.

    Reading is safe beside a running daemon; to write, get the shelf from an open Store.
    """

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self._folder, self._drafts = root / "store" / name, root / "store" / _DRAFTS
        self.lock_file = self._folder / "model.lock"

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A path that does not exist yet, in a folder that is removed afterwards."""
        files.make_folder(self._drafts)
        with tempfile.TemporaryDirectory(dir=self._drafts, ignore_cleanup_errors=True) as folder:
            yield Path(folder) / "draft"

    def read_index(self) -> Index:
        return _read_record(Index, self._folder / _INDEX) or Index()

    def write_index(self, index: Index) -> None:
        with self.draft() as draft:
            _write_record(index, draft)
            files.publish(draft, self._folder / _INDEX)

    def source(self, drop: Drop) -> Path:
        """The folder with our own copy of the drop, made now if need be."""
        folder = self._folder / "sources" / drop.digest
        if _intact(folder, drop.files):
            return folder
        if not drop.origins:
            raise MachineError("its stored copy is damaged; copy it into the model folder again")
        with self.draft() as draft:
            for name, digest in drop.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                with (draft / name).open("wb") as copy:
                    if files.digest_file(drop.origins[name], copy) != digest:
                        raise MachineError(f"the content of {name} changed while it was being copied")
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

    def manifests(self) -> list[Manifest]:
        """The newest first."""
        paths = sorted(self._folder.glob(f"engines/*/{_MANIFEST}"), key=lambda path: -path.stat().st_mtime_ns)
        return [manifest for path in paths if (manifest := _read_record(Manifest, path))]

    def read_lock(self) -> Lock | None:
        try:
            return read_lock(self.lock_file, str(self.lock_file))
        except FileNotFoundError:
            return None
        except files.DamagedFileError as error:
            log.warning("the stored lock is damaged, and is set aside", cause=str(error))
            self.lock_file.replace(self.lock_file.with_suffix(".damaged"))
            return None

    def add_to_lock(self, engines: Sequence[StoredEngine]) -> Path | None:
        """Make these engines what the lock holds for their platform. None if they recorded nothing."""
        recorded = {path: engine.manifest for engine in engines if (path := engine.file(LOCK_FILE))}
        if not recorded:
            return None
        lock, entries = self.read_lock() or Lock(entries=()), []
        for path, manifest in recorded.items():
            (entry,) = read_lock(path, str(path)).entries
            # A drift must not replace the record that it drifted from. Only retuning does that.
            held = (old for old in lock.applying(entry.platform, entry.settings) if old.device == entry.device)
            drifted = manifest.replay.algorithms == "partial"
            entries.append(next((old for old in held if drifted and old.model == entry.model), entry))
        with self.draft() as draft:
            draft.write_bytes(lock.with_entries(entries).to_bytes())
            files.publish(draft, self.lock_file)
        return self.lock_file

    def prune(self, index: Index, spare_recipes: Iterable[str]) -> None:
        """Remove what no version uses, except the engines of `spare_recipes`."""
        kept = {*spare_recipes, *(name for v in index.versions for name in (v.drop.digest, *v.recipes))}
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
