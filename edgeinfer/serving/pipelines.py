"""Running a pipeline: its detector on the frame, then each later stage on the boxes that it is to see."""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgeinfer.errors import InvalidRequestError, NotFoundError, RequestError, UnavailableError, quote
from edgeinfer.models.catalog import Catalog, Lease
from edgeinfer.models.pipeline import Pipeline, stage_question
from edgeinfer.models.version import Version
from edgeinfer.serving.crops import run_on_regions
from edgeinfer.serving.failures import sendable
from edgeinfer.serving.inputs import InputReader
from edgeinfer.serving.request import Reply, Request, StageReply
from edgeinfer.serving.stage import Stage, Stages
from edgeinfer.serving.tracking.tracks import Tracking
from edgeinfer.settings.pipeline import DETECT_STAGE, StageSettings
from edgeinfer.tensors import Array
from edgeinfer.vision.decoders.base import Detect, Detections
from edgeinfer.vision.decoders.detector import Detector
from edgeinfer.vision.frames import Frame

Count = Callable[[Request, Reply, Version], None]


class _Member(NamedTuple):
    """A model that is leased for one frame."""

    request: Request
    version: Version
    stage: Stage


class PipelineRunner:
    """Each frame leases each member anew, so a member's swap is to a pipeline what it is to any client."""

    def __init__(self, catalog: Catalog, stages: Stages, reader: InputReader, count: Count) -> None:
        self._catalog, self._stages, self._reader, self._count = catalog, stages, reader, count

    def run(self, request: Request, pipeline: Pipeline, reply: Reply) -> None:
        if not isinstance(request.answer, Detect | None):
            raise InvalidRequestError("a pipeline gives detections; ask for those, or for nothing in particular")
        tracking = Tracking(request, request.session) if pipeline.settings.track and request.session else None
        request.check_alive()  # only now, since a late frame's reset of the tracks still counts
        pipeline.served_by.check_number(request.model, request.version)
        reply.served_by = pipeline.served_by
        with self._lease(pipeline.settings.detect) as version:
            detector = self._detector(request, pipeline, version, tracking)
            # The frame keeps its place in the detector's queue to the end, which bounds those in the later queues too.
            scheduler = detector.stage.scheduler
            scheduler.enter(detector.request)
            try:
                start_ns = time.monotonic_ns()
                reply.timing.queue_ns = start_ns - request.arrived_ns
                with Frame(self._reader.read_picture(request)) as frame:
                    reply.timing.preprocess_ns = detector.request.reading_ns = time.monotonic_ns() - start_ns
                    self._run_stages(pipeline, detector, frame, np.array([frame.region]), reply, tracking)
            finally:
                scheduler.leave(detector.request)
        reply.outputs = {name: stacked[0] for name, stacked in reply.outputs.items()}

    def _detector(
        self, request: Request, pipeline: Pipeline, version: Version | Pipeline, tracking: Tracking | None = None
    ) -> _Member:
        assert isinstance(version, Version), "a pipeline whose detector is a pipeline does not go live"
        detector = version.model_io.detector()
        asked = pipeline.narrowed(request.answer if isinstance(request.answer, Detect) else Detect(), detector)
        if tracking:
            asked = tracking.with_weak_boxes(asked, detector)
        ours = request.passed_on(pipeline.settings.detect, asked)
        return _Member(ours, version, self._stages.bind(ours, version))

    def _run_stages(
        self,
        pipeline: Pipeline,
        detector: _Member,
        frame: Frame,
        regions: Array,
        reply: Reply,
        tracking: Tracking | None = None,
    ) -> None:
        first = self._run_member(detector, frame, regions, reply)
        found = first.detections or Detections.empty()
        if tracking:
            start_ns = time.monotonic_ns()
            found, reply.last_track = tracking.follow(found), tracking.last_track
            reply.timing.postprocess_ns += time.monotonic_ns() - start_ns
        reply.detections, reply.outputs = found, first.outputs
        reply.stages = [StageReply(DETECT_STAGE, detector.request.model, (), Reply(first.timing, first.served_by))]
        if not pipeline.settings.stages:
            return
        crops = frame.regions(found.upright_boxes())
        for name, settings in pipeline.settings.stages.items():
            try:
                seen = _boxes_for(settings, found, crops, detector.stage.model_io.detector())
                request = detector.request.for_later_stage(settings.model, stage_question(settings))
                run = functools.partial(self._run_later, request, frame, crops, reply)
                if tracking and settings.every > 1:
                    answer = tracking.kept_answers(name, settings).answer(found, seen, run)
                else:
                    answer = run(seen)
            except RequestError as error:
                error.args = (f"stage {quote(name)}: {error}",)
                raise
            reply.stages.append(StageReply(name, settings.model, seen.tolist(), answer))

    def _run_later(self, request: Request, frame: Frame, crops: Array, whole: Reply, seen: Array) -> Reply:
        regions = crops[seen]
        with self._lease(request.model) as live:
            if isinstance(live, Version):
                return self._run_member(_Member(request, live, self._stages.bind(request, live)), frame, regions, whole)
            reply, start_ns = Reply(served_by=live.served_by), time.monotonic_ns()
            with self._lease(live.settings.detect) as version:
                self._run_stages(live, self._detector(request, live, version), frame, regions, reply)
            reply.timing.total_ns = time.monotonic_ns() - start_ns
            whole.timing.add(reply.timing)
            return reply

    def _run_member(self, member: _Member, frame: Frame, regions: Array, whole: Reply) -> Reply:
        """It counts as a request of that model, and its times count towards the `whole` too."""
        reply, start_ns = Reply(served_by=member.version.served_by), time.monotonic_ns()
        if not len(regions):
            return reply
        try:
            run_on_regions(member.stage, member.request, frame, regions, reply)
        except RequestError as error:
            reply.error = sendable(error)
            raise
        finally:
            reply.timing.total_ns = time.monotonic_ns() - start_ns
            whole.timing.add(reply.timing)
            self._count(member.request, reply, member.version)
        return reply

    def _lease(self, model: str) -> Lease:
        """The pipeline itself is there, so a member that has just gone makes it unavailable, not unknown."""
        try:
            return self._catalog.lease(model)
        except NotFoundError as error:
            raise UnavailableError(str(error)) from None


def _boxes_for(settings: StageSettings, found: Detections, crops: Array, detector: Detector) -> Array:
    seen = np.minimum(crops[:, 2], crops[:, 3]) > 0
    if settings.min_size:
        seen &= (found.boxes[:, 2:] - found.boxes[:, :2]).min(axis=1) >= settings.min_size
    if settings.classes:
        seen &= (found.classes[:, None] == detector.thresholds(Detect(classes=settings.classes)).classes).any(axis=1)
    return seen.nonzero()[0]
