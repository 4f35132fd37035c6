"""One stream of frames, with an account of each."""

import collections
import itertools
import threading
from collections.abc import Generator, Iterator, Sequence

from edgeinfer.client.connection import Stub
from edgeinfer.client.frames import Frame, Reset, request_from_frame
from edgeinfer.client.results import Result, result_from_message
from edgeinfer.errors import OutcomeUnknownError, RequestError
from edgeinfer.wire import inference_pb2 as pb

_LAST_FRAME_SECONDS = 1


class FrameStream:
    """gRPC's sending thread takes a frame only when there is room for it, so that it is fresh."""

    def __init__(
        self,
        stub: Stub,
        model: str,
        frames: Iterator[Frame | Reset],
        outputs: Sequence[str],
        in_flight: int,
        timeout: float | None,
    ) -> None:
        if in_flight < 1:
            raise ValueError(f"in_flight is {in_flight}, but must be at least 1")
        self._stub, self._model, self._frames, self._outputs, self._timeout = stub, model, frames, outputs, timeout
        self._room = threading.Semaphore(in_flight)
        self._taking = threading.Lock()
        self._unanswered: collections.deque[str] = collections.deque()
        self._stopped = False
        self._frames_error: BaseException | None = None
        self._call = stub.stream_infer(self._requests())

    def results(self) -> Generator[Result, None, None]:
        try:
            with self._stub.errors():
                for reply in self._call:
                    self._unanswered.popleft()
                    self._room.release()
                    yield result_from_message(reply)
        except RequestError as cause:
            self._stop()
            error = OutcomeUnknownError(f"the stream broke before this frame was answered: {cause}")
            yield from [Result(id=each, model=self._model, error=error) for each in list(self._unanswered)]
            raise
        finally:
            self.cancel()
            self._stop()
        if self._frames_error:
            raise self._frames_error

    def cancel(self) -> None:
        """Any thread may call this."""
        self._call.cancel()

    def _requests(self) -> Iterator[pb.InferRequest]:
        for number in map(str, itertools.count()):
            self._room.acquire()
            with self._taking:
                if self._stopped:
                    return
                try:
                    request = request_from_frame(self._model, next(self._frames), number, self._outputs, self._timeout)
                except StopIteration:
                    return
                except BaseException as error:  # noqa: BLE001 - raised again on the user's thread
                    self._frames_error = error
                    return
                self._unanswered.append(number)
            yield request

    def _stop(self) -> None:
        """Wait a little for a frame that is being taken, so that it is counted and the iterator is free again."""
        if not self._stopped:
            self._stopped = True
            self._room.release()
            if self._taking.acquire(timeout=_LAST_FRAME_SECONDS):
                self._taking.release()
