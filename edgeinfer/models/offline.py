"""One build without a daemon. A daemon that later uses the same state folder finds the engine there."""

import contextlib
import threading
from dataclasses import dataclass
from pathlib import Path

from edgeinfer.build.records import PLAN_FILE, Report
from edgeinfer.errors import MachineError, ModelError
from edgeinfer.models.drop import Refusal
from edgeinfer.models.layouts import locate
from edgeinfer.models.package import read_package
from edgeinfer.models.scan import Scanner
from edgeinfer.models.store import Store, StoredEngine
from edgeinfer.models.version import Fittings
from edgeinfer.models.workshop import Workshop
from edgeinfer.runtime.engine import Platform
from edgeinfer.settings.daemon import DaemonSettings


@dataclass(frozen=True)
class Built:
    name: str
    plan: Path  # for ONNX Runtime, the stored ONNX file
    engine: StoredEngine
    from_store: bool


def build_offline(file: Path, settings: DaemonSettings, platform: Platform, report: Report) -> Built:
    root, location = locate(file.absolute())
    drop = Scanner(root, settle_seconds=0).examine(location)
    if drop is None:
        raise MachineError(f"{file} is still being written; try again when it is whole")
    if isinstance(drop, Refusal):
        raise ModelError(drop.reason)
    workshop = Workshop(platform, settings)
    with contextlib.closing(Store(settings.state)) as store:
        shelf = store.shelf(location.name)
        package = read_package(drop, shelf.source(drop))
        stored = shelf.engine(workshop.recipe(package))
        engine = stored or workshop.build(shelf, package, threading.Event(), report)
    Fittings(package, engine)  # refuses what the daemon would
    return Built(location.name, engine.file(PLAN_FILE) or package.model, engine, from_store=bool(stored))
