"""Runs every check, in the order of causes, and holds everything that was learnt about one model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import pandas as pd

from factorcheck.checks.checkup import Checkup
from factorcheck.checks.corrected import corrected
from factorcheck.checks.finding import Finding, Outcome
from factorcheck.checks.kind import Kind
from factorcheck.checks.kinds import KINDS, STEPS
from factorcheck.core.notes import notes_from, notes_table
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.result import Variance
from factorcheck.selection.stability import Stability

#: Nobody acts on more warnings than this at once.
MOST_WARNINGS = 7


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The contents of a `Check`, which describes them."""

    variance: Variance
    residuals: Residuals
    findings: list[Finding]
    checks: pd.DataFrame
    covariates: pd.DataFrame
    positions: dict[str, Any]
    seed: int
    coordinates: pd.DataFrame | None

    @property
    def notes(self) -> pd.DataFrame:
        """What was assumed, left out or undefined."""
        notes = [*notes_from(self.variance.notes), *notes_from(self.residuals.notes)]
        # A finding names the cause that the variance tables' warning about scale can only guess at.
        explained = {
            view for finding in self.findings if finding.level == "warning" for view in finding.views
        }
        if self.residuals.outliers == "after":  # It speaks of the data before their correction.
            explained |= set(self.variance.study.model.outliers)
        return notes_table(note for note in notes if note.topic != "scale" or note.view not in explained)

    @property
    def unmatched(self) -> pd.DataFrame:
        """Every view, sample and feature that had no partner."""
        return self.variance.unmatched

    @property
    def has_warnings(self) -> bool:
        """Whether anything calls for action before the model is interpreted."""
        return "warning" in [*self.notes["level"], *(finding.level for finding in self.findings)]

    def with_stability(self, stability: Stability | None) -> Self:
        """The same check, with a finding for the factors that `stability` saw not to come back."""
        if stability is None:
            return self
        kind = KINDS["unstable_factor"]
        checkup = Checkup(self.variance, self.residuals, self.covariates, {}, self.seed, stability=stability)
        (outcome,) = _outcomes([kind], checkup)
        checks = self.checks.copy()
        checks.loc[checks["kind"] == kind.name, ["status", "detail"]] = outcome.status, outcome.detail
        others = [finding for finding in self.findings if finding.kind != kind.name]
        return replace(self, findings=ranked([*others, *checkup.findings]), checks=checks)


def diagnose(
    variance: Variance,
    residuals: Residuals,
    covariates: pd.DataFrame,
    positions: Mapping[str, Any],
    seed: int,
    coordinates: pd.DataFrame | None = None,
) -> Diagnosis:
    """Run every check. `positions` maps a view to what `Residuals.along` takes."""
    checkup = Checkup(*corrected(variance, residuals), covariates, positions, seed, coordinates)
    rows = map(vars, _outcomes(STEPS, checkup))
    checks = pd.DataFrame(rows, columns=[own.name for own in fields(Outcome)]).astype({"power": float})
    findings = ranked(checkup.findings)
    return Diagnosis(variance, residuals, findings, checks, covariates, dict(positions), seed, coordinates)


def _outcomes(kinds: Sequence[Kind], checkup: Checkup) -> list[Outcome]:
    """Run some kinds, whose findings the checkup keeps."""
    outcomes: dict[tuple[str, str], Outcome] = {}
    with single_blas_thread():
        for kind in sorted(kinds, key=lambda own: own.order if own.runs_at is None else own.runs_at):
            # Listed first, so that what a kind finds in one view does not change how it sees the next.
            for entry in list(kind.scope(kind, checkup)):
                if isinstance(entry, Finding):
                    checkup.add(entry, blocks=kind.is_root_cause)
                elif entry.status == "found" or (entry.kind, entry.view) not in outcomes:
                    outcomes[entry.kind, entry.view] = entry
    checkup.release()
    return sorted(outcomes.values(), key=lambda outcome: KINDS[outcome.kind].order)


def ranked(findings: Sequence[Finding]) -> list[Finding]:
    """Warnings first, by kind. Past `MOST_WARNINGS` they become notes, the repeats of a kind first."""
    ordered = sorted(findings, key=lambda found: (KINDS[found.kind].order, -abs(found.effect)))
    seen: Counter[str] = Counter()
    repeats = {}
    for place, finding in enumerate(ordered):
        if finding.level == "warning":
            seen[finding.kind] += not KINDS[finding.kind].is_input_fault
            repeats[place] = seen[finding.kind]
    for place in sorted(repeats, key=repeats.__getitem__)[MOST_WARNINGS:]:
        if repeats[place]:
            ordered[place] = replace(ordered[place], level="note")
    return sorted(ordered, key=lambda finding: finding.level != "warning")
