"""Log output: one JSON object a line for the journal, and readable lines on a terminal."""

import sys
import warnings

import structlog
from structlog.typing import EventDict


def configure(level: str = "info", style: str = "auto", quiet: bool = False) -> None:
    """`quiet` is for commands that report for themselves: it drops our own routine events."""
    on_terminal = sys.stderr.isatty()
    readable = style == "console" or (style == "auto" and on_terminal)
    # Values are shown by repr, so a model's name cannot forge a line or steer the terminal.
    console = structlog.dev.ConsoleRenderer(colors=on_terminal, repr_native_str=True, sort_keys=False)
    structlog.configure(
        processors=[
            *([_drop_routine] if quiet else []),
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%H:%M:%S" if readable else "iso", utc=not readable),
            structlog.processors.format_exc_info,
            console if readable else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(structlog.processors.NAME_TO_LEVEL[level]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    warnings.showwarning = _log_warning


def _log_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    """Python would print a library's warning as bare lines, in the middle of the JSON."""
    structlog.get_logger().warning(category.__name__, message=str(message), place=f"{filename}:{lineno}")


def _drop_routine(_: object, level: str, event: EventDict) -> EventDict:
    if level == "info" and event["event"] != "tensorrt":
        raise structlog.DropEvent
    return event
