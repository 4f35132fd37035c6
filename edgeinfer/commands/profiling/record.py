"""A profile, as it is written. docs/profile.schema.json is made from these classes."""

import json
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from edgeinfer.artifacts.record import Record, first_fault
from edgeinfer.errors import UsageError

FORMAT = 1


class Measurement(Record):
    """One value for each run, in the order of the runs."""

    raw: tuple[Annotated[float, Field(ge=0, allow_inf_nan=False)], ...] = Field(min_length=1)
    unit: Literal["ms"]

    @classmethod
    def from_ns(cls, values: Iterable[float]) -> "Measurement":
        return cls(raw=tuple(round(value) / 1e6 for value in values), unit="ms")

    @property
    def median(self) -> float:
        return float(np.median(self.raw))


class Layer(Record):
    """A layer of the engine, which may be several of the model's, fused. A part that a DLA runs is one layer."""

    name: str
    kind: str
    device: str = Field(description="cpu, gpu or dla. Empty for a ready plan that does not say.")
    nodes: tuple[str, ...] = Field(default=(), description="The ONNX nodes in it, where TensorRT names them.")
    time: Measurement


class Stage(Record):
    """Timing layers slows the engine, so that is done in runs of their own, after those that give `time`."""

    name: str = Field(description="As in a reply's timing. A stage that took no time in any run is left out.")
    time: Measurement
    layers: tuple[Layer, ...] = Field(default=(), description="In the order that they run.")


class Inference(Record):
    """The stages do not overlap, and add up to no more than `time`."""

    start: Measurement = Field(description="Since the first run began.")
    time: Measurement
    stages: tuple[Stage, ...]


class _Header(Record):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    format: Literal[1] = 1
    model: str
    platform: str
    device: str
    precision: str
    recorded_at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc).replace(microsecond=0))
    runs: PositiveInt
    notes: tuple[str, ...] = ()


class Profile(_Header):
    """What `edgeinfer profile` writes."""

    kind: Literal["inference"] = "inference"
    address: str | None = Field(default=None, description="The daemon's, if its requests were profiled.")
    shapes: dict[str, tuple[int, ...]] = Field(default_factory=dict, description="Of the inputs; offline only.")
    inference: Inference

    @property
    def layers(self) -> list[Layer]:
        return [layer for stage in self.inference.stages for layer in stage.layers]

    @model_validator(mode="after")
    def _one_value_for_each_run(self) -> "Profile":
        parts: list[Inference | Stage | Layer] = [self.inference, *self.inference.stages, *self.layers]
        if any(len(each.raw) != self.runs for each in [self.inference.start, *(part.time for part in parts)]):
            raise ValueError(f"a measurement does not have one value for each of the {self.runs} runs")
        return self


class CompileProfile(_Header):
    """What `edgeinfer profile --compile` writes. What the backend cannot do is null."""

    kind: Literal["compile"] = "compile"
    without_cache: Measurement | None = Field(default=None, description="A build from which nothing is kept.")
    saving_cache: Measurement | None = Field(default=None, description="A build that is written to the store.")
    from_cache: Measurement | None = Field(default=None, description="From the store to a warm engine.")
    from_lock: Measurement | None = Field(default=None, description="A build that replays the lock.")
    cache_bytes: dict[str, int] = Field(default_factory=dict, description="The size of each stored file.")


def schema() -> dict[str, Any]:
    either: TypeAdapter[Profile | CompileProfile] = TypeAdapter(Profile | CompileProfile)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An edgeinfer profile",
        **either.json_schema(mode="serialization"),
    }


def read_profile(path: Path) -> Profile:
    """Raises UsageError, which names the file."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise UsageError(
                f"{path} has format {content['format']}, but this release reads up to {FORMAT}; upgrade edgeinfer"
            )
        if content["kind"] == "compile":
            raise UsageError(f"{path} times builds, and has no runs to show; give a profile made without --compile")
        return Profile.model_validate(content)
    except ValidationError as error:
        raise UsageError(f"{path} is damaged ({first_fault(error)}); record it again") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{path} is not a profile; give a .json file that `edgeinfer profile` wrote") from None


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
