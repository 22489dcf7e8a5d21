"""The residual tables on one screen."""

import pandas as pd

from factorcheck.core.text import number, printable, text_table, wrap

#: A lower excess is not named. Where dispersions were fitted, every feature has about 1.
NOTABLE = 1.1
CAUTION = "These describe the fit and test nothing: a large residual is not automatically an outlier."


def totals_text(views: pd.DataFrame, pooled: pd.Series, correction: str) -> str:
    """Each view's error, and then the pooled one."""
    columns = ["rmse", "divergence", "relative_error", "centred_relative_error"]
    rows = [["view", "observed", "RMSE", "divergence", "relative error", "centred (rank by this)"]]
    for name, view in [*views.iterrows(), ("pooled", pooled)] if len(views) > 1 else views.iterrows():
        rows.append([name, f"{int(view['n_observed']):,}", *map(number, view[columns])])
    return f"Residuals{correction}\n{text_table(rows)}"


def worst_text(features: pd.DataFrame, samples: pd.DataFrame, correction: str) -> str:
    """The worst-fitted features and samples of each view."""
    lines = []
    for noun, worst in (("features", features), ("samples", samples)):
        lines.append(f"Worst-fitted {noun} (loss as a multiple of what is expected){correction}")
        for view, table in worst["excess"].groupby("view", sort=False):
            named = ", ".join(
                f"{printable(name, 24)} ({number(excess)})"
                for name, excess in table.droplevel("view").items()
                if not excess <= NOTABLE  # An infinite loss has an excess of NaN.
            )
            lines.append(wrap(f"{view}: {named or 'none stands out'}", "  ", "    "))
    return "\n".join([*lines, wrap(CAUTION, "  ")])
