"""Recomputes the R² that a tool stored. A mismatch means other data, or another sample order."""

from dataclasses import replace

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.records import StoredFit
from factorcheck.study.aligned import AlignedView, Study


def _both_figures(fit: StoredFit, view: AlignedView) -> tuple[float, float]:
    """The stored and the recomputed figure, each pooled over the groups."""
    sums = _squares_about_intercepts(view)
    if fit.factor is not None:
        view = view.with_fit(scores=view.scores[:, [fit.factor]], loadings=view.loadings[:, [fit.factor]])
    stored = ratio(np.nansum(sums * np.array(fit.r2, dtype=float)), sums.sum())
    return float(stored), float(1 - ratio(view.sums.residual_ss, sums.sum()))


def reproduces(view: AlignedView, fit: StoredFit) -> bool:
    """Whether the view gives the stored figure."""
    stored, recomputed = _both_figures(fit, view)
    return abs(stored - recomputed) <= fit.tolerance


def with_r2(fit: StoredFit, view: AlignedView) -> StoredFit:
    """The figure as a fraction, given the data that were fitted."""
    total = _squares_about_intercepts(view).sum()
    if fit.explained_ss is not None:
        return replace(fit, r2=[float(ratio(fit.explained_ss, total))])
    residual_ss = view.sums.residual_ss if fit.residual_ss is None else fit.residual_ss
    return replace(fit, r2=[float(1 - ratio(residual_ss, total))])


def _squares_about_intercepts(view: AlignedView) -> Array:
    """Each group's sum of squares, once the intercepts are subtracted."""
    groups = zip(view.summary.groups, view.intercepts, strict=True)
    return np.array([(own.centred_ss + own.count * (own.mean - b) ** 2).sum() for own, b in groups])


def stored_fit_notes(study: Study, sums: tuple[str, ...] = ()) -> list[Note]:
    """For each view with a stored figure, whether these data reproduce it. The same pass makes `sums`."""
    origin, notes = study.model.origin, []
    for name, view in study.views.items():
        if origin is None or name not in origin.stored_fit:
            continue
        fit = origin.stored_fit[name]
        if fit.factor is None:
            view.sums.make("components", *sums)
        stored, recomputed = _both_figures(fit, view)
        if np.isnan(stored):
            continue
        scope = "" if fit.factor is None else f" for {study.model.factors[fit.factor]}"
        scope += "" if view.intercepts.any() or name in origin.unsaved else " (uncentred)"
        claim = f"{fit.source or origin.tool + ' stored'} an R² of {stored:.2%}{scope}"
        if abs(stored - recomputed) <= fit.tolerance:
            notes.append(Note(name, "stored_r2", f"{claim}, and these data reproduce it."))
            continue
        unmatched = study.unmatched
        lacking = ((unmatched["view"] == name) & (unmatched["only_in"] == "model")).any()
        cause = (
            "Some of the model's samples or features are absent from them, which may be the only cause."
            if lacking
            else "These are not the data, or not the sample order, that were fitted. Check the "
            "normalisation, the layer and the sample ids."
        )
        message = f"{claim}, but these data give {recomputed:.2%}. {cause} {fit.advice}".strip()
        notes.append(Note(name, "stored_r2", message, "warning"))
    return notes
