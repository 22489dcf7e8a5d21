"""Everything that was learnt about one model: what the report, the summary and the tables are made from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from factorcheck.checks.finding import Finding
from factorcheck.core.notes import notes_from, notes_table
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.result import Variance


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

    @property
    def notes(self) -> pd.DataFrame:
        """What was assumed, left out or undefined."""
        notes = [*notes_from(self.variance.notes), *notes_from(self.residuals.notes)]
        # A finding names the cause that the variance tables' warning about scale can only guess at.
        explained = {
            view for finding in self.findings if finding.level == "warning" for view in finding.views
        }
        return notes_table(note for note in notes if note.topic != "scale" or note.view not in explained)

    @property
    def unmatched(self) -> pd.DataFrame:
        """Every view, sample and feature that had no partner."""
        return self.variance.unmatched

    @property
    def has_warnings(self) -> bool:
        """Whether anything calls for action before the model is interpreted."""
        return "warning" in [*self.notes["level"], *(finding.level for finding in self.findings)]
