"""The asyncio client."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Sequence
from typing import Any

import grpc

from edgeinfer.client import results
from edgeinfer.client.connection import CHANNEL_OPTIONS, Ledger, Readiness, Stub
from edgeinfer.client.frames import Frame, request_from_frame
from edgeinfer.client.results import ModelMetadata, ModelStatus, Result, Status
from edgeinfer.errors import DeadlineError, RequestError
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.address import DEFAULT_ADDRESS, parse_address


class AsyncClient:
    """`Client` for asyncio, with the same methods. Make it inside the event loop that will use it."""

    def __init__(self, address: str = DEFAULT_ADDRESS) -> None:
        self._channel = grpc.aio.insecure_channel(str(parse_address(address)), CHANNEL_OPTIONS)
        self._stub = Stub(self._channel, address)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close(None)

    async def infer(
        self,
        model: str,
        frame: Frame,
        *,
        outputs: Sequence[str] = (),
        id: str = "",
        timeout: float | None = None,
    ) -> Result:
        request = request_from_frame(model, frame, id, outputs)
        with self._stub.errors():
            return results.result_from_message(await self._stub.infer(request, timeout=timeout))

    async def stream(
        self,
        model: str,
        frames: Iterable[Frame] | AsyncIterable[Frame],
        *,
        outputs: Sequence[str] = (),
        in_flight: int = 4,
        timeout: float | None = None,
    ) -> AsyncGenerator[Result, None]:
        """As `Client.stream`, but `frames` is read on the event loop, so it must not block."""
        ledger = Ledger(model, outputs, in_flight, timeout)
        room = asyncio.Semaphore(in_flight)
        call = self._stub.stream_infer()
        feeder = asyncio.create_task(_feed(call, _as_async(frames), ledger, room))
        try:
            with self._stub.errors():
                while (reply := await call.read()) is not grpc.aio.EOF:
                    room.release()
                    yield ledger.result(reply)
        except RequestError as error:
            feeder.cancel()
            for result in ledger.unknown_results(error):
                yield result
            raise
        else:
            await feeder  # raises what `frames` raised
        finally:
            call.cancel()
            feeder.cancel()

    async def status(self, *, timeout: float | None = None) -> Status:
        with self._stub.errors():
            reply = await self._stub.list_models(pb.ListModelsRequest(), timeout=timeout)
        return results.status_from_message(reply)

    async def metadata(self, model: str, *, timeout: float | None = None) -> ModelMetadata:
        with self._stub.errors():
            reply = await self._stub.get_metadata(pb.GetMetadataRequest(model=model), timeout=timeout)
        return results.metadata_from_message(reply)

    async def watch(self, *, timeout: float | None = None) -> AsyncGenerator[ModelStatus, None]:
        call = self._stub.watch_models(pb.WatchModelsRequest(), timeout=timeout, wait_for_ready=True)
        try:
            with self._stub.errors():
                async for message in call:
                    yield results.model_status_from_message(message)
        finally:
            call.cancel()

    async def wait_ready(
        self, model: str, *, version: int | None = None, timeout: float | None = None
    ) -> ModelStatus:
        readiness = Readiness(model, version)
        with contextlib.suppress(DeadlineError):
            async with contextlib.aclosing(self.watch(timeout=timeout)) as changes:
                async for status in changes:
                    if readiness.reached(status):
                        return status
        raise readiness.timed_out()


async def _feed(call: Any, frames: AsyncIterator[Frame], ledger: Ledger, room: asyncio.Semaphore) -> None:
    # A broken call makes writing fail too, but the reader is the one to report it.
    broken = (grpc.RpcError, asyncio.InvalidStateError)
    try:
        await room.acquire()
        async for frame in frames:
            with contextlib.suppress(*broken):
                await call.write(ledger.request(frame))
            await room.acquire()
    finally:
        with contextlib.suppress(*broken):
            await call.done_writing()


async def _as_async(frames: Iterable[Frame] | AsyncIterable[Frame]) -> AsyncIterator[Frame]:
    if isinstance(frames, AsyncIterable):
        async for frame in frames:
            yield frame
    else:
        for frame in frames:
            yield frame
