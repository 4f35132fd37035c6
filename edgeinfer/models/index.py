"""A model's stored versions, and which is live."""

from pydantic import Field

from edgeinfer.build.record import Record
from edgeinfer.models.drop import Drop

_KEPT_VERSIONS = 2
_KEPT_RECIPES = 6


class StoredVersion(Record):
    number: int
    drop: Drop
    recipes: tuple[str, ...]
    refusals: dict[str, str] = Field(default_factory=dict)  # why a recipe for a DLA did not build


class Index(Record):
    versions: tuple[StoredVersion, ...] = ()  # the latest to go live first
    live: int | None = None
    highest: int = 0
    held: tuple[str, ...] | None = None  # after an unload: the drops that must not go live by themselves

    @property
    def live_version(self) -> StoredVersion | None:
        return next((version for version in self.versions if version.number == self.live), None)

    @property
    def live_drop(self) -> Drop | None:
        return self.live_version.drop if self.live_version else None

    def number_for(self, drop: Drop) -> int:
        if drop.number is not None:
            return drop.number
        live = self.live_version
        return live.number if live and live.drop.digest == drop.digest else self.highest + 1

    def with_live(self, version: StoredVersion) -> "Index":
        if (live := self.live_version) and live.drop.digest == version.drop.digest:
            # One start on the CPU, because the GPU was away, must not cost the GPU its engine.
            recipes = tuple(dict.fromkeys(version.recipes + live.recipes))[:_KEPT_RECIPES]
            version = version.model_copy(update={"recipes": recipes, "refusals": live.refusals | version.refusals})
        others = [each for each in self.versions if each.number != version.number]
        versions = (version, *others)[:_KEPT_VERSIONS]
        return Index(versions=versions, live=version.number, highest=max(self.highest, version.number))
