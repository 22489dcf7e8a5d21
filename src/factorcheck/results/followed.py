"""Which of its associations a factor is said to follow, in the print-out, the charts and the report."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.text import printable

#: The false discovery rate under which an association or a gene set is named.
SIGNIFICANT = 0.05
#: Smaller p-values say no more about which association is the clearer.
BEYOND_DOUBT = 1e-10
#: A factor follows a covariate that holds this much of its variance: a rank correlation of 0.3. Depth goes
#: with much of biology, and names a factor only if it holds half.
LEAST_HELD, LEAST_TECHNICAL = 0.09, 0.5


def variance_held(table: pd.DataFrame) -> pd.Series:
    """About the part of the variance that each association holds; 0 for a censored time."""
    squared = np.square(table["effect"]).where(table["statistic"] == "spearman", 0)
    return table["effect"].where(table["statistic"] == "eta2", squared)


def of_scores(table: pd.DataFrame, view: str | None = None) -> pd.DataFrame:
    """The associations of the factors, or of the scores that a view uses, with `held`. The clearest first."""
    own = table[table["tested"] == "factor"]
    own = (own if view is None else own[own["view"].isin(["", view])]).assign(held=variance_held)
    # Among those beyond doubt, the larger effect is the better name. A subject only repeats its traits.
    is_unit = own["covariate"].isin(table["unit"])
    keys = -own["held"], own["p"].clip(lower=BEYOND_DOUBT), is_unit, own["q"] >= SIGNIFICANT
    return own.iloc[np.lexsort(keys)]


def followed(table: pd.DataFrame, view: str | None = None) -> pd.DataFrame:
    """Those of them that are sure and large enough to name a factor."""
    own = of_scores(table, view)
    least = np.where(own["source"] == "metadata", LEAST_HELD, LEAST_TECHNICAL)
    return own[(own["q"] < SIGNIFICANT) & ((own["held"] >= least) | (own["statistic"] == "cox"))]


def contrast_text(row: Any) -> str:
    """', within donor' or ', by donor', to follow a row's figures; nothing where samples do not repeat."""
    word = "within" if row.contrast == "within" else "by"
    return f", {word} {printable(row.unit, 24)}" if row.unit else ""
