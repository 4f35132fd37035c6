import dataclasses
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from edgeinfer.cli import options
from edgeinfer.cli.output import console, print_json
from edgeinfer.errors import printable
from edgeinfer.wire.address import DEFAULT_ADDRESS

if TYPE_CHECKING:
    from edgeinfer.client import Status

_TIMEOUT_SECONDS = 30
_COLOURS = {"ready": "green", "building": "yellow", "failed": "red"}


def status(address: options.Address = DEFAULT_ADDRESS, as_json: options.Json = False) -> None:
    """Show each model's state, and why its newest drop is not live."""
    from edgeinfer.client import Client

    with Client(address) as client:
        found = client.status(timeout=_TIMEOUT_SECONDS)
    if as_json:
        print_json(dataclasses.asdict(found))
    else:
        _show(found)


def _show(found: "Status") -> None:
    why = f" ({found.platform_reason})" if found.platform_reason else ""
    console.print(printable(found.platform + why), style="dim")
    if not found.models:
        console.print("No models yet. Copy an .onnx file into the model folder.")
        return
    table = Table(
        "MODEL", "STATE", "VERSION", "DEVICE", "PRECISION", "ALGORITHMS", "TRIAL", "PROGRESS", box=None, pad_edge=False
    )
    for model in found.models:
        times = "+".join(f"{each.latency_ms:.2f}" for each in model.instances if each.latency_ms is not None)
        served = (model.version, model.device, model.precision, model.algorithms, f"{times} ms" if times else None)
        table.add_row(
            printable(model.name),
            Text(model.state, _COLOURS.get(model.state, "")),
            *("-" if value is None else str(value) for value in served),
            f"{model.progress.fraction:.0%} {printable(model.progress.phase)}" if model.progress else "",
        )
    console.print(table)
    # Below the table, where a line that is to be pasted stays in one piece.
    for model in found.models:
        for text, style in [(model.reason, "yellow"), *((note, "dim") for note in model.notes)]:
            if text:
                console.print(printable(f"{model.name}: {text}"), style=style)
