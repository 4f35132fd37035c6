"""Where the model path and the frame path meet: each model's status and live version."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from edgeinfer.artifacts.verdict import Verdict
from edgeinfer.errors import NotFoundError, UnavailableError, printable, quote, quote_all
from edgeinfer.files import digest_json
from edgeinfer.models.pipeline import Pipeline
from edgeinfer.models.store.index import StoredVersion
from edgeinfer.models.version import Instance, ServedBy, Version

State = Literal["ready", "building", "failed", "removed"]


@dataclass(frozen=True)
class Progress:
    phase: str
    fraction: float


@dataclass(frozen=True)
class InstanceStatus:
    """The fields are explained in inference.proto."""

    device: str
    precision: str
    algorithms: str
    verified: tuple[str, ...]
    latency_ms: float | None
    hand_overs: int
    checked: str
    check_detail: str
    lock_digest: str
    outputs_digest: str

    @classmethod
    def of(cls, instance: Instance, verdict: Verdict) -> "InstanceStatus":
        manifest = instance.manifest
        return cls(
            device=instance.served_by.device,
            precision=instance.served_by.precision,
            algorithms=manifest.replay.algorithms,
            verified=manifest.replay.verified,
            latency_ms=manifest.latency_ms,
            hand_overs=manifest.placement.hand_overs,
            checked=verdict.checked,
            check_detail=printable(verdict.detail),
            lock_digest=manifest.lock_digest,
            outputs_digest=digest_json(manifest.output_digests) if manifest.output_digests else "",
        )


@dataclass(frozen=True)
class StageStatus:
    name: str
    model: str
    served_by: ServedBy


@dataclass(frozen=True)
class Status:
    name: str
    state: State
    served_by: ServedBy | None = None
    reason: str = ""
    progress: Progress | None = None
    instances: tuple[InstanceStatus, ...] = ()
    notes: tuple[str, ...] = ()
    interface_changes: tuple[str, ...] = ()
    model_digest: str = ""
    stages: tuple[StageStatus, ...] = ()  # a pipeline's, while it serves

    @classmethod
    def serving(cls, name: str, version: Version, stored: StoredVersion) -> "Status":
        return cls(
            name,
            "ready",
            version.served_by,
            instances=tuple(map(InstanceStatus.of, version.instances, stored.verdicts)),
            notes=tuple(map(printable, version.notes)),
            interface_changes=stored.interface_changes,
            model_digest=version.instances[0].manifest.recipe.model_digest,
        )


Listener = Callable[[Status], None]


class Lease:
    """It begins when it is made. A pipeline has nothing of its own to keep."""

    def __init__(self, live: Version | Pipeline) -> None:
        self._live = live
        if isinstance(live, Version):
            live.lease()

    def __enter__(self) -> Version | Pipeline:
        return self._live

    def __exit__(self, *exception: object) -> None:
        if isinstance(self._live, Version):
            self._live.release()


class Catalog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._models: dict[str, tuple[Status, Version | Pipeline | None]] = {}
        self._listeners: list[Listener] = []

    def publish(self, status: Status, version: Version | Pipeline | None) -> None:
        """The swap: from here on, requests lease `version`."""
        with self._lock:
            before = self.status(status.name) or Status(status.name, "removed")
            self._models[status.name] = (status, version)
            if status.state == "removed":
                del self._models[status.name]
            if status != before:
                for listener in self._listeners:
                    listener(status)

    def statuses(self) -> list[Status]:
        with self._lock:
            return [status for _, (status, _) in sorted(self._models.items())]

    def status(self, name: str) -> Status | None:
        status, _ = self._models.get(name, (None, None))
        return status

    def lease(self, name: str, number: int | None = None) -> Lease:
        """For a `with` block, during which the live version stays loaded."""
        with self._lock:
            if name not in self._models:
                raise NotFoundError(
                    f"there is no model {quote(name)}; the models are: {quote_all(sorted(self._models))}"
                )
            status, version = self._models[name]
            if version is None:
                state = "is still building" if status.state == "building" else "does not serve"
                raise UnavailableError(f"model {quote(name)} {state}: {status.reason}")
            version.served_by.check_number(name, number)
            return Lease(version)

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Tell `listener` each model's status, then each change. It runs under the lock, so must be quick."""
        with self._lock:
            self._listeners.append(listener)
            for _, (status, _) in sorted(self._models.items()):
                listener(status)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)
