"""What a check has seen, and the record that it ran."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Literal, NamedTuple

Level = Literal["warning", "note"]
Status = Literal["passed", "found", "not run", "low power"]


def level_of(is_serious: object) -> Level:
    """A warning or a note."""
    return "warning" if is_serious else "note"


@dataclass(frozen=True)
class Finding:
    """One thing to act on or to know about a fit.

    Attributes:
        kind: What was seen, such as "row_order".
        level: "warning": act before you interpret. "note": know while you interpret.
        views: The views concerned, worst first; and likewise `samples`, `features` and `factors`.
        effect: How large it is, in the measure that docs/findings.md gives for the kind.
        message: What was seen, what may cause it and what to try.
    """

    kind: str
    level: Level
    views: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    effect: float = nan
    message: str = ""


@dataclass(frozen=True)
class Outcome:
    """One row of `Check.checks`.

    Attributes:
        kind: The finding that was looked for.
        view: Where; empty for the model as a whole.
        status: "passed", "found", "not run", or "low power" if nothing was found and little could have been.
        power: The fraction of planted faults that the check found, where it measures that.
        detail: Why it did not run, or what subsample it used.
    """

    kind: str
    view: str
    status: Status
    power: float = nan
    detail: str = ""


@dataclass(frozen=True)
class Observation:
    """What the function of a kind saw. Its record adds the name and the advice, to make a `Finding`."""

    level: Level
    effect: float
    #: The message, up to the advice.
    seen: str
    #: Left out, the view that was checked, if that was a single one.
    views: Iterable[object] | None = None
    samples: Iterable[object] = ()
    features: Iterable[object] = ()
    factors: Iterable[object] = ()
    #: Which of several pieces of advice applies (by default, the level's); and what fills its {fields}.
    case: str = ""
    words: Mapping[str, object] = field(default_factory=dict)


class Unable(NamedTuple):
    """Why a check did not run, or could not have found much."""

    detail: str
    status: Status = "not run"


#: What a check comes to. None means that it passed.
Verdict = Observation | list[Observation] | Unable | None


def too_few(needed: int, noun: str) -> Unable:
    """The verdict on an input that is too small."""
    return Unable(f"It needs {needed} {noun} or more.")


def as_names(ids: Iterable[object]) -> tuple[str, ...]:
    """Ids as a finding holds them."""
    return tuple(map(str, ids))
