"""The variance tables on one screen."""

import numpy as np
import pandas as pd

from factorcheck.core.text import percent, text_table, wrap

MOST_FACTORS = 10
TOTALS = ["deviance_explained", "shared_share", "specific_share", "deviance_offset"]
#: The thresholds of activity, on either side of the default, at which the shared figure is quoted too.
LENIENT, STRICT = 0.005, 0.05


def totals_text(
    views: pd.DataFrame, measures: list[str], pooled: pd.DataFrame, rule: str, sensitivity: pd.DataFrame
) -> str:
    """Each view's total, and the pooled ones."""
    rows = [["view", "samples", "features", "measure", "explained", "= shared", "+ specific", "+ offset"]]
    for (name, view), measure in zip(views.iterrows(), measures, strict=True):
        sizes = [f"{int(view[column]):,}" for column in ("n_samples", "n_features")]
        rows.append([name, *sizes, measure, *map(percent, view[TOTALS])])
    if len(views) > 1:
        for weighting, label in (("energy", "pooled by energy"), ("equal", "pooled equally")):
            rows.append([label, "", "", "", *map(percent, pooled.loc[weighting, TOTALS])])
        moving = sensitivity.xs("equal", level="weighting")["shared_share"]
        if moving.nunique() > 1:
            rule += (
                f" At thresholds of {percent(LENIENT)} and {percent(STRICT)}, the equally pooled shared "
                f"figure is {percent(moving.loc[LENIENT])} and {percent(moving.loc[STRICT])}."
            )
    return "\n".join(["Variation explained", text_table(rows), wrap(rule, "  ")])


def factors_text(views: pd.DataFrame, table: pd.DataFrame, factors: pd.Index) -> str:
    """The factor shares that add up to each view's total."""
    shares = table["deviance_share"].to_numpy().reshape(len(views), -1).T
    roles = table["role"].to_numpy()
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
