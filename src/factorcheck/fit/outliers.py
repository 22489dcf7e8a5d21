"""The sparse outlier term, in closed form: the part of a residual that lies beyond a threshold.

Residuals are taken on the scale on which the loss expects an even spread: the data's own for squared error,
square roots for KL, logs for Itakura-Saito. Minimising `loss(x, fit + s) + strength * |s|` over `s` gives
this term, where an entry's strength is the slope of the loss at its threshold.
"""

import numpy as np

from factorcheck.core.losses import BetaLoss, Loss
from factorcheck.core.types import Array


def stabilised(values: Array, beta: float) -> Array:
    """Positive values on the scale on which a beta-divergence expects an even spread."""
    return np.asarray(np.log(values) if beta == 0 else values ** (beta / 2) / (beta / 2))


def tolerated(loss: Loss, x: Array, eta: Array, thresholds: Array) -> Array:
    """The fit `eta` plus its outlier term. The term is signed for squared error, else never negative."""
    if not isinstance(loss, BetaLoss) or loss.is_squared:
        return np.asarray(np.fmin(np.fmax(eta, x - thresholds), x + thresholds))
    if loss.beta == 0:
        return np.asarray(np.fmax(eta, x * np.exp(-thresholds)))
    half = loss.beta / 2
    return np.asarray(np.fmax(eta, np.maximum(x**half - half * thresholds, 0) ** (1 / half)))
