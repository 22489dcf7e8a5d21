"""Scores to begin from: principal components, turned so that their loadings are sparse."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors.views import FactorInput, GaussianView

POWER_STEPS = 3
EXTRA_COLUMNS = 5
MOST_TURNS = 30


def first_scores(
    prepared: FactorInput, known: Array, rank: int, random: np.random.Generator, *, is_rough: bool
) -> tuple[Array, list[Array]]:
    """`rank` scores of variance 1 that begin with the `known` ones, and their products with each view.

    A rough start lies further from the principal components, so that several of them differ.
    """
    views, n_samples, n_new = prepared.views, len(known), rank - known.shape[1]
    scores = known
    if n_new > 0:
        fixed = np.linalg.qr(known)[0]
        width = min(n_new + (0 if is_rough else EXTRA_COLUMNS), n_samples - known.shape[1])
        basis = random.standard_normal((n_samples, width))
        for _ in range(1 if is_rough else POWER_STEPS):
            basis = _power_step(views, basis)
            basis = np.linalg.qr(np.hstack([fixed, basis]))[0][:, known.shape[1] :]
        scores = np.hstack([known, basis * np.sqrt(n_samples)])
    crosses = [view.cross(scores) for view in views]
    if n_new <= 0:
        return scores, crosses
    new = slice(known.shape[1], None)
    energy = sum(
        _weights(view) * cross[new] @ cross[new].T for view, cross in zip(views, crosses, strict=True)
    )
    leading = np.linalg.eigh(energy)[1][:, ::-1][:, :n_new].T
    turn = np.zeros((rank, scores.shape[1]))
    turn[:, :rank] = np.eye(rank)
    if prepared.is_complete:  # Otherwise the solver turns them, once it has dealt with the gaps.
        leading = sparsest_turn(leading @ np.hstack(crosses)[new]) @ leading
    turn[new, new] = leading
    return scores @ turn.T, [turn @ cross for cross in crosses]


def _weights(view: GaussianView) -> Array:
    """By feature. The views' noise eigenvalues then scatter alike, so a narrow view is not drowned."""
    return np.asarray(1 / (np.sqrt(len(view.columns)) * (1 + view.least_noise)))


def _power_step(views: list[GaussianView], basis: Array) -> Array:
    product = np.zeros_like(basis)
    for view in views:
        product[view.rows] += view.data.times((_weights(view) * view.cross(basis)).T)
    return product


def sparsest_turn(loadings: Array) -> Array:
    """The orthogonal matrix that maximises the fourth powers of `loadings` (quartimax)."""
    turn = np.eye(len(loadings))
    loadings = (loadings / (np.abs(loadings).max() or 1)).astype(np.float32)
    last = 0.0
    for _ in range(MOST_TURNS):
        turned = turn.astype(np.float32) @ loadings
        left, values, right = np.linalg.svd((turned * turned * turned @ loadings.T).astype(float))
        turn = left @ right
        if values.sum() <= last * (1 + 1e-4):
            break
        last = values.sum()
    return turn
