"""The data's leading singular vectors, and an NMF of those alone.

Most iterations of an NMF only turn its factors within their span. On a sketch they cost little.
"""

from functools import partial

import numpy as np

from factorcheck.core.types import Array
from factorcheck.core.vectors import padded, padded_width
from factorcheck.fit.nmf.momentum import Descent, Swept
from factorcheck.fit.nmf.problem import Factors, Penalty, Problem
from factorcheck.fit.nmf.rules import LeastSquaresRule
from factorcheck.fit.nmf.terms import gram_of, inner
from factorcheck.fit.starts import Stopping, run
from factorcheck.matrix.base import InMemory
from factorcheck.matrix.blocks import Blocks, Partial

POWER_STEPS, SPARE_DIRECTIONS = 3, 4
SKETCH_RUN = Stopping(5e-5, 300, window=8)


class _Standardised:
    """The views side by side, with means where they are missing, scaled so that the noise is about even."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        powers = [1 - view.family.beta / 2 for view in problem.views]
        self.row_sizes = _sizes(problem.sample_levels / problem.sample_levels.mean(), float(np.mean(powers)))
        self.column_sizes = np.concatenate(
            [
                _sizes(view.feature_means, power) / np.sqrt(max(weight, 1e-30))
                for view, power, weight in zip(problem.views, powers, problem.weights, strict=True)
            ]
        ).astype(problem.dtype)
        self.row_sizes = self.row_sizes.astype(problem.dtype)
        self.means = [view.feature_means.astype(problem.dtype) for view in problem.views]
        self.edges = np.cumsum([len(means) for means in self.means])[:-1]

    def times(self, right: Array) -> Array:
        problem, product = self.problem, 0.0
        parts = np.split(right / self.column_sizes, self.edges)
        for view, places, means, part in zip(problem.views, problem.places, self.means, parts, strict=True):
            own = np.tile(means @ part, (len(problem.samples), 1))
            own[places] = view.standardised(problem.dtype).times(padded(part, problem.dtype), means)
            product += own
        return np.asarray(product / self.row_sizes)

    def transposed_times(self, left: Array) -> Array:
        problem, left, parts = self.problem, left / self.row_sizes, []
        for view, places, means in zip(problem.views, problem.places, self.means, strict=True):
            part = view.standardised(problem.dtype).transposed_times(left[places], means)
            if len(places) < len(left):
                part += np.outer(means, np.delete(left, places, axis=0).sum(axis=0))
            parts.append(part)
        return np.asarray(np.concatenate(parts) / self.column_sizes)


def sketched_factors(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """A least-squares NMF of the sketch, in the solver's units."""
    source = _Standardised(problem)
    left, right = _singular_pairs(source, padded_width(rank + SPARE_DIRECTIONS), random)
    energy = inner(right, right) / 2
    means = np.concatenate(source.means)[:, None] / source.column_sizes
    # The loss of the sketch itself: exact under squared error, and near enough otherwise.
    left_out = np.clip(problem.null_loss + len(left) * inner(means, means) / 2 - energy, 0, problem.null_loss)
    is_tall = len(left) >= len(right)
    long, short = (left, right) if is_tall else (right, left)
    long, (short,) = run(
        _SketchSolver(long, short, rank, energy, left_out), SKETCH_RUN, "Starting"
    ).solver.best
    scores, loadings = (long[:, :rank], short[:, :rank]) if is_tall else (short[:, :rank], long[:, :rank])
    return Factors(scores * source.row_sizes, np.split(loadings * source.column_sizes, source.edges))


def _singular_pairs(source: _Standardised, width: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Unit left vectors, and right ones times their singular values, largest first. By subspace iteration."""
    dtype = source.problem.dtype
    right = random.standard_normal((len(source.column_sizes), width), np.float32).astype(dtype, copy=False)
    for step in range(POWER_STEPS):
        left = _orthonormal(source.times(_orthonormal(right) if step else right))
        right = source.transposed_times(left)
    turn = np.linalg.eigh(gram_of(right))[1][:, ::-1].astype(dtype)
    return left @ turn, right @ turn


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
        moved = self._rule(gram, momentum).move(loadings, old.loadings[0], targets)
        objective = self.energy - inner(targets, moved.plain) + float(np.vdot(gram, gram_of(moved.plain))) / 2
        plain, ahead = (
            Factors(found.rows["plain"], [moved.plain]),
            Factors(found.rows["ahead"], [moved.ahead]),
        )
        return Swept(plain, ahead, objective)

    def _rule(self, gram: Array, momentum: float) -> LeastSquaresRule:
        return LeastSquaresRule(gram[None, : self.rank, : self.rank].copy(), Penalty(0, 0), momentum)


def _move_long(rule: LeastSquaresRule, within: Array, basis: Array, start: Array, old: Array) -> Partial:
    moved = rule.move(start, old, basis @ within)
    return Partial(
        {"within": basis.T @ moved.ahead, "gram": gram_of(moved.ahead)},
        {"plain": moved.plain, "ahead": moved.ahead},
    )


def _sizes(levels: Array, power: float) -> Array:
    """The spread of the noise at each level. Low ones are raised, or rare counts would lead the sketch."""
    return np.asarray((levels + 2 * levels.mean()) ** np.clip(power, 0, 1))[:, None]


def _orthonormal(columns: Array) -> Array:
    """An orthonormal basis of the same width, with zeros in place of dependent columns."""
    wide = columns.astype(float)
    energies, turn = np.linalg.eigh(wide.T @ wide)
    kept = energies > 1e-12 * energies[-1]
    return np.asarray(wide @ (turn * (kept / np.sqrt(np.where(kept, energies, 1.0)))), columns.dtype)
