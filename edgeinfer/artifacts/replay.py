"""Comparing a build with its lock, or one lock with another."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from edgeinfer.artifacts.lock_file import Entry, Lock
from edgeinfer.artifacts.record import Record
from edgeinfer.errors import quote

_FACTS = (
    *("platform", "device", "settings", "precision", "workspace_mb"),
    *("refittable", "one_profile", "for_batches", "model", "graph"),
)


class Replay(Record):
    algorithms: Literal["recorded", "replayed", "partial", "none"] = "none"
    verified: tuple[str, ...] = ()  # what was compared, and found the same
    differences: tuple[str, ...] = ()


def check_replay(locked: Entry, built: Entry, no_miss: bool | None) -> Replay:
    """`no_miss` is None where the mechanism cannot tell."""
    same_model = locked.model == built.model
    checks: dict[str, list[str] | None] = {
        "choices": list(_choices(locked, built)) if locked.choices or built.choices else None,
        "no-miss": None if no_miss is None else [] if no_miss else ["the lock's cache lacked some kernels"],
        "plan": list(_plan(locked, built)) if same_model and locked.plan and built.plan else None,
        "outputs": list(_outputs(locked, built)) if same_model and locked.outputs and built.outputs else None,
    }
    if built.mechanism == "timing-cache" and not checks["choices"]:
        checks["choices"] = None  # they come from the lock's own cache, so their being the same proves nothing
    differences = [text for found in checks.values() for text in found or ()]
    if locked.graph != built.graph:
        differences.append("the graph has changed")
    verified = tuple(name for name, found in checks.items() if found == [])
    algorithms: Any = "partial" if differences else "replayed" if verified else "recorded"
    return Replay(algorithms=algorithms, verified=verified, differences=tuple(differences))


def differences(old: Entry, new: Entry) -> list[str]:
    """Everything that is not the same in two entries, but for their caches."""
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in _FACTS}
    found = [f"{name}: {_short(a)}, now {_short(b)}" for name, (a, b) in pairs.items() if a != b]
    if old.ranges != new.ranges:
        found.append("the INT8 ranges differ")
    return [*found, *_choices(old, new), *_plan(old, new), *_outputs(old, new)]


def lock_differences(old: Lock, new: Lock) -> list[str]:
    """Compares the latest entries for each platform and device. Two lone entries are compared in any case."""
    before, after = ({f"{e.platform.in_full}, {e.device}": e for e in lock.entries} for lock in (old, new))
    if len(before) == len(after) == 1:
        return differences(*before.values(), *after.values())
    found = []
    for key in before | after:
        if key in before and key in after:
            found += [f"{key}: {text}" for text in differences(before[key], after[key])]
        else:
            found.append(f"{key}: only in the {'first' if key in before else 'second'} lock")
    return found


def summarize(found: Sequence[str], limit: int = 4) -> str:
    rest = f"; and {len(found) - limit} more" if len(found) > limit else ""
    return "; ".join(found[:limit]) + rest


def _choices(old: Entry, new: Entry) -> Iterator[str]:
    for layer in {**new.choices, **old.choices}:
        before, after = old.choices.get(layer), new.choices.get(layer)
        if before != after:
            yield f"layer {quote(layer)}: {before or 'not in the lock'}, now {after or 'gone'}"


def _plan(old: Entry, new: Entry) -> Iterator[str]:
    if old.plan != new.plan:
        yield f"the plan's digest: {_short(old.plan)}, now {_short(new.plan)}"


def _outputs(old: Entry, new: Entry) -> Iterator[str]:
    for name in {**new.outputs, **old.outputs}:
        if (before := old.outputs.get(name)) != (after := new.outputs.get(name)):
            yield f"the digest of output {quote(name)}: {_short(before)}, now {_short(after)}"


def _short(value: object) -> str:
    is_digest = isinstance(value, str) and len(value) == 64
    return str(value)[:12] if is_digest else str(value)
