"""What a check has seen, and the record that it ran."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan
from typing import Literal

import pandas as pd

Level = Literal["warning", "note"]
Status = Literal["passed", "found", "not run", "low power"]

#: Every kind, the most important first: faults in the input, then in the model, then notes on reading it.
KINDS = (
    "scale_mismatch",
    "row_order",
    "missing_intercept",
    "sample_swap",
    "unmatched_ids",
    "noise_fit",
    "weak_sharing",
    "view_error",
    "mean_variance",
    "outlier_factor",
    "redundant_factors",
    "sample_concentration",
    "ordered_region",
    "residual_structure",
    "depth_factor",
    "feature_bias",
    "feature_misfit",
    "inactive_factor",
    "nonadditive_energies",
    "not_projection",
    "dominant_view",
)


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


def checks_table(outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """One row for each outcome, in the order of `KINDS`."""
    ordered = sorted(outcomes, key=lambda outcome: KINDS.index(outcome.kind))
    columns = ["kind", "view", "status", "power", "detail"]
    return pd.DataFrame(map(vars, ordered), columns=columns).astype({"power": float})
