"""Notes on reading the variance tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, as_names
from factorcheck.checks.kind import Kind, all_views
from factorcheck.core.errors import listing
from factorcheck.core.text import percent

#: The fractions of a view's variance from which cross-terms, and the gap between energy and R², matter.
CROSS_TERMS, GAP = 0.05, 0.05
#: The fraction of the pooled variance from which one view dominates.
DOMINANT = 0.8
_OTHER_LOSS = Unable("It concerns the figures of squared error, which other losses do not quote.")


def _made_elsewhere(views: Sequence[CheckedView]) -> Unable | None:
    """Other tools quote energies. The fitters here shrink or constrain every fit, and quote shares."""
    return Unable("It concerns the figures that other tools quote.") if views[0].checkup.model.fit else None


def _of_squared_error(views: Sequence[CheckedView]) -> pd.DataFrame:
    return pd.DataFrame([own.totals for own in views if own.view.family.is_quadratic])


def _beyond(sizes: pd.Series, threshold: float) -> tuple[str, ...]:
    return as_names(sizes.abs()[sizes.abs() > threshold].sort_values(ascending=False).index)


def _likewise(names: tuple[str, ...]) -> str:
    return f" The like holds in {listing(names[1:])}." if len(names) > 1 else ""


@Kind(
    "Additivity",
    "Energies that do not add up",
    order=190,
    scope=all_views,
    chart="reconciliation",
    needs=[_made_elsewhere],
    advice="Quote the shares, which add up, and not the energies or each factor's R² alone.",
)
def nonadditive_energies(views: Sequence[CheckedView]) -> Verdict:
    """The factors overlap, so that their energies do not sum to the fit's."""
    if (totals := _of_squared_error(views)).empty:
        return _OTHER_LOSS
    if not (names := _beyond(totals["factor_cross"], CROSS_TERMS)):
        return None
    cross, whole = totals.loc[names[0], ["factor_cross", "reconstruction_fraction"]]
    message = (
        f"The factors overlap: in view {names[0]!r} their energies sum to {percent(whole - cross)} of the "
        f"variance, while the whole fit has {percent(whole)}.{_likewise(names)}"
    )
    evidence = Evidence.of_values(
        "Part of the variance", {"Sum of energies": whole - cross, "Whole fit": whole}
    )
    return Observation("note", cross, message, names, evidence=evidence.as_fractions())


@Kind(
    "Least-squares projection",
    "Not a least-squares projection",
    order=200,
    scope=all_views,
    chart="reconciliation",
    needs=[_made_elsewhere],
    advice="Priors, constraints and absent intercepts all do that. Quote the explained "
    "fraction, not the energy.",
)
def not_projection(views: Sequence[CheckedView]) -> Verdict:
    """Fitted and residual energy do not sum to the total."""
    if (totals := _of_squared_error(views)).empty:
        return _OTHER_LOSS
    gap = totals["r2"] - totals["reconstruction_fraction"]
    if not (names := _beyond(gap, GAP)):
        return None
    r2, energy = totals.loc[names[0], ["r2", "reconstruction_fraction"]]
    message = (
        f"Fitted and residual energy do not add up to the total: in view {names[0]!r} R² is {percent(r2)}, "
        f"but the reconstruction fraction {percent(energy)}.{_likewise(names)}"
    )
    evidence = Evidence.of_values("Part of the variance", {"R²": r2, "Reconstruction fraction": energy})
    return Observation("note", gap[names[0]], message, names, evidence=evidence.as_fractions())


@Kind(
    "Balance of views",
    "Dominant view",
    order=210,
    scope=all_views,
    chart="pooled",
    advice="Quote each view, or the equal weighting.",
)
def dominant_view(views: Sequence[CheckedView]) -> Verdict:
    """One view holds most of the pooled variance."""
    variance = views[0].variance
    if np.count_nonzero(variance.views["total_ss"]) < 2:
        return Unable("It needs two views or more.")
    if not all(own.family.is_quadratic for own in variance.study.views.values()):
        return _OTHER_LOSS
    held = variance.views["total_ss"] / variance.views["total_ss"].sum()
    name = str(held.idxmax())
    if not held[name] > DOMINANT or name not in [own.name for own in views]:
        return None
    by_size = held.sort_values(ascending=False)
    evidence = Evidence.of_values("Part of the pooled variance", by_size.to_dict(), "view").as_fractions()
    message = (
        f"View {name!r} holds {evidence.text()} of the pooled variance, through its size or units, so "
        "figures pooled by energy describe little else."
    )
    return Observation("note", held[name], message, (name,), evidence=evidence)
