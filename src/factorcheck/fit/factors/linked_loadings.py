"""The loadings of a view with a link, fitted as those of a Gaussian view whose entries have weights.

The expected loss of an entry is taken to second order in its predictor, as in Laplace's approximation.
"""

from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.damping import Damping
from factorcheck.fit.dispersion import Dispersions
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.depths import DepthCorrections
from factorcheck.fit.factors.linked_view import LinkedView
from factorcheck.fit.factors.loadings import STRIDE, ElboTerms, Loadings, LoadingSums
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.factors.views import LONE_NOISE
from factorcheck.fit.factors.weighted_regression import WeightedRegression, feature_sums
from factorcheck.linalg.tiled import Expansion, row_sums
from factorcheck.model.predictor import Predictor
from factorcheck.stats.tables import FitSums

#: The most that a step may move any predictor. Beyond 2.18, Newton's steps on a logistic loss diverge.
LONGEST_STEP = 2.0
#: Steps enough to cross any range of counts.
MOST_WARM_UPS = 10
#: A step is measured at the two ends of each factor, and at this many others of the farthest rows.
FARTHEST = 32
#: The most deviance that a feature which is mostly one entry saves a factor. One large count would otherwise
#: repay a whole factor for its sample.
LONE_SAVING = 2.0
#: The range of a first guess at a dispersion.
FIRST_DISPERSIONS = 0.01, 1.0


class LinkedLoadings(Loadings):
    """In the units of the link. `offsets` are the intercepts, less the view's baseline."""

    view: LinkedView

    def __init__(self, view: LinkedView, rank: int) -> None:
        super().__init__(view, np.zeros((rank, len(view.columns))))
        self.degrees_of_freedom = view.counts.sum(axis=0)
        self.noise_precision = np.ones(len(view.columns))
        #: By feature, the mean weight of an entry; and the size of the terms that make up the ELBO.
        self.weights, self.magnitudes = np.ones(len(view.columns)), np.zeros(len(view.columns))
        self.most_savings = np.where(view.gaussian.least_noise > LONE_NOISE / 2, LONE_SAVING, np.inf)
        self.is_pooled, self.damping, self.typical_reach = False, Damping(), np.inf
        self.depths = DepthCorrections.none(len(view.rows), rank) if view.corrects_depth else None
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
        return np.asarray(self.means * np.sqrt(self._precisions()))

    @property
    def energy(self) -> Array:
        """Without what all features have in common, if the depths can take that up."""
        precisions, means = self._precisions(), self.means
        if self.depths is not None:
            means = means - (means @ precisions / precisions.sum())[:, None]
        return np.asarray(means * precisions @ means.T)

    @property
    def unit_precision(self) -> float:
        return max(float(self.weights.mean()), 1.0)

    @property
    def rounding(self) -> float:
        """The errors of a feature's entries are independent, since the data are never rescaled."""
        return float(np.linalg.norm(self.magnitudes) / np.sqrt(len(self.view.rows)))

    def warm_up(self, scores: Array, kinds: Array) -> None:
        """Fit the first scores from zero, for as long as the typical feature is far from its optimum.

        Dispersions and priors are held meanwhile: they would take that distance for noise, and drop factors.
        """
        dispersions, rank = self.dispersions, len(self.means)
        self.forget()
        for _ in range(MOST_WARM_UPS):
            self.inclusion, self.slab_precision = np.ones(rank), np.full(rank, float(rank))
            self.update(scores, np.empty((kinds.max() + 1, 0)), kinds)
            if self.typical_reach < LONGEST_STEP:
                break
            self.dispersions = dispersions
        self.damping = Damping()

    def update(self, scores: Array, covariances: Array, kinds: Array) -> ElboTerms:
        view, rank, before = self.view, len(self.means), np.vstack([self.means, self.coefficients])
        design, covariances = np.hstack([scores[view.rows], view.covariates]), covariances[kinds[view.rows]]
        with_depth = np.zeros((len(design), rank + 1))
        if self.depths is not None:
            with_depth = self.depths.covariances(covariances)
        kernel = partial(feature_sums, self._expansion())
        found = view.blocks.fold(kernel, design, self.log_sizes, covariances, with_depth).sums
        regression = WeightedRegression.of(found, before, self.offsets, rank)
        self.weights, self.magnitudes = regression.weights / self.degrees_of_freedom, regression.magnitudes
        swept = self._sweep(regression.sums)
        negative_elbo = regression.null_loss + swept.divergence.sum() - swept.explained.sum() / 2
        coefficients, shifts = regression.sums.known_terms(self.means)
        after = np.vstack([self.means, coefficients])
        self._advance(before, after, shifts + regression.mean_responses, design)
        if self.depths is not None:
            negative_elbo += self.depths.divergence(with_depth[:, rank])
            traded = self._traded(self.depths, design[:, :rank], swept)
            self.depths = traded.with_learned_prior(with_depth[:, rank])
        if self.dispersions is not None:
            negative_elbo += self.dispersions.divergence(regression.information)
            of_loadings = (regression.sums.grams[triangle(rank).diagonal] * self.variances).sum(axis=0)
            leverage = np.clip(regression.leverage + of_loadings, 0, self.degrees_of_freedom - 1)
            self.dispersions = self.dispersions.updated(
                regression.slope, regression.information, leverage, regression.weights
            )
        swept = swept._replace(savings=np.minimum(swept.savings, self.most_savings))
        return swept.terms(negative_elbo, self.degrees_of_freedom, self.degrees_of_freedom)

    def natural_parameters(self, scores: Array) -> tuple[Array, Array]:
        view, rank, own = self.view, len(self.means), scores[self.view.rows]
        # A correction to the depth is one more unknown, which is then eliminated.
        ones = np.ones((int(self.depths is not None), len(view.columns)))
        directions = np.vstack([self.means, ones]).T.astype(np.float32, order="C")
        layout, wide = triangle(rank), triangle(directions.shape[1])
        products = directions[:, wide.rows] * directions[:, wide.columns]
        moments = np.hstack([products, self.variances.T], dtype=np.float32)
        kernel = partial(row_sums, self._expansion(), directions, moments)
        found = view.blocks.fold(kernel, np.hstack([own, view.covariates]), self.log_sizes).rows
        descent, hessians = found["descent"], found["moments"]
        precisions, linear = hessians[:, : len(layout.rows)].astype(float), descent[:, :rank]
        if self.depths is not None:
            last = hessians[:, wide.places[rank]].astype(float)
            self.depths = self.depths.planned(descent[:, rank], last[:, rank], last[:, :rank])
            precisions -= last[:, layout.rows] * self.depths.slopes[:, layout.columns]
            linear = linear - last[:, :rank] * self.depths.alone[:, None]
        linear = linear + kernels.multiply_each(precisions, np.arange(len(own)), own, layout.places)
        pooled = np.outer(view.row_counts, self.uncertainty)
        precisions[:, layout.diagonal] += pooled if self.is_pooled else hessians[:, len(wide.rows) :]
        return linear, precisions

    def rotate(self, rotation: Array, scales: Array, kept: Array) -> None:
        super().rotate(rotation, scales, kept)
        if self.depths is not None:
            slopes = self.depths.slopes @ (scales[:, None] * rotation)[kept].T
            self.depths = self.depths._replace(slopes=slopes)

    def follow(self, steps: Array) -> float:
        if self.depths is None:
            return 0.0
        before, self.depths = self.depths, self.depths.following(steps)
        return float(np.abs(self.depths.logs - before.logs).max())

    @property
    def log_sizes(self) -> Array:
        """For each row, the log of its size factor."""
        return self.view.offsets if self.depths is None else self.view.offsets + self.depths.logs

    def trusted_part(self, steps: Array) -> Array:
        farthest = self.means[:, _farthest(self.means.T)]
        return np.asarray(LONGEST_STEP / np.maximum(np.abs(steps @ farthest).max(axis=1), LONGEST_STEP))

    @property
    def uncertainty(self) -> Array:
        return np.asarray(self.variances @ self.weights / len(self.weights))

    def pool_uncertainty(self, pooled: Array) -> None:
        self.variances, self.is_pooled = pooled[:, None] / self.weights, True

    def shares(self, scores: Array, kinds: Array) -> tuple[Array, float]:
        view, (rows, matrix, summary) = self.view, self.view.excerpt
        fit = Predictor.of(
            self.family,
            scores[view.rows],
            self.means.T,
            view.baseline + self.offsets,
            view.known.codes,
            covariates=view.covariates if self.coefficients.size else None,
            coefficients=self.coefficients.T if self.coefficients.size else None,
            size_factors=np.exp(self.log_sizes) if self.log_sizes.any() else None,
            depths=None if self.depths is None else np.exp(view.offsets),
        )
        whole = reduce(add, FitSums(matrix, fit.select(rows), summary, view.name).energies)
        if fit.size_factors is None:
            return whole.deviance_gain, whole.null_deviance
        return whole.depth_gain[: len(self.means)], whole.depth_deviance

    def _precisions(self) -> Array:
        """One over each feature's variance on the link's scale, noise included."""
        return np.asarray(1 / (1 / self.weights + np.square(self.means).sum(axis=0)))

    def _expansion(self) -> Expansion:
        slopes = np.vstack([self.means, self.coefficients]).T.astype(np.float32, order="C")
        return Expansion(self.family, slopes, (self.view.baseline + self.offsets).astype(np.float32))

    def _advance(self, before: Array, after: Array, shifts: Array, design: Array) -> None:
        """Move each feature towards the optimum of its expansion, as far as that can be trusted."""
        rows = np.concatenate([_farthest(design), self.view.known.first_of_groups])
        reach = np.abs(design[rows] @ (after - before) + shifts[self.view.known.codes[rows]]).max(axis=0)
        self.typical_reach = float(np.median(reach))
        self.damping = self.damping.after(np.vstack([after - before, shifts]))
        part = np.minimum(self.damping.strides, LONGEST_STEP / np.maximum(reach, LONGEST_STEP))
        self.means, self.coefficients = np.split(before + part * (after - before), [len(self.means)])
        self.offsets = self.offsets + part * shifts

    def _traded(self, depths: DepthCorrections, scores: Array, swept: LoadingSums) -> DepthCorrections:
        """Move what the corrections share with factors or known terms to wherever the priors like it best.

        The fit stays the same, so plain updates would take this direction slowly.
        """
        logs, means, slopes = self.view.known.regress(depths.logs[:, None])
        self.offsets, self.coefficients = self.offsets + means, self.coefficients + slopes
        gradient = swept.common_gradient - depths.precision * (logs[:, 0] @ scores)
        curvature = swept.common_curvature + depths.precision * np.square(scores).sum(axis=0)
        common = STRIDE * np.nan_to_num(ratio(gradient, curvature))
        self.means = self.means - common[:, None]
        return depths._replace(logs=logs[:, 0] + scores @ common)


def _farthest(points: Array) -> Array:
    """The rows at which a linear function is likely to be largest."""
    lengths = np.einsum("ik,ik->i", points, points)
    longest = np.argpartition(-lengths, min(FARTHEST, len(points) - 1))[:FARTHEST]
    return np.concatenate([longest, points.argmin(axis=0), points.argmax(axis=0)])
