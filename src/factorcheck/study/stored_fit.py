"""Recomputes the R² that a tool stored. A mismatch means other data, or another sample order."""

from dataclasses import replace

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.matrix.transformed import rescaled
from factorcheck.model.records import StoredFit
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.principal_axes import misfit, projected

#: A randomised solver's scores differ from the data's projection by up to this share of their variance.
APPROXIMATE_SCORES = 0.01
#: A mean this small beside the spread, or a squared length this near 1, differs only by float32's rounding.
FLOAT32_ROUNDING = 1e-4
_OTHER_DATA = (
    "These are not the data, or not the sample order, that were fitted. Check the normalisation, the layer "
    "and the sample ids."
)


def _as_scored(fit: StoredFit, view: AlignedView) -> AlignedView:
    """The view with the factors, and in the units, that the figure is for."""
    if fit.factor is not None:
        view = view.with_fit(scores=view.scores[:, [fit.factor]], loadings=view.loadings[:, [fit.factor]])
    if fit.feature_scales is None:
        return view
    scales = np.array(fit.feature_scales)[view.model_columns]
    scaled = view.with_fit(loadings=view.loadings / scales[:, None], intercepts=view.intercepts / scales)
    return replace(scaled, matrix=rescaled(view.matrix, np.ones(len(view.rows)), scales))


def _both_figures(fit: StoredFit, view: AlignedView) -> tuple[float, float]:
    """The stored and the recomputed figure, each pooled over the groups. NaN if a group has none stored."""
    view = _as_scored(fit, view)
    sums = _squares_about_intercepts(view)
    stored = ratio(np.sum((sums * np.array(fit.r2, dtype=float))[sums > 0]), sums.sum())
    return float(stored), float(1 - ratio(view.sums.residual_ss, sums.sum()))


def reproduces(view: AlignedView, fit: StoredFit) -> bool:
    """Whether the view gives the stored figure."""
    stored, recomputed = _both_figures(fit, view)
    return abs(stored - recomputed) <= fit.tolerance or _groups_are_exchanged(view, fit)


def _groups_are_exchanged(view: AlignedView, fit: StoredFit) -> bool:
    """mofapy2 lists the figures as the groups appear in an AnnData, under their names in sorted order."""
    if len(fit.r2) < 2:
        return False
    view = _as_scored(fit, view)
    found = [
        1 - view.select(np.flatnonzero(view.groups == group)).sums.residual_ss / total
        for group, total in enumerate(_squares_about_intercepts(view))
        if total > 0
    ]
    stored = np.array(fit.r2)[np.isfinite(fit.r2)]
    return len(found) == len(stored) and np.allclose(np.sort(found), np.sort(stored), 0, fit.tolerance)


def with_r2(fit: StoredFit, view: AlignedView) -> StoredFit:
    """The figure as a fraction, given the data that were fitted."""
    view = _as_scored(fit, view)
    total = _squares_about_intercepts(view).sum()
    if fit.explained_ss is not None:
        return replace(fit, r2=[float(ratio(fit.explained_ss, total))])
    residual_ss = view.sums.residual_ss if fit.residual_ss is None else fit.residual_ss
    return replace(fit, r2=[float(1 - ratio(residual_ss, total))])


def _squares_about_intercepts(view: AlignedView) -> Array:
    """Each group's sum of squares, once the intercepts are subtracted."""
    scales = view.predictor.scales
    groups = zip(view.summary.groups, view.intercepts * (1.0 if scales is None else scales), strict=True)
    return np.array([np.nansum(own.centred_ss + own.count * (own.mean - b) ** 2) for own, b in groups])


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
        scope += "" if fit.feature_scales is None else " for the scaled features"
        scope += "" if view.intercepts.any() or name in origin.unsaved else " (uncentred)"
        claim = f"{fit.source or origin.tool + ' stored'} an R² of {stored:.2%}{scope}"
        notes.append(_verdict(study, view, fit, claim, recomputed, abs(stored - recomputed) <= fit.tolerance))
    return notes


def _verdict(
    study: Study, view: AlignedView, fit: StoredFit, claim: str, recomputed: float, agrees: bool
) -> Note:
    if agrees:
        return Note(view.name, "stored_r2", f"{claim}, and these data reproduce it.")
    if _groups_are_exchanged(view, fit):
        message = (
            "These data reproduce each group's stored R², but the file has them under the wrong groups, "
            "as mofapy2 leaves them when an AnnData is not sorted by group. Quote those computed here."
        )
        return Note(view.name, "stored_r2", message)
    unmatched = study.unmatched
    lacking = ((unmatched["view"] == view.name) & (unmatched["only_in"] == "model")).any()
    cause = "Some of the model's samples or features are absent from them, which may be the only cause."
    if fit.is_pca and not lacking and (note := _altered_pca(view, fit)):
        return note
    message = (
        f"{claim}, but these data give {recomputed:.2%}. {cause if lacking else _OTHER_DATA} {fit.advice}"
    )
    return Note(view.name, "stored_r2", message.strip(), "warning")


def _altered_pca(view: AlignedView, fit: StoredFit) -> Note | None:
    """What was done to the object since its PCA, unless it is only that the data are others."""
    outdated = "so the stored R² no longer applies. The intercepts and all figures are for those that remain."
    if np.square(view.loadings).sum(axis=0).min() < 1 - FLOAT32_ROUNDING:
        return Note(view.name, "stored_r2", f"Features were dropped after the PCA, {outdated}")
    projection = projected(view)
    is_centred = (np.abs(view.scores.mean(axis=0)) <= FLOAT32_ROUNDING * view.scores.std()).all()
    if misfit(projection, view.scores) <= APPROXIMATE_SCORES:
        approximate = (
            "The scores are these data's projection. The stored R² differs, as it does under an approximate "
            "solver such as that of chunked=True."
        )
        subset = f"The samples are a subset of those in the PCA, {outdated}"
        return Note(view.name, "stored_r2", approximate if is_centred else subset)
    explained = ratio(projection.var(axis=0).sum() * len(projection), view.summary.overall.total_ss.sum())
    if abs(explained - fit.r2[0]) <= fit.tolerance:
        message = (
            "The data and loadings are those of the PCA, but its scores were overwritten or reordered, as by "
            "a batch correction. All figures are for the scores as they are. Run the PCA again to judge it."
        )
        return Note(view.name, "stored_r2", message, "warning")
    if is_centred:
        return None
    message = (
        "The scores are not these data's projection on the loadings, nor centred: samples were dropped "
        "or scores replaced after the PCA. If they were not replaced, check the normalisation and the layer."
    )
    return Note(view.name, "stored_r2", message, "warning")
