"""What every loss provides: its range, link, divergence, variance function and derivatives.

`eta` is the linear predictor, and the fitted value is `family.mean(eta)`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.families.links import IDENTITY, Link

#: Predictors this close count as meeting: their secant would be rounding error.
MEETING = 1e-5
#: Every family by each of its names. Defining a subclass enters it here.
FAMILIES: dict[str, type["Family"]] = {}


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A per-entry loss. A subclass overrides a general method where it has a faster or safer one."""

    #: What callers pass as `loss`. The first is saved; a subclass that gives none goes by its class name.
    names: ClassVar[tuple[str, ...]]
    #: The name in words.
    label: ClassVar[str]
    #: The links that it can take. Where there are several, the caller has to choose.
    links: ClassVar[tuple[Link, ...]] = (IDENTITY,)
    #: The least and the greatest value of the data and of a fitted mean.
    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)
    #: What a share of this loss is a share of.
    measure: ClassVar[str] = "deviance"
    #: Whether the loss is `(x - eta)² / 2`, so that all its sums follow from Gram matrices.
    is_quadratic: ClassVar[bool] = False
    #: Whether an observed zero costs `eta`, so that all zeros can be summed without visiting them.
    is_linear_at_zero: ClassVar[bool] = False
    #: Whether `variance` is that of counts with this mean, and not merely proportional to the noise.
    describes_counts: ClassVar[bool] = False
    #: Whether a mean settles the data's distribution, so that `draw`, `cumulative` and `expected_loss` work.
    fixes_distribution: ClassVar[bool] = False
    #: The fields that hold a number for each feature. They are saved, and are arguments of `Model`.
    feature_parameters: ClassVar[tuple[str, ...]] = ()

    link: Link = IDENTITY

    def __init_subclass__(cls) -> None:
        cls.names = vars(cls).get("names", (cls.__name__.lower(),))
        FAMILIES.update(dict.fromkeys(cls.names, cls))

    @property
    def spec(self) -> str | float:
        """What a caller passes as `loss` to get this family."""
        return self.names[0]

    @property
    def degree(self) -> float | None:
        """Scaling data and fit scales the loss by this power. None if the data have to keep their units."""
        return None

    @property
    def overdispersion(self) -> Array | None:
        """For each feature, the variance beyond the Poisson's over the squared mean, if there is any."""
        return None

    @property
    def is_equidispersed(self) -> bool:
        """Whether it takes the data for counts whose variance is their mean, which real ones often exceed."""
        return False

    @property
    def variance_power(self) -> float:
        """About the power of the mean that the variance follows."""
        return 1.0

    @property
    def update_exponent(self) -> float:
        """The power of NMF's multiplicative update under which the loss is known to fall."""
        return 1.0

    @property
    def description(self) -> str:
        """The label, with whatever else sets this loss apart from others of its family."""
        return self.label if len(self.links) == 1 else f"{self.label} ({self.link.name} link)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and (self.spec, self.link) == (other.spec, other.link)

    def __hash__(self) -> int:
        return hash((self.spec, self.link.name))

    @abstractmethod
    def divergence(self, x: Array, eta: Array) -> Array:
        """The loss of each entry: half the unit deviance."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """The variance function: what the loss expects at a fitted value, up to one constant."""

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        """Data with these means, as floats. NaN where a mean is NaN or out of range."""
        raise NotImplementedError(f"The {self.description} loss fixes no distribution.")

    def cumulative(self, x: Array, mean: Array) -> Array:
        """The probability of `x` or less. Values are whole, so `x - 1` gives that of less than `x`."""
        raise NotImplementedError(f"The {self.description} loss fixes no distribution.")

    def expected_loss(self, mean: Array) -> Array:
        """The mean of `divergence` over data drawn with these means."""
        raise NotImplementedError(f"The {self.description} loss fixes no distribution.")

    def check_range(self, view: str, lowest: float, highest: float) -> None:
        """Refuse data outside the loss's domain."""
        if lowest < self.mean_range[0]:
            raise InputError(
                f"View {view!r} has negative values (down to {lowest:g}), which the {self.description} loss "
                'does not allow. Use the counts or intensities before centring or logs, or loss="squared".'
            )

    def select(self, columns: Array | slice) -> "Family":
        """The family of some features or, given each entry's feature, of a flat array of entries."""
        chosen = {name: getattr(self, name)[columns] for name in self.feature_parameters}
        return replace(self, **chosen) if chosen else self

    def mean(self, eta: Array) -> Array:
        """The fitted value."""
        return self.link.inverse(eta)

    def descent(self, x: Array, eta: Array) -> Array:
        """Minus the derivative of `divergence` with respect to `eta`."""
        mean = self.mean(eta)
        with np.errstate(all="ignore"):
            return np.asarray((x - mean) * self.link.slope(eta) / self.variance(mean))

    def information(self, eta: Array) -> Array:
        """The Fisher information: the expected second derivative of `divergence`."""
        with np.errstate(all="ignore"):
            return np.asarray(np.square(self.link.slope(eta)) / self.variance(self.mean(eta)))

    def newton_terms(self, x: Array, eta: Array, sums: Array | None = None) -> None:
        """Overwrite `x` with `descent` and `eta` with the loss's curvature; both with 0 where `x` is NaN.

        These are C-ordered float32 tiles of features x samples. By feature, the rows of `sums` gain the
        negative log likelihood (less terms in `x` alone), its slope along the log of the dispersion, and the
        information about that log.
        """
        values, etas = x.T.astype(float), eta.T.astype(float)
        seen = ~np.isnan(values)
        values = np.where(seen, values, self.mean(etas))
        if sums is not None:
            sums[0] += self.divergence(values, etas).sum(axis=0, where=seen)
        x.T[:], eta.T[:] = (
            np.where(seen, own, 0) for own in (self.descent(values, etas), self.information(etas))
        )

    def rising_gradient(self, fit: Array) -> Array:
        """Under the identity link, the gradient's positive part. Its negative part is `x / fit` times it."""
        return np.asarray(fit / self.variance(fit), fit.dtype)

    def fit_dependent_loss(self, x: Array, fit: Array, rising: Array | None = None) -> Array:
        """`divergence` less its terms in `x` alone, which leaves it linear in `x`.

        `rising` is `rising_gradient(fit)`, if that is known.
        """
        return np.asarray(self.divergence(x, fit) - self.divergence(x, np.ones_like(fit)))

    @property
    def curved_at_zero(self) -> Array:
        """For counts under the identity link: the features at which a zero does not simply cost its fit."""
        return np.empty(0, np.intp)

    def count_parts(self, x: Array, fit: Array, columns: Array) -> tuple[Array, Array, float]:
        """At entries of these features: the gradient's negative part, that over `fit`, and the loss.

        The loss is `fit_dependent_loss` less that of zeros. The link is the identity, and `fit` is used up.
        """
        own = self.select(columns)
        raising, zeros = x / fit * own.rising_gradient(fit), np.zeros_like(x)
        losses = own.fit_dependent_loss(x, fit) - own.fit_dependent_loss(zeros, fit)
        return raising, raising / fit, float(losses.sum(dtype=float))

    def zero_parts(self, fit: Array, with_loss: bool) -> tuple[Array, float]:
        """At a tile of zeros, likewise: the gradient, and the loss if it is asked for."""
        loss = self.fit_dependent_loss(np.zeros_like(fit), fit).sum(dtype=float) if with_loss else 0.0
        return self.rising_gradient(fit), float(loss)

    def dispersion_sums(self, x: Array, fit: Array) -> Array:
        """For a family with a dispersion, three sums by feature to estimate it; see `fit.nmf.dispersion`."""
        raise NotImplementedError

    def secant(self, x: Array, eta: Array, null_eta: Array, gain: Array) -> Array:
        """`gain`, the fall in loss from `null_eta` to `eta`, per unit of `eta`; the slope where they meet."""
        with np.errstate(all="ignore"):
            step = eta - null_eta
            slopes: Array = gain / step
        meet = np.abs(step) <= MEETING * (np.abs(null_eta) if self.link.is_identity else 1.0)
        if meet.any():
            slopes[meet] = self.select(np.nonzero(meet)[-1]).descent(x[meet], eta[meet] - step[meet] / 2)
        return slopes

    def stabilised(self, values: Array) -> Array:
        """Positive values on the scale of the outlier term's thresholds, where the noise is about even."""
        return values

    def with_outlier_term(self, x: Array, eta: Array, thresholds: Array) -> Array:
        """The fit plus the part of its residual beyond a threshold.

        That part minimises `divergence(x, eta + s) + strength * |s|`, where an entry's strength is the slope
        of the loss at its threshold.
        """
        return np.asarray(np.fmin(np.fmax(eta, x - thresholds), x + thresholds))
