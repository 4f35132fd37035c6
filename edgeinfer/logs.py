"""Log output: one JSON object a line for the journal, and readable lines on a terminal."""

import sys

import structlog


def configure(level: str = "info", style: str = "auto") -> None:
    on_terminal = sys.stderr.isatty()
    readable = style == "console" or (style == "auto" and on_terminal)
    # Values are shown by repr, so a model's name cannot forge a line or steer the terminal.
    console = structlog.dev.ConsoleRenderer(colors=on_terminal, repr_native_str=True, sort_keys=False)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%H:%M:%S" if readable else "iso", utc=not readable),
            structlog.processors.format_exc_info,
            console if readable else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(structlog.processors.NAME_TO_LEVEL[level]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
