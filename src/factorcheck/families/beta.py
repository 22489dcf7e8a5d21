"""The beta-divergences of NMF, whose variance function is a power of the mean."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.families.base import Family


@dataclass(frozen=True, eq=False, kw_only=True)
class BetaDivergence(Family):
    """Any beta. Those of 2, 1 and 0 have subclasses."""

    names: ClassVar[tuple[str, ...]] = ()
    label = "beta-divergence"

    beta: float

    @property
    def spec(self) -> str | float:
        return self.names[0] if self.names else self.beta

    @property
    def description(self) -> str:
        return self.label if self.names else f"{self.label} (beta = {self.beta:g})"

    @property
    def degree(self) -> float:
        return self.beta

    @property
    def variance_power(self) -> float:
        return 2 - self.beta

    @property
    def update_exponent(self) -> float:
        # Févotte and Idier (2011), who show that the plain update descends for betas from 0 to 2.
        return 1 / (2 - self.beta if self.beta < 0 else max(self.beta - 1, 1))

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        super().check_range(view, lowest, highest)
        if self.beta <= 0 and lowest == 0:
            raise InputError(
                f"View {view!r} has zeros, at which the {self.description} loss is infinite. "
                'Use loss="kl", or set the zeros to NaN if they mean "not measured".'
            )

    def divergence(self, x: Array, eta: Array) -> Array:
        from factorcheck.families.kernels import beta_divergences

        shape = np.broadcast_shapes(np.shape(x), np.shape(eta))
        # broadcast_to gives read-only arrays; so must ravel, or numba compiles once for each kind.
        flat = [np.broadcast_to(np.asarray(values, float), shape).ravel() for values in (x, eta)]
        for values in flat:
            values.flags.writeable = False
        return beta_divergences(flat[0], flat[1], self.beta).reshape(shape)

    def variance(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.where(mean < 0, np.nan, mean) ** (2 - self.beta))

    def descent(self, x: Array, eta: Array) -> Array:
        # At x = 0 the general form is 0/0 for a fit of 0.
        with np.errstate(all="ignore"):
            return np.where(x == 0, -(eta ** (self.beta - 1)), super().descent(x, eta))

    def rising_gradient(self, fit: Array) -> Array:
        return np.asarray(np.exp((self.beta - 1) * np.log(fit)))  # Quicker than a power.

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        rising = fit ** (self.beta - 1) if rising is None else rising
        return np.asarray(rising * (fit / self.beta - x / (self.beta - 1)))

    def stabilised(self, values: Array) -> Array:
        return np.asarray(values ** (self.beta / 2) / (self.beta / 2))

    def with_outlier_term(self, x: Array, eta: Array, thresholds: Array) -> Array:
        """Thresholds are on the variance-stabilising scale, and the term is never negative."""
        half = self.beta / 2
        return np.asarray(np.fmax(eta, np.maximum(x**half - half * thresholds, 0) ** (1 / half)))
