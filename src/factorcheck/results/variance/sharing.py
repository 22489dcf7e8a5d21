"""Which factors count as shared, and by what rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.model.model import Model
from factorcheck.results.variance.noise import NoiseLevel

#: A factor that stands out from noise in any view is active in each view of which it holds this much.
USUAL_SHARE = 0.01


@dataclass(frozen=True)
class Sharing:
    """The evidence for each factor's role, as views x factors. A `threshold` of None follows the noise."""

    model: Model
    headline: Array
    energy: Array
    levels: Sequence[NoiseLevel]
    #: Only for such factors does a share above `USUAL_SHARE` leave it open whether they are noise.
    is_least_squares: Array

    @classmethod
    def of(
        cls, model: Model, views: Sequence[dict[str, Array]], levels: Sequence[NoiseLevel], unshrunk: Array
    ) -> "Sharing":
        """From the factor fractions of each view. Where the loss is infinite, squared error stands in."""
        by_view = {name: np.array([view[name] for view in views]) for name in views[0]}
        headline = np.where(np.isnan(by_view["headline_share"]), by_view["share"], by_view["headline_share"])
        return cls(model, headline, by_view["energy_fraction"], levels, unshrunk)

    @property
    def noise(self) -> Array:
        """By view, the share that a factor of noise reaches; `USUAL_SHARE` where that is unknown."""
        return np.nan_to_num([level.share for level in self.levels], nan=USUAL_SHARE)

    @property
    def _needed(self) -> Array:
        """Views x factors: the share with which a factor stands out from noise."""
        return np.where(self.is_least_squares, self.noise[:, None], self.thresholds(None)[:, None])

    def thresholds(self, threshold: float | None) -> Array:
        """By view."""
        return (
            np.minimum(self.noise, USUAL_SHARE) if threshold is None else np.full(len(self.levels), threshold)
        )

    def active(self, threshold: float | None) -> Array:
        """Views x factors: whether the headline share exceeds the threshold."""
        above = self.headline > self.thresholds(threshold)[:, None]
        return np.asarray(above & self._stands_out if threshold is None else above)

    def matters(self, threshold: float | None) -> Array:
        """Whether each factor's share, of either sign, or its energy exceeds the threshold in any view."""
        if threshold is None:
            has_energy = self.energy > np.maximum(self._needed, USUAL_SHARE)
            return np.asarray(self._stands_out | has_energy.any(axis=0) | self._is_supported)
        return np.asarray(((np.abs(self.headline) > threshold) | (self.energy > threshold)).any(axis=0))

    @property
    def _is_supported(self) -> Array:
        """`fit_factors` keeps only what raises its ELBO, and shrinks it below what noise would reach."""
        is_selected = self.model.fit is not None and self.model.fit.method == "factors"
        return np.asarray(self.headline.any(axis=0) & is_selected)

    @property
    def _stands_out(self) -> Array:
        """Whether each factor is stronger than noise in one view, or in all side by side."""
        alone = (np.abs(self.headline) > self._needed).any(axis=0)
        share, n, p = np.array(self.levels, float).T
        if not self.model.has_common_scores or (known := share > 0).sum() < 2:
            return np.asarray(alone)
        together = ((np.sqrt(n[known]) + np.sqrt(p[known])) ** 2 / share[known]) @ self.headline[known]
        return np.asarray(alone | (together > (np.sqrt(n.max()) + np.sqrt(p[known].sum())) ** 2))

    def shared(self, threshold: float | None) -> Array:
        """Whether each factor is shared."""
        if self.model.shared is not None:
            return np.isin(self.model.factors, self.model.shared)
        return np.asarray((self.active(threshold).sum(axis=0) >= 2) & self.model.has_common_scores)

    def roles(self, threshold: float | None) -> Array:
        """'shared', 'specific' or 'inactive' for each factor."""
        return np.where(
            self.shared(threshold), "shared", np.where(self.matters(threshold), "specific", "inactive")
        )

    def rule(self, threshold: float | None) -> str:
        """The rule in words."""
        if self.model.shared is not None:
            return "Shared factors are those that the model declares shared."
        if not self.model.has_common_scores:
            return "No factor is shared: each view has its own scores."
        if len(self.headline) == 1:
            return "No factor is shared: there is one view."
        if threshold is not None:
            return f"A factor is shared if its share exceeds {100 * threshold:g}% in two views or more."
        return (
            "A factor is shared if it stands out from noise, and in two views or more its share exceeds "
            f"{USUAL_SHARE:.0%} or what noise reaches there."
        )
