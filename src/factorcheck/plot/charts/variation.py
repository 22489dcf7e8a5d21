"""Charts of how a model's fitted variation divides."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import require_choice
from factorcheck.core.numerics import evenly_spaced
from factorcheck.core.quantities import QUANTITIES
from factorcheck.core.text import percent, printable
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    MOST_VIEWS,
    by_factor,
    cut_note,
    rows_of,
    sentences,
    short,
    shown_factors,
    shown_views,
    variance_in,
    view_title,
    whole_of,
)
from factorcheck.plot.style import (
    INK,
    KNOWN,
    MUTED,
    OFFSET,
    SHARED,
    SHARES,
    SPECIFIC,
    UNEXPLAINED,
    WIDTH,
    view_colours,
)
from factorcheck.results.variance.result import Variance

#: For each measure of a factor: the title, and the columns of the view table that complete its sum.
_MEASURES = {
    "headline_share": ("Share of each factor", []),
    "deviance_share": ("Share of each factor", ["known_share", "deviance_offset", "deviance_explained"]),
    "share": ("Share of each factor in R²", ["offset", "r2"]),
    "energy_fraction": ("Energy of each factor (non-additive)", []),
    "r2_alone": ("R² of each factor alone (non-additive)", []),
    "sequential": ("Sequential increments (depend on order)", ["reconstruction_fraction"]),
}
#: Stacked bars are cut here, so that one view on a wrong scale does not flatten the others.
_BAR_RANGE = -1.0, 2.0
_MOST_BARS, _MOST_TERMS = 40, 8
_PART_COLOURS = {
    "known": KNOWN,
    "model": SHARED,
    "factors": SHARED,
    "shared": SHARED,
    "specific": SPECIFIC,
    "offset": OFFSET,
    "unexplained": UNEXPLAINED,
}


@chart("variation")
def explained(result: Any) -> Figure:
    """Each view's known, shared, specific and unexplained shares, which add up to 100%."""
    variance = variance_in(result)
    title = "Variation explained" + (" in each view" if len(variance.views) > 1 else "")
    return stacked_shares(title, variance, variance.headline)


@chart("variation", per_view=True)
def groups(result: Any, view: str) -> Figure:
    """As `explained`, for each sample group of one view."""
    variance = variance_in(result)
    title = view_title(variance.study, view, "variation explained within groups")
    if not variance.study.groups:
        return Figure(title, "The model has no sample groups.")
    own, whole = rows_of(variance.groups, view), whole_of(variance, view)
    columns = {"deviance_explained": "explained", "known_share": "known", "shared_share": "shared"}
    columns |= {"specific_share": "specific", "deviance_offset": "offset"}
    totals = own[list(columns)].rename(columns=columns)
    if whole != variance.study.view(view).family.measure:
        explained, offset = own["explained_beyond_depth"], own["offset_beyond_depth"]
        totals = pd.DataFrame({"explained": explained, "model": explained - offset, "offset": offset})
    return stacked_shares(title, variance, totals.assign(of=whole))


def stacked_shares(title: str, variance: Variance, totals: pd.DataFrame, note: str = "") -> Figure:
    """A bar for each row of a table with the columns of `Variance.headline`."""
    note = sentences(note, cut_note(_MOST_BARS, len(totals)))
    totals = totals.head(_MOST_BARS)
    if totals["explained"].isna().all():
        return Figure(title, "Undefined: there is no variation to explain, or the loss is infinite.")
    wholes = totals["of"].unique() if "of" in totals else variance.headline["of"].unique()
    if len(wholes) > 1 and "of" in totals:
        note = sentences(_wholes_note(totals["of"].head(MOST_VIEWS).to_dict()), note)
    parts = totals.assign(unexplained=1 - totals["explained"]).filter(list(_PART_COLOURS))
    if len(variance.views) == 1 and "shared" in parts and not variance.study.model.parts:
        parts = parts.assign(shared=0.0, specific=parts["shared"] + parts["specific"]).rename(
            columns={"specific": "factors"}
        )
    parts = parts.rename_axis(index="name", columns="part")
    parts = parts.loc[:, (parts.abs() >= 5e-4).any() | (parts.columns == "unexplained")]

    values = parts.fillna(0).to_numpy()
    ends = np.where(values < 0, values.clip(max=0).cumsum(axis=1), values.clip(min=0).cumsum(axis=1))
    start, end = np.clip(ends - values, *_BAR_RANGE), np.clip(ends, *_BAR_RANGE)
    domain = vl.extent(end, [0, 1], margin=0)
    texts = [percent(total) for total in totals["explained"]]
    width = max(WIDTH - vl.longest(short(parts.index, 24)) + 10, 210)
    table = forms.cells(parts).assign(
        start=start.ravel(),
        end=end.ravel(),
        middle=(start + end).ravel() / 2,
        text=np.repeat(texts, parts.shape[1]),
    )
    labels = [f"{100 * value:z,.1f}" if abs(value) < 1e3 else "" for value in values.ravel()]
    room = np.abs(end - start).ravel() * width / (domain[1] - domain[0])
    table["label"] = [
        label if own > 0.85 * vl.longest([label]) + 2 else "" for label, own in zip(labels, room, strict=True)
    ]
    table["ink"] = np.where(table["part"].isin(["shared", "model", "factors"]), "white", INK)

    rows = vl.named("row", parts.index, padding=0.25)
    x = vl.percentage("start", f"share of the {wholes[0]}" if len(wholes) == 1 else "share", domain)
    each = {"y": rows, "tooltip": vl.tooltip("name", "part", value=".2%")}
    key = vl.key("column", list(parts.columns), [_PART_COLOURS[part] for part in parts.columns])
    inside = {"x": x | vl.column("middle"), "text": vl.column("label"), "fill": vl.own_colour("ink")}
    heading = {"x": {"value": "width"}, "y": {"value": -4}, "text": {"value": "explained"}}
    shift = vl.longest(texts) + 8
    layers = [
        vl.layer("bar", each | {"x": x, "x2": vl.column("end"), "color": key}),
        vl.layer("text", each | inside, fontSize=10),
        forms.value_column(rows, texts, "datum.column == 0"),
        vl.layer("text", heading, "datum.row + datum.column == 0", color=MUTED, align="right", dx=shift),
    ]
    if domain[0] < -0.005:
        layers.append(vl.reference("x", 0, dashed=True))
        note = sentences(note, "Negative parts lie left of zero.")
    if (end != ends).any():
        note = sentences(note, "Bars are cut at -100% and 200%.")
    return Figure(title, note, table, layers, width, len(parts) * (34 if len(parts) <= 6 else 22))


@chart("variation")
def factor_shares(result: Any, measure: str = "headline_share") -> Figure:
    """Factors x views of the headline shares, with totals.

    `measure` may also be "deviance_share", "share", "energy_fraction", "r2_alone" or "sequential".
    """
    require_choice("measure", measure, _MEASURES)
    variance = variance_in(result)
    (title, closing), everything = _MEASURES[measure], by_factor(variance, measure)
    if everything.isna().all(axis=None):
        return Figure(title, "Undefined: the views have a nonlinear link, no variance or an infinite loss.")
    (kept, factor_note), (views, view_note) = shown_factors(variance), shown_views(variance.study)
    values = everything.iloc[kept][views]
    limit = max(float(np.nan_to_num(values.abs().max(axis=None))), 0.01)
    if len(variance.views) > 1 and not variance.study.model.parts:
        roles = by_factor(variance, "role").iloc[kept, 0]
        values.index = [f"{printable(factor, 18)} ({role})" for factor, role in roles.items()]
    below = _closing_rows(variance, measure, closing, views)
    if below and factor_note:
        others = everything.drop(everything.index[kept])[views]
        below.insert(0, others.sum(skipna=False).rename(f"{len(others):,} others"))
    values = pd.concat([values, *(row.to_frame().T for row in below)]).rename_axis(
        index="factor", columns="view"
    )
    adding = "The parts add up to the bold total." if below else "These do not add up to the view's total."
    wholes = {view: whole_of(variance, view) if measure == "headline_share" else "variance" for view in views}
    if measure == "deviance_share":
        wholes = {view: variance.study.view(view).family.measure for view in views}
    note = sentences(_wholes_note(wholes), adding, factor_note, view_note)
    totals = [len(values) - 1] if below else []
    return forms.number_map(title, values, limit, percent, note, colours=SHARES, totals=totals)


def _closing_rows(variance: Variance, measure: str, columns: list[str], views: list[str]) -> list[pd.Series]:
    """What completes the factors' sum, and then the total."""
    if measure != "headline_share":
        own = variance.views.loc[views]
        return [
            own[name].rename(QUANTITIES[name].label)
            for name in columns
            if name != "known_share" or own[name].any()
        ]
    terms = variance.known[measure].dropna().groupby("term", sort=False)
    rows = [
        own.droplevel("term").reindex(views, fill_value=0).rename(f"{term} (known)") for term, own in terms
    ]
    if len(rows) > _MOST_TERMS:
        rows = [variance.headline.loc[views, "known"]]
    return [*rows, *(variance.headline.loc[views, name] for name in ("offset", "explained"))]


def _wholes_note(wholes: dict[str, str]) -> str:
    """What each view's percentages are parts of."""
    if len(distinct := set(wholes.values())) == 1:
        return f"Percent of the {distinct.pop()}."
    each = (f"the {whole} in {vl.text(printable(view, 24))}" for view, whole in wholes.items())
    return f"Percent of {', '.join(each)}."


@chart("variation", per_view=True)
def reconciliation(result: Any, view: str) -> Figure:
    """How one view's factor energies, cross-terms, fit-residual term, offset and residual reach 100%."""
    variance = variance_in(result)
    title, own = view_title(variance.study, view, "from energies to R²"), variance.views.loc[view]
    if np.isnan(own["r2"]):
        return Figure(title, "Undefined: the view has no variance.")
    energies = rows_of(variance.factors, view)["energy_fraction"].sum(skipna=False)
    names = ["factor_cross", "reconstruction_fraction", "fit_residual_cross", "offset", "r2"]
    signs = {name: "=" if name in ("reconstruction_fraction", "r2") else "+" for name in names}
    steps = [("Σ energies (non-additive)", energies, False)]
    steps += [(f"{sign} {QUANTITIES[name].label}", own[name], sign == "=") for name, sign in signs.items()]
    steps += [("+ residual", 1 - own["r2"], False), ("= total variation", 1.0, True)]
    table = pd.DataFrame(steps, columns=["step", "value", "is_total"]).dropna().reset_index(drop=True)
    ends: list[float] = []
    for value, is_total in zip(table["value"], table["is_total"], strict=True):
        ends.append(value if is_total or not ends else ends[-1] + value)
    table = table.assign(
        row=table.index,
        start=ends - table["value"],
        end=ends,
        text=table["value"].map(percent),
        colour=np.select(
            [table["is_total"], table["value"] < 0], [view_colours(variance.study)[view], INK], "#aab0bb"
        ),
    )
    rows = vl.named("row", table["step"], 30, padding=0.3)
    x = vl.percentage("start", "of the view's variance", vl.extent(ends, 0, margin=0), tickCount=3)
    bars = forms.bars(rows, x, vl.tooltip("step", value=".2%"), "end")
    layers = [vl.reference("x", 0), bars, forms.value_column(rows, table["text"])]
    note = sentences(
        "Black steps go down." if (table["value"][~table["is_total"]] < -0.01).any() else "",
        "Factor energies are undefined under a nonlinear link." if np.isnan(energies) else "",
    )
    return Figure(title, note, table, layers, 140, 21 * len(table))


@chart("variation")
def sequential(result: Any, order: Any = None) -> Figure:
    """The fitted energy that builds up as the factors enter: in the model's order, or in `order`."""
    variance, title = variance_in(result), "Sequential increments (depend on order)"
    views, note = shown_views(variance.study)
    increments = variance.sequential(order).loc[views]
    if increments.isna().all(axis=None):
        return Figure(title, "Undefined: the views have a nonlinear link or no variance.")
    count = increments.shape[1]
    kept = evenly_spaced(count, 100)
    table = forms.cells(increments.cumsum(axis=1).iloc[:, kept]).rename(columns={"value": "cumulative"})
    table = table.assign(
        increment=increments.iloc[:, kept].to_numpy().ravel(), entered=kept[table["column"]] + 1
    )
    across = vl.whole("entered", "factors entered", vl.extent([0.7, count + 0.3], margin=0), "d")
    if count <= 12:
        across = vl.named_across("column", increments.columns, WIDTH / count, 14, domain=True)
    encoding = {
        "x": across,
        "y": vl.percentage("cumulative", "fitted energy so far", (0, vl.extent(table["cumulative"], 0)[1])),
        "color": vl.key("row", views, list(view_colours(variance.study).values())[: len(views)]),
        "tooltip": vl.tooltip("view", "factor", increment=".2%", cumulative=".2%"),
    }
    layers = forms.joined_points(encoding, 22 if count < 30 else 8)
    thinned = f"Drawn at 100 of the {count:,} steps." if count > 100 else ""
    note = sentences("Each line ends at the view's reconstruction fraction.", note, thinned)
    return Figure(title, note, table.dropna(), layers)


@chart("variation")
def score_correlation(result: Any, view: str | None = None) -> Figure:
    """Correlations between the factors' scores. `view` chooses among views that have their own scores."""
    variance, title = variance_in(result), "Correlation between factor scores"
    study, values = variance.study, variance.score_correlation
    view = next(iter(study.views)) if view is None else study.view(view).name
    if not study.model.has_common_scores:
        title, values = view_title(study, view, title.lower()), rows_of(values, view)
    kept, note = shown_factors(variance)
    values = values.iloc[kept, kept].dropna(how="all").dropna(how="all", axis=1)
    if len(values) < 2:
        return Figure(title, "There are not two factors with varying scores.")
    values = values.rename_axis(index="factor", columns="other_factor")
    if len(values) <= 7:
        return forms.number_map(title, values, 1, forms.two_decimals, note)
    return forms.heat_map(title, values, 1, "correlation", note, row_height=max(230 / len(values), 10))
