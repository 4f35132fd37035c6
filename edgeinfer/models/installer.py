"""Takes one model's drops through the store and a build to a loaded version."""

import threading

from edgeinfer.build.records import Report
from edgeinfer.errors import CancelledError
from edgeinfer.models.drop import Drop
from edgeinfer.models.package import Package, read_package
from edgeinfer.models.store import Shelf, StoredEngine, StoredVersion
from edgeinfer.models.version import Version
from edgeinfer.models.workshop import Workshop
from edgeinfer.runtime.engine import Backend


class Installer:
    """For one thread at a time. Methods raise EdgeinferError or OSError, and then the index is unchanged."""

    def __init__(self, shelf: Shelf, workshop: Workshop, backend: Backend) -> None:
        self._shelf, self._workshop, self._backend = shelf, workshop, backend
        self.index = shelf.read_index()

    def restore(self, drop: Drop) -> Version | None:
        """Load a drop without building; None if its engine is not in the store."""
        package = read_package(drop, self._shelf.source(drop))
        stored = self._shelf.engine(self._workshop.recipe(package))
        return self._load(package, stored, threading.Event()) if stored else None

    def install(self, drop: Drop, cancelled: threading.Event, report: Report) -> Version:
        """A warm version that the store already calls live."""
        recipe = None
        try:
            package = read_package(drop, self._shelf.source(drop))
            recipe = self._workshop.recipe(package)
            stored = self._shelf.engine(recipe) or self._workshop.build(
                self._shelf, package, cancelled, report
            )
            report("loading", 0.95)
            return self._load(package, stored, cancelled)
        finally:
            # If only the labels were wrong, mending them should not cost another build.
            self._shelf.prune(self.index, spare_recipe=recipe.digest if recipe else None)

    def uninstall(self) -> None:
        """The stored files stay, so that the model comes back without a build."""
        if self.index.live is not None:
            self._shelf.write_index(index := self.index.model_copy(update={"live": None}))
            self.index = index

    def _load(self, package: Package, stored: StoredEngine, cancelled: threading.Event) -> Version:
        drop = package.drop
        number = self.index.number_for(drop)
        version = Version(number, package, stored, self._backend)
        try:
            if cancelled.is_set():
                raise CancelledError("the version is no longer wanted")
            entry = StoredVersion(number=number, drop=drop, recipe=stored.manifest.recipe.digest)
            if (index := self.index.with_live(entry)).model_dump() != self.index.model_dump():
                self._shelf.write_index(index)
                self.index = index
        except BaseException:
            version.retire()
            raise
        return version
