"""The second pass: the sums behind the variance and residual tables, made once per view."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from factorcheck.align.study import AlignedView
from factorcheck.core.errors import InputError, counted
from factorcheck.core.notes import Note
from factorcheck.core.numerics import CANCELLATION
from factorcheck.core.types import Array
from factorcheck.passes.component_sums import Centres, sum_components, sum_fit_directly
from factorcheck.passes.moments import view_summary
from factorcheck.passes.residual_sums import SQUARED, sum_residuals
from factorcheck.passes.scan import Kernel, Scanned, part_totals, scan, scan_one


@dataclass(frozen=True)
class Energies:
    """The numerators and denominators of the variance tables, for some rows. They add over groups."""

    total_ss: float
    fitted_energy: float
    residual_ss: float
    #: `2 <H Xhat, H R>` and `||R - H R||^2`.
    fit_residual_cross: float
    offset_ss: float
    #: `<H A_j, H A_k>` and `<H X, H A_k>`; NaN under a link.
    gram: Array
    data_cross: Array
    deviance: float
    null_deviance: float
    #: `<s, H A_k>`: each factor's part of the fall in deviance.
    deviance_gain: Array
    #: Entries whose loss is infinite or undefined.
    undefined: int

    def __add__(self, other: "Energies") -> "Energies":
        return Energies(*(getattr(self, item.name) + getattr(other, item.name) for item in fields(self)))


def second_pass(view: AlignedView, *wanted: str) -> None:
    """Make in one pass the sums still lacking: "components", "before" or "after" (outlier correction)."""
    view_summary(view)
    if view.parts:
        part_totals(view)
    kernels: dict[str, Kernel] = {}
    for name in wanted:
        if name == "components" and name not in view.memo:
            view.memo["centres"] = Centres.of(view)
            kernels[name] = partial(sum_components, view.memo["centres"], view.loadings.T @ view.loadings)
        elif (name := _residual_key(view, name)) not in view.memo:
            kernels[name] = partial(sum_residuals, name == "after")
    if kernels:
        view.memo.update(scan(view, kernels))


def _residual_key(view: AlignedView, outliers: str) -> str:
    return "before" if outliers == "after" and view.outliers is None else outliers


def residual_sums(view: AlignedView, outliers: str = "before") -> Scanned:
    """The sums of `passes.residual_sums`: "features" and "undefined" by group, "samples" by row."""
    second_pass(view, outliers)
    sums: Scanned = view.memo[_residual_key(view, outliers)]
    _require_finite(view, sums.rows["samples"][:, SQUARED].sum())
    return sums


def group_energies(view: AlignedView) -> list[Energies]:
    """The energies of each sample group; one item if there are no groups."""
    if "energies" not in view.memo:
        second_pass(view, "components")
        view.memo["energies"] = [_energies(view, group) for group in range(len(view.intercepts))]
    found: list[Energies] = view.memo["energies"]
    return found


def residual_totals(view: AlignedView) -> float:
    """The view's residual sum of squares."""
    return sum(group.residual_ss for group in group_energies(view))


def _energies(view: AlignedView, group: int) -> Energies:
    moments, centres = view_summary(view).groups[group], view.memo["centres"]
    size = len(view.parts) or view.scores.shape[1]
    if not moments.count.any():
        return Energies(0, 0, 0, 0, 0, np.zeros((size, size)), np.zeros(size), 0, 0, np.zeros(size), 0)
    sums, total_ss = view.memo["components"].groups[group], float(moments.total_ss.sum())
    # Features x factors: the mean of each component over the feature's observed rows, less its complete mean.
    drift = np.zeros((len(moments.count), size))
    if "score_sums" in sums:
        observed_share = np.divide(1.0, moments.count, out=np.zeros(len(drift)), where=moments.count > 0)
        drift = sums["score_sums"] * observed_share[:, None] * view.loadings

    if view.loss.is_linear:
        gram, data_cross = sums["gram"] - (drift.T * moments.count) @ drift, sums["data_cross"]
        np.fill_diagonal(gram, np.maximum(np.diag(gram), 0.0))
        mean_fit = view.loadings @ (centres.score_anchors[group] + centres.score_shifts[group])
        mean_fit += drift.sum(axis=1) + centres.part_means[group].sum(axis=0)
        bias = (moments.anchor - view.intercepts[group]) + moments.shift - mean_fit
        offset_ss = float(moments.count @ np.square(bias))
        fitted, cross = max(gram.sum(), 0.0), data_cross.sum()
        residual_ss, terms = total_ss - 2 * cross + fitted + offset_ss, np.trace(sums["gram"])
        if fitted < CANCELLATION * terms:
            fitted, cross, _, _ = _from_direct_sums(_direct_sums(view)[group], moments.count)
        if residual_ss < CANCELLATION * (total_ss + terms):
            residual_ss = residual_sums(view).groups[group]["features"][:, SQUARED].sum()
    else:
        gram, data_cross = np.full((size, size), np.nan), np.full(size, np.nan)
        _require_finite(view, sums["fit_products"][0])
        fitted, cross, residual_ss, offset_ss = _from_direct_sums(sums, moments.count)
    _require_finite(view, residual_ss)

    gain = data_cross - gram.sum(axis=0) / 2
    squared = Energies(
        total_ss, fitted, residual_ss, 2 * (cross - fitted), offset_ss, gram, data_cross,
        residual_ss / 2, total_ss / 2, gain, 0,
    )  # fmt: skip
    if view.loss.is_squared:
        return squared
    deviance, null_deviance, undefined = sums["deviances"]
    gain = sums["secant_cross"] - np.broadcast_to(sums["secant_sums"], len(drift)) @ drift
    return replace(
        squared,
        deviance=np.nan if undefined else deviance,
        null_deviance=null_deviance if total_ss else 0.0,
        deviance_gain=np.full(size, np.nan) if undefined else gain,
        undefined=int(undefined),
    )


def _direct_sums(view: AlignedView) -> dict[int, Any]:
    if "direct" not in view.memo:
        view.memo["direct"] = scan_one(view, partial(sum_fit_directly, view.memo["centres"]))
    found: Scanned = view.memo["direct"]
    return found.groups


def _from_direct_sums(sums: dict[Any, Any], count: Array) -> tuple[float, float, float, float]:
    """`||H Xhat||^2`, `<H X, H Xhat>`, `||R||^2` and `||R - H R||^2`."""
    uncentred, cross, residual_ss = sums["fit_products"]
    offset_ss = float(np.sum(np.square(sums["fit_sums"]) / np.maximum(count, 1)))
    return max(uncentred - offset_ss, 0.0), cross, residual_ss, offset_ss


def _require_finite(view: AlignedView, residual_ss: float) -> None:
    if not np.isfinite(residual_ss):
        raise InputError(
            f"View {view.name!r}: the fitted values overflow under the {view.loss.link} link. "
            "Check that the scores and loadings are on that link's scale."
        )


def undefined_loss_note(view: AlignedView, count: int, topic: str) -> Note:
    """Why sums of the loss are NaN."""
    message = (
        f"The {view.loss.label} loss is infinite or undefined at {counted(count, 'entry', 'entries')} (a "
        "positive value fitted as 0, or a fit outside the loss's range), so the sums that include them are "
        "NaN."
    )
    return Note(view.name, topic, message, "warning")
