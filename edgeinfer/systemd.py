"""The service's side of sd_notify(3). Outside systemd these do nothing."""

import os
import socket

import structlog

log = structlog.get_logger()


def notify(**fields: object) -> None:
    """Send assignments such as READY=1. Values must not hold line breaks."""
    if not (path := os.environ.get("NOTIFY_SOCKET")):
        return
    message = "\n".join(f"{name}={value}" for name, value in fields.items())
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(1)
            sender.sendto(message.encode(), "\0" + path[1:] if path.startswith("@") else path)
    except OSError as error:
        log.warning("cannot notify systemd", socket=path, cause=str(error))


def watchdog_seconds() -> float | None:
    """How long systemd waits for a ping before it restarts this process."""
    meant_for_us = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if meant_for_us and microseconds.isdigit() else None
