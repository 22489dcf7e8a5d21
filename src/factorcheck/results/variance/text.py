"""The variance tables on one screen."""

import numpy as np
import pandas as pd

from factorcheck.core.text import percent, text_table, wrap

MOST_FACTORS = 10
#: The thresholds of activity, on either side of the usual one, at which the shared figure is quoted too.
LENIENT, STRICT = 0.005, 0.05


def totals_text(headline: pd.DataFrame, pooled: pd.DataFrame, views: pd.DataFrame) -> str:
    """Each view's total and what it is a part of, and the pooled ones."""
    # A lone view has nothing to share with.
    parts = ["shared", "specific", "offset"] if len(views) > 1 else ["factors", "offset"]
    headline = headline.assign(factors=headline["shared"] + headline["specific"])
    if headline["known"].any():
        parts.insert(0, "known")
    sums = [f"{'+' if place else '='} {part}" for place, part in enumerate(parts)]
    rows, lines = [["view", "samples", "features", "of the", "explained", *sums]], []
    for name, view in views.iterrows():
        sizes = [f"{int(view[column]):,}" for column in ("n_samples", "n_features")]
        rows.append(
            [name, *sizes, headline.loc[name, "of"], *map(percent, headline.loc[name, ["explained", *parts]])]
        )
        if not np.isnan(view["depth_explained"]):
            lines.append(wrap(f"{name}: {_depth_text(view)}", "  ", "    "))
    if len(views) > 1:
        for weighting, label in (("energy", "pooled by energy"), ("equal", "pooled equally")):
            rows.append([label, "", "", "", *map(percent, pooled.loc[weighting, ["explained", *parts]])])
    return "\n".join(["Variation explained", text_table(rows), *lines])


def _depth_text(view: pd.Series) -> str:
    depth, total, rest = (
        percent(view[name]) for name in ("depth_explained", "deviance_explained", "explained_beyond_depth")
    )
    text = f"depth alone explains {depth}, and the model {rest} of the rest ({total} together)."
    if not np.isnan(view["batch_explained"]):
        text += (
            f" These are within batches, whose own feature rates explain "
            f"{percent(view['batch_explained'])} of what depth leaves across them."
        )
    return text


def sensitivity_text(rule: str, sensitivity: pd.DataFrame) -> str:
    """The sharing rule, and how much depends on its threshold."""
    moving = sensitivity.xs("equal", level="weighting")["shared"]
    if moving.nunique() > 1:
        rule += (
            f" At thresholds of {percent(LENIENT)} and {percent(STRICT)}, the equally pooled shared "
            f"figure is {percent(moving.loc[LENIENT])} and {percent(moving.loc[STRICT])}."
        )
    return wrap(rule, "  ")


def factors_text(headline: pd.DataFrame, table: pd.DataFrame, known: pd.DataFrame, factors: pd.Index) -> str:
    """The shares that add up to each view's total."""
    shares = table["headline_share"].to_numpy().reshape(len(headline), -1).T
    roles = table["role"].to_numpy()
    if len(headline) == 1:
        roles = np.where(np.isin(roles, ("shared", "specific")), "active", roles)
    shown = np.arange(len(factors))
    if len(factors) > MOST_FACTORS + 1:
        shown = np.sort(np.argsort(-np.nansum(np.abs(shares), axis=1), kind="stable")[:MOST_FACTORS])
    rows = [["factor", "role", *headline.index]]
    rows += [[factors[k], roles[k], *map(percent, shares[k])] for k in shown]
    if len(shown) < len(factors):
        others = np.delete(shares, shown, axis=0)
        rows.append([f"{len(others)} others", "", *map(percent, others.sum(axis=0))])
    for term, own in known["headline_share"].dropna().groupby("term", sort=False):
        rows.append(
            [str(term), "known", *map(percent, own.droplevel("term").reindex(headline.index, fill_value=0))]
        )
    rows.append(["offset", "", *map(percent, headline["offset"])])
    rows.append(["total", "", *map(percent, headline["explained"])])
    wholes = headline["of"].unique()
    whole = f"the {wholes[0]}" if len(wholes) == 1 else "what each view's total is a part of"
    return f"Factor shares of {whole}\n{text_table(rows)}"
