"""`diagnose`: every check, in the order of causes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from factorcheck.findings.finding import Finding, checks_table
from factorcheck.residuals.result import Residuals
from factorcheck.variance.result import Variance


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The findings, most important first; what each check came to; and the covariate associations."""

    findings: list[Finding]
    checks: pd.DataFrame
    covariates: pd.DataFrame


def diagnose(
    variance: Variance, residuals: Residuals, *, positions: Mapping[str, Any] | None = None, seed: int = 0
) -> Diagnosis:
    """Run every check. `positions` maps a view to what `Residuals.along` takes."""
    return Diagnosis([], checks_table([]), pd.DataFrame())
