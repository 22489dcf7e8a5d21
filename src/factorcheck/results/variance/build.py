"""`decompose`: the variance tables, with their labels."""

from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, require_choice
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.quantities import GROUP_QUANTITIES, VIEW_QUANTITIES, WHOLE_VIEW_QUANTITIES
from factorcheck.core.types import Array
from factorcheck.matrix.borrowed import one_call
from factorcheck.results.variance.noise import is_least_squares, noise_level
from factorcheck.results.variance.notes import variance_notes
from factorcheck.results.variance.result import Variance
from factorcheck.results.variance.shares import (
    Headline,
    Terms,
    factor_terms,
    fractions,
    left_by_depth,
    pool,
    view_terms,
)
from factorcheck.results.variance.sharing import Sharing
from factorcheck.stats.depth import has_depth
from factorcheck.stats.moments import Moments
from factorcheck.stats.tables import Energies
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.prepare import as_model, prepare

#: The values of `active_share` over which the shared figures are tabulated.
THRESHOLDS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)


@one_call()
def decompose(
    model: Any,
    data: Any = None,
    *,
    active_share: float | None = None,
    samples: str = "all",
    match: str = "id",
) -> Variance:
    """Divide what a model explains among its factors, in shares that add up.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        active_share: The share above which a factor is active in a view. By default it follows each
            view's size and noise.
        samples: "all", or "common" for only the samples that every view has.
        match: "id", or "position" to pair samples and features in order, whatever their ids.
    """
    require_threshold(active_share)
    return variance_of(restrict(prepare(as_model(model, data), data, match=match), samples), active_share)


def require_threshold(active_share: object) -> None:
    """Refuse a threshold that is not a fraction."""
    if active_share is None:
        return
    if not isinstance(active_share, Real) or not 0 <= float(active_share) < 1:
        raise InputError(f"`active_share` is a fraction, such as 0.01 for 1%, not {active_share!r}.")


def restrict(study: Study, samples: str) -> Study:
    """The study over all its samples, or over those that every view has observed."""
    require_choice("samples", samples, ("all", "common"))
    if samples == "all":
        return study
    counts = [study.by_sample(view, view.summary.row_count, 0) for view in study.views.values()]
    common = np.all(counts, axis=0)
    if not common.any():
        names = listing(study.views)
        raise InputError(f'No sample is observed in all of the views {names}. Use samples="all".')
    if common.all():
        return study
    position, views = np.cumsum(common) - 1, {}
    for name, view in study.views.items():
        kept = view.select(np.flatnonzero(common[view.rows]))
        views[name] = replace(kept, rows=position[kept.rows])
    kept_count = counted(int(common.sum()), "sample")
    note = Note("", "samples", f"Only the {kept_count} that all views have are used, of {len(common):,}.")
    return replace(study, views=views, samples=study.samples[common], notes=(*study.notes, note))


def variance_of(study: Study, active_share: float | None = None) -> Variance:
    """The variance tables of a study."""
    energies = {name: reduce(add, view.sums.energies) for name, view in study.views.items()}
    headlines = {name: _headline(view, energies[name]) for name, view in study.views.items()}
    by_factor = [
        factor_terms(energies[name]) | {"headline_share": (own.gain, own.whole)}
        for name, own in headlines.items()
    ]
    factor_fractions = [fractions(terms) for terms in by_factor]
    levels = [
        noise_level(study.views[name], energies[name], own.gain, own.whole) for name, own in headlines.items()
    ]
    unshrunk = np.array([is_least_squares(own) for own in energies.values()])
    sharing = Sharing.of(study.model, factor_fractions, levels, unshrunk)
    shared, thresholds = sharing.shared(active_share), sharing.thresholds(active_share)

    names = pd.Index(list(study.views), name="view")
    factors = _factor_table(factor_fractions, names, study.factors)
    factors["active"] = sharing.active(active_share).ravel()
    factors["role"] = np.tile(sharing.roles(active_share), len(names))
    rows = [
        _view_row(view, energies[name], view.summary.overall, view.summary.row_count, shared)
        | {
            "batch_explained": _batch_explained(view, energies[name]),
            "noise_share": level.share,
            "active_share": own,
        }
        for (name, view), level, own in zip(study.views.items(), levels, thresholds, strict=True)
    ]
    by_view = [own.terms(shared) for own in headlines.values()]
    wholes = [_whole_in_words(view, headlines[name]) for name, view in study.views.items()]
    weightings = pd.Index(["energy", "equal"], name="weighting")
    correlation = _score_correlation(study)
    return Variance(
        headline=pd.DataFrame(
            [_floats(fractions(terms)) | {"of": of} for terms, of in zip(by_view, wholes, strict=True)], names
        ),
        pooled_headline=pd.DataFrame(_pooled_rows(by_view), weightings),
        views=pd.DataFrame(rows, index=names, columns=[*VIEW_QUANTITIES, *WHOLE_VIEW_QUANTITIES]),
        factors=factors,
        known=_known_table(study, energies, headlines),
        pooled=pd.DataFrame(_pooled_rows(_all_view_terms(study, energies, shared)), index=weightings),
        pooled_factors=_factor_table(list(pool(by_factor).values()), weightings, study.factors),
        groups=_group_table(study, shared),
        score_correlation=correlation,
        sharing_rule=sharing.rule(active_share),
        active_share=float(thresholds.max()),
        notes=notes_table([*study.notes, *variance_notes(study, energies, headlines, correlation)]),
        unmatched=study.unmatched,
        study=study,
        _energies=energies,
        _sharing=sharing,
        _threshold=active_share,
        _tabulate_sensitivity=partial(
            _sensitivity, study, energies, headlines, sharing, float(thresholds.max())
        ),
    )


def _headline(view: AlignedView, energies: Energies) -> Headline:
    return Headline.of(energies, view.predictor.size_factors is not None or view.family.link.is_identity)


def _whole_in_words(view: AlignedView, headline: Headline) -> str:
    return f"{view.family.measure} beyond depth" if headline.is_beyond_depth else view.family.measure


def _batch_explained(view: AlignedView, energies: Energies) -> float:
    """What the groups' own feature rates explain of the loss that depth leaves."""
    if len(view.summary.groups) < 2 or not has_depth(view.predictor):
        return np.nan
    return float(1 - ratio(energies.depth_deviance, energies.pooled_deviance))


def _known_table(study: Study, energies: dict[str, Energies], headlines: dict[str, Headline]) -> pd.DataFrame:
    model, labels, rows = study.model, [], []
    for name, view in study.views.items():
        own, headline = energies[name], headlines[name]
        wholes = own.null_deviance, left_by_depth(own), headline.whole
        if view.predictor.size_factors is not None:
            labels.append((name, "depth"))
            rows.append(
                ratio(
                    [own.size_factor_gain, np.nan, np.nan if headline.is_beyond_depth else headline.depth],
                    wholes,
                )
            )
        gains = np.array([own.known_gain, own.depth_gain[len(own.gram) :], headline.known_gain])
        for term, columns in model.covariate_columns.items():
            assert model.covariates is not None
            is_taken = term == "depth" and view.predictor.size_factors is not None
            labels.append((name, "depth (covariate)" if is_taken else term))
            rows.append(
                ratio(gains[:, model.covariates.columns.get_indexer(pd.Index(columns))].sum(axis=1), wholes)
            )
    index = pd.MultiIndex.from_tuples(labels, names=["view", "term"])
    return pd.DataFrame(np.reshape(rows, (-1, 3)), index, ["share", "share_beyond_depth", "headline_share"])


def _view_terms(view: AlignedView, energies: Energies, shared: Array) -> Terms:
    is_plain_squared = view.family.is_quadratic and view.predictor.size_factors is None
    return view_terms(energies, shared, is_plain_squared, has_depth(view.predictor))


def _all_view_terms(study: Study, energies: dict[str, Energies], shared: Array) -> list[Terms]:
    return [_view_terms(study.views[name], own, shared) for name, own in energies.items()]


def _view_row(
    view: AlignedView, energies: Energies, moments: Moments, row_count: Array, shared: Array
) -> dict[str, float]:
    return {
        "n_samples": int(np.count_nonzero(row_count)),
        "n_features": int(np.count_nonzero(moments.count)),
        "n_observed": int(row_count.sum()),
        "total_ss": float(energies.total_ss),
        "fitted_energy": float(energies.fitted_energy),
        "residual_ss": float(energies.residual_ss),
        **_floats(fractions(_view_terms(view, energies, shared))),
    }


def _floats(row: dict[str, Array]) -> dict[str, float]:
    return {name: float(value) for name, value in row.items()}


def _pooled_rows(terms: list[Terms]) -> list[dict[str, float]]:
    return [_floats(row) for row in pool(terms).values()]


def _factor_table(rows: list[dict[str, Array]], outer: pd.Index, factors: pd.Index) -> pd.DataFrame:
    columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    codes = np.divmod(np.arange(len(outer) * len(factors)), len(factors))
    return pd.DataFrame(columns, index=pd.MultiIndex([outer, factors], codes, names=[outer.name, "factor"]))


def _group_table(study: Study, shared: Array) -> pd.DataFrame:
    rows = []
    for name, view in study.views.items() if study.groups else ():
        summary = view.summary
        between = np.array([own.count @ np.square(own.mean - summary.overall.mean) for own in summary.groups])
        if study.model.origin is not None and name in study.model.origin.centred_views:
            between[:] = np.nan
        held = ratio(between, summary.overall.total_ss.sum())
        for group, energies in enumerate(view.sums.energies):
            row_count = summary.row_count[view.groups == group]
            row = _view_row(view, energies, summary.groups[group], row_count, shared)
            rows.append(row | {"group_mean_ss": between[group], "group_mean_fraction": held[group]})
    codes = np.divmod(np.arange(len(rows)), max(len(study.groups), 1))
    index = pd.MultiIndex([list(study.views), study.groups], codes, names=["view", "group"])
    return pd.DataFrame(rows, index=index, columns=[*VIEW_QUANTITIES, *GROUP_QUANTITIES])


def _sensitivity(
    study: Study, energies: dict[str, Energies], headlines: dict[str, Headline], sharing: Sharing, own: float
) -> pd.DataFrame:
    thresholds, rows = sorted({*THRESHOLDS, own}), []
    for threshold in thresholds:
        shared = sharing.shared(threshold)
        pooled = _pooled_rows(_all_view_terms(study, energies, shared))
        headline = _pooled_rows([view.terms(shared) for view in headlines.values()])
        rows += [
            {"n_shared": int(shared.sum())} | row | more for row, more in zip(pooled, headline, strict=True)
        ]
    index = pd.MultiIndex.from_product([thresholds, ["energy", "equal"]], names=["active_share", "weighting"])
    columns = [
        "n_shared",
        "shared_share",
        "specific_share",
        "shared_fraction",
        "specific_fraction",
        "shared",
        "specific",
    ]
    return pd.DataFrame(rows, index=index, columns=columns)


def _score_correlation(study: Study) -> pd.DataFrame:
    def table(scores: Array, groups: Array) -> pd.DataFrame:
        unit = np.full((1, len(study.factors)), np.nan) if study.model.parts else unit_columns(scores, groups)
        return pd.DataFrame(unit.T @ unit, index=study.factors, columns=study.factors)

    views = study.views.values()
    if not study.model.has_common_scores:
        return pd.concat({view.name: table(view.scores, view.groups) for view in views}, names=["view"])
    for view in views:
        if len(view.rows) == len(study.samples):
            return table(view.scores, view.groups)
    scores, groups = np.empty((len(study.samples), len(study.factors))), np.empty(len(study.samples), int)
    for view in views:
        scores[view.rows], groups[view.rows] = view.scores, view.groups
    return table(scores, groups)
