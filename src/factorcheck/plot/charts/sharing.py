"""Charts of what the views share."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.text import printable
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.charts.variation import stacked_shares
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    MOST_VIEWS,
    cut_note,
    feature_names,
    is_hidden,
    sentences,
    shown_factors,
    variance_in,
    wholes_of,
)
from factorcheck.plot.style import OFFSET, SHARED, SHARES

WEIGHTINGS = {"energy": "by energy", "equal": "equally"}
_ONE_VIEW = "There is one view."


@chart("sharing")
def pooled(result: Any) -> Figure:
    """Shared, specific and unexplained shares over all views, under both weightings."""
    variance = variance_in(result)
    note = "By energy, views count by their total variation; equally, each counts once."
    note = sentences(f"Parts of each view's {wholes_of(variance)}.", note)
    return stacked_shares(
        "All views pooled, both ways", variance, variance.pooled_headline.rename(WEIGHTINGS), note
    )


@chart("sharing")
def sharing_threshold(result: Any) -> Figure:
    """How the pooled shared share moves with the threshold that makes a factor active."""
    variance, title = variance_in(result), "The shared share against the threshold"
    model = variance.study.model
    if len(variance.views) == 1 or model.shared is not None or not model.has_common_scores:
        return Figure(title, f"No threshold is used. {variance.sharing_rule}")
    table = variance.sharing_sensitivity.reset_index().dropna(subset="shared")
    if table.empty:
        return Figure(title, "The pooled shares are undefined.")
    thresholds, ticks = np.unique(table["active_share"], return_inverse=True)
    table = table.assign(tick=ticks, line=(table["weighting"] == "equal").astype(int))
    labels = [f"{100 * threshold:.3g}%" for threshold in thresholds]
    encoding = {
        "x": vl.named("tick", labels, title="share that makes a factor active", labelAngle=0, domain=True),
        "y": vl.percentage("shared", "shared share", vl.extent(table["shared"], [0, 0.01])),
        "color": vl.key("line", [f"pooled {words}" for words in WEIGHTINGS.values()], [OFFSET, SHARED]),
        "tooltip": vl.tooltip("weighting", active_share=".2~%", shared=".1%", n_shared="d"),
    }
    used = int(np.searchsorted(thresholds, variance.active_share))
    layers = [
        vl.layer("rule", {"x": encoding["x"]}, f"datum.tick == {used}", color="#8b92a0", strokeDash=[4, 3]),
        *forms.joined_points(encoding),
    ]
    return Figure(
        title,
        f"Parts of each view's {wholes_of(variance)}. Dashed: the highest threshold in use.",
        table,
        layers,
        height=140,
    )


@chart("sharing")
def agreement(result: Any) -> Figure:
    """Factors x pairs of views: the correlation of a factor's scores as estimated from each view alone."""
    variance, title = variance_in(result), "Agreement between views"
    if len(variance.views) == 1:
        return Figure(title, _ONE_VIEW)
    table, (kept, factor_note) = variance.agreement, shown_factors(variance)
    shape = len(variance.study.factors), -1
    factors, *sides = (table.index.get_level_values(level) for level in range(3))
    is_active = variance.factors["active"]
    in_either = np.any(
        [is_active.reindex(pd.MultiIndex.from_arrays([own, factors])) for own in sides], axis=0
    )
    correlation = table["correlation"].where(in_either).to_numpy().reshape(shape)
    pairs = [pair_label(view, other) for _, view, other in table.index[: correlation.shape[1]]]
    values = pd.DataFrame(correlation, variance.study.factors, pd.Index(pairs, name="views")).iloc[kept]
    in_one = values.notna() & ~table["active_in_both"].to_numpy(bool).reshape(shape)[kept]
    shown = np.ix_(values.notna().any(axis=1), values.notna().any(axis=0))
    values, marked = values.iloc[shown[0].ravel(), shown[1].ravel()], in_one.to_numpy()[shown][:, :MOST_VIEWS]
    if values.empty:
        return Figure(
            title, "No factor with scores can be followed in two views that have samples in common."
        )
    note = sentences(
        "Correlation of a factor's scores as estimated from each view alone, where it is active in both.",
        "*: active in one, and predicted from the other in left-out samples." if marked.any() else "",
        factor_note,
        cut_note(MOST_VIEWS, values.shape[1], "The first {} pairs."),
    )
    values = values.iloc[:, :MOST_VIEWS]
    return forms.number_map(title, values, 1, forms.two_decimals, note, colours=SHARES, marked=marked)


def pair_label(view: str, other: str) -> str:
    """Two views' names."""
    return f"{printable(view, 14)} · {printable(other, 14)}"


@chart("sharing")
def cross_covariances(
    result: Any, view: str | None = None, other: str | None = None, *, part: str = "shared", n: int = 10
) -> Figure:
    """The strongest covariances between two views' fitted features, with their signs."""
    variance, study = variance_in(result), variance_in(result).study
    if view is None:
        view = next((name for name in study.views if name != other), next(iter(study.views)))
    if other is None:
        other = next((name for name in study.views if name != view), view)
    rows, _ = study.common_rows(study.view(view), study.view(other))
    title = f"{pair_label(view, other)}: strongest covariances"
    if len(study.views) == 1:
        return Figure("Strongest covariances between views", _ONE_VIEW)
    if len(rows) <= len(np.unique(study.view(view).groups[rows])):
        return Figure(title, "The views have too few samples in common.")
    table = variance.top_covariances(view, other, part=part, n=n).rename(columns={"covariance": "value"})
    hidden = is_hidden(result, view, table["feature"]) | is_hidden(result, other, table["other_feature"])
    table = table[(table["value"] != 0) & ~hidden]
    if table.empty:
        return Figure(title, f"These views have no {part} part in common.")
    for name, own in (("feature", view), ("other_feature", other)):
        table = table.assign(**{name: feature_names(result, own, table[name])})
    has_link = not (study.view(view).family.link.is_identity and study.view(other).family.link.is_identity)
    note = sentences(
        f"Over {len(rows):,} samples, in the product of the two views' units.",
        "A view with a link is on the link's scale." if has_link and part != "fitted" else "",
    )
    return forms.signed_bars(title, table, f"covariance of the {part} parts", note)
