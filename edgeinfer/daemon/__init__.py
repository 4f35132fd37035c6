"""Wires the parts together, and runs them until a signal says to stop or to start afresh."""

import contextlib
import faulthandler
import os
import signal
from collections.abc import Callable, Iterator
from typing import NoReturn

import structlog

from edgeinfer import __version__, logs, systemd
from edgeinfer.api.server import Server
from edgeinfer.api.service import Service
from edgeinfer.daemon import reload
from edgeinfer.daemon.heartbeat import Heartbeat
from edgeinfer.daemon.signals import Signals
from edgeinfer.daemon.suspects import Suspects
from edgeinfer.daemon.tuning import share_the_gil, tune_malloc, tune_process
from edgeinfer.errors import EdgeinferError, printable
from edgeinfer.models.catalog import Catalog
from edgeinfer.models.lifecycle.manager import Manager
from edgeinfer.models.store.root import Store
from edgeinfer.runtime.backends import open_backend
from edgeinfer.serving.dispatcher import Dispatcher
from edgeinfer.serving.faults import Fault
from edgeinfer.settings.daemon import DaemonSettings, check_folders

log = structlog.get_logger()

_FAULT_DRAIN_SECONDS = 1


def serve(read_settings: Callable[[], DaemonSettings]) -> NoReturn:
    """Call this on the main thread. It ends the process, or raises EdgeinferError if the daemon cannot start."""
    tune_malloc()
    signals = Signals()
    faulthandler.enable()  # when the watchdog aborts us, the log shows where each thread was
    settings = read_settings()
    logs.configure(settings.log_level, settings.log_format)
    check_folders(settings)

    with contextlib.ExitStack() as resources:
        daemon = _Daemon(settings, resources)
        daemon.start()
        restarting = daemon.run(signals, read_settings)
        finished = daemon.stop()
    # A stop that was asked for during the drain wins.
    if restarting and set(signals.wait(0)) <= {signal.SIGHUP}:
        reload.start_afresh()
    log.info("stopped")
    # Python's own exit would wait for a hung engine or a stopped client, and pycuda aborts it if a thread is in CUDA.
    os._exit(0 if finished else 1)


class _Daemon:
    def __init__(self, settings: DaemonSettings, resources: contextlib.ExitStack) -> None:
        self._settings = settings
        store = resources.enter_context(contextlib.closing(Store(settings.state)))
        self._backend, reason = open_backend(settings.backend, settings.plugins)
        if reason:
            log.warning("serving on the CPU, without TensorRT", reason=reason)
        self._catalog, self._platform = Catalog(), str(self._backend.platform)
        self._dispatcher = Dispatcher(self._catalog, settings)
        self._manager = Manager(settings, store, self._backend, self._catalog)
        self._suspects = Suspects(settings.state, self._dispatcher.isolation)
        self._service = Service(settings, self._catalog, self._manager, self._dispatcher, self._platform, reason)
        self._service.calls.on_crowd = share_the_gil
        self._server = Server(self._service)
        resources.callback(self._manager.close)
        self._metrics = resources.enter_context(contextlib.ExitStack())

    def start(self) -> None:
        self._export_metrics(self._settings)
        tune_process()
        self._manager.start()
        self._server.start()
        systemd.ready()
        log.info(
            "ready",
            release=__version__,
            listen=self._server.addresses,
            platform=self._platform,
            models=str(self._settings.models),
            state=str(self._settings.state),
        )

    def run(self, signals: Signals, read_settings: Callable[[], DaemonSettings]) -> bool:
        """Returns False when told to stop, and True when new settings need a fresh start."""
        heartbeat = Heartbeat(self._catalog, self._dispatcher, self._server.plain_addresses)
        for number in self._signals_between_beats(signals, heartbeat):
            if number != signal.SIGHUP:
                break
            systemd.reloading(self._settings.shutdown_seconds)
            try:
                if not self._apply(read_settings()):
                    return True
                heartbeat.refusal = ""
            except EdgeinferError as error:
                log.error("settings refused; the old ones stay", reason=str(error))
                heartbeat.refusal = str(error)
            systemd.ready(heartbeat.refusal)
        log.info("stopping")
        systemd.stopping(self._settings.shutdown_seconds)
        return False

    def stop(self) -> bool:
        """False if the accepted work did not end in time."""
        return self._server.stop(self._settings.shutdown_seconds)

    def _apply(self, new: DaemonSettings) -> bool:
        """False if that takes a fresh start. Raises EdgeinferError, and then nothing has changed."""
        changed = reload.checked_changes(self._settings, new)
        if not reload.IN_PLACE.issuperset(changed):
            log.info("restarting for new settings", changed=changed)
            return False
        if {"metrics", "public_metrics"}.intersection(changed):
            try:
                self._export_metrics(new)
            except EdgeinferError:
                self._export_metrics(self._settings)
                raise
        self._settings = new
        logs.configure(new.log_level, new.log_format)
        log.info("settings reloaded", changed=changed)
        return True

    def _export_metrics(self, settings: DaemonSettings) -> None:
        self._metrics.close()
        if settings.metrics:
            from edgeinfer.metrics.exporter import exporting

            sources = self._service.sources.statuses
            self._metrics.enter_context(exporting(settings, self._catalog, self._dispatcher, self._backend, sources))

    def _signals_between_beats(self, signals: Signals, heartbeat: Heartbeat) -> Iterator[int]:
        while True:
            if fault := self._dispatcher.fault(self._settings.hung_inference_seconds):
                self._die_of(fault)
            self._suspects.clear_if_due()
            heartbeat.beat()
            yield from signals.wait(heartbeat.period)

    def _die_of(self, fault: Fault) -> NoReturn:
        """Nothing is unloaded, since that would wait for the engine or the GPU that is at fault."""
        try:
            log.error("cannot go on serving", **fault._asdict())
            models = [model for model, _ in fault.suspects]
            running = f"{' or '.join(models)}: " if models else ""
            systemd.notify(STATUS=printable(f"exiting, to be restarted: {running}{fault.cause}"))
            self._server.stop(_FAULT_DRAIN_SECONDS)
            if fault.is_proven:
                self._manager.blame(*fault.suspects[0], fault.cause)
            elif models:
                self._suspects.add(models)
        finally:
            os._exit(1)
