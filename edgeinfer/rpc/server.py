"""The gRPC server: its listeners, its limits, health and reflection."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from edgeinfer.errors import MachineError
from edgeinfer.rpc import inference
from edgeinfer.rpc.calls import Calls
from edgeinfer.rpc.listeners import check_address
from edgeinfer.settings.daemon import DaemonSettings
from edgeinfer.wire.address import TcpAddress, parse_address

log = structlog.get_logger()

_MAX_UNARY_CALLS = 256
_LAST_REPLIES_SECONDS = 1


class Server:
    """Making one claims the addresses; calls wait there until `start`."""

    def __init__(self, settings: DaemonSettings, service: inference.InferenceService, calls: Calls) -> None:
        self._calls = calls
        # Each call has a thread, made when first needed. Calls past that are refused, not queued unseen.
        threads = settings.max_streams + _MAX_UNARY_CALLS
        self._server = grpc.server(
            ThreadPoolExecutor(threads, thread_name_prefix="call"),
            handlers=[service.handler()],
            maximum_concurrent_rpcs=threads,
            options=[
                ("grpc.so_reuseport", 0),  # or a second daemon would silently take half of the calls
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                ("grpc.max_send_message_length", -1),
            ],
        )
        self._health = health.HealthServicer()
        self._health.set(inference.NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = [inference.NAME, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._server)
        self.addresses = [self._listen(text, settings.insecure) for text in dict.fromkeys(settings.listen)]

    def start(self) -> None:
        self._server.start()

    def stop(self, timeout: float) -> bool:
        """Refuse new calls, and finish the work that was accepted. False if that did not end in time."""
        self._health.enter_graceful_shutdown()
        self._server.stop(timeout + _LAST_REPLIES_SECONDS)
        if not (finished := self._calls.drain(timeout)):
            log.warning("some calls did not finish in time, and are cut off", seconds=timeout)
        # What is left, such as a health watch, would never end by itself.
        self._server.stop(_LAST_REPLIES_SECONDS).wait(2 * _LAST_REPLIES_SECONDS)
        return finished

    def _listen(self, text: str, insecure: bool) -> str:
        address = parse_address(text)
        check_address(address, insecure)
        try:
            port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise MachineError(f"cannot listen on {address}; choose another with --listen") from None
        return str(dataclasses.replace(address, port=port) if isinstance(address, TcpAddress) else address)
