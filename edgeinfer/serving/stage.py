"""One version, bound to one question. A request for a model runs one stage, and a pipeline several."""

import functools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgeinfer.errors import RequestError
from edgeinfer.models.model_io import ModelIO
from edgeinfer.models.version import Version
from edgeinfer.runtime.engine import Inputs
from edgeinfer.serving.answers import Question
from edgeinfer.serving.queues import batches
from edgeinfer.serving.queues.scheduler import Scheduler
from edgeinfer.serving.request import Answer, Reply, Request
from edgeinfer.tensors import Array
from edgeinfer.vision.resize import Views

# A waiting frame yields to a newer one only after this many times as long as it took to prepare. Otherwise a fast
# camera's frames could always be being prepared, and never be there when their turn comes.
_WAIT_PER_PREPARATION = 4
_QUESTIONS_PER_VERSION = 64


class Stage:
    """It holds nothing that changes, so all streams and calls that ask the same share it."""

    def __init__(self, model_io: ModelIO, scheduler: Scheduler, outputs: Sequence[str], answer: Answer) -> None:
        self.model_io, self.scheduler = model_io, scheduler
        self._question, self._has_answer = Question(model_io, outputs, answer), bool(answer)

    def run(
        self, request: Request, inputs: Inputs, views: Views | None, reply: Reply, padding: int = 0
    ) -> dict[str, Array]:
        """Queue, run and fill in `reply`, whose times so far are added to. Gives all of the engine's outputs.

        The last `padding` rows of the inputs are there only to fill the batch.
        """
        timing, queued_ns = reply.timing, time.monotonic_ns()
        work = batches.Work(inputs, self._question.gpu_thresholds)
        yields_at_ns = queued_ns + _WAIT_PER_PREPARATION * (request.reading_ns + timing.preprocess_ns)
        try:
            run, reply.served_by, started_ns, reply.led_the_batch = self.scheduler.run(request, work, yields_at_ns)
        except RequestError:
            timing.queue_ns += time.monotonic_ns() - queued_ns
            raise
        timing.queue_ns += started_ns - queued_ns
        timing.preprocess_ns += run.preprocess_ns
        timing.copy_in_ns, timing.compute_ns, timing.copy_out_ns = run.copy_in_ns, run.compute_ns, run.copy_out_ns
        start_ns = time.monotonic_ns()
        self._question.fill(reply, run, views, padding)
        timing.postprocess_ns = run.decode_ns + time.monotonic_ns() - start_ns if self._has_answer else 0
        return run.outputs


class _Bound(NamedTuple):
    scheduler: Scheduler
    stage: Callable[[tuple[str, ...], Answer], Stage]


class Stages:
    """Binds each question once for each version, so a swap binds it again. It keeps no version alive."""

    def __init__(self, make_scheduler: Callable[[str, Version], Scheduler]) -> None:
        self._make_scheduler = make_scheduler
        self._bound: weakref.WeakKeyDictionary[Version, _Bound] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()  # for adding to that, and for going through it

    def bind(self, request: Request, version: Version) -> Stage:
        """Raises InvalidRequestError if the version cannot give what the request asks."""
        bound = self._bound.get(version) or self._add(request.model, version)
        return bound.stage(tuple(dict.fromkeys(request.outputs)), request.answer)

    def schedulers(self) -> list[Scheduler]:
        with self._lock:
            return [bound.scheduler for bound in self._bound.values()]

    def _add(self, model: str, version: Version) -> _Bound:
        scheduler = self._make_scheduler(model, version)
        stage = functools.lru_cache(_QUESTIONS_PER_VERSION)(functools.partial(Stage, version.model_io, scheduler))
        with self._lock:
            return self._bound.setdefault(version, _Bound(scheduler, stage))
