"""`inspect_residuals`: the residual tables, with their labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing, require_choice, whole_number
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.numerics import ratio
from factorcheck.core.text import last_rank
from factorcheck.core.types import Array
from factorcheck.matrix.borrowed import one_call
from factorcheck.results.residuals.excess import excess_of
from factorcheck.results.residuals.novelty import novelty_of
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.results.residuals.result import Residuals
from factorcheck.stats.residual_sums import ABSOLUTE, DIVERGENCE, POSITIVE, SIGNED, SQUARED
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.prepare import as_model, prepare

#: Sums in another order differ by rounding, which stays far below this.
MARGIN_TOLERANCE = 1e-6


@one_call()
def inspect_residuals(
    model: Any, data: Any = None, *, outliers: str = "before", match: str = "id", seed: int = 0
) -> Residuals:
    """Describe where a model fails, by feature, sample and view.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        outliers: For a model with an outlier term `S`: "before" examines `X - Xhat`, "after" `X - Xhat - S`.
        match: "id", or "position" to pair samples and features in order, whatever their ids.
        seed: For the subsamples and chance levels of the members that are computed on request.
    """
    require_residual_options(outliers, seed)
    return residuals_of(prepare(as_model(model, data), data, match=match, sums=(outliers,)), outliers, seed)


def require_residual_options(outliers: object, seed: object) -> None:
    """Refuse bad options before any work."""
    require_choice("outliers", outliers, ("before", "after"))
    whole_number("seed", seed, 0)


def residuals_of(study: Study, outliers: str = "before", seed: int = 0) -> Residuals:
    """The residual tables of a study."""
    features, samples, totals = {}, {}, {}
    notes, source = list(study.notes), ResidualSource(study, outliers, seed)
    for name, view in study.views.items():
        summary, sums = view.summary, view.sums.residuals(outliers)
        by_feature, by_row = sums.total("features"), sums.rows["samples"]
        _check_margins(name, by_feature, by_row)
        feature_excess, row_excess = excess_of(view, outliers)
        features[name] = _columns(by_feature, summary.overall.count, summary.total_ss) | {
            "excess": feature_excess
        }
        count = study.by_sample(view, summary.row_count, 0.0)
        samples[name] = _columns(study.by_sample(view, by_row, 0.0), count)
        samples[name]["excess"] = study.by_sample(view, row_excess)
        if study.model.is_projected:
            samples[name]["novelty"] = study.by_sample(view, novelty_of(source, view))
        denominators = summary.overall.raw_ss.sum(), summary.total_ss.sum()
        losses = by_feature[:, [SQUARED, DIVERGENCE]].sum(axis=0)
        totals[name] = np.array([count.sum(), *losses, *denominators])
        notes += _view_notes(study, view, outliers, count)
    if len({view.family for view in study.views.values()}) > 1:
        message = "The pooled divergence adds different losses: compare views one by one."
        notes.append(Note("", "divergence", message))
    by_view = np.array(list(totals.values()))
    result = Residuals(
        features=_stacked(features, [view.features for view in study.views.values()], "feature"),
        samples=_stacked(samples, [study.samples] * len(samples), "sample"),
        views=_totals_table(by_view, pd.Index(list(totals), name="view")),
        pooled=_totals_table(by_view.sum(axis=0, keepdims=True), pd.Index(["pooled"])).iloc[0],
        outliers=outliers,
        notes=notes_table(notes),
        unmatched=study.unmatched,
        source=source,
    )
    for table in (result.features, result.samples, result.views, result.pooled):
        result.source.tag(table)
    return result


def _columns(sums: Array, count: Array, total_ss: Array | None = None) -> dict[str, Array]:
    residual_ss, divergence = sums[:, SQUARED], sums[:, DIVERGENCE]
    mse = ratio(residual_ss, count)
    columns = {
        "n_observed": count.astype(np.int64),
        "residual_ss": residual_ss,
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mae": ratio(sums[:, ABSOLUTE], count),
        "bias": ratio(sums[:, SIGNED], count),
        "positive_fraction": ratio(sums[:, POSITIVE], count),
    }
    if total_ss is not None:
        columns["r2"] = 1 - ratio(residual_ss, total_ss)
    return columns | {"divergence": np.where(np.isfinite(divergence), divergence, np.nan)}


def _stacked(views: dict[str, dict[str, Array]], labels: list[pd.Index], axis: str) -> pd.DataFrame:
    tables = list(views.values())
    if all(own is labels[0] for own in labels) and labels[0].is_unique:
        codes, level = np.tile(np.arange(len(labels[0])), len(labels)), labels[0]
    else:
        codes, level = labels[0].append(labels[1:]).factorize()
    outer = np.repeat(np.arange(len(labels)), [len(own) for own in labels])
    index = pd.MultiIndex([list(views), level], [outer, codes], names=["view", axis], verify_integrity=False)
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return pd.DataFrame(columns, index=index)


def _totals_table(totals: Array, index: pd.Index) -> pd.DataFrame:
    count, residual_ss, divergence, raw_ss, total_ss = totals.T
    columns = {
        "n_observed": count.astype(np.int64),
        "residual_ss": residual_ss,
        "rmse": np.sqrt(ratio(residual_ss, count)),
        "divergence": np.where(np.isfinite(divergence), divergence, np.nan),
        "relative_error": np.sqrt(ratio(residual_ss, raw_ss)),
        "centred_relative_error": np.sqrt(ratio(residual_ss, total_ss)),
    }
    return pd.DataFrame(columns, index=index)


def _check_margins(view: str, by_feature: Array, by_row: Array) -> None:
    columns = [SQUARED, ABSOLUTE, POSITIVE, DIVERGENCE]
    across, down = by_feature[:, columns].sum(axis=0), by_row[:, columns].sum(axis=0)
    if not np.allclose(across, down, rtol=MARGIN_TOLERANCE, atol=0, equal_nan=True):
        raise RuntimeError(
            f"View {view!r}: the residual sums by feature ({across}) and by sample ({down}) differ. "
            "This is a fault in factorcheck; please report it."
        )


def _view_notes(study: Study, view: AlignedView, outliers: str, sample_count: Array) -> Iterator[Note]:
    summary = view.summary
    unobserved, empty = summary.overall.count == 0, "no observed entries, so the means are NaN"
    for ids, noun, topic, reason in (
        (view.features[unobserved], "feature", "features", empty),
        (study.samples[sample_count == 0], "sample", "samples", empty),
        (view.features[~unobserved & (summary.total_ss == 0)], "feature", "r2", "no variance, so R² is NaN"),
    ):
        if len(ids):
            names = listing([last_rank(str(name)) for name in ids], 3)
            yield Note(view.name, topic, f"{counted(len(ids), noun)} with {reason}: {names}.")
    if not summary.total_ss.any():
        message = (
            "The view has no variance, so its centred relative error is NaN; if it is all zeros, both are."
        )
        yield Note(view.name, "centred_relative_error", message)
    if undefined := view.sums.residuals(outliers).total("undefined"):
        yield view.undefined_loss_note(undefined, "divergence")
    if view.predictor.outliers is not None:
        formula = "X - Xhat - S" if outliers == "after" else "X - Xhat"
        yield Note(view.name, "outliers", f"Residuals are taken {outliers} outlier correction: {formula}.")
