"""The intercepts that minimise a view's loss, with its scores and loadings fixed."""

from functools import partial

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.matrix.base import dense, slice_rows
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import group_rows, tile_spans
from factorcheck.study.aligned import AlignedView

MAX_STEPS, TOLERANCE = 100, 1e-9
#: A feature of zeros alone (or ones alone) has no finite optimum; it is fitted this close to its bound.
NEAR_BOUND = 1e-12
#: Below this predictor, the fitted mean underflows.
LOWEST_ETA = -700.0


def group_means(view: AlignedView) -> Array:
    """Groups x features."""
    return np.array([group.mean for group in view.summary.groups])


def best_intercepts(view: AlignedView) -> Array:
    """Groups x features. Each is the root of a falling slope, found by secant steps inside a bracket."""
    means = group_means(view)
    if view.family.is_quadratic:
        return np.asarray(np.nan_to_num(ratio(*_slopes(view, means))) + means)
    highest = view.family.mean_range[1] - NEAR_BOUND
    intercepts = view.family.link(np.clip(means, NEAR_BOUND, highest))
    reach = np.abs(view.loadings) @ np.abs(view.scores).max(axis=0)
    moving = (means > 0) & (means < highest)
    intercepts = np.where(moving, intercepts, intercepts + np.where(means > 0, reach, -reach))
    low, high = np.full(means.shape, -np.inf), np.full(means.shape, np.inf)
    last_slope, step = np.zeros(means.shape), np.zeros(means.shape)
    for _ in range(MAX_STEPS):
        slope, curvature = _slopes(view, intercepts)
        low, high = np.where(slope > 0, intercepts, low), np.where(slope < 0, intercepts, high)
        with np.errstate(all="ignore"):
            secant = (last_slope - slope) / step
            limit = np.maximum(4.0, np.abs(intercepts))
            step = np.clip(slope / np.where((secant > 0) & (step != 0), secant, curvature), -limit, limit)
            inside = (intercepts + step >= low) & (intercepts + step <= high)
            step = np.where(inside, step, (low + high) / 2 - intercepts)
        step = np.where(moving & np.isfinite(step), step, 0.0)
        intercepts, last_slope = intercepts + step, slope
        moving &= np.abs(step) > TOLERANCE * limit
        if not moving.any():
            break
    return intercepts


def _slopes(view: AlignedView, intercepts: Array) -> Array:
    """How fast the loss falls as each intercept rises, and its expected curvature."""
    kernel = partial(_block_slopes, view.loadings, intercepts, view.family)
    result = Blocks.of(view.matrix).fold(kernel, view.scores, view.groups, label=f"Intercepts of {view.name}")
    return np.asarray(result.sums["slopes"])


def _block_slopes(
    loadings: Array, intercepts: Array, loss: Family, block: Block, scores: Array, groups: Array
) -> Partial:
    sums = np.zeros((2, *intercepts.shape))
    for start, stop in tile_spans(block.shape):
        x = dense(slice_rows(block, start, stop))
        eta = scores[start:stop] @ loadings.T + intercepts[groups[start:stop]]
        if not loss.link.is_identity:
            np.maximum(eta, LOWEST_ETA, out=eta)
        terms = np.stack([loss.descent(x, eta), loss.information(eta)])
        terms[np.isnan(terms) | np.isnan(x)] = 0.0
        for group, rows in group_rows(groups[start:stop]):
            sums[:, group] += (terms if rows is None else terms[:, rows]).sum(axis=1)
    return Partial(sums={"slopes": sums})
