from pathlib import Path
from typing import Annotated

import typer

from edgeinfer.cli import options


def serve(
    config: options.Config = None,
    models: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to watch for models.")] = None,
    state: options.State = None,
    listen: Annotated[
        list[str] | None, typer.Option(metavar="ADDR", help="HOST:PORT or unix:PATH; may be repeated.")
    ] = None,
    backend: options.Backend = None,
) -> None:
    """Run the daemon."""
    from edgeinfer import daemon, logs
    from edgeinfer.settings.daemon import load_daemon_settings

    flags = {"models": models, "state": state, "listen": listen or None, "backend": backend and backend.value}
    settings = load_daemon_settings(config, flags)
    logs.configure(settings.log_level, settings.log_format)
    daemon.serve(settings)
