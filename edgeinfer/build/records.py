"""What a build is given, and what it returns."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from edgeinfer.files import digest_json
from edgeinfer.runtime.engine import Platform
from edgeinfer.settings.model import BuildSettings
from edgeinfer.tensors import Interface

PLAN_FILE = "engine.plan"
CACHE_FILE = "algorithms.cache"

# Takes the phase, and how much of the whole build is done.
Report = Callable[[str, float], None]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Recipe(Record):
    """Everything that decides an engine. Files appear as their digests."""

    model: str
    weights: dict[str, str]
    settings: BuildSettings
    platform: Platform
    plugins: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        # Without defaults, a setting added by a later release leaves old digests as they were.
        return digest_json(self.model_dump(mode="json", exclude_defaults=True))


class Job(Record):
    recipe: Recipe
    model: Path
    plugins: tuple[Path, ...]
    cache: Path | None  # from an earlier build of this model
    output: Path


class Manifest(Record):
    recipe: Recipe
    interface: Interface
    precision: str
    metadata: dict[str, str]
    files: dict[str, str]  # what the build wrote, with digests
    notes: tuple[str, ...]
    seconds: float
