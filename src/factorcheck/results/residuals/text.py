"""The residual tables on one screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

from factorcheck.core.numerics import ratio
from factorcheck.core.text import number, percent, printable, text_table, wrap

if TYPE_CHECKING:
    from factorcheck.results.residuals.result import Residuals

CAUTION = "These describe the fit and test nothing: a large residual is not automatically an outlier."
SHOWN = 3


def totals_text(residuals: Residuals) -> str:
    """Each view's error, and then the pooled one."""
    columns = ["rmse", "divergence", "relative_error", "centred_relative_error"]
    rows = [["view", "observed", "RMSE", "divergence", "relative error", "centred (rank by this)"]]
    totals = list(residuals.views.iterrows())
    for name, view in totals + [("pooled", residuals.pooled)] * (len(totals) > 1):
        rows.append([name, f"{int(view['n_observed']):,}", *map(number, view[columns])])
    return f"Residuals{_correction(residuals)}\n{text_table(rows)}"


def worst_text(residuals: Residuals) -> str:
    """The worst-fitted features and samples of each view."""
    lines = [f"Worst-fitted features (R²){_correction(residuals)}"]
    for view, table in residuals.worst_features(SHOWN).groupby("view", sort=False):
        named = (f"{printable(feature, 24)} ({percent(r2)})" for (_, feature), r2 in table["r2"].items())
        lines.append(wrap(f"{view}: {', '.join(named)}", "  ", "    "))
    lines.append("Worst-fitted samples (loss per entry, as a multiple of the view's)")
    for view, table in residuals.worst_samples(SHOWN).groupby("view", sort=False):
        whole = residuals.views.loc[view]
        multiples = ratio(
            table["divergence"] / table["n_observed"], whole["divergence"] / whole["n_observed"]
        )
        named = (
            f"{printable(sample, 24)} ({number(m)})"
            for (_, sample), m in zip(table.index, multiples, strict=True)
        )
        lines.append(wrap(f"{view}: {', '.join(named)}", "  ", "    "))
    return "\n".join([*lines, wrap(CAUTION, "  ")])


def _correction(residuals: Residuals) -> str:
    return f", {residuals.outliers} outlier correction" if residuals.study.model.outliers else ""
