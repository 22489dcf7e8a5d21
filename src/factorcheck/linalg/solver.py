"""Each sample's best scores, by Newton's method. Samples never affect each other.

With a `TransposedTerm`, read "feature" for "sample", and "loadings" or "intercepts" for "scores".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.progress import progress
from factorcheck.core.types import Array
from factorcheck.linalg.single_precision import SinglePrecisionTerm
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.threads import single_blas_thread

#: Samples are solved in batches whose factor x factor matrices hold this many numbers together.
BATCH_ENTRIES = 2**22
MOST_STEPS = 200
TOLERANCE = 1e-7
#: The same in single precision, where the last step leaves an error of about 1e-5.
MOST_QUICK_STEPS, QUICK_TOLERANCE = 40, 1e-3
#: There the Hessian takes most of a pass, and is kept until the scores have moved this much of their size.
STALE = 0.05
#: Without a cost, a step must end on a slope that rises by at most this part of what it fell at first.
OVERSHOOT = 0.8
#: From a fit near 0 at a positive entry, Newton's steps only double it. So a step that multiplies the
#: curvature by this much is not taken, but only this part of it.
CORNERED, SHORT_OF_ZERO = 1e3, 0.95
#: Under a link, a direction left with this part of its first curvature is running off to infinity.
VANISHED = 1e-7
#: A step must gain this part of what its gradient promises (Armijo's rule), up to the rounding of the cost.
SUFFICIENT_DECREASE, COST_ROUNDING = 1e-4, 1e-13
#: A line search that has shrunk to this part of the Newton step has failed.
SHORTEST_STRIDE = 1e-12
#: Damping: a ridge relative to the Hessian's diagonal, and the longest step in multiples of a score's size.
RIDGE, LONGEST_STEP = 1e-9, 100


class Constraints(NamedTuple):
    """What is asked of the scores. The penalty sums `l1 * z + l2 * z**2 / 2`; `l1` needs `z >= 0`."""

    nonnegative: bool
    l1: Array
    l2: Array


class Solution(NamedTuple):
    """Scores, all finite, and what is wrong with them."""

    scores: Array
    #: Samples x factors: other values fit as well, or ever larger ones fit better.
    undetermined: Array
    unbounded: Array
    #: By sample: whether it had no usable entry, and whether the search ended short of the optimum.
    unobserved: Array
    unsettled: Array


def solve_scores(
    terms: Sequence[LossTerm],
    n_samples: int,
    constraints: Constraints,
    start: Array | None = None,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Minimise, for each sample, the sum of the terms and the penalty. `start` is a guess at the scores.

    The last step is one of less than `tolerance`, relative to the scores, and leaves about its square.
    """
    terms = [own for term in terms if (own := term.informative()).matrix.shape[1]]
    if start is None and any(term.thresholds is not None for term in terms):
        plain = [replace(term, thresholds=None) for term in terms]
        start = solve_scores(plain, n_samples, constraints, None, tolerance).scores
    size = max(BATCH_ENTRIES // len(constraints.l2) ** 2, 1)
    parts, quick = [], [SinglePrecisionTerm.in_place_of(term) for term in terms]
    with single_blas_thread(), progress("Solving", -(-n_samples // size)) as advance:
        for first in range(0, n_samples, size):
            samples = np.arange(first, min(first + size, n_samples))
            batch = _Batch.of(_among(quick, samples), len(samples), constraints)
            part = batch.solve(None if start is None else start[samples], tolerance)
            doubtful = np.flatnonzero(part.unsettled | part.unbounded.any(axis=1))
            if not batch.has_cost and len(doubtful):
                exact = _Batch.of(_among(terms, samples[doubtful]), len(doubtful), constraints)
                again = exact.solve(None if start is None else start[samples[doubtful]], tolerance)
                for whole, redone in zip(part, again, strict=True):
                    whole[doubtful] = redone
            parts.append(part)
            advance()
    return Solution(*map(np.concatenate, zip(*parts, strict=True)))


def _among(terms: Sequence[LossTerm], samples: Array) -> list[LossTerm]:
    return [own for term in terms if len((own := term.among(samples)).samples)]


def _diagonals(grams: Array) -> Array:
    """A writable view of each matrix's diagonal."""
    return np.asarray(np.einsum("nkk->nk", grams))


def _times(grams: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("njk,nk->nj", grams, vectors))


def _make_convex(hessians: Array, held: Array) -> None:
    """In place: part the factors `held` at 0 from the others, and turn negative curvature positive."""
    units = np.sqrt(np.abs(_diagonals(hessians)))
    hessians *= (~held[:, :, None] & ~held[:, None, :]) | np.eye(held.shape[1], dtype=bool)
    outer = units[:, :, None] * units[:, None, :]
    # A factor without curvature keeps none: rounding in the eigenvectors would send its score anywhere.
    values, vectors = np.linalg.eigh(np.nan_to_num(ratio(hessians, outer)))
    hessians[:] = (vectors * np.abs(values)[:, None, :]) @ vectors.transpose(0, 2, 1) * outer


class _Point(NamedTuple):
    """Each sample's objective near some scores."""

    cost: Array
    gradient: Array
    hessian: Array


@dataclass(frozen=True)
class _Batch:
    nonnegative: bool
    #: The quadratic terms and the penalties, as `z' gram z / 2 - rhs' z`; and the other terms.
    gram: Array
    rhs: Array
    curved: list[LossTerm]
    #: Singular exactly where the observed features leave the scores open.
    structure: Array
    count: Array
    #: Non-negative scores that give the views which need a positive fit about their totals.
    level: Array

    @classmethod
    def of(cls, terms: list[LossTerm], n_samples: int, constraints: Constraints) -> "_Batch":
        rank = len(constraints.l2)
        gram, rhs = np.zeros((n_samples, rank, rank)), np.zeros((n_samples, rank)) - constraints.l1
        _diagonals(gram)[:] = constraints.l2
        count, level, votes = np.zeros(n_samples), np.zeros(rhs.shape), np.zeros(rhs.shape)
        curved = [term for term in terms if not term.is_quadratic]
        structure = np.zeros_like(gram) if curved else gram
        for term in terms:
            own = term.normal_equations()
            rows = slice(None) if np.array_equal(term.samples, np.arange(n_samples)) else term.samples
            count[rows] += own["count"]
            _diagonals(own["gram"])[:] += own["count"][:, None] * term.l2_per_feature
            if term.is_quadratic:
                gram[rows] += own["gram"]
                rhs[rows] += own["rhs"]
            else:
                _diagonals(gram)[rows] += own["count"][:, None] * term.l2_per_feature
            if curved:
                structure[rows] += own["gram"] / term.gram.trace()
            if term.family.link.is_identity and not term.is_quadratic:
                totals = np.abs(term.design).sum(axis=0)
                sizes = term.sample_sizes[:, None]
                level[rows] += np.nan_to_num(ratio(np.abs(own["total"])[:, None], rank * totals * sizes))
                votes[rows] += totals > 0
        if curved:
            _diagonals(structure)[:] += constraints.l2 > 0
        return cls(constraints.nonnegative, gram, rhs, curved, structure, count, level / np.maximum(votes, 1))

    @property
    def has_cost(self) -> bool:
        return all(term.has_cost for term in self.curved)

    def solve(self, start: Array | None, tolerance: float) -> Solution:
        from factorcheck.linalg.kernels import DEPENDENT, flat_factors, minimise_each

        undetermined = flat_factors(self.structure, _diagonals(self.structure).copy(), DEPENDENT)
        unbounded, unsettled = np.zeros_like(undetermined), np.zeros(len(self.count), bool)
        if not self.curved:
            guess = np.zeros_like(self.rhs) if start is None else np.array(start, float, order="C")
            scores = minimise_each(self.gram, self.rhs, guess, self.nonnegative)
            return Solution(scores, undetermined, unbounded, self.count == 0, unsettled)
        scores = np.array(self.level if start is None else start, float, order="C")
        point = self._at(scores, np.arange(len(scores)))
        if start is not None and len(lost := np.flatnonzero(~np.isfinite(point.cost))):
            scores[lost] = self.level[lost]
            for whole, part in zip(point, self._at(scores[lost], lost), strict=True):
                whole[lost] = part
        first_curvature = _diagonals(point.hessian).copy()
        unsettled = self._descend(scores, point, tolerance)
        if not all(term.family.link.is_identity for term in self.curved):
            _diagonals(point.hessian)[:] += first_curvature * (self.nonnegative & (scores == 0))
            unbounded = flat_factors(point.hessian, first_curvature, VANISHED) & ~undetermined
        return Solution(scores, undetermined, unbounded, self.count == 0, unsettled & ~unbounded.any(axis=1))

    def _at(self, scores: Array, samples: Array, needs_hessian: bool = True) -> _Point:
        hessian, rhs = self.gram[samples], self.rhs[samples]
        gradient = _times(hessian, scores) - rhs
        point = _Point((scores * (gradient - rhs)).sum(axis=1) / 2, gradient, hessian)
        for term in _among(self.curved, samples):
            own = (term if needs_hessian else term.for_gradient()).derivatives(scores, self.nonnegative)
            with np.errstate(invalid="ignore", over="ignore"):
                for name in own.keys() & point._fields:
                    getattr(point, name)[term.samples] += own[name]
        return point

    def _near(self, scores: Array, samples: Array, hessians: Array, is_kept: Array) -> _Point:
        """The same, but with the `hessians` at hand for the samples that keep theirs."""
        if not is_kept.any():
            return self._at(scores, samples)
        point = _Point(np.empty(len(samples)), np.empty(scores.shape), hessians.copy())
        point.cost[is_kept], point.gradient[is_kept], _ = self._at(scores[is_kept], samples[is_kept], False)
        for whole, part in zip(point, self._at(scores[~is_kept], samples[~is_kept]), strict=True):
            whole[~is_kept] = part
        return point

    def _descend(self, scores: Array, point: _Point, tolerance: float) -> Array:
        """Move `scores` and `point` to the optimum. Gives the samples that did not get there."""
        linked = [term.design for term in self.curved if not term.family.link.is_identity]
        # Under a link, a score counts as small beside one that moves the predictor by 1.
        unit = np.nan_to_num(ratio(1.0, np.abs(np.vstack(linked)).max(axis=0))) if linked else 0.0
        unsettled, stride = np.ones(len(scores), bool), np.ones(len(scores))
        drift = np.zeros(len(scores))  # Since each Hessian was worked out.
        active = np.flatnonzero(np.isfinite(point.cost))
        has_barrier = self.nonnegative and any(term.needs_positive_fit for term in self.curved)
        if not self.has_cost:
            tolerance = max(tolerance, QUICK_TOLERANCE)
        for _ in range(MOST_STEPS if self.has_cost else MOST_QUICK_STEPS):
            now, gradient, hessian = scores[active], point.gradient[active], point.hessian[active]
            step = self._newton_step(now, gradient, hessian, np.abs(now) + self.level[active] + unit)
            size = _times(np.abs(hessian), np.abs(now) + unit)
            pull = np.abs(_times(hessian, step))
            length = np.nan_to_num(ratio(pull, size)).max(axis=1)
            # A step leaves an error of its length times the Hessian's, which is its length or the drift.
            allowed = tolerance**2 / np.maximum(drift[active], tolerance)
            is_done = (pull <= allowed[:, None] * size).all(axis=1)
            scores[active[is_done]] += step[is_done]
            unsettled[active[is_done]] = False
            goes_on = ~is_done & (stride[active] > SHORTEST_STRIDE)
            active, step = active[goes_on], (stride[active, None] * step)[goes_on]
            if not len(active):
                break
            moved, cost = drift[active] + length[goes_on], point.cost[active]
            keeps_hessian = (moved < STALE) & (stride[active] == 1) & (not self.has_cost)
            trial = self._near(scores[active] + step, active, point.hessian[active], keeps_hessian)
            promised = -(gradient[goes_on] * step).sum(axis=1)
            rounding = COST_ROUNDING * (np.abs(cost) + (size * (np.abs(now) + unit))[goes_on].sum(axis=1))
            is_better = trial.cost <= cost - SUFFICIENT_DECREASE * promised + rounding
            if not self.has_cost:  # The slopes at both ends of the step tell how the cost has changed.
                is_better = (trial.gradient * step).sum(axis=1) <= OVERSHOOT * promised
            is_cornered = np.zeros(len(active), bool)
            if has_barrier:
                is_steep = _diagonals(trial.hessian) > CORNERED * np.abs(_diagonals(hessian))[goes_on]
                is_cornered = (is_steep & (trial.gradient < 0)).any(axis=1) & (stride[active] == 1)
                is_better &= ~is_cornered
            scores[active[is_better]] += step[is_better]
            drift[active[is_better]] = np.where(keeps_hessian, moved, 0.0)[is_better]
            for whole, part in zip(point, trial, strict=True):
                whole[active[is_better]] = part[is_better]
            stride[active] = np.where(
                is_better, 1.0, np.where(is_cornered, SHORT_OF_ZERO, stride[active] / 3)
            )
        return unsettled

    def _newton_step(self, scores: Array, gradient: Array, hessian: Array, sizes: Array) -> Array:
        """The step, after damping `hessian` in place so that it is finite where the loss is flat."""
        from factorcheck.linalg.kernels import minimise_each

        if any(term.may_be_concave for term in self.curved):
            _make_convex(hessian, self.nonnegative & (scores == 0) & (gradient >= 0))
        diagonals = _diagonals(hessian)
        diagonals += RIDGE * diagonals + np.nan_to_num(ratio(np.abs(gradient), sizes)) / LONGEST_STEP
        target = minimise_each(hessian, _times(hessian, scores) - gradient, scores, self.nonnegative)
        return np.asarray(target - scores)
