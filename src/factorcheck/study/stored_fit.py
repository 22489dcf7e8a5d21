"""Recomputes the R² that a tool stored. A mismatch means other data, or another sample order."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.study.aligned import AlignedView, Study


@dataclass(frozen=True)
class StoredFit:
    """`1 - RSS / SS` as a tool reported it. SS is taken about the intercepts, which are zero in NMF."""

    #: One fraction for each sample group.
    r2: list[float]
    #: The position of the one factor that the figure is for; None for the whole model.
    factor: int | None = None
    #: Tools sum in float32, and tables are rounded.
    tolerance: float = 1e-4
    #: The subject and verb that introduce the figure, if not '<tool> stored'; and a further likely cause.
    source: str = ""
    advice: str = ""

    def compare(self, view: AlignedView) -> tuple[float, float]:
        """The stored and the recomputed figure, each pooled over the groups."""
        sums = squares_about_intercepts(view)
        if self.factor is not None:
            one = [self.factor]
            view = view.with_fit(scores=view.scores[:, one], loadings=view.loadings[:, one])
        stored = ratio(np.nansum(sums * np.array(self.r2, dtype=float)), sums.sum())
        return float(stored), float(1 - ratio(view.sums.residual_ss, sums.sum()))

    def matches(self, view: AlignedView) -> bool:
        """Whether the view reproduces the stored figure."""
        stored, recomputed = self.compare(view)
        return abs(stored - recomputed) <= self.tolerance


def squares_about_intercepts(view: AlignedView) -> Array:
    """Each group's sum of squares, once the intercepts are subtracted."""
    groups = zip(view.summary.groups, view.intercepts, strict=True)
    return np.array([(own.centred_ss + own.count * (own.mean - b) ** 2).sum() for own, b in groups])


def stored_fit_notes(study: Study, sums: tuple[str, ...] = ()) -> list[Note]:
    """For each view with a stored figure, whether these data reproduce it. The same pass makes `sums`."""
    origin, notes = study.model.origin, []
    for name, view in study.views.items():
        if origin is None or name not in origin.stored_fit:
            continue
        fit = StoredFit(**origin.stored_fit[name])
        if fit.factor is None:
            view.sums.make("components", *sums)
        stored, recomputed = fit.compare(view)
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
