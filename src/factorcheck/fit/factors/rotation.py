"""The step on the factors' rotation: Newton's by the Hessian's diagonal, with momentum and damping."""

from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.damping import RECOVERY
from factorcheck.fit.factors.loadings import STRIDE

#: What a step keeps of the last, and its largest norm.
MOMENTUM, LARGEST_STEP = 0.8, 0.5
#: A pair of factors whose gradient turns round loses this much of its gain, and any other wins a little. If
#: all were slowed for the few that swing, the fit would seem to have converged, wherever rounding had put it.
SETBACK, GROWTH, GAIN_RANGE = 0.6, 1.1, (0.1, 1.5)


class RotationStep(NamedTuple):
    """Entry (j, k) of each array is about scores k gaining a multiple of scores j."""

    stride: float
    gains: Array
    newton: Array
    velocity: Array

    @classmethod
    def none(cls, rank: int) -> "RotationStep":
        """At rest."""
        return cls(STRIDE, np.ones((rank, rank)), np.zeros((rank, rank)), np.zeros((rank, rank)))

    @property
    def for_loadings(self) -> Array:
        """The matrix that keeps the fit as it is."""
        return np.linalg.inv(np.eye(len(self.velocity)) + self.velocity)

    def next(self, newton: Array, *, overshot: bool) -> "RotationStep":
        """`overshot` says whether this one made the ELBO fall."""
        agreement = newton * self.newton
        changes = np.where(agreement < 0, SETBACK, np.where(agreement > 0, GROWTH, 1.0))
        gains = (self.gains * changes).clip(*GAIN_RANGE)
        stride = self.stride / 2 if overshot else min(self.stride * RECOVERY, STRIDE)
        velocity = stride * gains * newton + np.where(overshot | (agreement < 0), 0, MOMENTUM) * self.velocity
        np.fill_diagonal(velocity, 0)
        if np.linalg.norm(velocity) > LARGEST_STEP:  # It bounds the spectral norm, which takes an SVD.
            velocity *= LARGEST_STEP / max(float(np.linalg.norm(velocity, 2)), LARGEST_STEP)
        return RotationStep(stride, gains, newton, velocity)

    def among(self, kept: Array) -> "RotationStep":
        """For some of the factors."""
        pairs = kept[:, None], kept
        return RotationStep(self.stride, self.gains[pairs], self.newton[pairs], self.velocity[pairs])
