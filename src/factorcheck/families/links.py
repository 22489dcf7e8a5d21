"""Link functions: between a fitted mean and the linear predictor `eta`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from factorcheck.core.types import Array


@dataclass(frozen=True)
class Link(ABC):
    """Called on a mean, it gives `eta`."""

    name: ClassVar[str]
    #: Whether the fit is `eta` itself, so that its components add on the data's scale.
    is_identity: ClassVar[bool] = False
    #: Whether scaling the mean turns a straight path of `eta` into a straight path.
    keeps_lines: ClassVar[bool] = False
    #: Whether the mean always moves with `eta`, so that a solver can follow its slope.
    is_invertible: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, mean: Array) -> Array: ...

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The mean."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """The derivative of the mean."""

    def scaled(self, eta: Array, factors: Array) -> Array:
        """The `eta` of the mean times `factors`."""
        return self(self.inverse(eta) * factors)


class Identity(Link):
    name, is_identity = "identity", True
    keeps_lines = True

    def __call__(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)


class Log(Link):
    name, keeps_lines = "log", True

    def __call__(self, mean: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(mean))

    def inverse(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(eta))

    def slope(self, eta: Array) -> Array:
        return self.inverse(eta)

    def scaled(self, eta: Array, factors: Array) -> Array:
        return np.asarray(eta + self(factors))


class Softplus(Link):
    """MOFA's link for counts."""

    name = "softplus"

    def __call__(self, mean: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(mean + np.log(-np.expm1(-mean)))

    def inverse(self, eta: Array) -> Array:
        return np.asarray(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    def slope(self, eta: Array) -> Array:
        return np.asarray(expit(eta))


class Rectified(Link):
    """MOFA-FLEX's link for counts: the mean is `max(eta, 0)`."""

    name, is_invertible = "rectified", False

    def __call__(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return np.asarray(np.maximum(eta, 0.0))

    def slope(self, eta: Array) -> Array:
        return np.asarray(eta > 0, float)

    def scaled(self, eta: Array, factors: Array) -> Array:
        return np.asarray(eta * factors)


class Logit(Link):
    name = "logit"

    def __call__(self, mean: Array) -> Array:
        return np.asarray(logit(mean))

    def inverse(self, eta: Array) -> Array:
        return np.asarray(expit(eta))

    def slope(self, eta: Array) -> Array:
        return np.asarray(expit(eta) * expit(-eta))


IDENTITY, LOG, SOFTPLUS, RECTIFIED, LOGIT = Identity(), Log(), Softplus(), Rectified(), Logit()
