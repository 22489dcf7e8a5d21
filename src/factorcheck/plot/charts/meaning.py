"""Charts of what a factor is: the samples along it, its markers, and its gene sets."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import whole_number
from factorcheck.core.numerics import evenly_spaced, ratio
from factorcheck.core.text import printable
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.charts.factors import NO_FACTORS, associations_in
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sample_values import SampleValues, axis_of, colour_of, is_categorical
from factorcheck.plot.sources import (
    by_factor,
    cut_note,
    feature_names,
    in_turn,
    largest,
    leading_factors,
    meaning_of,
    sentences,
    short,
    variance_in,
    view_title,
    wrong_result,
)
from factorcheck.plot.style import INK, SHARED, WIDTH
from factorcheck.results.followed import SIGNIFICANT, of_scores
from factorcheck.results.meaning.build import LEFTOVER
from factorcheck.results.units import named_subject, unit_codes
from factorcheck.study.aligned import locate
from factorcheck.study.subsample import Sampler

SCATTER_POINTS, STRIP_POINTS = 2000, 300
MAP_COLUMNS, MAP_SAMPLES = 120, 3000
MOST_SETS, MOST_SET_FACTORS = 24, 15
#: Leftover components have columns of their own, so that none takes the place of a factor.
MOST_SET_LEFTOVERS = 3


def drawn_samples(drawable: Array, most: int) -> tuple[Array, str]:
    """The places of up to `most` of the `drawable` samples in random order, and a note if that is not all."""
    places = np.random.default_rng(0).permutation(np.flatnonzero(drawable))
    return places[:most], cut_note(most, len(places), "The dots are a random {} samples.")


@chart("factors")
def score_scatter(
    result: Any,
    x: str | None = None,
    y: str | None = None,
    color: str | None = None,
    *,
    view: str | None = None,
) -> Figure:
    """The samples in two factors, by default the largest; or, if `x` is an `obsm` key, on that map.

    `color` is a metadata column, a factor, "depth" or "excess". `view` says whose depth, excess or scores.
    """
    values = SampleValues(result, view)
    if x in values.maps:
        x, y = values.maps[x].columns
    spare = [name for name in leading_factors(variance_in(result)) if name not in (x, y) and values.factors]
    if len(spare) < (x is None) + (y is None):
        return Figure("Samples", "The model does not have two factors with scores.")
    across = values.get(spare.pop(0) if x is None else x)
    up = values.get(spare.pop(0) if y is None else y)
    return scatter(values.study.samples, across, up, None if color is None else values.get(color))


def scatter(samples: pd.Index, x: pd.Series, y: pd.Series, colour: pd.Series | None) -> Figure:
    """A point for each sample that has both values."""
    codes, colours = colour_of(colour)
    encoding: dict[str, Any] = {"x": axis_of(x, "x"), "y": axis_of(y, "y"), "color": colours}
    places, note = drawn_samples(np.isfinite(x + y).to_numpy(), SCATTER_POINTS)
    title = f"{printable(y.name, 24)} against {printable(x.name, 24)}"
    if not len(places):
        return Figure(title, "No sample has both values.")
    table = pd.DataFrame(
        {"sample": short(samples[places]), "x": x.to_numpy()[places], "y": y.to_numpy()[places]}
    )
    encoding["tooltip"] = vl.tooltip("sample", x=".3~g", y=".3~g")
    if colour is not None:
        table = table.assign(colour=codes[places], value=colour.to_numpy()[places])
        encoding["tooltip"] += vl.tooltip("value") if is_categorical(colour) else vl.tooltip(value=".3~g")
        note = sentences(note, "Grey has no value." if table["colour"].isna().any() else "")
    size = float(np.clip(12_000 / len(places), 12, 45))
    layers = [vl.layer("circle", encoding, size=size, opacity=0.8, invalid="show", aria=False)]
    return Figure(title, note, table, layers, 340, 320, least_width=240)


@chart("factors")
def scores_by(
    result: Any, covariate: str | None = None, factor: str | None = None, *, view: str | None = None
) -> Figure:
    """A factor's scores by a metadata column or "depth". By default, the most closely related pair."""
    values = SampleValues(result, view)
    if not values.factors:
        return Figure("Scores by annotation", NO_FACTORS)
    related = of_scores(associations_in(result), values.view)
    if covariate is not None:
        name = values.get(covariate).name
        related = related[related["covariate"].isin([name, f"{name} ({values.view})"])]
    related = related[(related["statistic"] != "cox") & (related["source"] != "missingness")]
    related = related if factor is None else related[related["name"] == factor]
    best = related.iloc[0] if len(related) else None
    covariate = covariate or ("depth" if best is None else best["covariate"])
    factor = factor or (leading_factors(variance_in(result))[0] if best is None else best["name"])
    locate(values.study.factors, [factor], "The chart", "factors")
    by = values.get(covariate, None if best is None else best["statistic"] == "eta2")
    return scores_against(values.study.samples, values.get(factor), by)


def scores_as_tested(values: SampleValues, row: Any, by: pd.Series) -> Figure:
    """The contrast behind a row of the associations. Pooled over units, scores may point the other way."""
    scores, note = values.get(row.name), ""
    if subject := named_subject(values.metadata, row.unit if row.contrast else None):
        scores, name = scores.where(by.notna()), printable(row.unit, 24)
        units = pd.Series(unit_codes(subject, np.arange(len(by))))
        varies = by.where(scores.notna()).groupby(units).transform("nunique") > 1
        if row.contrast == "within":
            levels = scores.groupby([units, by], observed=True).mean().groupby(level=0).mean()
            scores = (scores - units.map(levels)).where(varies).rename(row.name)
            note = f"Scores less the mean of their {name}, where {printable(by.name, 30)} varies within it."
        elif varies.any():
            scores = scores.groupby(units).transform("mean").where(scores.notna())
            note = f"Each sample is drawn at the mean score of its {name}."
    return scores_against(values.study.samples, scores, by, note)


def scores_against(samples: pd.Index, scores: pd.Series, by: pd.Series, remark: str = "") -> Figure:
    """Scores against numbers, or a strip of them for each category."""
    title = f"{printable(scores.name, 24)} by {printable(by.name, 30)}"
    known = (scores.notna() & by.notna()).to_numpy()
    places, note = drawn_samples(known, STRIP_POINTS)
    note = sentences(remark, note)
    if not len(places):
        return Figure(title, "No sample has both values.")
    table = pd.DataFrame({"sample": short(samples[places]), "score": scores.to_numpy()[places]})
    dots: vl.Spec = {"color": SHARED, "size": 16, "opacity": 0.5, "aria": False}
    if not is_categorical(by):
        table["value"] = by.to_numpy()[places]
        encoding = {"x": axis_of(table["value"].rename(by.name), "value")}
        encoding["y"] = axis_of(table["score"].rename("score"), "score")
        tip = {"tooltip": vl.tooltip("sample", score=".3~g", value=".3~g")}
        return Figure(title, note, table, [vl.layer("circle", encoding | tip, **dots)], 240, 140)
    by = by.where(known).cat.remove_unused_categories()
    grouped = scores.groupby(by, observed=True)
    quartiles = (
        grouped.quantile(np.array([0.25, 0.5, 0.75])).unstack().set_axis(["low", "median", "high"], axis=1)
    )
    boxes = quartiles.reset_index(drop=True).assign(place=range(len(quartiles)))
    table["place"] = by.cat.codes.to_numpy()[places] + np.random.default_rng(0).uniform(
        -0.3, 0.3, len(places)
    ).round(2)
    labels = [f"{printable(name, 22)} ({size:,})" for name, size in grouped.size().items()]
    y = vl.number("place", None, (len(labels) - 0.5, -0.5), values=list(range(len(labels))), labelPadding=5)
    y["axis"] |= {"labelExpr": f"{vl.literal(labels)}[datum.value]", "ticks": False, "domain": False}
    x = vl.number("score", "score", vl.extent(table["score"], quartiles), tickCount=4)
    summary = {"data": {"values": boxes.to_dict("records")}}
    layers = [
        vl.layer("circle", {"x": x, "y": y, "tooltip": vl.tooltip("sample", score=".3~g")}, **dots),
        vl.layer("rule", {"x": x | vl.column("low"), "x2": vl.column("high"), "y": y}, color=INK, size=2)
        | summary,
        vl.layer(
            "tick",
            {"x": x | vl.column("median"), "y": y},
            color=INK,
            size=13,
            thickness=2.5,
            opacity=1,
            orient="vertical",
        )
        | summary,
    ]
    note = sentences("Black: the median and quartiles of all samples.", note)
    step = 36 if len(labels) <= 4 else 18
    return Figure(title, note, table, layers, max(WIDTH - vl.longest(labels), 150), step * len(labels))


@chart("factors")
def factor_map(result: Any, factor: str | None = None, view: str | None = None, *, n: int = 20) -> Figure:
    """The data of a factor's `n` markers, with the samples ordered by its score.

    By default, of the largest factor, in the view where its share is largest.
    """
    whole_number("n", n)
    variance = variance_in(result)
    study = variance.study
    if study.model.parts:
        return Figure("Markers", NO_FACTORS)
    factor = leading_factors(variance)[0] if factor is None else factor
    k = int(locate(study.factors, [factor], "The chart", "factors")[0])
    if view is None:
        view = by_factor(variance, "headline_share").fillna(0).iloc[k].idxmax()
    own, title = study.view(view), view_title(study, view, f"markers of {printable(factor, 24)}")
    marking, sampler = meaning_of(result).effects[view].marking[:, k], Sampler(study)
    columns = largest(np.where(marking == 0, np.nan, np.abs(marking)), n)
    if not len(columns):
        return Figure(title, "It has no markers in this view.")
    columns, rows = columns[np.argsort(-marking[columns], kind="stable")], sampler.rows(own, MAP_SAMPLES)
    data, is_counts = sampler.take(own, rows, columns).data, own.summary.is_counts and own.summary.highest > 1
    if is_counts:
        depth = own.summary.row_total[rows, None]
        data = np.log1p(ratio(data, depth) * np.median(depth))
    order = np.argsort(own.scores[rows, k], kind="stable")
    table, edges = pd.DataFrame(data[order]), evenly_spaced(len(rows) + 1, MAP_COLUMNS + 1)
    table = ((table - table.mean()) / table.std()).groupby(np.repeat(edges[:-1], np.diff(edges))).mean()
    samples = study.samples[own.rows[rows[order[table.index]]]].rename("sample")
    values = pd.DataFrame(table.to_numpy().T, feature_names(result, view)[columns], samples)
    note = sentences(
        "Samples run from the lowest score to the highest.",
        "Counts are scaled to one depth, and logged." if is_counts else "",
        f"Binned: a column averages up to {np.diff(edges).max():,} samples."
        if len(table) < len(rows)
        else "",
        cut_note(len(rows), int(np.count_nonzero(own.summary.row_count)), "From a random {}."),
    )
    return forms.heat_map(title, values.round(2), 2, "SDs from the feature's mean", note, name_columns=False)


@chart("factors")
def enrichment(result: Any, view: str | None = None) -> Figure:
    """Gene sets x factors, from a `Check` with `gene_sets` or the table of `enrich`."""
    table, title = (
        result if isinstance(result, pd.DataFrame) else getattr(result, "enrichment", None),
        "Gene sets",
    )
    if table is None or "set" not in table:
        raise wrong_result(result, "check or fc.enrich")
    if table.empty:
        return Figure(title, "No gene sets were tested.")
    views = pd.Index(table["view"].unique())
    view = table["view"].iloc[table["p"].argmin()] if view is None else view
    locate(views, [view], "The chart", "views")
    table, title = (
        table[table["view"] == view],
        f"Gene sets in {printable(view, 24)}" if len(views) > 1 else title,
    )
    (rows, sets), (columns, factors) = pd.factorize(table["set"]), pd.factorize(table["factor"])
    effects, qs, ps = np.full((3, len(sets), len(factors)), np.nan)
    for grid, name in ((effects, "effect"), (qs, "q"), (ps, "p")):
        grid[rows, columns] = table[name]
    is_leftover = np.asarray(factors.astype(str).str.fullmatch(LEFTOVER.format(r"\d+")))
    strength = -np.nanmin(ps, axis=0)
    fitted = largest(np.where(is_leftover, np.nan, strength), MOST_SET_FACTORS)
    leftovers = largest(np.where(is_leftover, strength, np.nan), MOST_SET_LEFTOVERS)
    leading = np.append(fitted, leftovers)
    orders = [largest(np.where(qs[:, k] < SIGNIFICANT, -ps[:, k], np.nan), MOST_SETS) for k in leading]
    shown = in_turn(orders, MOST_SETS) if any(map(len, orders)) else largest(-np.nanmin(ps, axis=1), 5)
    cut = np.ix_(shown, kept := np.sort(leading))
    values = pd.DataFrame(
        effects[cut], pd.Index(map(set_label, sets[shown]), name="set"), factors[kept].rename("factor")
    )
    note = sentences(
        f"A set's shift among the features, in SDs. *: FDR under {SIGNIFICANT:.0%}.",
        cut_note(len(shown), len(sets), "The strongest {} sets."),
        cut_note(len(fitted), int((~is_leftover).sum()), "The strongest {} factors."),
        cut_note(len(leftovers), int(is_leftover.sum()), "The strongest {} leftover components."),
    )
    return forms.number_map(title, values, 2, "{:z.1f}".format, note, marked=qs[cut] < SIGNIFICANT)


def set_label(name: str) -> str:
    """A set's name without the prefix that all of the hallmark collection have."""
    return name.removeprefix("HALLMARK_")
