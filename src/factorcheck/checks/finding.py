"""What a check has seen, and the record that it ran."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from factorcheck.core.text import number, percent

Level = Literal["warning", "note"]
Status = Literal["passed", "found", "not run", "low power"]

#: A check that would miss more faults than it finds has not cleared the data.
LOW_POWER = 0.5


def level_of(is_serious: object) -> Level:
    """A warning or a note."""
    return "warning" if is_serious else "note"


#: A finding's chart has at most this many bars for what it names, and this many for their peers.
MOST_MARKED, MOST_PEERS = 14, 6


class Evidence(NamedTuple):
    """The numbers behind a finding. Its message quotes these, and its chart draws them as bars."""

    #: The title of the axis, and what the labels are: "sample", "feature", "factor", "view" or "".
    measure: str
    of: str
    labels: tuple[str, ...]
    values: tuple[float, ...]
    #: The first so many are what the finding is about; the rest are there to compare with.
    marked: int = 1
    #: A level to compare with, such as what the model's own draws reach; NaN if there is none.
    limit: float = nan
    limit_label: str = ""
    is_fraction: bool = False

    @classmethod
    def of_values(
        cls, measure: str, values: Mapping[str, float], of: str = "", marked: int = 1
    ) -> "Evidence":
        """From a few labelled values, in order."""
        return cls(measure, of, as_names(values), tuple(map(float, values.values())), marked)

    @classmethod
    def of_named(
        cls, measure: str, of: str, ids: ArrayLike, values: ArrayLike, named: Sequence[int] | ArrayLike
    ) -> "Evidence":
        """The values at the `named` positions, in that order, and then the highest of the others."""
        ids, values, named = np.asarray(ids), np.asarray(values, float), np.asarray(named, int)
        others = np.setdiff1d(np.flatnonzero(np.isfinite(values)), named)
        shown = np.append(
            named[:MOST_MARKED], others[np.argsort(-values[others], kind="stable")[:MOST_PEERS]]
        )
        return cls(measure, of, as_names(ids[shown]), tuple(values[shown].tolist()), len(named[:MOST_MARKED]))

    def beside(self, limit: ArrayLike, label: str) -> "Evidence":
        """With a level to compare with."""
        return self._replace(limit=float(np.asarray(limit)), limit_label=label)

    def as_fractions(self) -> "Evidence":
        """To be shown as percentages."""
        return self._replace(is_fraction=True)

    def text(self, value: float | None = None) -> str:
        """A value as the message writes it; by default, the first."""
        return (percent if self.is_fraction else number)(self.values[0] if value is None else value)


@dataclass(frozen=True)
class Finding:
    """One thing to act on or to know about a fit.

    Attributes:
        kind: What was seen, such as "row_order".
        level: "warning": act before you interpret. "note": know while you interpret.
        views: The views concerned, worst first; and likewise `samples`, `features` and `factors`.
        effect: How large it is, in the measure that docs/findings.md gives for the kind.
        message: What was seen, what may cause it and what to try.
        evidence: The labelled numbers that the message quotes and the report draws.
        advice: The end of the message: the causes, and what to try.
    """

    kind: str
    level: Level
    views: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    effect: float = nan
    message: str = ""
    evidence: Evidence | None = field(default=None, repr=False, compare=False)
    advice: str = field(default="", repr=False, compare=False)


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
    evidence: Evidence | None = None


class Unable(NamedTuple):
    """Why a check did not run, or could not have found much."""

    detail: str
    status: Status = "not run"


class Measured(NamedTuple):
    """What a check saw, and the fraction of faults that it would have warned of in these data."""

    seen: Observation | None
    power: float
    #: Those faults, in the plural.
    faults: str


#: What a check comes to. None means that it passed.
Verdict = Observation | list[Observation] | Measured | Unable | None


def too_few(needed: int, noun: str) -> Unable:
    """The verdict on an input that is too small."""
    return Unable(f"It needs {needed} {noun} or more.")


def as_names(ids: Iterable[object]) -> tuple[str, ...]:
    """Ids as a finding holds them."""
    return tuple(map(str, ids))
