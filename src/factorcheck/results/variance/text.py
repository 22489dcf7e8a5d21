"""The variance tables on one screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from factorcheck.core.text import paragraphs, percent, text_table, wrap

if TYPE_CHECKING:
    from factorcheck.results.variance.result import Variance

MOST_FACTORS = 10
_TOTALS = ["deviance_explained", "shared_share", "specific_share", "deviance_offset"]


def variance_text(variance: Variance) -> str:
    """Each view's total, and the factor shares that add up to it."""
    return paragraphs(_totals(variance), _shares(variance))


def _totals(variance: Variance) -> str:
    rows = [["view", "samples", "features", "measure", "explained", "= shared", "+ specific", "+ offset"]]
    for name, view in variance.views.iterrows():
        measure = "R²" if variance.study.view(name).family.is_quadratic else "deviance"
        sizes = [f"{int(view[column]):,}" for column in ("n_samples", "n_features")]
        rows.append([name, *sizes, measure, *map(percent, view[_TOTALS])])
    rule = variance.sharing_rule
    if len(variance.views) > 1:
        for weighting, label in (("energy", "pooled by energy"), ("equal", "pooled equally")):
            rows.append([label, "", "", "", *map(percent, variance.pooled.loc[weighting, _TOTALS])])
        moving = variance.sharing_sensitivity.xs("equal", level="weighting")["shared_share"]
        if moving.nunique() > 1:
            rule += (
                f" At thresholds of {percent(0.005)} and {percent(0.05)}, the equally pooled shared figure "
                f"is {percent(moving.loc[0.005])} and {percent(moving.loc[0.05])}."
            )
    return "\n".join(["Variation explained", text_table(rows), wrap(rule, "  ")])


def _shares(variance: Variance) -> str:
    views, factors = variance.views, variance.study.factors
    shares = variance.factors["deviance_share"].to_numpy().reshape(len(views), -1).T
    roles = variance.factors["role"].to_numpy()
    shown = np.arange(len(factors))
    if len(factors) > MOST_FACTORS + 1:
        shown = np.sort(np.argsort(-np.nansum(np.abs(shares), axis=1), kind="stable")[:MOST_FACTORS])
    rows = [["factor", "role", *views.index]]
    rows += [[factors[k], roles[k], *map(percent, shares[k])] for k in shown]
    if len(shown) < len(factors):
        others = np.delete(shares, shown, axis=0)
        rows.append([f"{len(others)} others", "", *map(percent, others.sum(axis=0))])
    rows.append(["offset", "", *map(percent, views["deviance_offset"])])
    rows.append(["total", "", *map(percent, views["deviance_explained"])])
    return "Factor shares\n" + text_table(rows)
