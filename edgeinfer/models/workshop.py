"""Gets a package's engines: from the store if they are there, and otherwise by building them."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import TypeVar

import structlog

from edgeinfer.build.formats import is_plan
from edgeinfer.build.job import Job, Locking, Recipe, Report, Target
from edgeinfer.build.launcher import run_build
from edgeinfer.errors import CancelledError, MachineError, ModelError
from edgeinfer.files import digest_file
from edgeinfer.models.devices import Placer
from edgeinfer.models.locking import Locks
from edgeinfer.models.package import Package
from edgeinfer.models.store import Shelf, StoredEngine
from edgeinfer.runtime.engine import Backend
from edgeinfer.settings.daemon import DaemonSettings
from edgeinfer.settings.model import LockMode

log = structlog.get_logger()

T = TypeVar("T")


class NotBuiltError(Exception):
    """An engine is not in the store, and the order allows no build."""


@dataclass
class Order:
    """One package's way through the workshop. `refusals` and `engines` are filled in on the way."""

    shelf: Shelf
    package: Package
    report: Report
    cancelled: threading.Event = field(default_factory=threading.Event)
    may_build: bool = True
    rebuild: bool = False  # even what the store has
    mode: LockMode | None = None  # instead of the model's own
    start_from: Path | None = None
    was_serving: bool = False
    # Why builds for a DLA failed, by recipe, so that a restart does not wait for them again.
    refusals: dict[str, str] = field(default_factory=dict)
    engines: dict[str, StoredEngine] = field(default_factory=dict)  # all that were looked at, by recipe

    @functools.cached_property
    def locks(self) -> Locks:
        return Locks(self.package.lock, self.package.drop.lock, self.shelf.read_lock())


class Workshop:
    """Shared by all models. Builds take turns: two would skew each other's timings, and share the memory."""

    def __init__(self, backend: Backend, settings: DaemonSettings) -> None:
        self._backend = backend
        self._timeout = settings.build_timeout_seconds
        self._tensorrt = backend.platform.backend == "tensorrt"
        self._plugins = settings.plugins if self._tensorrt else ()
        self._plugin_digests = tuple(map(digest_file, self._plugins))
        self._bench = threading.Lock()

    def fill(self, order: Order, load: Callable[[StoredEngine, int | None], T]) -> tuple[list[T], list[str]]:
        """What `load` made of the engine for each device that serves, and notes on those that do not."""
        package = order.package
        placer = Placer(package.settings, self._backend.dla_cores, functools.partial(self._obtain, order), load)
        follows_lock = package.lock and _mode(order) in ("auto", "strict")
        locked = order.locks.devices(self._recipe(order, "gpu")) if follows_lock else set()
        try:
            return placer.place(locked, is_plan(package.model)), placer.notes
        except ModelError as error:
            raise ModelError(f"{package.drop.model}: {error}") from None

    def _recipe(self, order: Order, target: Target) -> Recipe:
        package, drop = order.package, order.package.drop
        # A mode given for one build replaces the model's engine, unless a strict daemon would then trust that.
        own_mode = package.settings.lock_mode
        beside = PurePath(drop.model).parent
        return Recipe(
            model=drop.files[drop.model],
            weights={os.path.relpath(name, beside): drop.files[name] for name in drop.weights},
            settings=package.settings.build,
            platform=self._backend.platform,
            target="gpu" if is_plan(package.model) else target,
            calibration=package.calibration_digest,
            lock=drop.files[drop.lock] if drop.lock else None,
            lock_mode=_mode(order) if own_mode == "strict" else own_mode,
            plugins=self._plugin_digests,
        )

    def _obtain(self, order: Order, target: Target, core: int | None) -> StoredEngine:
        recipe = self._recipe(order, target)
        stored = order.engines.get(recipe.digest) or (None if order.rebuild else order.shelf.engine(recipe))
        if stored is None and not order.may_build:
            raise ModelError(order.refusals[recipe.digest]) if recipe.digest in order.refusals else NotBuiltError
        try:
            order.engines[recipe.digest] = stored or self._build(order, recipe, core)
        except (ModelError, MachineError) as error:
            if recipe.device == "dla":
                order.refusals[recipe.digest] = str(error)
            raise
        return order.engines[recipe.digest]

    def _build(self, order: Order, recipe: Recipe, core: int | None) -> StoredEngine:
        package, locking = order.package, self._locking(order, recipe)
        with self._turn(order), order.shelf.draft() as draft:
            log.info("build started", file=package.drop.model)
            draft.mkdir()
            job = Job(
                recipe=recipe,
                model=package.model,
                data=package.data,
                locking=locking,
                plugins=self._plugins,
                dla_core=(core or 0) if recipe.device == "dla" else core,
                verbose=package.settings.verbose_build,
                output=draft,
            )
            manifest = run_build(job, self._timeout, order.cancelled, order.report)
            log.info("build finished", seconds=round(manifest.seconds, 2), **manifest.replay.model_dump())
            return order.shelf.add_engine(draft, manifest)

    def _locking(self, order: Order, recipe: Recipe) -> Locking:
        settings = order.package.settings
        if not self._tensorrt or is_plan(order.package.model):
            return Locking()
        may_relax = order.was_serving and settings.relax_after_upgrade
        return order.locks.locking(recipe, _mode(order), may_relax, order.start_from)

    @contextlib.contextmanager
    def _turn(self, order: Order) -> Iterator[None]:
        if self._bench.locked():
            order.report("waiting for another build", 0)
        while not self._bench.acquire(timeout=0.1):
            if order.cancelled.is_set():
                raise CancelledError("the build is no longer wanted")
        try:
            yield
        finally:
            self._bench.release()


def _mode(order: Order) -> LockMode:
    return "retune" if order.start_from else order.mode or order.package.settings.lock_mode
