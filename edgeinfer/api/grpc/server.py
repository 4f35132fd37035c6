"""The gRPC server, with health checks and reflection."""

import dataclasses
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from edgeinfer.api.grpc.handlers import Handler, Handlers
from edgeinfer.api.grpc.tls import Authenticator, credentials
from edgeinfer.api.listeners import Listener, check_address
from edgeinfer.api.service import Service
from edgeinfer.errors import MachineError
from edgeinfer.wire.address import Address, TcpAddress

_MAX_UNARY_CALLS = 256
_MIN_WINDOW_BYTES, _MAX_WINDOW_BYTES = 64 << 10, 8 << 20
_LAST_REPLIES_SECONDS = 0.4  # a client that is stopped takes all of it
_CLOSING_SECONDS = 0.45
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second daemon would silently take half of the calls
    ("grpc.max_send_message_length", -1),
    # Left to itself, gRPC takes 4 MiB or more of each stream before we read, and sizes its frames to match.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.max_frame_size", _MAX_WINDOW_BYTES),
    # A peer that loses power closes no connection. Pings, both ways, find that out.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
)


class Api(Protocol):
    """What a .proto file calls a service."""

    name: str
    descriptor: bytes  # of its file, for reflection

    def methods(self, handlers: Handlers) -> dict[str, Handler]: ...


class GrpcServer:
    """Inside, each address has a server of its own, since a call cannot tell which address it came by."""

    def __init__(self, service: Service, apis: Sequence[Api]) -> None:
        self._service, self._apis = service, apis
        self._servers: list[grpc.Server] = []
        self._health = health.HealthServicer()
        for api in apis:
            self._health.set(api.name, health_pb2.HealthCheckResponse.SERVING)

    def listen(self, listener: Listener) -> Address:
        """Claims the address. Returns it with the port that it got, if it asked for any."""
        server, address = self._new_server(listener), listener.address
        check_address(address)
        try:
            if listener.security:
                port = server.add_secure_port(str(address), credentials(listener.security))
            else:
                port = server.add_insecure_port(str(address))
        except RuntimeError:
            raise MachineError(f"cannot listen on {address}; choose another with --listen") from None
        self._servers.append(server)
        return dataclasses.replace(address, port=port) if isinstance(address, TcpAddress) else address

    def start(self) -> None:
        for server in self._servers:
            server.start()

    def stop_accepting(self, timeout: float) -> None:
        """The calls under way have this long."""
        self._health.enter_graceful_shutdown()
        for server in self._servers:
            server.stop(timeout + _LAST_REPLIES_SECONDS)

    def close(self) -> None:
        """Ends what would never end by itself, such as a health watch. It may leave threads behind.

        gRPC closes no connection in the midst of a write, so a client that is stopped keeps its call's threads.
        """
        deadline = time.monotonic() + _CLOSING_SECONDS
        for stopped in [server.stop(_LAST_REPLIES_SECONDS) for server in self._servers]:
            stopped.wait(max(deadline - time.monotonic(), 0))

    def _new_server(self, listener: Listener) -> grpc.Server:
        settings, handlers = self._service.settings, Handlers(self._service.calls, self._service.budget, listener)
        # Each call has a thread, made when first needed. Calls past that are refused, not queued unseen.
        threads = settings.max_streams + _MAX_UNARY_CALLS
        window_bytes = min(max(self._service.budget.window_bytes, _MIN_WINDOW_BYTES), _MAX_WINDOW_BYTES)
        server = grpc.server(
            ThreadPoolExecutor(threads, thread_name_prefix="call"),
            handlers=[grpc.method_handlers_generic_handler(api.name, api.methods(handlers)) for api in self._apis],
            interceptors=[Authenticator(listener.security)] if listener.security else None,
            maximum_concurrent_rpcs=threads,
            options=[
                *_OPTIONS,
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                ("grpc.http2.lookahead_bytes", window_bytes),
            ],
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        self._add_reflection(server)
        return server

    def _add_reflection(self, server: grpc.Server) -> None:
        pool = descriptor_pool.DescriptorPool()  # in the default one, Triton's names would clash with its client's
        for module in (health_pb2, reflection_pb2):
            pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        for api in self._apis:
            pool.AddSerializedFile(api.descriptor)
        names = [*(api.name for api in self._apis), health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server, pool)
