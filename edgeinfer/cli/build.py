import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from edgeinfer.cli import options
from edgeinfer.cli.output import console, error_console, print_json
from edgeinfer.errors import printable

if TYPE_CHECKING:
    from edgeinfer.models.offline import Built


def build(
    model_file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An ONNX file or a plan.")],
    config: options.Config = None,
    state: options.State = None,
    backend: options.Backend = None,
    as_json: options.Json = False,
) -> None:
    """Build one model's engine into the state folder, without a daemon."""
    from edgeinfer import logs
    from edgeinfer.models.offline import build_offline
    from edgeinfer.runtime.backends import open_backend
    from edgeinfer.settings.daemon import load_daemon_settings

    settings = load_daemon_settings(config, {"state": state, "backend": backend and backend.value})
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns, console=error_console, transient=True, disable=not error_console.is_terminal
    ) as bar:
        logs.configure("debug" if settings.log_level == "debug" else "warning", "console")
        task = bar.add_task("starting", total=1)

        def report(phase: str, fraction: float) -> None:
            bar.update(task, description=printable(phase), completed=fraction)

        chosen, reason = open_backend(settings.backend, settings.plugins, need_gpu=False)
        summary = _summary(build_offline(model_file, settings, chosen.platform, report), reason)
    if as_json:
        print_json(summary)
    else:
        _show(summary)


def _summary(built: "Built", platform_reason: str) -> dict[str, Any]:
    manifest = built.engine.manifest
    return {
        "name": built.name,
        "plan": str(built.plan),
        "lock": None,
        "algorithms": "none",
        "backend": manifest.recipe.platform.backend,
        "platform": str(manifest.recipe.platform),
        "platform_reason": platform_reason,
        "precision": manifest.precision,
        "from_store": built.from_store,
        "seconds": round(manifest.seconds, 3),
        "notes": manifest.notes,
        **dataclasses.asdict(manifest.interface),
    }


def _show(summary: dict[str, Any]) -> None:
    how = "was already built" if summary["from_store"] else f"built in {summary['seconds']:.1f} s"
    console.print(printable(f"{summary['name']} {how}: {summary['platform']}, {summary['precision']}"))
    console.print(printable(f"plan: {summary['plan']}"))
    for note in filter(None, [summary["platform_reason"], *summary["notes"]]):
        console.print(printable(f"note: {note}"), style="yellow")
