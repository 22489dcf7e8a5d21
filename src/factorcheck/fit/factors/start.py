"""Scores to begin from: principal components that stand above the noise, rotated to sparse loadings."""

from dataclasses import replace

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.fit.factors.views import GaussianView
from factorcheck.linalg.svd import gram_svd, orthonormal, randomised_svd
from factorcheck.matrix.side_by_side import SideBySide

#: The closer the span, the less the seed matters. Complete Gaussian data get fewer steps, since an iteration
#: of their fit costs no more than one.
POWER_STEPS, FEWER_POWER_STEPS = 6, 2
#: The least and the most components beyond the rank, among which the start is chosen. They take no more than
#: half of the room, since what they leave is the first guess at the noise.
EXTRA_COLUMNS = 5, 30
#: The rounds of that choice, and the least part of a feature's variance that it takes for noise.
REWEIGHINGS, LEAST_NOISE = 2, 0.02
#: The solver refines the rotation: each criterion stops at this relative gain, or after so many steps.
ROTATION_TOLERANCE, ROTATION_STEPS = 1e-4, 30
#: The second criterion counts loadings as zero below this part of their root mean square.
NEGLIGIBLE = 0.5


def first_scores(
    prepared: FactorInput, known: Array, rank: int, random: np.random.Generator, *, is_rough: bool
) -> tuple[Array, list[Array]]:
    """`rank` scores of variance 1 that begin with the `known` ones, and their products with each view.

    A rough start lies further from the principal components, so that several of them differ.
    """
    views, n_samples, n_new = [view.gaussian for view in prepared.views], len(known), rank - known.shape[1]
    crosses = [view.cross(known) if known.size else np.empty((0, len(view.columns))) for view in views]
    if n_new <= 0:
        return known, crosses
    # The views' noise eigenvalues then scatter alike, so a narrow view is not drowned.
    by_feature = [1 / (np.sqrt(prepared.width(view.name)) * (1 + view.least_noise)) for view in views]
    weights = np.sqrt(np.concatenate(by_feature))[:, None]
    data = SideBySide([view.data for view in views], [view.rows for view in views], n_samples, weights)
    extra = 0 if is_rough else int(np.clip(prepared.max_rank // 2 - rank, *EXTRA_COLUMNS))
    width = min(n_new + extra, n_samples - known.shape[1])
    sketch = data.times(data.transposed_times(random.standard_normal((n_samples, width))))
    is_plain = prepared.is_complete and prepared.is_gaussian
    steps = 0 if is_rough else FEWER_POWER_STEPS if is_plain else POWER_STEPS
    left, right, _ = randomised_svd(data, sketch, steps, orthogonal_to=_taken(prepared, known))
    length = np.sqrt(prepared.known.is_present.sum())
    right *= length / weights
    chosen = _above_noise(prepared, right, crosses, n_new)
    scores, products = left @ chosen * length, right @ chosen
    del right
    if prepared.is_complete:  # Otherwise the solver rotates them, once it has dealt with the gaps.
        rotation = sparse_rotation(products.T).T
        scores, products = scores @ rotation, products @ rotation
    pairs = zip(crosses, data.split(products), strict=True)
    return np.hstack([known, scores]), [np.ascontiguousarray(np.vstack([old, new.T])) for old, new in pairs]


def _above_noise(prepared: FactorInput, products: Array, crosses: list[Array], count: int) -> Array:
    """The `count` mixtures of the components that stand highest above each feature's own noise.

    The likelihood gains much from a few features that predict each other closely, such as the doses of one
    drug. Their component may be a weak one, and a fit that begins without it seldom finds it.
    """
    views, n_samples = [view.gaussian for view in prepared.views], prepared.known.is_present.sum()
    sizes = [len(view.columns) for view in views]
    by_view = np.repeat([1 / np.sqrt(prepared.width(view.name)) for view in views], sizes)
    totals = n_samples * np.concatenate([view.degrees_of_freedom for view in views])
    least_noise = np.concatenate([view.least_noise for view in views])
    left = totals - np.concatenate([np.square(own).sum(axis=0) for own in crosses])
    # The noise of logs of counts, mostly zeros, says little about their likelihood.
    is_gaussian = [isinstance(view, GaussianView) for view in prepared.views]
    lowest = np.where(np.repeat(is_gaussian, sizes), LEAST_NOISE, 1)
    noise, width = np.ones(len(totals)), max(count, prepared.max_rank // 2)
    for _ in range(REWEIGHINGS + 1):
        chosen, loadings, energies = gram_svd(products.T * np.sqrt(by_view / (noise + least_noise)), width)
        # Each feature is left out of its own prediction, or one alone could make a component.
        leverage = np.square(loadings, out=loadings) @ np.nan_to_num(ratio(1.0, energies))
        unexplained = (left - np.square(products @ chosen).sum(axis=1)) / totals
        noise = np.fmin(ratio(unexplained, np.square(1 - leverage)), 1).clip(lowest)
        width = count
    return chosen


def _taken(prepared: FactorInput, known: Array) -> Array:
    """The directions that new scores keep clear of. A covariate acts on each view's own samples."""
    design = prepared.known
    if not design.columns.size:
        return known
    has_views = np.unique([np.isin(np.arange(len(known)), view.rows) for view in prepared.views], axis=0)
    within = [replace(design, is_present=has).centred(design.columns * has[:, None])[0] for has in has_views]
    return orthonormal(np.hstack([known, *within]))


def sparse_rotation(loadings: Array) -> Array:
    """The quartimax rotation, taken on to one that leaves many `loadings` near 0, as their prior wants."""
    rotation = np.eye(len(loadings))
    loadings = (loadings / (np.sqrt(np.square(loadings).mean()) or 1)).astype(np.float32)
    for is_quartimax in (True, False):
        last = 0.0
        for _ in range(ROTATION_STEPS):
            own = rotation.astype(np.float32) @ loadings
            slopes = own * own * own if is_quartimax else own - own.clip(-NEGLIGIBLE, NEGLIGIBLE)
            left, values, right = np.linalg.svd((slopes @ loadings.T).astype(float))
            rotation = left @ right
            if values.sum() <= last * (1 + ROTATION_TOLERANCE):
                break
            last = values.sum()
    return rotation
