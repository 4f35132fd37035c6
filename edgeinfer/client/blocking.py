"""The blocking client."""

import contextlib
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence

import grpc

from edgeinfer.client import results
from edgeinfer.client.connection import CHANNEL_OPTIONS, Ledger, Readiness, Stub
from edgeinfer.client.frames import Frame, request_from_frame
from edgeinfer.client.results import ModelMetadata, ModelStatus, Result, Status
from edgeinfer.errors import DeadlineError, RequestError
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.address import DEFAULT_ADDRESS, parse_address

_LAST_FRAME_SECONDS = 1


class Client:
    """A connection to a daemon at HOST:PORT or unix:PATH, which threads may share.

    Calls raise RequestError or one of its subclasses. Timeouts are in seconds; None means no limit.
    """

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self._channel = grpc.insecure_channel(str(parse_address(address)), CHANNEL_OPTIONS)
        self._stub = Stub(self._channel, address)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def infer(
        self,
        model: str,
        frame: Frame,
        *,
        outputs: Sequence[str] = (),
        id: str = "",
        timeout: float | None = None,
    ) -> Result:
        """Run one frame: an array, an Image, or a dict of those by input name."""
        request = request_from_frame(model, frame, id, outputs)
        with self._stub.errors():
            return results.result_from_message(self._stub.infer(request, timeout=timeout))

    def stream(
        self,
        model: str,
        frames: Iterable[Frame],
        *,
        outputs: Sequence[str] = (),
        in_flight: int = 4,
        timeout: float | None = None,
    ) -> Generator[Result, None, None]:
        """One result for each frame, in order. `frames` is read on another thread, at most `in_flight` ahead.

        A frame that fails, or waits in the daemon for longer than `timeout`, gets a result with `error` set.
        If the stream breaks, each unanswered frame gets an OutcomeUnknownError, and then the cause is raised.
        If `frames` raises, the frames before that are answered first.
        """
        ledger = Ledger(model, outputs, in_flight, timeout)
        feeder = _Feeder(iter(frames), ledger, in_flight)
        call = self._stub.stream_infer(feeder.requests())
        try:
            with self._stub.errors():
                for reply in call:
                    feeder.room.release()
                    yield ledger.result(reply)
        except RequestError as error:
            feeder.stop()
            yield from ledger.unknown_results(error)
            raise
        finally:
            call.cancel()
            feeder.stop()
        if feeder.error:
            raise feeder.error

    def status(self, *, timeout: float | None = None) -> Status:
        with self._stub.errors():
            return results.status_from_message(
                self._stub.list_models(pb.ListModelsRequest(), timeout=timeout)
            )

    def metadata(self, model: str, *, timeout: float | None = None) -> ModelMetadata:
        """The inputs, outputs and labels of the live version."""
        with self._stub.errors():
            reply = self._stub.get_metadata(pb.GetMetadataRequest(model=model), timeout=timeout)
        return results.metadata_from_message(reply)

    def watch(self, *, timeout: float | None = None) -> Generator[ModelStatus, None, None]:
        """Each model's status, then every change. Waits for the daemon if that is not up yet."""
        call = self._stub.watch_models(pb.WatchModelsRequest(), timeout=timeout, wait_for_ready=True)
        try:
            with self._stub.errors():
                yield from map(results.model_status_from_message, call)
        finally:
            call.cancel()

    def wait_ready(
        self, model: str, *, version: int | None = None, timeout: float | None = None
    ) -> ModelStatus:
        """Wait until the model serves, at `version` or later. Raises UnavailableError if it has failed."""
        readiness = Readiness(model, version)
        with contextlib.suppress(DeadlineError), contextlib.closing(self.watch(timeout=timeout)) as changes:
            for status in filter(readiness.reached, changes):
                return status
        raise readiness.timed_out()


class _Feeder:
    """Hands frames to gRPC's sending thread. It takes one only when there is room, so that it is fresh."""

    def __init__(self, frames: Iterator[Frame], ledger: Ledger, in_flight: int) -> None:
        self._frames, self._ledger = frames, ledger
        self._taking = threading.Lock()
        self._stopped = False
        self.room = threading.Semaphore(in_flight)
        self.error: BaseException | None = None

    def requests(self) -> Iterator[pb.InferRequest]:
        while self.room.acquire():
            with self._taking:
                if self._stopped:
                    return
                try:
                    request = self._ledger.request(next(self._frames))
                except StopIteration:
                    return
                except BaseException as error:  # noqa: BLE001 - raised again on the user's thread
                    self.error = error
                    return
            yield request

    def stop(self) -> None:
        """Wait a little for a frame that is being taken, so that it is counted and `frames` is free again."""
        if not self._stopped:
            self._stopped = True
            self.room.release()
            if self._taking.acquire(timeout=_LAST_FRAME_SECONDS):
                self._taking.release()
