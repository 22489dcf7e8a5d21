"""Each feature's dispersion, shrunk on the log scale towards a trend in the feature's mean."""

from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.damping import Damping

#: From all but Poisson at a million reads, to one count among ten thousand samples.
LOG_RANGE = np.log(1e-7), np.log(1e4)
#: The variance of log dispersions around the trend: at first, at least (as in DESeq2) and at most.
FIRST_SPREAD, LEAST_SPREAD, MOST_SPREAD = 1.0, 0.25, 4.0
#: The prior precisions of the trend's level and slope, around a dispersion of 0.1 that ignores the mean.
TREND_CENTRE, TREND_PRECISIONS = np.log(0.1), np.diag([0.04, 4.0])
#: Early misfit passes for dispersion, which should not outrun the fit.
LONGEST_LOG_STEP = 1.0
#: Information that keeps a step finite where the data have none.
LEAST_INFORMATION = 1e-6


class Dispersions(NamedTuple):
    """An empirical Bayes estimate, which takes one scoring step for each pass over the data."""

    logs: Array
    #: Features x 2: ones, and centred log means.
    basis: Array
    trend: Array
    spread: float
    damping: Damping = Damping()

    @classmethod
    def of(cls, first: Array, log_means: Array) -> "Dispersions":
        """From a first guess."""
        logs = np.log(first)
        basis = np.column_stack([np.ones(len(logs)), log_means - log_means.mean()])
        return cls(logs, basis, np.full(len(logs), logs.mean()), FIRST_SPREAD)

    def divergence(self, information: Array) -> float:
        """What the ELBO pays for them, by Laplace's approximation."""
        distance = np.square(self.logs - self.trend).sum() / self.spread
        return float(distance + np.log1p(self.spread * information).sum()) / 2

    def updated(self, slope: Array, information: Array, leverage: Array, weights: Array) -> "Dispersions":
        """Given the slope of the negative log likelihood along each log dispersion, and its information.

        A fit that takes `leverage` degrees of freedom hides that much of the noise, which is put back as far
        as the noise is beyond the Poisson's. `weights` are the features' summed curvatures.
        """
        slope = slope - leverage * np.minimum(information / (np.exp(self.logs) * weights), 0.5)
        return self.stepped(slope, information)

    def stepped(self, slope: Array, information: Array) -> "Dispersions":
        """Likewise, for a slope that already allows for the fit."""
        information = information + LEAST_INFORMATION
        alone = self.logs - slope / information
        weights = 1 / (self.spread + 1 / information)
        weighted = self.basis.T * weights
        wanted = np.linalg.solve(weighted @ self.basis + TREND_PRECISIONS, weighted @ (alone - TREND_CENTRE))
        trend = TREND_CENTRE + self.basis @ wanted
        excess = np.square(weights * (alone - trend)).sum() / weights.sum()
        spread = float(np.clip(self.spread * min(excess, 2.0), LEAST_SPREAD, MOST_SPREAD))
        step = (trend - self.logs + spread * information * (alone - self.logs)) / (1 + spread * information)
        steps = _tamed(np.array([step, trend - self.trend]))
        damping = self.damping.after(steps)
        logs, trend = np.clip(np.array([self.logs, self.trend]) + damping.strides * steps, *LOG_RANGE)
        return Dispersions(logs, self.basis, trend, spread, damping)


def _tamed(step: Array) -> Array:
    """Far from the optimum, a scoring step is about the ratio of the dispersions, not its log."""
    return np.asarray(np.sign(step) * np.minimum(np.log1p(np.abs(step)), LONGEST_LOG_STEP))
