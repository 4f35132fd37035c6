"""One model's life: a thread that works towards what the folder wants, and swaps versions in."""

import dataclasses
import threading
import time
import weakref
from typing import Any

import structlog

from edgeinfer.errors import CancelledError, EdgeinferError, ModelError, printable
from edgeinfer.models import policy
from edgeinfer.models.catalog import Catalog, InstanceStatus, Progress, State, Status
from edgeinfer.models.drop import Drop
from edgeinfer.models.installer import Installer
from edgeinfer.models.scan import Finding
from edgeinfer.models.version import Version

log = structlog.get_logger()

_PROGRESS_LOG_SECONDS = 5


@dataclasses.dataclass
class _Attempt:
    drop: Drop
    cancelled: threading.Event = dataclasses.field(default_factory=threading.Event)
    progress: Progress = dataclasses.field(default_factory=lambda: Progress("copying", 0))
    logged_at: float = 0


class Supervisor:
    def __init__(self, name: str, installer: Installer, catalog: Catalog) -> None:
        self._name, self._installer, self._catalog = name, installer, catalog
        self._changed = threading.Condition()  # guards all below
        self._situation = policy.Situation(stored=installer.index.live_drop, held=installer.index.held)
        self._version: Version | None = None
        self._previous: weakref.ref[Version] | None = None  # sequences may still run on it
        self._attempt: _Attempt | None = None
        self._notes: tuple[str, ...] = ()
        self._missing = self._settling = False
        self._stopping = False
        self._installing = threading.Lock()  # held by whoever uses the installer; taken before `_changed`
        self._thread = threading.Thread(target=self._work, name=f"model {name}", daemon=True)

    @property
    def has_version(self) -> bool:
        """Whether something serves, or would after a rebuild."""
        return bool(self._situation.live or self._situation.stored)

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return not self._stopping and bool(self._attempt or policy.next_drop(self._situation, time.monotonic()))

    def start(self) -> None:
        """Returns once the stored version serves, if it can without a build."""
        if (drop := self._situation.stored) and self._situation.held is None:
            with structlog.contextvars.bound_contextvars(model=self._name):
                try:
                    if version := self._installer.restore(drop):
                        self._swap(drop, version)
                    else:
                        log.warning("no usable stored engine for this platform; it will be built again")
                except Exception as error:  # noqa: BLE001 - one model must not keep the others from starting
                    self._fail(drop, error)
        self._update()
        self._thread.start()

    def want(self, finding: Finding | None) -> None:
        """Take what a scan found; None if the model has left the folder."""
        with self._changed:
            reason_before = policy.reason(self._situation)
            self._missing = finding is None
            self._notes = finding.notes if finding else ()
            wanted = finding.wanted if finding else ()
            self._settling = wanted is None
            if wanted is None:
                self._update()
                return
            drops = [self._situation.stored, *wanted]
            current = {drop.digest for drop in drops if isinstance(drop, Drop)}
            failures = {key: value for key, value in self._situation.failures.items() if key in current}
            self._update(wanted=wanted, failures=failures)
            if wanted and not isinstance(wanted[0], Drop) and wanted[0].reason != reason_before:
                log.error("drop refused", model=self._name, reason=wanted[0].reason)
            if self._attempt and not policy.still_wanted(self._situation, self._attempt.drop):
                self._attempt.cancelled.set()

    def unload(self) -> None:
        """Stop serving, also after a restart, until `load` or a new drop."""
        with self._changed:
            now = self._situation
            held = tuple(each.digest for each in (now.live, now.stored, *now.wanted) if isinstance(each, Drop))
            self._situation = dataclasses.replace(now, held=held)  # so that nothing new is begun
            if self._attempt:
                self._attempt.cancelled.set()
        with self._installing:
            with self._changed:
                old, self._version = self._version, None
                self._update(live=None, stored=self._installer.index.live_drop, held=held)
            self._retire(old, evict=True)
            log.info("model unloaded", model=self._name)
            self._installer.hold(held)

    def load(self) -> None:
        """End a hold, and try failed drops again."""
        if self._situation.held is not None:
            with self._installing:
                self._installer.hold(None)
        self._update(held=None, failures={})

    def annotate(self, note: str) -> None:
        """Show a note until the next scan that works."""
        with self._changed:
            self._notes = (note,)
            self._update()

    def close(self) -> None:
        """End the work under way, and unload the live version once its requests are done."""
        with self._changed:
            self._stopping = True
            if self._attempt:
                self._attempt.cancelled.set()
            self._changed.notify()
        self._thread.join()
        self._catalog.publish(Status(self._name, "removed"), None)
        self._retire(self._version, evict=True)

    def remove(self) -> None:
        """Close, and stay away after a restart too."""
        self.close()
        log.info("model removed", model=self._name)
        self._installer.uninstall()

    def _work(self) -> None:
        structlog.contextvars.bind_contextvars(model=self._name)
        while attempt := self._next_attempt():
            try:
                with self._installing:
                    if not attempt.cancelled.is_set():
                        self._swap(attempt.drop, self._installer.install(attempt.drop, attempt.cancelled, self._report))
            except CancelledError:
                log.info("build cancelled", file=attempt.drop.model)
            except Exception as error:  # noqa: BLE001 - whatever a drop causes, the next must get its turn
                self._fail(attempt.drop, error)

    def _next_attempt(self) -> _Attempt | None:
        with self._changed:
            while not self._stopping:
                drop = policy.next_drop(self._situation, time.monotonic())
                self._attempt = _Attempt(drop) if drop else None
                self._update()
                if self._attempt:
                    return self._attempt
                retry_at = policy.next_retry(self._situation)
                self._changed.wait(None if retry_at is None else retry_at - time.monotonic())
        return None

    def _swap(self, drop: Drop, version: Version) -> None:
        with self._changed:
            old, self._version, self._attempt = self._version, version, None
            failures = {key: value for key, value in self._situation.failures.items() if key != drop.digest}
            self._update(live=drop, stored=None, failures=failures, held=None)
        log.info("version live", file=drop.model, **dataclasses.asdict(version.served_by))
        self._retire(old, evict=False)

    def _retire(self, version: Version | None, evict: bool) -> None:
        """Sequences may keep one old version in memory, and no more."""
        self._evict_previous()
        if version:
            version.evicted, self._previous = evict, weakref.ref(version)
            version.retire()

    def _evict_previous(self) -> None:
        if previous := self._previous and self._previous():
            previous.evicted = True

    def _fail(self, drop: Drop, error: Exception) -> None:
        with self._changed:
            before = self._situation.failures.get(drop.digest)
            attempts = before.attempts + 1 if before else 1
            if isinstance(error, ModelError):
                failure = policy.Failure(printable(str(error)))
            else:
                self._evict_previous()  # its memory may be what was missing
                delay = policy.retry_delay(attempts)
                reason = f"{drop.model}: {printable(str(error) or repr(error))} (retry after {delay:g} s)"
                failure = policy.Failure(reason, attempts, time.monotonic() + delay)
            self._attempt = None
            self._update(failures={**self._situation.failures, drop.digest: failure})
        log.error("drop failed", reason=failure.reason, exc_info=not isinstance(error, EdgeinferError | OSError))

    def _report(self, phase: str, fraction: float) -> None:
        with self._changed:
            attempt = self._attempt
            assert attempt
            attempt.progress = Progress(phase, fraction)
            self._update()
        if time.monotonic() - attempt.logged_at >= _PROGRESS_LOG_SECONDS:
            attempt.logged_at = time.monotonic()
            log.info("build progress", phase=phase, percent=round(fraction * 100))

    def _update(self, **changes: Any) -> None:
        """Change the situation, and show the result in the catalog."""
        with self._changed:
            self._situation = dataclasses.replace(self._situation, **changes)
            self._catalog.publish(self._status(), self._version)
            if changes:
                self._changed.notify()

    def _status(self) -> Status:
        situation, version = self._situation, self._version
        reason = policy.reason(situation)
        settling = not self.has_version and situation.held is None and (self._settling or not situation.wanted)
        if self._missing:
            reason = "it has left the model folder, and will be unloaded unless it comes back"
        elif settling:
            reason = "its files are still being written"
        on_its_way = settling or policy.next_drop(situation, time.monotonic())
        state: State = "ready" if version else "building" if on_its_way else "failed"
        return Status(
            name=self._name,
            state=state,
            served_by=version.served_by if version else None,
            reason=reason,
            progress=self._attempt.progress if self._attempt else None,
            instances=tuple(map(InstanceStatus.of, version.instances)) if version else (),
            notes=tuple(map(printable, self._notes + (version.notes if version else ()))),
        )
