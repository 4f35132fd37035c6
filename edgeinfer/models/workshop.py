"""Gets the engine for a package: from the store if it is there, and otherwise by building it."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import PurePath

import structlog

from edgeinfer.build.launcher import run_build
from edgeinfer.build.records import Job, Recipe, Report
from edgeinfer.errors import CancelledError, ModelError
from edgeinfer.files import digest_file
from edgeinfer.models.package import Package
from edgeinfer.models.store import Shelf, StoredEngine
from edgeinfer.runtime.engine import Platform
from edgeinfer.settings.daemon import DaemonSettings

log = structlog.get_logger()


class Workshop:
    """Shared by all models. Builds take turns: two would skew each other's timings, and share the memory."""

    def __init__(self, platform: Platform, settings: DaemonSettings) -> None:
        self._platform = platform
        self._timeout = settings.build_timeout_seconds
        self._plugins = settings.plugins if platform.backend == "tensorrt" else ()
        self._plugin_digests = tuple(map(digest_file, self._plugins))
        self._bench = threading.Lock()

    def recipe(self, package: Package) -> Recipe:
        drop = package.drop
        beside = PurePath(drop.model).parent
        return Recipe(
            model=drop.files[drop.model],
            weights={os.path.relpath(name, beside): drop.files[name] for name in drop.weights},
            settings=package.settings.build,
            platform=self._platform,
            plugins=self._plugin_digests,
        )

    def build(
        self, shelf: Shelf, package: Package, cancelled: threading.Event, report: Report
    ) -> StoredEngine:
        with self._turn(cancelled, report), shelf.store.draft() as draft:
            log.info("build started", file=package.drop.model)
            draft.mkdir()
            cache = shelf.latest_cache(self._platform)
            job = Job(
                recipe=self.recipe(package),
                model=package.model,
                plugins=self._plugins,
                cache=cache,
                output=draft,
            )
            try:
                manifest = run_build(job, self._timeout, cancelled, report)
            except ModelError as error:
                raise ModelError(f"{package.drop.model}: {error}") from None
            log.info("build finished", seconds=round(manifest.seconds, 2), cache_reused=cache is not None)
            return shelf.add_engine(draft, manifest)

    @contextlib.contextmanager
    def _turn(self, cancelled: threading.Event, report: Report) -> Iterator[None]:
        if self._bench.locked():
            report("waiting for another build", 0)
        while not self._bench.acquire(timeout=0.1):
            if cancelled.is_set():
                raise CancelledError("the build is no longer wanted")
        try:
            yield
        finally:
            self._bench.release()
