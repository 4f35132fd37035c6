"""Puts the service on its addresses, by every transport."""

import time
from typing import TYPE_CHECKING

import structlog

from edgeinfer.api.grpc.api import InferenceApi
from edgeinfer.api.grpc.server import GrpcServer
from edgeinfer.api.lane.server import LaneServer
from edgeinfer.api.listeners import Listener
from edgeinfer.api.service import Service
from edgeinfer.api.triton.api import TritonApi
from edgeinfer.wire.address import UnixAddress

if TYPE_CHECKING:
    from edgeinfer.api.http.server import HttpServer

log = structlog.get_logger()


class Server:
    """Making one claims the addresses; calls wait there until `start`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._grpc = GrpcServer(service, [InferenceApi(service), TritonApi(service)])
        self._lanes: list[LaneServer] = []
        bound = {self._listen(listener): listener for listener in service.listeners if not listener.is_http}
        self._http = [self._listen_for_http(listener, bound) for listener in service.listeners if listener.is_http]
        self.addresses = list(bound)
        self.plain_addresses = [address for address, listener in bound.items() if not listener.security]

    def start(self) -> None:
        self._grpc.start()
        for lane in self._lanes:
            lane.start()
        for http in self._http:
            http.start()

    def stop(self, timeout: float) -> bool:
        """Refuse new calls, and finish the work that was accepted. False if that did not end in time."""
        for lane in self._lanes:
            lane.stop_accepting()
        for http in self._http:
            http.stop_accepting()
        self._grpc.stop_accepting(timeout)
        if not (finished := self._service.calls.drain(timeout)):
            log.warning("some calls did not finish in time, and are cut off", seconds=timeout)
        drained_at = time.monotonic()
        self._grpc.close()
        for http in self._http:
            http.close(drained_at)
        return finished

    def _listen(self, listener: Listener) -> str:
        address = self._grpc.listen(listener)
        if isinstance(address, UnixAddress):
            try:
                self._lanes.append(LaneServer(self._service, listener, address.path))
            except OSError as error:
                log.warning("no local lane, so clients will use gRPC alone", address=str(address), cause=str(error))
        return str(address)

    def _listen_for_http(self, listener: Listener, grpc: dict[str, Listener]) -> "HttpServer":
        from edgeinfer.api.http.server import HttpServer

        return HttpServer(self._service, listener, grpc)
