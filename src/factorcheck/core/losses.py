"""One object per loss: its domain, link, per-entry divergence and variance function.

`eta` is the linear predictor `Z W' + b`; the fitted value is `loss.mean(eta)`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array

#: Predictors this close count as meeting: their secant would be rounding error.
MEETING = 1e-5
_BETAS = {"squared": 2.0, "kl": 1.0, "is": 0.0}
_BETA_NAMES = {beta: name for name, beta in _BETAS.items()}
#: What scikit-learn and MOFA call them.
_SYNONYMS = {"frobenius": "squared", "gaussian": "squared", "kullback-leibler": "kl", "itakura-saito": "is"}
_BETA_LABELS = {2.0: "squared error", 1.0: "Kullback-Leibler", 0.0: "Itakura-Saito"}


class Loss(ABC):
    """A per-entry loss. The defaults describe the identity link."""

    link: str = "identity"

    @property
    @abstractmethod
    def spec(self) -> str | float:
        """What a caller passes as `loss` to get this object."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The name in words."""

    @property
    def is_squared(self) -> bool:
        """Whether this is squared error, for which deviance shares are the plain shares."""
        return self.spec == "squared"

    @property
    def is_linear(self) -> bool:
        """Whether the fit is `eta` itself."""
        return self.link == "identity"

    @property
    def is_linear_at_zero(self) -> bool:
        """Whether an observed zero costs `eta`, so that all zeros can be summed without visiting them."""
        return self.spec == "kl"

    @abstractmethod
    def check_range(self, view: str, lowest: float, highest: float) -> None:
        """Refuse data outside the loss's domain."""

    @abstractmethod
    def divergence(self, x: Array, eta: Array) -> Array:
        """The loss of each entry: half the unit deviance."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """The variance that the loss expects at a fitted value, up to one constant."""

    def mean(self, eta: Array) -> Array:
        """The fitted value."""
        return eta

    def predictor(self, mean: Array) -> Array:
        """The inverse of `mean`."""
        return mean

    def mean_slope(self, eta: Array) -> Array:
        """The derivative of `mean`."""
        return np.ones_like(eta)

    def descent(self, x: Array, eta: Array) -> Array:
        """Minus the derivative of `divergence` with respect to `eta`."""
        mean = self.mean(eta)
        with np.errstate(all="ignore"):
            return np.asarray((x - mean) * self.mean_slope(eta) / self.variance(mean))

    def information(self, eta: Array) -> Array:
        """The expected second derivative of `divergence`: the weight of an entry in a scoring step."""
        with np.errstate(all="ignore"):
            return np.asarray(np.square(self.mean_slope(eta)) / self.variance(self.mean(eta)))

    def secant(self, x: Array, eta: Array, null_eta: Array, gain: Array) -> Array:
        """`gain`, the fall in loss from `null_eta` to `eta`, per unit of `eta`; the slope where they meet."""
        with np.errstate(all="ignore"):
            step = eta - null_eta
            slopes: Array = gain / step
        meet = np.abs(step) <= MEETING * (np.abs(null_eta) if self.is_linear else 1.0)
        if meet.any():
            slopes[meet] = self.descent(x[meet], eta[meet] - step[meet] / 2)
        return slopes

    def _refuse_negative(self, view: str, lowest: float) -> None:
        if lowest < 0:
            raise InputError(
                f"View {view!r} has negative values (down to {lowest:g}), which the {self.label} loss does "
                'not allow. Use the counts or intensities before centring or logs, or loss="squared".'
            )


@dataclass(frozen=True)
class BetaLoss(Loss):
    """The beta-divergence: 2 is squared error, 1 Kullback-Leibler, 0 Itakura-Saito."""

    beta: float

    @property
    def spec(self) -> str | float:
        return _BETA_NAMES.get(self.beta, self.beta)

    @property
    def label(self) -> str:
        return _BETA_LABELS.get(self.beta, f"beta-divergence (beta = {self.beta:g})")

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        if not self.is_squared:
            self._refuse_negative(view, lowest)
        if self.beta <= 0 and lowest == 0:
            raise InputError(
                f"View {view!r} has zeros, at which the {self.label} loss is infinite. "
                'Use loss="kl", or set the zeros to NaN if they mean "not measured".'
            )

    def divergence(self, x: Array, eta: Array) -> Array:
        if self.is_squared:
            return np.asarray(np.square(x - eta) / 2)
        from factorcheck.core.loss_kernels import beta_divergences

        shape = np.broadcast_shapes(np.shape(x), np.shape(eta))
        # broadcast_to gives read-only arrays; so must ravel, or numba compiles once for each kind.
        flat = [np.broadcast_to(np.asarray(values, float), shape).ravel() for values in (x, eta)]
        for values in flat:
            values.flags.writeable = False
        return beta_divergences(flat[0], flat[1], self.beta).reshape(shape)

    def variance(self, mean: Array) -> Array:
        if self.is_squared:
            return np.ones_like(mean)
        with np.errstate(divide="ignore"):
            return np.asarray(np.where(mean < 0, np.nan, mean) ** (2 - self.beta))

    def descent(self, x: Array, eta: Array) -> Array:
        # At x = 0 the general form is 0/0 for a fit of 0.
        with np.errstate(all="ignore"):
            return np.where(x == 0, -(eta ** (self.beta - 1)), super().descent(x, eta))


@dataclass(frozen=True)
class BernoulliLoss(Loss):
    """Binary data with the logit link."""

    link = "logit"

    @property
    def spec(self) -> str:
        return "bernoulli"

    @property
    def label(self) -> str:
        return "Bernoulli"

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        if lowest < 0 or highest > 1:
            raise InputError(
                f"View {view!r} has values from {lowest:g} to {highest:g}, but the Bernoulli loss needs 0 "
                "and 1. Pass the uncentred 0/1 table, or choose another loss."
            )

    def divergence(self, x: Array, eta: Array) -> Array:
        from scipy.special import entr

        with np.errstate(invalid="ignore"):
            ones = np.where(x == 0, 0.0, x * _softplus(-eta))
            zeros = np.where(x == 1, 0.0, (1 - x) * _softplus(eta))
        return np.asarray(np.maximum(ones + zeros - entr(x) - entr(1 - x), 0.0))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def mean(self, eta: Array) -> Array:
        return _logistic(eta)

    def predictor(self, mean: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(mean) - np.log1p(-mean))

    def mean_slope(self, eta: Array) -> Array:
        return np.asarray(_logistic(eta) * _logistic(-eta))

    def descent(self, x: Array, eta: Array) -> Array:
        return np.asarray(x - self.mean(eta))

    def information(self, eta: Array) -> Array:
        return self.mean_slope(eta)


@dataclass(frozen=True)
class PoissonLoss(Loss):
    """Counts with the log or softplus link."""

    link: str = "log"

    @property
    def spec(self) -> str:
        return "poisson"

    @property
    def label(self) -> str:
        return f"Poisson ({self.link} link)"

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        self._refuse_negative(view, lowest)

    def divergence(self, x: Array, eta: Array) -> Array:
        return BetaLoss(1.0).divergence(x, self.mean(eta))

    def variance(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(eta)) if self.link == "log" else _softplus(eta)

    def predictor(self, mean: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(mean) if self.link == "log" else mean + np.log(-np.expm1(-mean)))

    def mean_slope(self, eta: Array) -> Array:
        return self.mean(eta) if self.link == "log" else _logistic(eta)


def _softplus(eta: Array) -> Array:
    return np.asarray(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))


def _logistic(eta: Array) -> Array:
    from scipy.special import expit

    return np.asarray(expit(eta))


def resolve_loss(loss: object, link: str | None, view: str) -> Loss:
    """The object for a caller's `loss` and `link`."""
    name = loss.strip().lower() if isinstance(loss, str) else ""
    name = _SYNONYMS.get(name, name)
    resolved: Loss
    if isinstance(loss, Loss):
        resolved = loss
    elif name in _BETAS:
        resolved = BetaLoss(_BETAS[name])
    elif name == "bernoulli":
        resolved = BernoulliLoss()
    elif name == "poisson":
        if link not in ("log", "softplus"):
            raise InputError(
                f'View {view!r}: the Poisson loss needs link="log" or link="softplus" (MOFA\'s). '
                'For counts fitted without a link, as in NMF, use loss="kl".'
            )
        resolved = PoissonLoss(link)
    elif isinstance(loss, Real) and not isinstance(loss, bool) and math.isfinite(loss):
        resolved = BetaLoss(float(loss))
    else:
        raise InputError(
            f'View {view!r}: unknown loss {loss!r}. Use "squared", "kl", "is", "bernoulli", "poisson", '
            "or a number for a beta-divergence."
        )
    if link not in (None, resolved.link):
        raise InputError(
            f"View {view!r}: the {resolved.label} loss takes the {resolved.link} link, not {link!r}. "
            "Leave `link` out, or give it by view."
        )
    return resolved
