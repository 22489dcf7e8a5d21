"""Charts of the factors themselves: scores, loadings, and the covariates that they follow."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import whole_number
from factorcheck.core.numerics import evenly_spaced, ratio, unit_columns
from factorcheck.core.text import printable
from factorcheck.plot import encodings as vl
from factorcheck.plot import forms
from factorcheck.plot.figure import Figure, chart
from factorcheck.plot.sources import (
    cut_note,
    feature_names,
    in_turn,
    largest,
    named_in_findings,
    rows_of,
    sentences,
    short,
    shown_factors,
    variance_in,
    view_title,
    wrong_result,
)
from factorcheck.plot.style import SHARED, SIGNED
from factorcheck.results.followed import SIGNIFICANT, variance_held
from factorcheck.study.aligned import Study, locate

MAP_FACTORS, MAP_FEATURES = 15, 24
SCORE_POINTS, SCORE_EXTREMES = 70, 8
#: A sample that a finding names is ringed on the factors where it lies this many SDs out.
NAMED_SCORE = 2
MOST_COVARIATES, MOST_TARGETS = 14, 40
NO_FACTORS = "A model given by its fitted matrices has no scores or loadings."
_TESTED = ["factor", "error", "residual_component"]
_MEASURES = {"eta2": "η²", "spearman": "rho", "cox": "log HR"}


@chart("samples")
def scores(result: Any, view: str | None = None) -> Figure:
    """Each factor's standardised scores, with the most extreme samples. `view` keeps that view's samples."""
    variance, title = variance_in(result), "Spread of the scores"
    study = variance.study
    views = list(study.views.values()) if view is None else [study.view(view)]
    views = views if study.model.has_common_scores else views[:1]
    if view is not None or not study.model.has_common_scores:
        title = view_title(study, views[0].name, title.lower())
    if study.model.parts:
        return Figure(title, NO_FACTORS)
    kept, note = shown_factors(variance)
    places, first = np.unique(np.concatenate([own.rows for own in views]), return_index=True)
    ranks = evenly_spaced(len(places), SCORE_POINTS)
    ranks = np.union1d(ranks, np.r_[:SCORE_EXTREMES, -SCORE_EXTREMES:0] % len(places))
    named = np.concatenate(
        [named_in_findings(result, own.name, "samples", study.samples[places], "scores") for own in views]
    )
    strips: list[pd.DataFrame] = []
    for k in kept:
        own = np.concatenate([each.scores[:, k] for each in views])[first]
        standard = np.sqrt(len(own)) * unit_columns(own[:, None], np.zeros(len(own)))[:, 0]
        if not np.isnan(standard[0]):
            shown = np.union1d(np.argsort(standard)[ranks], named)
            columns = {"sample": short(study.samples[places[shown]]), "score": standard[shown].round(2)}
            columns["is_named"] = np.isin(shown, named) & (np.abs(standard[shown]) > NAMED_SCORE)
            strips.append(
                pd.DataFrame(columns).assign(row=len(strips), factor=printable(study.factors[k], 40))
            )
    if not strips:
        return Figure(title, "No factor's scores vary.")
    table = pd.concat(strips, ignore_index=True)
    encoding = {
        "x": vl.number("score", "standard deviations from the mean", vl.extent(table["score"])),
        "y": vl.named("row", [strip["factor"].iloc[0] for strip in strips], 18),
        "tooltip": vl.tooltip("factor", "sample", score=".2f"),
    }
    layers = [
        vl.reference("x", 0),
        vl.layer("tick", encoding, color=SHARED, opacity=0.55, size=10, aria=False),
        vl.layer("point", encoding, "datum.is_named", color=SIGNED[-1], size=70, opacity=1),
    ]
    thinned = f"Thinned to evenly spaced ranks and the {SCORE_EXTREMES} most extreme samples at each end."
    ringed = forms.RINGED if table["is_named"].any() else ""
    note = sentences("A tick is a sample.", ringed, thinned if len(ranks) < len(places) else "", note)
    return Figure(title, note, table, layers, height=len(strips) * (24 if len(strips) < 12 else 15))


@chart("samples", per_view=True)
def loadings(result: Any, view: str) -> Figure:
    """The features with the largest loadings on one view's leading factors."""
    variance = variance_in(result)
    title, own = view_title(variance.study, view, "top loadings"), variance.study.view(view)
    if not own.loadings.any():
        return Figure(title, NO_FACTORS if own.parts else "All loadings are zero.")
    shares = rows_of(variance.factors, view)
    size = shares["headline_share"].fillna(shares["share"]).abs().fillna(0).to_numpy()
    matters = own.loadings.any(axis=0) & (size >= min(variance.active_share, size.max()) / 10)
    factors = np.sort(largest(np.where(matters, size, np.nan), MAP_FACTORS))
    if not len(factors):
        return Figure(title, "No factor matters in this view.")
    scaled = own.loadings[:, factors]
    scaled = ratio(scaled, np.abs(scaled).max(axis=0))
    leading = np.argsort(-size[factors], kind="stable")
    features = in_turn([largest(np.abs(scaled[:, k]), MAP_FEATURES) for k in leading], MAP_FEATURES)
    strongest = np.abs(scaled[features]).argmax(axis=1)
    features = features[np.lexsort([-scaled[features, strongest], strongest])]
    table = pd.DataFrame(
        scaled[features].round(3), feature_names(result, view)[features], variance.study.factors[factors]
    )
    note = cut_note(len(factors), len(size), "The {} factors that matter most in this view.")
    return forms.heat_map(title, table, 1, "loading / the factor's largest", note, row_height=11.5)


@chart("samples", per_view=True)
def top_loadings(result: Any, view: str, factor: str | None = None, *, n: int = 15) -> Figure:
    """The `n` largest loadings of one factor in one view. By default, of the one with the largest share."""
    whole_number("n", n)
    variance = variance_in(result)
    study, own = variance.study, variance.study.view(view)
    if factor is None:
        factor = rows_of(variance.factors, view)["headline_share"].fillna(0).idxmax()
    place = int(locate(study.factors, [factor], "The chart", "factors")[0])
    title = view_title(study, view, f"top loadings of {printable(factor, 24)}")
    if own.parts or not own.loadings[:, place].any():
        return Figure(title, NO_FACTORS if own.parts else "All its loadings are zero.")
    features = largest(np.abs(own.loadings[:, place]), n)
    table = pd.DataFrame(
        {"feature": feature_names(result, view)[features], "value": own.loadings[features, place]}
    )
    return forms.signed_bars(title, table, "loading")


@chart("associations")
def covariates(result: Any) -> Figure:
    """How factor scores, sample errors and leftover components follow each covariate. It needs a `Check`."""
    table, title = associations_in(result), "Association with covariates"
    if table.empty or table["effect"].isna().all():
        return Figure(title, "No covariate varies between the samples.")
    table = _in_model_order(table.dropna(subset="effect"), variance_in(result).study)
    is_minor = (table["tested"] == "residual_component") & ~table["name"].isin(["1", "2"])
    strongest = table.groupby(["tested", "view", "name"])["q"].transform("min")
    table = table[~is_minor | (strongest < SIGNIFICANT)]
    held = variance_held(table)
    rows, targets = pd.factorize(pd.MultiIndex.from_frame(table[["tested", "view", "name"]]))
    columns, names = pd.factorize(pd.MultiIndex.from_frame(table[["covariate", "statistic"]]))
    kept_rows = np.sort(largest(held.groupby(rows).max().to_numpy(), MOST_TARGETS))
    # Many small categories hold much variance by chance, so the evidence chooses: first what factors follow.
    ranked = np.lexsort([-held, table["p"], table["q"] >= SIGNIFICANT])
    is_first = (table["tested"] == "factor") & (table["q"] < SIGNIFICANT)
    firsts = ranked[is_first.to_numpy()[ranked] & ~pd.Series(rows[ranked]).duplicated().to_numpy()]
    timed = np.flatnonzero(table["statistic"] == "cox")
    kept_columns = np.sort(pd.unique(columns[np.concatenate([timed, firsts, ranked])])[:MOST_COVARIATES])
    values, chances = np.full((2, len(targets), len(names)), np.nan)
    values[rows, columns], chances[rows, columns] = table["effect"], table["q"]
    shown = np.ix_(kept_rows, kept_columns)
    down = pd.Index([target_label(*target) for target in targets], name="quantity")
    across = pd.Index([f"{printable(name, 25)} ({_MEASURES[how]})" for name, how in names], name="covariate")
    labelled = pd.DataFrame(values, down, across).iloc[kept_rows, kept_columns]
    note = sentences(
        "η² for categories, Spearman's rho for numbers.",
        "For a censored time, the log hazard ratio per SD." if len(timed) else "",
        f"*: FDR under {SIGNIFICANT:.0%} (Benjamini-Bogomolov).",
        "Where samples repeat, each is taken between or within units, whichever is surer."
        if (table["contrast"] == "within").any()
        else "",
        "Leftover components beyond the second appear only with a star." if is_minor.any() else "",
        cut_note(len(kept_rows), len(targets), "The strongest {} quantities."),
        cut_note(len(kept_columns), len(names), "The strongest {} covariates."),
    )
    return forms.number_map(title, labelled, 1, forms.two_decimals, note, marked=chances[shown] < SIGNIFICANT)


def associations_in(result: Any) -> pd.DataFrame:
    """The table `covariates` of a `Check`."""
    table = getattr(result, "covariates", None)
    if not isinstance(table, pd.DataFrame):
        raise wrong_result(result, "check")
    return table


def _in_model_order(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    keys = [
        pd.to_numeric(table["name"], errors="coerce").fillna(0),
        study.factors.get_indexer(table["name"]),
        pd.Index(list(study.views)).get_indexer(table["view"]) % (len(study.views) + 1),
        pd.Index(_TESTED).get_indexer(table["tested"]),
    ]
    return table.iloc[np.lexsort([table["source"] != "metadata", *keys])]


def target_label(tested: str, view: str, name: str) -> str:
    """What a row of `Check.covariates` is about."""
    labels = {
        "factor": printable(name, 24),
        "error": "sample error",
        "residual_component": f"leftover {name}",
    }
    return f"{printable(view, 14)}: {labels[tested]}" if view else labels[tested]
