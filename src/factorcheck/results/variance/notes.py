"""Why a value in the variance tables is undefined, and how to read the others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from factorcheck.core.errors import listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent
from factorcheck.results.variance.shares import Headline, left_by_depth
from factorcheck.stats.depth import has_depth
from factorcheck.stats.tables import Energies
from factorcheck.study.aligned import AlignedView, Study

#: Unrelated values of the right size leave twice the error of the feature means; more takes a wrong scale.
FAR_WORSE = 2
#: From this offset, the shares under a link no longer read as parts of what is explained.
LARGE_OFFSET = 0.1


def variance_notes(
    study: Study, energies: dict[str, Energies], headlines: dict[str, Headline], correlation: pd.DataFrame
) -> Iterator[Note]:
    """The notes of a `Variance`."""
    for name, view in study.views.items():
        yield from _view_notes(study, view, energies[name], headlines[name])
    if study.groups:
        message = "Shares are taken within each sample group: no factor is credited with the group means."
        yield Note("", "groups", message)
    if len({view.family for view in study.views.values()}) > 1:
        message = "The views have different losses, whose sums are not comparable: quote the equal weighting."
        yield Note("", "pooled", message)
    if study.model.parts:
        message = (
            "A model given by its fitted matrices has no scores, so their correlation and agreement are NaN."
        )
        yield Note("", "score_correlation", message)
        return
    is_constant = np.isnan(correlation.to_numpy()).all(axis=1)
    constant = correlation.index[is_constant].get_level_values("factor").unique()
    if len(constant):
        yield Note("", "score_correlation", f"Correlations of {listing(constant)} are NaN: constant scores.")


def _view_notes(study: Study, view: AlignedView, energies: Energies, headline: Headline) -> Iterator[Note]:
    name, loss = view.name, view.family
    flat = [label for label, own in zip(study.groups, view.sums.energies, strict=False) if not own.total_ss]
    if not energies.total_ss:
        cause = "no variance" if view.summary.row_count.any() else "no observed entries"
        message = f"The view has {cause}, so its fractions are NaN and the equal weighting leaves it out."
        yield Note(name, "r2", message)
    elif flat:
        message = (
            f"The groups {listing(flat)} have no variance or no observed entries: their fractions are NaN."
        )
        yield Note(name, "groups", message)
    if loss.is_quadratic and energies.residual_ss > FAR_WORSE * energies.total_ss > 0:
        message = (
            "The fit is far worse than the feature means alone. The data may not be on the scale that the "
            "model was fitted to (logs against counts, centred against raw), or the model may lack its "
            "intercepts."
        )
        yield Note(name, "scale", message, "warning")
    if headline.is_beyond_depth:
        is_total = view.predictor.size_factors is None or view.predictor.depths is not None
        depth = "total" if is_total else "size factor"
        message = (
            f"The headline numbers are shares of the {loss.description} {loss.measure} left by depth: "
            f"each sample's {depth} times each feature's rate."
        )
        yield Note(name, "deviance_share", message)
    elif not loss.is_quadratic:
        message = f"The headline numbers are shares of the {loss.description} {loss.measure}."
        yield Note(name, "deviance_share", message)
    if has_depth(view.predictor) and energies.total_ss and not headline.is_beyond_depth:
        cause = (
            f"the model has the {loss.link.name} link and no size factors"
            if left_by_depth(energies)
            else "depth leaves nothing"
        )
        message = f"Shares beyond depth are NaN: {cause}. The headline shares include depth."
        yield Note(name, "share_beyond_depth", message)
    if not loss.link.is_identity:
        message = (
            f"Squared-error shares, energies and cross-terms are NaN, here and pooled: the {loss.link.name} "
            "link is a nonlinear link. R² and the reconstruction fraction are on the data's scale."
        )
        yield Note(name, "share", message)
    offset = float(ratio(*headline.terms(np.zeros(len(headline.gain), bool))["offset"]))
    if not loss.link.is_identity and abs(offset) > LARGE_OFFSET:
        message = (
            f"The offset is {percent(offset)}, so the shares do not sum to what is explained. Under the "
            f"{loss.link.name} link, strong factors also move the feature means, and that part is in the "
            "offset. Quote the explained fraction, and the shares only beside each other."
        )
        yield Note(name, "offset", message)
    if energies.undefined:
        note = view.undefined_loss_note(energies.undefined, "deviance_explained")
        yield note._replace(message=note.message + " Roles rest on squared-error shares instead.")
    if view.predictor.outliers is not None:
        message = "The outlier term counts as residual here: no factor is credited with it."
        yield Note(name, "outliers", message)
    if study.groups and study.model.origin is not None and name in study.model.origin.centred_views:
        message = "What the group means hold is NaN: the stored data have lost them. Pass the original table."
        yield Note(name, "group_mean_fraction", message)
