"""The data's leading singular vectors, and an NMF of those alone.

Most iterations of an NMF only rotate its factors within their span. On a sketch they cost little.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array, Block
from factorcheck.core.vectors import padded, padded_width
from factorcheck.fit.nmf.momentum import Descent, Swept
from factorcheck.fit.nmf.problem import Factors, Penalty, Problem
from factorcheck.fit.nmf.rules import LeastSquaresRule
from factorcheck.fit.nmf.terms import Sums, gram_of, inner
from factorcheck.fit.nmf.views import NmfView
from factorcheck.fit.starts import Stopping, run
from factorcheck.linalg.svd import randomised_svd
from factorcheck.matrix.base import InMemory
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.side_by_side import SideBySide
from factorcheck.matrix.standardised import StandardisedView
from factorcheck.matrix.transformed import Transformed

#: A start needs the leading span only roughly.
POWER_STEPS, SPARE_DIRECTIONS = 2, 4
SKETCH_RUN = Stopping(5e-5, 300, window=8)
#: Levels are raised by this many times their mean, or rare counts would lead the sketch.
RAISED_BY = 2
#: Overdispersed counts are scaled to unit variance instead, with this added to the variance. Their leading
#: values are then close together, and need more steps.
ADDED_VARIANCE, DISPERSED_POWER_STEPS = 0.1, 5
#: Their samples' levels are hardly raised, so that shallow cells count as much as deep ones.
DISPERSED_RAISED_BY = 0.01
#: A view's weight counts as at least this, so that its root stays within float32.
LEAST_WEIGHT = 1e-30


def sketched_factors(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """A least-squares NMF of the sketch, in the solver's units."""
    data = _with_even_noise(problem)
    assert data.fill is not None
    columns = random.standard_normal((len(data.fill), padded_width(rank + SPARE_DIRECTIONS)), np.float32)
    steps = DISPERSED_POWER_STEPS if problem.has_dispersion else POWER_STEPS
    left, right, energies = randomised_svd(data, data.times(columns.astype(problem.dtype)), steps)
    energy, means = energies.sum() / 2, data.fill[:, None] * data.column_weights
    # The loss of the sketch itself: exact under squared error, and near enough otherwise.
    left_out = np.clip(problem.null_loss + len(left) * inner(means, means) / 2 - energy, 0, problem.null_loss)
    is_tall = len(left) >= len(right)
    long, short = (left, right) if is_tall else (right, left)
    solver = _SketchSolver(long, short, rank, energy, left_out)
    long, (short,), _ = run(solver, SKETCH_RUN, "Starting").solver.best
    scores, loadings = (long[:, :rank], short[:, :rank]) if is_tall else (short[:, :rank], long[:, :rank])
    return Factors(scores / data.row_weights, data.split(loadings / data.column_weights))


def _with_even_noise(problem: Problem) -> SideBySide:
    """The views, with means where they are missing, weighted so that the noise is about even."""
    views, dtype, levels = problem.views, problem.dtype, problem.sample_levels
    by_column = [
        _feature_weights(view) * np.sqrt(max(weight, LEAST_WEIGHT))
        for view, weight in zip(views, problem.weights, strict=True)
    ]
    mean_power = float(np.mean([view.family.variance_power for view in views]))
    raised_by = DISPERSED_RAISED_BY if problem.has_dispersion else RAISED_BY
    by_row = _noise_weights(levels / levels.mean(), mean_power, raised_by).astype(dtype)
    data = [_without_scales(view, dtype) for view in views]
    fill = np.concatenate([view.feature_means for view in views], dtype=dtype)
    return SideBySide(data, problem.places, len(levels), np.concatenate(by_column, dtype=dtype), by_row, fill)


def _without_scales(view: NmfView, dtype: Any) -> StandardisedView:
    """A factor that begins as a batch tends to stay one."""
    if view.first_scales is None:
        return view.standardised(dtype)
    matrix = Transformed(view.matrix, partial(_divide, view.first_scales), view.groups)
    return StandardisedView.of(matrix, dtype, view.scale)


def _divide(scales: Array, block: Block, groups: Array) -> Block:
    if not sparse.issparse(block):
        return block / scales[groups]
    values = block.data / scales[np.repeat(groups, np.diff(block.indptr)), block.indices]
    return sparse.csr_array((values, block.indices, block.indptr), block.shape)


def _feature_weights(view: NmfView) -> Array:
    """Markers of low counts must begin with a factor, or their dispersion will stand in for it for good."""
    if not len(view.family.curved_at_zero):
        return _noise_weights(view.feature_means, view.family.variance_power, RAISED_BY)
    return np.asarray((np.square(view.spreads) + ADDED_VARIANCE) ** -0.5)[:, None]


def _noise_weights(levels: Array, variance_power: float, raised_by: float) -> Array:
    """One over the spread of the noise at each level, as a column."""
    return np.asarray((levels + raised_by * levels.mean()) ** -np.clip(variance_power / 2, 0, 1))[:, None]


def _larger_halves(one: Array, other: Array) -> tuple[Array, Array]:
    """The larger non-negative half of each singular pair (NNDSVD)."""
    halves = [(np.maximum(sign * one, 0), np.maximum(sign * other, 0)) for sign in (1, -1)]
    sizes = [np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0) for first, second in halves]
    first, second = (np.where(sizes[0] >= sizes[1], *sides) for sides in zip(*halves, strict=True))
    return padded(first, one.dtype), padded(second, one.dtype)


class _SketchSolver(Descent):
    """Factorises `long @ short.T`. The long side stands for the scores, and is shared among threads."""

    def __init__(self, long: Array, short: Array, rank: int, energy: float, left_out: float) -> None:
        scores, loadings = _larger_halves(long[:, :rank], short[:, :rank])
        super().__init__(self._iterate, Factors(scores, [loadings]))
        self.long, self.short, self.rank = Blocks.of(InMemory(long)), short, rank
        self.energy, self.left_out = float(energy), float(left_out)

    def objective_scale(self) -> float:
        """About the loss of these factors on the whole data."""
        return self.objective + self.left_out

    def _iterate(self, start: Factors, old: Factors, momentum: float, caution: float) -> Swept:
        (loadings,) = start.loadings
        kernel = partial(_move_long, self._rule(gram_of(loadings), momentum), self.short.T @ loadings)
        found = self.long.fold(kernel, start.scores, old.scores)
        gram, targets = found.sums["gram"], self.short @ found.sums["within"]
        moved = self._rule(gram, momentum).move(loadings, old.loadings[0], {"up": targets})
        objective = self.energy - inner(targets, moved.plain) + float(np.vdot(gram, gram_of(moved.plain))) / 2
        plain = Factors(found.rows["plain"], [moved.plain])
        return Swept(plain, Factors(found.rows["ahead"], [moved.ahead]), objective)

    def _rule(self, gram: Array, momentum: float) -> LeastSquaresRule:
        return LeastSquaresRule(gram[None, : self.rank, : self.rank].copy(), Penalty(0, 0), momentum)


def _move_long(rule: LeastSquaresRule, within: Array, basis: Array, start: Array, old: Array) -> Partial:
    moved = rule.move(start, old, {"up": basis @ within})
    sums: Sums = {"within": basis.T @ moved.ahead, "gram": gram_of(moved.ahead)}
    return Partial(sums, {"plain": moved.plain, "ahead": moved.ahead})
