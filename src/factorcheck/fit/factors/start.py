"""Scores to begin from: principal components, rotated so that their loadings are sparse."""

from dataclasses import replace

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.linalg.svd import orthonormal, randomised_svd
from factorcheck.matrix.side_by_side import SideBySide

#: A start needs the leading span only roughly.
POWER_STEPS, EXTRA_COLUMNS = 2, 5
#: Likewise the rotation, which the solver refines: it stops at this relative gain, or after so many steps.
ROTATION_TOLERANCE, ROTATION_STEPS = 1e-4, 30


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
    width = min(n_new + (0 if is_rough else EXTRA_COLUMNS), n_samples - known.shape[1])
    sketch = data.times(data.transposed_times(random.standard_normal((n_samples, width))))
    steps = 0 if is_rough else POWER_STEPS
    left, right, _ = randomised_svd(data, sketch, steps, count=n_new, orthogonal_to=_taken(prepared, known))
    length = np.sqrt(prepared.known.is_present.sum())
    scores, products = left * length, right * (length / weights)
    if prepared.is_complete:  # Otherwise the solver rotates them, once it has dealt with the gaps.
        rotation = quartimax(products.T).T
        scores, products = scores @ rotation, products @ rotation
    pairs = zip(crosses, data.split(products), strict=True)
    return np.hstack([known, scores]), [np.ascontiguousarray(np.vstack([old, new.T])) for old, new in pairs]


def _taken(prepared: FactorInput, known: Array) -> Array:
    """The directions that new scores keep clear of. A covariate acts on each view's own samples."""
    design = prepared.known
    if not design.columns.size:
        return known
    has_views = np.unique([np.isin(np.arange(len(known)), view.rows) for view in prepared.views], axis=0)
    within = [replace(design, is_present=has).centred(design.columns * has[:, None])[0] for has in has_views]
    return orthonormal(np.hstack([known, *within]))


def quartimax(loadings: Array) -> Array:
    """The rotation that maximises the fourth powers of `loadings`."""
    rotation = np.eye(len(loadings))
    loadings = (loadings / (np.abs(loadings).max() or 1)).astype(np.float32)
    last = 0.0
    for _ in range(ROTATION_STEPS):
        rotated = rotation.astype(np.float32) @ loadings
        left, values, right = np.linalg.svd((rotated * rotated * rotated @ loadings.T).astype(float))
        rotation = left @ right
        if values.sum() <= last * (1 + ROTATION_TOLERANCE):
            break
        last = values.sum()
    return rotation
