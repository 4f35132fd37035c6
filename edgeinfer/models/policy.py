"""What to do next for one model, and what to tell its user, as pure functions of its state."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from edgeinfer.models.drop import Drop, Refusal, Wanted

_FIRST_RETRY_SECONDS = 2
_LONGEST_RETRY_SECONDS = 1800


@dataclass(frozen=True)
class Failure:
    reason: str
    attempts: int = 1
    retry_at: float | None = None  # None: the files are at fault, so never


@dataclass(frozen=True)
class Situation:
    wanted: Wanted = ()
    live: Drop | None = None
    stored: Drop | None = None  # what was live before a restart
    failures: Mapping[str, Failure] = field(default_factory=dict)  # by drop digest
    held: tuple[str, ...] | None = None  # after an unload: the drops that must not go live by themselves


def retry_delay(attempts: int) -> float:
    return float(min(_FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 20), _LONGEST_RETRY_SECONDS))


def next_drop(situation: Situation, now: float) -> Drop | None:
    """The drop to work on now. The live version stays until that one is ready."""
    for drop in _candidates(situation):
        failure = situation.failures.get(drop.digest)
        if failure is None or (failure.retry_at is not None and failure.retry_at <= now):
            return drop
    return None


def still_wanted(situation: Situation, drop: Drop) -> bool:
    """Whether work on `drop` should go on. A new drop interrupts it, but another's retry does not."""
    for candidate in _candidates(situation):
        if candidate.digest == drop.digest:
            return True
        if candidate.digest not in situation.failures:
            return False
    return False


def next_retry(situation: Situation) -> float | None:
    failures = filter(None, (situation.failures.get(drop.digest) for drop in _candidates(situation)))
    return min((failure.retry_at for failure in failures if failure.retry_at is not None), default=None)


def reason(situation: Situation) -> str:
    """Why the newest drop is not live; empty if it is."""
    newest = situation.wanted[0] if situation.wanted else situation.stored
    if (
        situation.held is not None
        and not isinstance(newest, Refusal)
        and (not newest or newest.digest in situation.held)
    ):
        return "it was unloaded on request; load it again, or drop a new version"
    if isinstance(newest, Refusal):
        return newest.reason
    if newest is None or (situation.live and newest.digest == situation.live.digest):
        return ""
    failure = situation.failures.get(newest.digest)
    return failure.reason if failure else f"{newest.model}: it is being built"


def _candidates(situation: Situation) -> Iterator[Drop]:
    """The drops that would be better than what serves now, best first."""
    if situation.held is not None:
        yield from (each for each in situation.wanted if isinstance(each, Drop) and each.digest not in situation.held)
        return
    last = situation.live or situation.stored
    for each in situation.wanted:
        if isinstance(each, Drop):
            if situation.live and each.digest == situation.live.digest:
                return
            yield each
        # Spoiling the live number's folder is a bad drop, which must not bring back a lower number.
        if last and last.number is not None and each.number == last.number:
            break
    if situation.live is None and situation.stored:
        yield situation.stored
        yield from (each for each in situation.wanted if isinstance(each, Drop))
