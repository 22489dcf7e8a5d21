"""The loadings of a view with a link, fitted as those of a Gaussian view whose entries have weights.

The expected loss of an entry is taken to second order in its predictor, as in Laplace's approximation.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.dispersion import Dispersions
from factorcheck.fit.factors.known import ScoreSums
from factorcheck.fit.factors.linked_passes import Expansion, feature_sums, row_sums
from factorcheck.fit.factors.linked_view import LinkedView
from factorcheck.fit.factors.loadings import ElboTerms, Loadings
from factorcheck.fit.factors.packed import triangle

#: The precision of the weak normal prior on coefficients, and on intercepts around the baseline. It keeps
#: them finite for a feature that is absent from a batch.
KNOWN_PRECISION = 1 / 16
#: The most that a step may move any predictor. Beyond 2.18, Newton's steps on a logistic loss diverge.
LONGEST_STEP = 2.0
#: A step is measured at the two ends of each factor, and at this many others of the farthest rows.
FARTHEST = 32
#: The range of a first guess at a dispersion.
FIRST_DISPERSIONS = 0.01, 1.0


class LinkedLoadings(Loadings):
    """In the units of the link. `offsets` are the intercepts, less the view's baseline."""

    view: LinkedView

    def __init__(self, view: LinkedView, rank: int) -> None:
        super().__init__(view, np.zeros((rank, len(view.columns))))
        self.forget()
        self.degrees_of_freedom = view.counts.sum(axis=0)
        self.noise_precision = np.ones(len(view.columns))
        #: By feature, the mean weight of an entry; and the size of the terms that make up the ELBO.
        self.weights, self.magnitudes = np.ones(len(view.columns)), np.zeros(len(view.columns))
        self.is_pooled = False
        self.dispersions = None
        if "dispersion" in view.family.feature_parameters:
            first = np.clip(np.square(view.gaussian.spread) / 2, *FIRST_DISPERSIONS)
            self.dispersions = Dispersions.of(first, view.baseline)

    @property
    def family(self) -> Family:
        """With the present dispersions."""
        if self.dispersions is None:
            return self.view.family
        parameters: dict[str, Any] = {"dispersion": np.exp(self.dispersions.logs)}
        return replace(self.view.family, **parameters)

    @property
    def standardised(self) -> Array:
        return np.asarray(self.means / np.sqrt(1 / self.weights + np.square(self.means).sum(axis=0)))

    @property
    def unit_precision(self) -> float:
        return max(float(self.weights.mean()), 1.0)

    @property
    def rounding(self) -> float:
        return float(np.linalg.norm(self.magnitudes))

    def update(self, scores: Array, covariances: Array, kinds: Array) -> ElboTerms:
        view, rank, before = self.view, len(self.means), np.vstack([self.means, self.coefficients])
        design = np.hstack([scores[view.rows], view.covariates])
        kernel = partial(feature_sums, self._expansion())
        found = view.blocks.fold(kernel, design, view.offsets, covariances[kinds[view.rows]]).sums
        absent = np.zeros((2, len(view.columns), len(before) + 1))
        by_group = np.array(
            [found.get(group, absent).transpose(0, 2, 1) for group in range(len(view.counts))]
        )
        cross, totals = by_group[:, 0, :-1].sum(axis=0), by_group[:, 1, :-1]
        loss, slope, information, fitted_squares = found["likelihood"]
        # The loss where the expansion has its origin: at the present intercepts, without anything else.
        origin = loss + (before * cross).sum(axis=0) - fitted_squares / 2
        origin += KNOWN_PRECISION * np.square(self.offsets).sum(axis=0) / 2
        weights = by_group[:, 1, -1] + KNOWN_PRECISION
        responses = by_group[:, 0, -1] - KNOWN_PRECISION * self.offsets
        cross -= np.einsum("gkd,gd->kd", totals, responses / weights)
        grams = found["grams"].T.astype(float, order="C")
        grams[triangle(len(before)).diagonal[rank:]] += KNOWN_PRECISION
        sums = ScoreSums.of(cross, grams, totals, weights, rank)
        self.weights, self.magnitudes = (
            weights.sum(axis=0) / self.degrees_of_freedom,
            fitted_squares + abs(loss),
        )

        swept = self._sweep(sums)
        coefficients, shifts = sums.known_terms(self.means)
        self._advance(before, np.vstack([self.means, coefficients]), shifts + responses / weights, design)
        explained = swept.explained + sums.covariate_squares + (np.square(responses) / weights).sum(axis=0)
        log_precisions = (
            np.log(weights).sum()
            - np.log(sums.inverses, where=sums.inverses > 0, out=0 * sums.inverses).sum()
        )
        negative_elbo = (origin - explained / 2).sum() + log_precisions / 2 + swept.divergence.sum()
        if self.dispersions is not None:
            negative_elbo += self.dispersions.divergence(information)
            self.dispersions = self.dispersions.updated(slope - self._overfit(sums, information), information)
        return swept.terms(negative_elbo, self.degrees_of_freedom, self.degrees_of_freedom)

    def natural_parameters(self, scores: Array) -> tuple[Array, Array]:
        view, rank, layout = self.view, len(self.means), triangle(len(self.means))
        fit, own = self._expansion(), scores[view.rows]
        moments = fit.slopes[:, layout.rows] * fit.slopes[:, layout.columns]
        doubt = self.variances.T if not self.is_pooled else np.empty((len(moments), 0))
        kernel = partial(row_sums, fit, rank, np.hstack([moments, doubt], dtype=np.float32))
        found = view.blocks.fold(kernel, np.hstack([own, view.covariates]), view.offsets).rows
        precisions = found["moments"][:, : len(layout.rows)].astype(float)
        linear = found["descent"] + kernels.multiply_each(precisions, np.arange(len(own)), own, layout.places)
        if not self.is_pooled:
            precisions[:, layout.diagonal] += found["moments"][:, len(layout.rows) :]
        else:
            precisions[:, layout.diagonal] += np.outer(view.row_counts, self.uncertainty)
        return linear, precisions

    def trusted_part(self, steps: Array) -> Array:
        farthest = self.means[:, _farthest(self.means.T)]
        return np.asarray(LONGEST_STEP / np.maximum(np.abs(steps @ farthest).max(axis=1), LONGEST_STEP))

    @property
    def uncertainty(self) -> Array:
        return np.asarray(self.variances @ self.weights / len(self.weights))

    def pool_uncertainty(self) -> None:
        self.is_pooled = True

    def shares(self, scores: Array, kinds: Array) -> Array:
        explained = np.square(self.means) @ self.weights
        return np.asarray(explained / (explained.sum() + len(self.weights)))

    def _expansion(self) -> Expansion:
        slopes = np.vstack([self.means, self.coefficients]).T.astype(np.float32, order="C")
        return Expansion(self.family, slopes, (self.view.baseline + self.offsets).astype(np.float32))

    def _advance(self, before: Array, after: Array, shifts: Array, design: Array) -> None:
        """Move each feature towards the optimum of its expansion, as far as that can be trusted."""
        rows = np.union1d(_farthest(design), np.unique(self.view.groups, return_index=True)[1])
        reach = np.abs(design[rows] @ (after - before) + shifts[self.view.groups[rows]]).max(axis=0)
        part = LONGEST_STEP / np.maximum(reach, LONGEST_STEP)
        self.means, self.coefficients = np.split(before + part * (after - before), [len(self.means)])
        self.offsets = self.offsets + part * shifts

    def _overfit(self, sums: ScoreSums, information: Array) -> Array:
        """What the degrees of freedom that the fit takes from a feature hide of its dispersion's slope."""
        diagonal = sums.grams[triangle(len(self.means)).diagonal]
        taken = (
            (diagonal * self.variances).sum(axis=0) + len(sums.inverses) + (self.view.counts > 0).sum(axis=0)
        )
        assert self.dispersions is not None
        beyond_poisson = np.exp(self.dispersions.logs) * self.weights * self.degrees_of_freedom
        return np.asarray(
            np.minimum(taken, self.degrees_of_freedom - 1) * np.minimum(information / beyond_poisson, 0.5)
        )


def _farthest(points: Array) -> Array:
    """The rows at which a linear function is likely to be largest."""
    lengths = np.einsum("ik,ik->i", points, points)
    longest = np.argpartition(-lengths, min(FARTHEST, len(points) - 1))[:FARTHEST]
    return np.unique(np.concatenate([longest, points.argmin(axis=0), points.argmax(axis=0)]))
