"""The record that declares a kind of finding, and the scopes and needs that it can name."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Literal

from factorcheck.checks.checkup import CheckedView, Checkup, ScoreSet
from factorcheck.checks.finding import (
    LOW_POWER,
    Finding,
    Measured,
    Observation,
    Outcome,
    Status,
    Unable,
    Verdict,
    as_names,
    too_few,
)

Entry = Finding | Outcome
#: Says why the argument of a kind's function cannot be checked; None if it can.
Need = Callable[[Any], Unable | None]

#: Each kind by its name; and everything to run, as a kind can be looked for in a second way.
KINDS: dict[str, "Kind"] = {}
STEPS: list["Kind"] = []


@dataclass(frozen=True)
class Kind:
    """One kind of finding. As a decorator, it takes the name of its function and registers itself."""

    #: How the page lists the check, and heads what it finds.
    label: str
    title: str
    #: Findings are listed by this: faults in the input, then in the model, then notes on reading it.
    order: int
    #: What the function is given: `each_view`, `all_views`, `each_score_set` or `whole_study`.
    scope: Callable[["Kind", Checkup], Iterable[Entry]]
    #: The name of the chart, or the id of the table, that shows more than the finding's own evidence.
    chart: str
    #: The end of the message; by `Observation.case`, if that depends on what was seen.
    advice: str | Mapping[str, str]
    needs: Sequence[Need] = ()
    #: When it runs, if not at `order`: a function sees the findings of those that ran before it.
    runs_at: int | None = None
    #: Says what subsample of a view it used.
    remark: Callable[[CheckedView], str] = lambda _: ""
    #: A warning of it blocks the later checks of its views: whatever they saw would follow from it.
    is_root_cause: bool = False
    #: Its warnings stay warnings, however many there are.
    is_input_fault: bool = False
    #: What the charts of errors pick out among its names.
    marks: Literal["samples", "features", "stretches"] | None = None
    #: Its names are in the page's tables of samples and features, and can be looked up there.
    has_table_rows: bool = True
    name: str = ""
    function: Any = None

    def __call__(self, function: Callable[[Any], object]) -> "Kind":
        kind = replace(self, name=self.name or function.__name__, function=function)
        KINDS.setdefault(kind.name, kind)
        STEPS.append(kind)
        return kind

    def verdict(self, subject: object) -> Verdict:
        """The first need that is not met, or else what the function says."""
        return next(filter(None, (need(subject) for need in self.needs)), None) or self.function(subject)

    def entries(
        self, verdict: Verdict, label: str = "", remark: str = "", views: Sequence[str] = ()
    ) -> list[Entry]:
        """A verdict as findings, and as the row of `Check.checks` for the view `label`."""
        if isinstance(verdict, Unable):
            return [Outcome(self.name, label, verdict.status, detail=verdict.detail)]
        power = nan
        if isinstance(verdict, Measured):
            verdict, power, faults = verdict
            remark = f"It would warn of {power:.0%} of {faults} after the fit. {remark}".strip()
        seen = [verdict] if isinstance(verdict, Observation) else verdict or []
        status: Status = "found" if seen else "low power" if power < LOW_POWER else "passed"
        outcome = Outcome(self.name, label, status, power, remark)
        return [*(self._finding(own, views) for own in seen), outcome]

    def _finding(self, own: Observation, views: Sequence[str]) -> Finding:
        advice = self.advice if isinstance(self.advice, str) else self.advice[own.case or own.level]
        named = (views if own.views is None else own.views, own.samples, own.features, own.factors)
        views, samples, features, factors = map(as_names, named)
        advice = advice.format_map(own.words)
        told = float(own.effect), f"{own.seen} {advice}", own.evidence, advice
        return Finding(self.name, own.level, views, samples, features, factors, *told)


def whole_study(kind: Kind, checkup: Checkup) -> list[Entry]:
    """The function takes the `Checkup`, and nothing blocks it."""
    return kind.entries(kind.verdict(checkup))


def each_view(kind: Kind, checkup: Checkup) -> Iterator[Entry]:
    """The function takes one sound `CheckedView` at a time."""
    for view in checkup.views:
        verdict = view.obstacle or kind.verdict(view)
        remark = "" if isinstance(verdict, Unable) else kind.remark(view)
        yield from kind.entries(verdict, view.name, remark, [view.name])


def all_views(kind: Kind, checkup: Checkup) -> list[Entry]:
    """The function takes the list of sound views."""
    if not checkup.sound:
        return kind.entries(checkup.views[0].obstacle)
    remarks = {own.name: own.obstacle.detail if own.obstacle else kind.remark(own) for own in checkup.views}
    remark = " ".join(f"{name}: {text}" for name, text in remarks.items() if text)
    return kind.entries(kind.verdict(checkup.sound), remark=remark)


def each_score_set(kind: Kind, checkup: Checkup) -> list[Entry]:
    """The function takes a `ScoreSet`: the one of all sound views, or each view's own."""
    if obstacle := usable_scores(checkup):
        return kind.entries(obstacle)
    is_common = checkup.variance.study.model.has_common_scores
    sets = {"": checkup.sound} if is_common else {own.name: [own] for own in checkup.sound}
    return [own for name in sets for own in kind.entries(kind.verdict(ScoreSet(sets[name])), name)]


def usable_scores(checkup: Checkup) -> Unable | None:
    """The need for scores, and for a sound view that uses them."""
    if checkup.variance.study.model.parts:
        return Unable("The model has no scores.")
    return None if checkup.sound else checkup.views[0].obstacle


def inexact_fit(*views: CheckedView) -> Unable | None:
    """The need for residuals that mean something."""
    is_exact = all(view.is_exact for view in views)
    return Unable("The fit is exact: the residuals are rounding error.") if is_exact else None


def enough_samples(least: int) -> Need:
    """The need for so many samples, in a view or a set of scores."""
    return lambda subject: too_few(least, "samples") if subject.n_samples < least else None


def of_excerpt(view: CheckedView) -> str:
    """The remark of a check that reads `CheckedView.excerpt`."""
    return view.excerpt.remark if view.excerpt else ""


def of_panel(view: CheckedView) -> str:
    """The remark of a check that reads `CheckedView.panel`."""
    return f"From a subsample of {len(view.panel.rows):,} samples." if view.panel.is_subsample else ""
