"""A view's loadings, weighed against each feature's noise and against what the other factors do to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.core.numerics import centre_within, ratio
from factorcheck.core.types import Array
from factorcheck.model.predictor import Predictor

#: About the entries over which the fit's mean variance and slope are taken.
MOST_CELLS = 2**21
#: The part of a feature's noise SD that is added to its background. Less lets in features seen in a few
#: samples; more lets in the abundant ones.
NOISE_FLOOR = 0.15
#: A factor of few samples gets this many standard errors instead, up to half an SD.
FLOOR_ERRORS, MOST_FLOOR = 3, 0.5


@dataclass(frozen=True, eq=False)
class Effects:
    """Features x factors tables of how much each factor marks each feature."""

    predictor: Predictor
    #: Whether the model was declared non-negative.
    is_declared_additive: bool
    #: Each feature's mean squared residual, or an estimate of it; None if nothing tells.
    mse: Array | None
    #: False for a feature that is constant or unobserved.
    varies: Array
    #: New samples may lack the bursts that gave a feature its loading, and so hide its noise.
    is_of_new_samples: bool = False

    @property
    def is_additive(self) -> bool:
        """Whether the factors are parts that add up to the data, as in NMF."""
        own = self.predictor
        is_positive = min(own.scores.min(initial=0), own.loadings.min(initial=0)) >= 0
        return (
            own.family.link.is_identity and is_positive and (self.is_declared_additive or own.is_nonnegative)
        )

    @cached_property
    def marking(self) -> Array:
        """What markers are ranked by: `standardised`, or for additive parts the log2 fold increase."""
        if not self.is_additive:
            return self.standardised
        scores = self._scores
        # The score of the samples that a factor is active in, however few they are.
        active = np.nan_to_num(ratio(np.square(scores).sum(axis=0), scores.sum(axis=0)))
        n_active = np.fmax(ratio(scores.sum(axis=0), active), 1)
        part = np.clip(FLOOR_ERRORS / np.sqrt(n_active), NOISE_FLOOR, MOST_FLOOR)
        floor = np.outer(np.sqrt(self._noise(self.predictor.loadings)), part)
        rise = ratio(self.predictor.loadings * active, self._background + floor)
        return np.asarray(np.log2(1 + np.nan_to_num(rise)) * self.varies[:, None])

    @cached_property
    def standardised(self) -> Array:
        """The loading per SD of the score, over the feature's whole SD: about their correlation.

        An additive part's loading is first reduced by what it would be if it had the others' profile.
        """
        loadings = self.predictor.loadings
        if self.is_additive:
            rest = self._background
            loadings = loadings - rest * np.nan_to_num(ratio(loadings.sum(axis=0), rest.sum(axis=0)))
        moves = loadings * self._spread
        whole = np.sqrt(np.square(moves).sum(axis=1) + self._noise(loadings))
        return np.asarray(np.nan_to_num(ratio(moves, whole[:, None])) * self.varies[:, None])

    @cached_property
    def _scores(self) -> Array:
        """Reference signatures have none, and count alike."""
        scores = self.predictor.scores
        return scores if len(scores) else np.eye(scores.shape[1])

    @cached_property
    def _spread(self) -> Array:
        if len(self.predictor.scores) < 2:
            return np.ones(self._scores.shape[1])
        return np.asarray(centre_within(self._scores, self.predictor.groups).std(axis=0))

    @cached_property
    def _background(self) -> Array:
        """The mean fit without each factor."""
        parts = self.predictor.loadings * self._scores.mean(axis=0)
        fit = parts.sum(axis=1) + self.predictor.intercepts.mean(axis=0).clip(min=0)
        return np.asarray((fit[:, None] - parts).clip(min=0))

    def _noise(self, loadings: Array) -> Array:
        """Each feature's noise variance, on the scale of the loadings."""
        own, family = self.predictor, self.predictor.family
        fixes_noise = len(own.scores) > 0 and (family.describes_counts or not family.link.is_identity)
        if self.mse is None and not fixes_noise:
            signal = np.square(loadings * self._spread).sum(axis=1)
            return np.full(len(loadings), np.median(signal[signal > 0]) if signal.any() else 1.0)
        noise = np.zeros(len(loadings)) if self.mse is None else self.mse
        if self.mse is None or not family.link.is_identity or (self.is_of_new_samples and fixes_noise):
            eta = own.eta(slice(None, None, len(own.scores) * len(loadings) // MOST_CELLS + 1))
            # A link lets a fit follow a feature that is seen once, and so hide its noise.
            noise = np.fmax(noise, family.variance(family.mean(eta)).mean(axis=0))
            if not family.link.is_identity:
                return np.nan_to_num(ratio(noise, np.square(family.link.slope(eta).mean(axis=0))), nan=np.inf)
        size = 1.0 if own.size_factors is None else own.size_factors.mean()
        scale = 1.0 if own.scales is None else own.scales.mean(axis=0)
        return np.nan_to_num(ratio(noise, np.square(size * scale)), nan=np.inf)
