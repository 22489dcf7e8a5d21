"""Which factors count as shared, and by what rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.model.model import Model


@dataclass(frozen=True)
class Sharing:
    """The evidence for each factor's role, as views x factors."""

    model: Model
    headline: Array
    energy: Array

    @classmethod
    def of(cls, model: Model, views: Sequence[dict[str, Array]]) -> "Sharing":
        """From the factor fractions of each view. Where the loss is infinite, squared error stands in."""
        by_view = {name: np.array([view[name] for view in views]) for name in views[0]}
        headline = np.where(np.isnan(by_view["deviance_share"]), by_view["share"], by_view["deviance_share"])
        return cls(model, headline, by_view["energy_fraction"])

    def active(self, threshold: float) -> Array:
        """Views x factors: whether the headline share exceeds the threshold."""
        return np.asarray(self.headline > threshold)

    def matters(self, threshold: float) -> Array:
        """Views x factors: whether the share, of either sign, or the energy exceeds the threshold."""
        return np.asarray((np.abs(self.headline) > threshold) | (self.energy > threshold))

    def shared(self, threshold: float) -> Array:
        """Whether each factor is shared."""
        if self.model.shared is not None:
            return np.isin(self.model.factors, self.model.shared)
        return np.asarray((self.active(threshold).sum(axis=0) >= 2) & self.model.has_common_scores)

    def roles(self, threshold: float) -> Array:
        """'shared', 'specific' or 'inactive' for each factor."""
        others = np.where(self.matters(threshold).any(axis=0), "specific", "inactive")
        return np.where(self.shared(threshold), "shared", others)

    def rule(self, threshold: float) -> str:
        """The rule in words."""
        if self.model.shared is not None:
            return "Shared factors are those that the model declares shared."
        if not self.model.has_common_scores:
            return "No factor is shared: each view has its own scores."
        if len(self.headline) == 1:
            return "No factor is shared: there is one view."
        return f"A factor is shared if its share exceeds {100 * threshold:g}% in two views or more."
