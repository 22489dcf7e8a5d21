"""The residual tables on one screen."""

import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.text import number, percent, printable, text_table, wrap

CAUTION = "These describe the fit and test nothing: a large residual is not automatically an outlier."


def totals_text(views: pd.DataFrame, pooled: pd.Series, correction: str) -> str:
    """Each view's error, and then the pooled one."""
    columns = ["rmse", "divergence", "relative_error", "centred_relative_error"]
    rows = [["view", "observed", "RMSE", "divergence", "relative error", "centred (rank by this)"]]
    for name, view in [*views.iterrows(), ("pooled", pooled)] if len(views) > 1 else views.iterrows():
        rows.append([name, f"{int(view['n_observed']):,}", *map(number, view[columns])])
    return f"Residuals{correction}\n{text_table(rows)}"


def worst_text(views: pd.DataFrame, features: pd.DataFrame, samples: pd.DataFrame, correction: str) -> str:
    """The worst-fitted features and samples of each view."""
    lines = [f"Worst-fitted features (R²){correction}"]
    for view, table in features.groupby("view", sort=False):
        named = (f"{printable(feature, 24)} ({percent(r2)})" for (_, feature), r2 in table["r2"].items())
        lines.append(wrap(f"{view}: {', '.join(named)}", "  ", "    "))
    lines.append("Worst-fitted samples (loss per entry, as a multiple of the view's)")
    for view, table in samples.groupby("view", sort=False):
        typical = views.loc[view, "divergence"] / views.loc[view, "n_observed"]
        multiples = zip(table.index, ratio(table["divergence"] / table["n_observed"], typical), strict=True)
        named = (f"{printable(sample, 24)} ({number(multiple)})" for (_, sample), multiple in multiples)
        lines.append(wrap(f"{view}: {', '.join(named)}", "  ", "    "))
    return "\n".join([*lines, wrap(CAUTION, "  ")])
