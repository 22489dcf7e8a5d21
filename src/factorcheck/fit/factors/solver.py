"""Coordinate ascent on the evidence lower bound (ELBO), with a Newton step on the factors' rotation.

The likelihood does not change when factors are rotated, even obliquely, so plain updates creep along that
direction, led by the priors alone. The Newton step takes it directly, and needs no pass over the data.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.loadings import Loadings
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.start import quartimax
from factorcheck.fit.factors.views import FactorInput, ScoreSums
from factorcheck.matrix.tiles import group_totals

#: Iterations in which a weak factor may find its features before it has to pay for itself.
GRACE = 3
#: What a factor must add to the ELBO; one that has shrunk to nothing adds rounding error.
LEAST_GAIN = 0.01
#: Of the rotation step: its part of Newton's, what it keeps of the last, and its largest norm.
STRIDE, MOMENTUM, LARGEST_STEP = 0.8, 0.45, 0.5
#: An overshoot halves the stride, and each good step restores it by this factor.
RECOVERY = 1.2
#: The error of a float32 product, in units of the default tolerance.
ROUNDING = 0.25


class ScorePosterior(NamedTuple):
    """The posterior of the scores. Samples of one kind have the same packed covariance."""

    means: Array
    covariances: Array
    #: By kind, logarithms of the precision's determinant and of its diagonal.
    log_precisions: Array
    log_diagonals: Array


class FactorSolver:
    """One start of the fit. Its objective is the negative ELBO, less that of no factors."""

    def __init__(self, prepared: FactorInput, scores: Array, crosses: list[Array]) -> None:
        self.codes, self.rank = prepared.inputs.codes, scores.shape[1]
        self.loadings = [Loadings(view, cross) for view, cross in zip(prepared.views, crosses, strict=True)]
        present = np.zeros((len(scores), len(self.loadings)), dtype=bool)
        for number, view in enumerate(prepared.views):
            present[view.rows, number] = True
        self.is_present = np.asarray(present.any(axis=1))
        if any(view.has_gaps for view in prepared.views):
            self.views_of_kind, self.kinds = present, np.arange(len(present))
        else:
            self.views_of_kind, self.kinds = np.unique(present, axis=0, return_inverse=True)
        self.kind_sizes = np.bincount(self.kinds, self.is_present)
        self.n_entries = prepared.n_entries
        self.iteration, self.negative_elbo, self.stride = 0, np.inf, STRIDE
        self.change: tuple[Array, Array, Array] | None = None
        self.velocity, self.gains = np.zeros((self.rank, self.rank)), np.zeros(self.rank)
        certain = np.zeros((len(self.kind_sizes), len(triangle(self.rank).rows)))
        sums = [view.score_sums(scores, certain, self.kinds) for view in prepared.views]
        if prepared.is_complete:
            for own, own_sums in zip(self.loadings, sums, strict=True):
                own.update(own_sums)
        else:
            self._begin_with_gaps(sums)

    def objective_scale(self) -> float:
        """The observed entries; and more where a near-exact fit magnifies rounding."""
        weights = (own.degrees_of_freedom * own.noise_precision for own in self.loadings)
        return self.n_entries + ROUNDING * sum(float(np.linalg.norm(own)) for own in weights)

    def step(self) -> float:
        """Update the scores, then each view's loadings, and plan the next change of factors."""
        if self.change is not None:
            self._change(*self.change)
        if not self.rank:
            return 0.0
        self.iteration += 1
        (scores, covariances, log_precisions, log_diagonals), gram = self._centred_scores()
        n_samples = self.kind_sizes.sum()
        views = [own.update(own.view.score_sums(scores, covariances, self.kinds)) for own in self.loadings]
        excess = gram.diagonal() - n_samples
        divergence = (excess.sum() + self.kind_sizes @ log_precisions) / 2
        negative_elbo = divergence + sum(view.negative_elbo for view in views)
        own_divergence = (excess + self.kind_sizes @ log_diagonals) / 2
        gains = sum(view.gains for view in views) - own_divergence
        gradient = sum(view.gradient for view in views) - gram
        curvature = sum(view.curvature for view in views) + gram.diagonal()[:, None]
        rotation = self._rotation(gradient / curvature, overshot=bool(negative_elbo > self.negative_elbo))
        self.negative_elbo, self.gains = float(negative_elbo), gains
        # Only the worse half of the idle go at once: a piece of a factor may pay when the others are gone.
        idle = np.count_nonzero(gains < LEAST_GAIN) if self.iteration >= GRACE else 0
        kept = np.sort(np.argsort(gains)[(idle + 1) // 2 :])
        self.change = rotation, np.sqrt(gram.diagonal() / n_samples), kept
        return self.negative_elbo

    def scores(self) -> ScorePosterior:
        """The posterior of the scores, given the loadings."""
        layout = triangle(self.rank)
        linear = np.zeros((len(self.kinds), self.rank))
        precisions = np.zeros((len(self.kind_sizes), len(layout.rows)))
        precisions[:, layout.diagonal] = 1
        for own, has_view in zip(self.loadings, self.views_of_kind.T, strict=True):
            own_linear, precision = own.natural_parameters()
            linear[own.view.rows] += own_linear
            precisions[own.view.rows if own.view.has_gaps else has_view] += precision
        log_diagonals = np.log(precisions[:, layout.diagonal])
        logs = kernels.invert_each(precisions, layout.places)
        means = kernels.multiply_each(precisions, self.kinds, linear, layout.places)
        return ScorePosterior(means, precisions, logs, log_diagonals)

    def drop_idle(self) -> None:
        """Once the iterations have ended, drop every factor that does not pay."""
        if self.change is not None and self.iteration >= GRACE:
            self._change(np.eye(self.rank), np.ones(self.rank), np.flatnonzero(self.gains >= LEAST_GAIN))

    @property
    def n_doubtful(self) -> int:
        """How many directions among the factors hold less variance than one feature has."""
        return int(np.count_nonzero(np.linalg.eigvalsh(self._energy()) < 1))

    def without_weakest(self, count: int) -> "FactorSolver":
        """A copy to go on with, less the `count` weakest directions. Its factors lie close to these."""
        leading = np.linalg.eigh(self._energy())[1][:, count:]
        kept = np.sort(np.argsort(np.square(leading).sum(axis=1))[count:])
        left, _, right = np.linalg.svd(leading[kept])
        rotation = np.zeros((self.rank, self.rank))
        rotation[kept] = left @ right @ leading.T
        other = copy(self)
        other.loadings, other.negative_elbo, other.iteration = [copy(own) for own in self.loadings], np.inf, 0
        other._change(rotation, np.ones(self.rank), kept)
        return other

    def _energy(self) -> Array:
        return sum((own.means @ own.means.T for own in self.loadings), np.zeros((self.rank, self.rank)))

    def finish(self) -> Array:
        """Settle signs and order, and give the scores that the final loadings imply."""
        if not self.rank:
            return np.empty((len(self.kinds), 0))
        for own in self.loadings:
            own.pool_uncertainty()
        scores, covariances, *_ = self.scores()
        certain = np.zeros_like(covariances)
        shares = sum(own.shares(own.view.score_sums(scores, certain, self.kinds)) for own in self.loadings)
        skew = sum((own.means * np.abs(own.means)).sum(axis=1) for own in self.loadings)
        order, signs = np.argsort(-shares, kind="stable"), np.where(skew < 0, -1.0, 1.0)
        self._change(np.eye(self.rank), signs, order)
        return np.asarray((scores * signs)[:, order])

    def _begin_with_gaps(self, sums: list[ScoreSums]) -> None:
        """Begin from unrotated principal components, which took the gaps for zeros.

        Where whole stretches are missing, they hold a copy of a factor for each set of samples. Sparse priors
        would keep the copies apart for good, and so call a shared factor specific. Fitted in order from zero,
        the first copy takes all of each feature and the others fade.
        """
        for own, own_sums in zip(self.loadings, sums, strict=True):
            own.forget()
            own.update(own_sums)
        rotation = quartimax(np.hstack([own.means for own in self.loadings]))
        self._change(rotation, np.ones(self.rank), np.arange(self.rank))
        for own in self.loadings:
            own.reset_priors()

    def _centred_scores(self) -> tuple[ScorePosterior, Array]:
        """The scores without group means, which the intercepts take up; and their summed second moments."""
        posterior, sizes = self.scores(), np.bincount(self.codes, self.is_present)
        means = group_totals(posterior.means, self.codes, len(sizes)) / np.maximum(sizes, 1)[:, None]
        centred = posterior.means - means[self.codes] * self.is_present[:, None]
        # Rounded as the products will see them, so that all sums agree with each other.
        centred = centred.astype(np.float32).astype(float)
        uncertainty = (self.kind_sizes @ posterior.covariances)[triangle(self.rank).places]
        return posterior._replace(means=centred), centred.T @ centred + uncertainty

    def _change(self, rotation: Array, scales: Array, kept: Array) -> None:
        for own in self.loadings:
            own.rotate(rotation, scales, kept)
        self.rank, self.change = len(kept), None
        self.velocity = self.velocity[np.ix_(kept, kept)]

    def _rotation(self, newton: Array, *, overshot: bool) -> Array:
        """The matrix for the loadings: a damped Newton step, with momentum unless the last overshot."""
        self.stride = self.stride / 2 if overshot else min(self.stride * RECOVERY, STRIDE)
        self.velocity = self.stride * newton + (0 if overshot else MOMENTUM) * self.velocity
        np.fill_diagonal(self.velocity, 0)
        self.velocity *= LARGEST_STEP / max(float(np.linalg.norm(self.velocity, 2)), LARGEST_STEP)
        return np.linalg.inv(np.eye(self.rank) + self.velocity)
