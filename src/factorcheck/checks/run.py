"""`diagnose`: every check, in the order of causes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from factorcheck.checks import factors, features, leftover, pairing, reading, sharing, signal
from factorcheck.checks.evidence import Evidence, Unable, Verdict
from factorcheck.checks.finding import KINDS, Finding, Outcome, checks_table
from factorcheck.checks.ids import unmatched_ids
from factorcheck.checks.samples import sample_concentration
from factorcheck.checks.spread import mean_variance
from factorcheck.checks.swaps import find_swaps
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.results.associations import associate
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.result import Variance

MOST_WARNINGS = 7
#: After one of these, whatever else is seen in the view would follow from it.
ROOT_CAUSES = ("scale_mismatch", "row_order", "missing_intercept", "noise_fit", "view_error")
#: These stay warnings however many there are.
INPUT_FAULTS = KINDS[: KINDS.index("unmatched_ids") + 1]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The findings, most important first; what each check came to; and the covariate associations."""

    findings: list[Finding]
    checks: pd.DataFrame
    covariates: pd.DataFrame


@dataclass
class Casebook:
    """Runs checks on the views that are still worth checking, and records what each came to."""

    views: list[Evidence] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    outcomes: dict[tuple[str, str], Outcome] = field(default_factory=dict)

    def obstacle(self, evidence: Evidence) -> Unable | None:
        """Why the view cannot be checked any further."""
        if evidence.excerpt is None:
            return Unable("Nothing varies in this view.")
        if causes := evidence.found(*ROOT_CAUSES):
            return Unable(f"The {causes[0].kind} finding has to be put right first.")
        return None

    def sound(self) -> list[Evidence]:
        """The views without an obstacle."""
        return [evidence for evidence in self.views if self.obstacle(evidence) is None]

    def record(self, kind: str, view: str, verdict: Verdict, remark: str = "") -> None:
        """Keep a verdict."""
        if isinstance(verdict, Unable):
            self.outcomes[kind, view] = Outcome(kind, view, verdict.status, detail=verdict.detail)
            return
        found = [verdict] if isinstance(verdict, Finding) else verdict or []
        self.findings += found
        self.outcomes[kind, view] = Outcome(kind, view, "found" if found else "passed", detail=remark)

    def each_view(
        self, kind: str, check: Callable[[Evidence], Verdict], remark: Callable[[Evidence], str]
    ) -> None:
        """Run a check on every view."""
        for evidence in self.views:
            obstacle = self.obstacle(evidence)
            self.record(
                kind, evidence.name, obstacle or check(evidence), "" if obstacle else remark(evidence)
            )

    def together(
        self, kind: str, check: Callable[[list[Evidence]], Verdict], remark: Callable[[Evidence], str]
    ) -> None:
        """Run one check on all sound views."""
        sound = self.sound()
        if not sound:
            return self.record(kind, "", self.obstacle(self.views[0]))
        remarks = [
            f"{own.name}: {text}" for own in self.views if (text := (self.obstacle(own) or [remark(own)])[0])
        ]
        self.record(kind, "", check(sound), " ".join(remarks))


def diagnose(
    variance: Variance, residuals: Residuals, *, positions: Mapping[str, Any] | None = None, seed: int = 0
) -> Diagnosis:
    """Run every check. `positions` maps a view to what `Residuals.along` takes."""
    study, book = variance.study, Casebook()
    book.views += [Evidence(view, variance, residuals, seed, book.findings) for view in study.views.values()]
    covariates = associate(variance, residuals)
    with single_blas_thread():
        book.record("unmatched_ids", "", unmatched_ids(study))
        _check_pairing(book)
        _check_signal(book)
        _check_swaps(book, residuals, seed)
        _check_factors(book, variance)
        _check_residuals(book, positions or {}, covariates)
        for note in (reading.nonadditive_energies, reading.not_projection, reading.dominant_view):
            book.together(note.__name__, note, _no_remark)
    return Diagnosis(ranked(book.findings), checks_table(book.outcomes.values()), covariates)


def _no_remark(_: Evidence) -> str:
    return ""


def _of_excerpt(evidence: Evidence) -> str:
    return evidence.excerpt.remark if evidence.excerpt else ""


def _of_panel(evidence: Evidence) -> str:
    panel = evidence.panel
    return f"From a subsample of {len(panel.rows):,} samples." * panel.is_subsample


def _check_pairing(book: Casebook) -> None:
    fits = {own.name: pairing.Regression(own, own.excerpt) for own in book.views if own.excerpt}
    book.each_view("row_order", lambda own: pairing.row_order(fits[own.name]), _of_excerpt)
    book.each_view(
        "scale_mismatch", lambda own: pairing.scale_mismatch(fits[own.name], [*fits.values()]), _of_excerpt
    )
    book.each_view("missing_intercept", lambda own: pairing.missing_intercept(fits[own.name]), _of_excerpt)


def _check_signal(book: Casebook) -> None:
    book.together("noise_fit", signal.noise_fit, _of_excerpt)
    linked = sharing.links(book.sound())
    model = book.views[0].variance.study.model
    for evidence in book.sound() if model.has_common_scores or model.shared else ():
        if stray := sharing.stray_view(evidence, linked):
            book.record("row_order", evidence.name, stray, _of_excerpt(evidence))
    book.together("weak_sharing", lambda views: sharing.weak_sharing(views, linked), _of_excerpt)
    sound = book.sound()
    book.each_view("view_error", lambda own: signal.view_error(own, sound), _no_remark)


def _check_swaps(book: Casebook, residuals: Residuals, seed: int) -> None:
    skipped = [own.name for own in book.views if own.found(*ROOT_CAUSES)]
    found, outcomes = find_swaps(residuals, skip_views=skipped, seed=seed)
    book.findings += found
    book.outcomes |= {(outcome.kind, outcome.view): outcome for outcome in outcomes}


def _check_factors(book: Casebook, variance: Variance) -> None:
    model, sound = variance.study.model, book.sound()
    checks = factors.outlier_factor, factors.redundant_factors, factors.depth_factor
    obstacle = (
        Unable("The model has no scores.") if model.parts else None if sound else book.obstacle(book.views[0])
    )
    if obstacle:
        for kind in ("inactive_factor", *(check.__name__ for check in checks)):
            book.record(kind, "", obstacle)
        return
    # Every share in a view that is out of order or scale is wrong, so its factors may only seem empty.
    unsound = next((book.obstacle(own) for own in book.views if own.found(*ROOT_CAUSES)), None)
    book.record("inactive_factor", "", unsound or factors.inactive_factor(variance))
    for label, views in (
        {"": sound} if model.has_common_scores else {own.name: [own] for own in sound}
    ).items():
        scores = factors.Scores(views)
        for check in checks:
            book.record(check.__name__, label, check(scores))


def _check_residuals(book: Casebook, positions: Mapping[str, Any], covariates: pd.DataFrame) -> None:
    def region(evidence: Evidence) -> Verdict:
        if evidence.name not in positions:
            return Unable("No `positions` were given for this view.")
        return leftover.ordered_region(evidence, positions[evidence.name])

    def structure(views: list[Evidence]) -> Verdict:
        inexact = [own for own in views if not own.is_exact]
        return leftover.residual_structure(inexact, covariates) if inexact else _EXACT

    book.each_view("mean_variance", _unless_exact(mean_variance), _of_excerpt)
    book.each_view("sample_concentration", _unless_exact(sample_concentration), _no_remark)
    book.each_view("ordered_region", _unless_exact(region), _of_panel)
    book.each_view("feature_misfit", _unless_exact(features.feature_misfit), _of_panel)
    book.each_view("feature_bias", _unless_exact(features.feature_bias), _no_remark)
    book.together("residual_structure", structure, _of_panel)


_EXACT = Unable("The fit is exact: the residuals are rounding error.")


def _unless_exact(check: Callable[[Evidence], Verdict]) -> Callable[[Evidence], Verdict]:
    return lambda evidence: _EXACT if evidence.is_exact else check(evidence)


def ranked(findings: Sequence[Finding]) -> list[Finding]:
    """Warnings first, by kind. Past `MOST_WARNINGS` they become notes, the repeats of a kind first."""
    ordered = sorted(findings, key=lambda found: (KINDS.index(found.kind), -abs(found.effect)))
    seen: Counter[str] = Counter()
    repeats = {}
    for place, finding in enumerate(ordered):
        if finding.level == "warning":
            seen[finding.kind] += finding.kind not in INPUT_FAULTS
            repeats[place] = seen[finding.kind]
    for place in sorted(repeats, key=repeats.__getitem__)[MOST_WARNINGS:]:
        if repeats[place]:
            ordered[place] = replace(ordered[place], level="note")
    return sorted(ordered, key=lambda finding: finding.level != "warning")
