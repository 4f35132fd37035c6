"""Options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class BackendChoice(str, enum.Enum):
    AUTO = "auto"
    TENSORRT = "tensorrt"
    ONNXRUNTIME = "onnxruntime"


Address = Annotated[
    str, typer.Option(metavar="ADDR", envvar="EDGEINFER_ADDRESS", help="The daemon: HOST:PORT or unix:PATH.")
]
Backend = Annotated[
    BackendChoice | None, typer.Option(help="auto takes TensorRT if it and a GPU are usable.")
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="EDGEINFER_CONFIG",
        help="The daemon's settings. By default /etc/edgeinfer/edgeinfer.toml, if it exists.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
State = Annotated[Path | None, typer.Option(metavar="DIR", help="Where sources and engines are stored.")]
