"""Checks on an address before gRPC binds it. gRPC hides why a bind fails, and steals Unix sockets in use."""

import ipaddress
import socket
import stat

from edgeinfer.errors import MachineError, UsageError
from edgeinfer.wire.address import Address, TcpAddress, UnixAddress

_ADVICE = "stop what uses it, or choose another with --listen"


def check_address(address: Address, insecure: bool) -> None:
    try:
        if isinstance(address, UnixAddress):
            _check_unix(address)
        else:
            _check_tcp(address, insecure)
    except OSError as error:
        raise MachineError(f"cannot listen on {address}: {error.strerror or error}; {_ADVICE}") from None


def _check_tcp(address: TcpAddress, insecure: bool) -> None:
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    if not insecure and not all(ipaddress.ip_address(place[0]).is_loopback for *_, place in found):
        raise UsageError(
            f"other machines could reach {address}, and calls are neither encrypted nor authenticated; "
            "listen on 127.0.0.1, or set `insecure = true` if you trust the whole network"
        )
    for family, kind, _, _, place in found:
        # A name such as localhost may also stand for an IPv6 address on a machine without IPv6.
        if len(found) == 1 or family == socket.AF_INET:
            with socket.socket(family, kind) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(place)


def _check_unix(address: UnixAddress) -> None:
    with socket.socket(socket.AF_UNIX) as trial:
        if not address.path.exists():
            trial.bind(str(address.path))
            address.path.unlink()
        elif not stat.S_ISSOCK(address.path.stat().st_mode):
            raise OSError("that file exists, and is not a socket")
        elif trial.connect_ex(str(address.path)) == 0:
            raise OSError("Address already in use")
