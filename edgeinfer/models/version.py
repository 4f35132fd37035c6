"""A loaded version of a model: its engine, and all else that a request needs."""

import contextlib
import threading
from dataclasses import dataclass

from edgeinfer.build.records import CACHE_FILE, PLAN_FILE
from edgeinfer.errors import InvalidRequestError, MachineError, ModelError
from edgeinfer.models.package import Package
from edgeinfer.models.store import StoredEngine
from edgeinfer.runtime.engine import Backend, Engine
from edgeinfer.tensors import Interface
from edgeinfer.vision.hints import Hints, read_hints
from edgeinfer.vision.labels import check_labels
from edgeinfer.vision.preprocess import NotAnImageInputError, Preprocessor


@dataclass(frozen=True)
class ServedBy:
    version: int
    backend: str
    device: str
    precision: str


class Fittings:
    """The serving settings, matched to the model's tensors. Raises ModelError if they do not fit."""

    def __init__(self, package: Package, stored: StoredEngine) -> None:
        interface, hints = stored.manifest.interface, read_hints(stored.manifest.metadata)
        if package.labels_file:
            check_labels(package.labels, package.labels_file, interface)
        self.labels = package.labels or hints.labels
        self._preprocessors: dict[str, Preprocessor] = {}
        self._objections: dict[str, str] = {}
        self._fit_images(package, interface, hints)

    def preprocessor(self, input_name: str) -> Preprocessor:
        """The error reads on from the input's name."""
        if input_name in self._objections:
            raise InvalidRequestError(f"takes no image: {self._objections[input_name]}; send a tensor")
        return self._preprocessors[input_name]

    def _fit_images(self, package: Package, interface: Interface, hints: Hints) -> None:
        settings = package.settings
        for spec in interface.inputs:
            try:
                self._preprocessors[spec.name] = Preprocessor(spec, settings.image, hints, package.mean_image)
            except NotAnImageInputError as error:
                self._objections[spec.name] = str(error)
        # A model may have a mask or the like beside its picture, which the settings need not suit.
        if "image" in settings.model_fields_set and not self._preprocessors:
            causes = "; ".join(self._objections.values())
            raise ModelError(f"{package.drop.settings}: [image] suits none of the model's inputs: {causes}")


class Version:
    """Requests hold a lease while they use a version, and `retire` waits for the last to end."""

    def __init__(self, number: int, package: Package, stored: StoredEngine, backend: Backend) -> None:
        manifest = stored.manifest
        self.fittings = Fittings(package, stored)
        self.interface = manifest.interface
        self.notes = manifest.notes
        self.engine = _warm_engine(package, stored, backend)
        self.served_by = ServedBy(number, backend.platform.backend, self.engine.device, manifest.precision)
        self._leases = 0
        self._released = threading.Condition(threading.Lock())

    def lease(self) -> None:
        with self._released:
            self._leases += 1

    def release(self) -> None:
        with self._released:
            self._leases -= 1
            self._released.notify()

    def retire(self) -> None:
        """Call this once the catalog hands out no more leases."""
        with self._released:
            self._released.wait_for(lambda: not self._leases)
        self.engine.close()


def _warm_engine(package: Package, stored: StoredEngine, backend: Backend) -> Engine:
    plan = stored.file(PLAN_FILE) or package.model
    try:
        with contextlib.ExitStack() as on_failure:
            engine = backend.load(plan, stored.manifest.interface, stored.file(CACHE_FILE))
            on_failure.callback(engine.close)
            engine.warm_up()
            on_failure.pop_all()
    except ModelError as error:
        # The same engine loaded and ran in the build's process, so its files are not at fault.
        raise MachineError(str(error)) from error
    return engine
