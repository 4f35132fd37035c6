"""One model's part of the state folder: copies of the sources, the engines, and which version is live.

docs/architecture.md shows its layout.
"""

import contextlib
import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pydantic
import structlog

from edgeinfer import files
from edgeinfer.artifacts.lock_file import Lock, read_lock
from edgeinfer.artifacts.manifest import Manifest
from edgeinfer.artifacts.recipe import Recipe
from edgeinfer.artifacts.record import Record, first_fault
from edgeinfer.artifacts.verdict import Verdict
from edgeinfer.errors import MachineError
from edgeinfer.models.discovery.drop import Drop
from edgeinfer.models.store.index import Index
from edgeinfer.models.store.shared_files import SharedFiles
from edgeinfer.models.store.sources import copy_weights, kept_together, lay_out, weights_folder

log = structlog.get_logger()

FORMAT = 2
DRAFTS, SHARED = ".drafts", ".files"  # no model's name starts with a dot
_INDEX, _INDEX_COPY, _MANIFEST = "index.json", "index.copy.json", "manifest.json"

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class StoredEngine:
    folder: Path
    manifest: Manifest
    verdict: Verdict | None = None  # None if it has not had the checks in question

    def file(self, name: str) -> Path | None:
        return self.folder / name if name in self.manifest.files else None


class ModelStore:
    """Whatever is read is checked against its digest first.

    `manifests` and `lock_file` are safe beside a running daemon; for the rest, get it from an open Store.
    """

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self._folder, self._drafts = root / "store" / name, root / "store" / DRAFTS
        self._shared = root / "store" / SHARED
        self.lock_file = self._folder / "model.lock"

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A path that does not exist yet, in a folder that is removed afterwards."""
        files.make_folder(self._drafts)
        with tempfile.TemporaryDirectory(dir=self._drafts, ignore_cleanup_errors=True) as folder:
            yield Path(folder) / "draft"

    def read_record(self, kind: type[R], name: str | Path) -> R | None:
        try:
            return _read_record(kind, self._folder / name)
        except files.DamagedFileError as error:
            self._set_aside(self._folder / name, kind.__name__.strip("_").lower(), str(error))
            return None

    def write_record(self, record: Record, name: str | Path) -> None:
        with self.draft() as draft:
            _write_record(record, draft)
            files.publish(draft, self._folder / name)

    def read_index(self) -> Index:
        """Either file mends the other. A copy that is ahead is of a swap that never happened."""
        found = {name: self.read_record(Index, name) for name in (_INDEX, _INDEX_COPY)}
        if not (index := found[_INDEX] or found[_INDEX_COPY]):
            return Index()
        for name in (name for name, each in found.items() if each != index):
            with contextlib.suppress(OSError):
                self.write_record(index, name)
        return index

    def write_index(self, index: Index) -> None:
        """Twice, as nothing else could tell which version was the last good one."""
        self.write_record(index, _INDEX_COPY)
        self.write_record(index, _INDEX)

    def source(self, drop: Drop) -> Path:
        """The folder with our own copy of the drop, made now if need be."""
        folder = self._folder / "sources" / drop.digest
        if self._is_intact(folder, drop.files, "source"):
            return folder
        if not drop.origins:
            raise MachineError("its stored copy is damaged; copy it into the model folder again")
        shared = SharedFiles(self._shared)
        try:
            with self.draft() as draft:
                lay_out(drop, draft, shared, os.path.relpath(self._weights(drop), folder))
                self._replace(folder, draft)
        except (OSError, MachineError):
            shared.prune()  # or what it has copied so far would keep a full disk full
            raise
        return folder

    def share_files(self, drop: Drop) -> None:
        """Link a copy that was stored on its own to the equal files of other versions."""
        shared, folder = SharedFiles(self._shared), self._folder / "sources" / drop.digest
        together = kept_together(drop)
        with self.draft() as scratch:
            for name, digest in drop.files.items():
                if name not in together:
                    shared.add(digest, folder / name, scratch)

    def engine(self, recipe: Recipe, check_spec: str) -> StoredEngine | None:
        place = Path("engines", recipe.digest)
        manifest = self.read_record(Manifest, place / _MANIFEST)
        if not (manifest and self._is_intact(self._folder / place, manifest.files, "engine")):
            return None
        return StoredEngine(
            self._folder / place, manifest, self.read_record(Verdict, place / _verdict_file(check_spec))
        )

    def add_engine(self, draft: Path, manifest: Manifest) -> StoredEngine:
        folder = self._folder / "engines" / manifest.recipe.digest
        _write_record(manifest, draft / _MANIFEST)
        self._replace(folder, draft)
        return StoredEngine(folder, manifest)

    def add_verdict(self, engine: StoredEngine, check_spec: str, verdict: Verdict) -> StoredEngine:
        self.write_record(verdict, engine.folder / _verdict_file(check_spec))
        return StoredEngine(engine.folder, engine.manifest, verdict)

    def manifests(self) -> list[Manifest]:
        """The newest first."""
        found = []
        for path in (folder / _MANIFEST for folder in self._folder.glob("engines/*")):
            # A daemon may be pruning.
            with contextlib.suppress(files.DamagedFileError, FileNotFoundError, NotADirectoryError):
                found.append((path.stat().st_mtime_ns, _read_record(Manifest, path)))
        return [manifest for _, manifest in sorted(found, key=lambda each: -each[0]) if manifest]

    def read_lock(self) -> Lock | None:
        try:
            with _reading(self.lock_file):
                return read_lock(self.lock_file, str(self.lock_file))
        except FileNotFoundError:
            return None
        except files.DamagedFileError as error:
            self._set_aside(self.lock_file, "model", str(error))
            return None

    def write_lock(self, lock: Lock) -> None:
        with self.draft() as draft:
            draft.write_bytes(lock.to_bytes())
            files.publish(draft, self.lock_file)

    def prune(self, index: Index, spare_recipes: Iterable[str] = (), spare_damaged: bool = True) -> bool:
        """Remove what no version uses, as far as the disk allows. Returns whether anything went."""
        kept = {*spare_recipes, *(name for v in index.versions for name in (v.drop.digest, *v.recipes))}
        kept |= {weights_folder(version.drop) for version in index.versions}
        patterns = ["sources/*", "weights/*", "engines/*", *["*.damaged"] * (not spare_damaged)]
        unused = [path for pattern in patterns for path in self._folder.glob(pattern) if path.name not in kept]
        with contextlib.suppress(OSError):
            for path in unused:
                self._discard(path)
            if unused or not spare_damaged:
                SharedFiles(self._shared).prune()
            return bool(unused)
        return False

    def _weights(self, drop: Drop) -> Path:
        """The folder with the model and its external weights, made now if it has any."""
        folder = self._folder / "weights" / weights_folder(drop)
        digests = {place: drop.files[name] for name, place in kept_together(drop).items()}
        if digests and not self._is_intact(folder, digests, "source"):
            with self.draft() as draft:
                copy_weights(drop, draft)
                self._replace(folder, draft)
        return folder

    def _is_intact(self, folder: Path, digests: Mapping[str, str], kind: str) -> bool:
        if not folder.exists():
            return False
        try:
            for name, digest in digests.items():
                with _reading(path := folder / name):
                    if not path.is_file() or files.digest_file(path) != digest:
                        raise files.DamagedFileError(f"{path} does not match its checksum")
        except files.DamagedFileError as error:
            self._set_aside(folder, kind, str(error))
            return False
        return True

    def _set_aside(self, path: Path, kind: str, cause: str) -> None:
        """The latest of each kind is kept for whoever looks into the cause."""
        aside = self._folder / f"{kind}.damaged"
        log.warning("a stored file is damaged, and is set aside", cause=cause, kept_as=str(aside))
        with contextlib.suppress(OSError):
            self._discard(aside)
            path.replace(aside)

    def _replace(self, folder: Path, draft: Path) -> None:
        self._discard(folder)
        files.publish(draft, folder)

    def _discard(self, path: Path) -> None:
        """A folder leaves through the drafts, so that a crash cannot leave half of it in place."""
        if not path.is_dir():
            path.unlink(missing_ok=True)
            return
        files.make_folder(self._drafts)
        doomed = path.replace(self._drafts / uuid.uuid4().hex)
        files.sync(path.parent)
        shutil.rmtree(doomed, ignore_errors=True)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """On a worn card, damage shows as an I/O error."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        raise files.DamagedFileError(f"{path} cannot be read: {error.strerror}") from None


def _verdict_file(check_spec: str) -> str:
    return f"verdict-{check_spec}.json"


def _write_record(record: Record, path: Path) -> None:
    path.write_bytes(files.seal(record.model_dump(mode="json"), FORMAT))


def _read_record(kind: type[R], path: Path) -> R | None:
    try:
        with _reading(path):
            return kind.model_validate(files.unseal(path.read_bytes(), str(path), FORMAT))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except pydantic.ValidationError as error:
        raise files.DamagedFileError(f"{path} does not hold what it should: {first_fault(error)}") from None
