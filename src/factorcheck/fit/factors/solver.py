"""Coordinate ascent on the evidence lower bound (ELBO), with a Newton step on the factors' rotation.

The likelihood does not change when factors are rotated, even obliquely, so plain updates creep along that
direction, led by the priors alone. The Newton step takes it directly, and needs no pass over the data.
"""

from copy import copy
from itertools import groupby
from typing import NamedTuple

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.gaussian_loadings import GaussianLoadings
from factorcheck.fit.factors.linked_loadings import LinkedLoadings
from factorcheck.fit.factors.loadings import Loadings
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.fit.factors.rotation import RotationStep
from factorcheck.fit.factors.start import sparse_rotation
from factorcheck.fit.factors.views import NOISE_FLOOR, GaussianView

#: Iterations in which a weak factor may find its features before it has to pay for itself. Under a link,
#: the start is only that of the logs, and real factors take longer to emerge.
GRACE, LINKED_GRACE = 3, 6
#: What a factor must add to the ELBO; one that has shrunk to nothing adds rounding error.
LEAST_GAIN = 0.01
#: In a near-exact fit, a spare factor can live on as a mixture of others: it adds less variance than this.
COLLINEAR_SCORES = 0.1
#: Where weak factors compete for the last places, the scores drift for long. After so many good steps, each
#: adds this part of the last. The run-up doubles when that overshoots, so that it cannot keep a fit swinging.
RUN_UP, MOMENTUM = 4, 0.85
#: The error of a float32 product, in units of the default tolerance.
ROUNDING = 0.25
#: The last Newton steps on the scores end below this length, which leaves an error of about its square.
SETTLED, MOST_LAST_STEPS = 0.01, 50


class ScorePosterior(NamedTuple):
    """The posterior of the scores. Samples of one kind have the same packed covariance."""

    means: Array
    covariances: Array
    #: By kind, logarithms of the precision's determinant and of its diagonal.
    log_precisions: Array
    log_diagonals: Array


class FactorSolver:
    """One start of the fit. Its objective is the negative ELBO, up to a constant."""

    def __init__(self, prepared: FactorInput, scores: Array, crosses: list[Array]) -> None:
        self.known, self.rank = prepared.known, scores.shape[1]
        self.loadings = [
            GaussianLoadings(view, cross)
            if isinstance(view, GaussianView)
            else LinkedLoadings(view, self.rank)
            for view, cross in zip(prepared.views, crosses, strict=True)
        ]
        #: The latest scores, near which the loss of a view with a link is expanded.
        self.means, self.is_gaussian, self.last_step = scores, prepared.is_gaussian, 0.0
        #: The scores before momentum took them further, and the iterations in a row that raised the ELBO.
        self.optimum, self.good_steps, self.run_up = scores, 0, RUN_UP
        present = np.zeros((len(scores), len(self.loadings)), dtype=bool)
        for number, view in enumerate(prepared.views):
            present[view.rows, number] = True
        self.is_present = np.asarray(present.any(axis=1))
        if any(view.has_gaps for view in prepared.views):
            # Each sample is a kind of its own, but for those without data, which make the last.
            views_of_kind = np.vstack([present[self.is_present], np.zeros_like(present[:1])])
            self.kinds = np.where(self.is_present, np.cumsum(self.is_present) - 1, self.is_present.sum())
        else:
            views_of_kind, self.kinds = np.unique(present, axis=0, return_inverse=True)
        self.kind_sizes = np.bincount(self.kinds, self.is_present, len(views_of_kind))
        #: The kinds that have each view: with gaps, in the order of its rows.
        self.kinds_by_view = [
            _as_slice(self.kinds[view.rows] if view.has_gaps else np.flatnonzero(has_view))
            for view, has_view in zip(prepared.views, views_of_kind.T, strict=True)
        ]
        self.n_entries = prepared.n_entries
        self.iteration, self.negative_elbo = 0, np.inf
        self.grace = GRACE if self.is_gaussian else LINKED_GRACE
        self.change: tuple[Array, Array, Array] | None = None
        self.rotation, self.gains = RotationStep.none(self.rank), np.zeros(self.rank)
        if prepared.is_complete:
            for own in self.loadings:
                if isinstance(own, LinkedLoadings):
                    own.warm_up(scores, self.kinds)
                    own.reset_priors()
                else:
                    own.update(scores, np.empty((len(self.kind_sizes), 0)), self.kinds)
        else:
            self._begin_with_gaps()

    @property
    def by_view(self) -> dict[str, list[Loadings]]:
        """The slabs of each view."""
        return {name: list(slabs) for name, slabs in groupby(self.loadings, lambda own: own.view.name)}

    def objective_scale(self) -> float:
        """The observed entries; and more where a near-exact fit magnifies rounding."""
        return self.n_entries + ROUNDING * sum(own.rounding for own in self.loadings)

    def step(self) -> float:
        """Update the scores, then each view's loadings, and plan the next change of factors."""
        if self.change is not None:
            self._change(*self.change)
        if not self.rank:
            if not self.is_gaussian:
                self.scores()  # Depths are still corrected.
            return self._fit_loadings()
        self.iteration += 1
        (self.means, covariances, log_precisions, log_diagonals), gram = self._centred_scores()
        n_samples = self.kind_sizes.sum()
        views = [own.update(self.means, covariances, self.kinds) for own in self.loadings]
        excess = gram.diagonal() - n_samples
        divergence = (excess.sum() + self.kind_sizes @ log_precisions) / 2
        negative_elbo = divergence + sum(view.negative_elbo for view in views)
        own_divergence = (excess + self.kind_sizes @ log_diagonals) / 2
        gains = sum(view.gains for view in views) - own_divergence
        gradient = sum(view.gradient for view in views) - gram
        curvature = sum(view.curvature for view in views) + gram.diagonal()[:, None]
        self.rotation = self.rotation.next(
            gradient / curvature, overshot=bool(negative_elbo > self.negative_elbo)
        )
        if negative_elbo <= self.negative_elbo:
            self.good_steps += 1
        else:
            self.run_up *= 2 if self.good_steps >= self.run_up else 1
            self.good_steps = 0
        self.negative_elbo, self.gains = float(negative_elbo), gains
        # Only the worse half of the idle go at once: a piece of a factor may pay when the others are gone.
        idle = np.count_nonzero(gains < LEAST_GAIN) if self.iteration >= self.grace else 0
        kept = np.sort(np.argsort(gains)[(idle + 1) // 2 :])
        self.change = self.rotation.for_loadings, np.sqrt(gram.diagonal() / n_samples), kept
        return self.negative_elbo

    def scores(self, momentum: float = 0.0) -> ScorePosterior:
        """The posterior of the scores, given the loadings. Under a link, its means go on by `momentum`."""
        layout = triangle(self.rank)
        linear = np.zeros((len(self.kinds), self.rank))
        precisions = np.zeros((len(self.kind_sizes), len(layout.rows)))
        precisions[:, layout.diagonal] = 1
        for own, places in zip(self.loadings, self.kinds_by_view, strict=True):
            own_linear, precision = own.natural_parameters(self.means)
            linear[own.view.rows] += own_linear
            precisions[places] += precision
        log_diagonals = np.log(precisions[:, layout.diagonal])
        logs = kernels.invert_each(precisions, layout.places)
        means = kernels.multiply_each(precisions, self.kinds, linear, layout.places)
        if not self.is_gaussian:
            ahead, self.optimum = momentum * (means - self.optimum), means
            means = self._advanced(means + ahead - self.means)
        return ScorePosterior(means, precisions, logs, log_diagonals)

    def drop_idle(self) -> None:
        """Once the iterations have ended, drop every factor that does not pay."""
        if self.change is not None and self.iteration >= self.grace:
            self._change(np.eye(self.rank), np.ones(self.rank), np.flatnonzero(self.gains >= LEAST_GAIN))

    @property
    def n_doubtful(self) -> int:
        """How many directions among the factors hold less variance than one feature has."""
        return int(np.count_nonzero(np.linalg.eigvalsh(self._energy()) < 1))

    def without_weakest(self, count: int) -> "FactorSolver":
        """A copy to go on with, less the `count` weakest directions. Its factors lie close to these."""
        weakest, leading = np.hsplit(np.linalg.eigh(self._energy())[1], [count])
        kept = np.sort(np.argsort(np.square(leading).sum(axis=1))[count:])
        left, _, right = np.linalg.svd(leading[kept])
        rotation = np.empty((self.rank, self.rank))
        rotation[kept], rotation[np.delete(np.arange(self.rank), kept)] = left @ right @ leading.T, weakest.T
        other = copy(self)
        other.loadings, other.negative_elbo, other.iteration = [copy(own) for own in self.loadings], np.inf, 0
        other._change(self._whitening(), np.ones(self.rank), np.arange(self.rank))
        other._change(rotation, np.ones(self.rank), kept)
        return other

    def _energy(self) -> Array:
        whitening = self._whitening()
        return np.asarray(whitening @ sum((own.energy for own in self.loadings), 0 * whitening) @ whitening)

    def _whitening(self) -> Array:
        """What the loadings take on if directions in which the scores are collinear get variance 1."""
        spread = np.linalg.norm(self.means, axis=0).clip(np.finfo(float).eps)
        variances, directions = np.linalg.eigh(self.means.T @ self.means / np.outer(spread, spread))
        roots = np.sqrt(np.where(variances < COLLINEAR_SCORES, variances.clip(NOISE_FLOOR), 1))
        return np.asarray(directions * roots @ directions.T)

    def finish(self, is_ordered: bool) -> Array:
        """Settle signs and, if asked, order; and give the scores that the final loadings imply."""
        if not self.rank:
            self._fit_loadings()
        for slabs in self.by_view.values():
            pooled = np.mean([own.uncertainty for own in slabs], axis=0)
            for own in slabs:
                own.pool_uncertainty(pooled)
        for _ in range(MOST_LAST_STEPS):
            self.means = self.scores().means
            if self.last_step < SETTLED:
                break
        if not self.rank:
            return self.means
        shares = np.zeros(self.rank)
        for slabs in self.by_view.values() if is_ordered else ():
            parts, wholes = zip(*(own.shares(self.means, self.kinds) for own in slabs), strict=True)
            shares += np.nan_to_num(ratio(sum(parts), sum(wholes)))
        skew = sum(((means := own.standardised) * np.abs(means)).sum(axis=1) for own in self.loadings)
        order, signs = np.argsort(-shares, kind="stable"), np.where(skew < 0, -1.0, 1.0)
        self._change(np.eye(self.rank), signs, order)
        return self.means

    def _advanced(self, steps: Array) -> Array:
        """The scores after as much of Newton's steps as every view can vouch for."""
        part = np.ones(len(steps))
        for own in self.loadings:
            part[own.view.rows] = np.minimum(part[own.view.rows], own.trusted_part(steps[own.view.rows]))
        steps = part[:, None] * steps
        self.last_step = max(
            np.abs(steps).max(initial=0), *(own.follow(steps[own.view.rows]) for own in self.loadings)
        )
        return np.asarray(self.means + steps)

    def _fit_loadings(self) -> float:
        """Update the views for scores that are certain, and give their negative ELBO."""
        certain = np.empty((len(self.kind_sizes), 0))
        return float(sum(own.update(self.means, certain, self.kinds).negative_elbo for own in self.loadings))

    def _begin_with_gaps(self) -> None:
        """Begin from unrotated principal components, which took the gaps for zeros.

        Where whole stretches are missing, they hold a copy of a factor for each set of samples. Sparse priors
        would keep the copies apart for good, and so call a shared factor specific. Fitted in order from zero,
        the first copy takes all of each feature and the others fade.
        """
        for own in self.loadings:
            own.warm_up(self.means, self.kinds)
        rotation = sparse_rotation(np.hstack([own.standardised for own in self.loadings]))
        self._change(rotation, np.ones(self.rank), np.arange(self.rank))
        for own in self.loadings:
            own.reset_priors()

    def _centred_scores(self) -> tuple[ScorePosterior, Array]:
        """The scores less what the known terms can take up; and their summed second moments."""
        posterior = self.scores(MOMENTUM if self.good_steps >= self.run_up else 0.0)
        centred, means, slopes = self.known.regress(posterior.means)
        for own in self.loadings:
            own.absorb(means, slopes)
        # Rounded as the products will see them, so that all sums agree with each other.
        centred = centred.astype(np.float32).astype(float)
        uncertainty = (self.kind_sizes @ posterior.covariances)[triangle(self.rank).places]
        return posterior._replace(means=centred), centred.T @ centred + uncertainty

    def _change(self, rotation: Array, scales: Array, kept: Array) -> None:
        for own in self.loadings:
            own.rotate(rotation, scales, kept)
        if len(kept) < self.rank:
            self.good_steps = 0
        for_scores = (np.linalg.inv(rotation) / scales)[:, kept]
        self.means, self.optimum = self.means @ for_scores, self.optimum @ for_scores
        self.rank, self.change = len(kept), None
        self.rotation = self.rotation.among(kept)


def _as_slice(places: Array) -> Array | slice:
    """Consecutive places as a slice, through which adding needs no copy."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
