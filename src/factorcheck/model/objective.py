"""What a fit minimised over each sample's scores, so that new samples can be given theirs alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.types import Array

#: Coded values differ by no more than this part if they stand for one level.
SAME_LEVEL = 1e-9


@dataclass(frozen=True)
class AbsentPrior:
    """The Gaussian prior on the scores of a sample that lacks a view: a pseudo-observation per factor."""

    loadings: list[list[float]]
    values: list[float]


@dataclass(frozen=True)
class GapPrior:
    """By feature, the prior `weights * (scores @ loadings.T - means)² / 2` at a sample's missing entries."""

    means: list[float]
    weights: list[float]


@dataclass(frozen=True)
class Blend:
    """An imputed value's shares of the fit and of the means at the sample's depth. The means get the rest."""

    of_fit: float
    of_low_depth: float
    of_high_depth: float
    #: By feature. The standard deviations weigh the features in a sample's depth.
    means: list[float]
    spreads: list[float]


@dataclass(frozen=True)
class UnseenLevel:
    """A level of a covariate at which the fit saw none of some features, and so knows no effect on them."""

    #: The level, as the values of the covariate's coded columns; and the features' positions.
    values: dict[str, float]
    features: list[int]

    def holds(self, covariates: pd.DataFrame) -> Array:
        """For each sample, whether it has this level."""
        is_same = np.isclose(covariates[list(self.values)], list(self.values.values()), SAME_LEVEL, atol=0)
        return np.asarray(is_same.all(axis=1))


@dataclass(frozen=True)
class Objective:
    """Each view's loss times `Model.weights`, plus these terms. All hold values that JSON can hold."""

    #: By factor, the penalty `l1 * z + l2 * z² / 2`; None for none. An `l2` of 1 is a standard normal prior.
    l1: list[float] | None = None
    l2: list[float] | None = None
    #: By view and factor, the `l2` that each observed feature adds through its loading's posterior variance.
    l2_per_feature: Mapping[str, list[float]] = field(default_factory=dict)
    #: By view, the precision of a normal prior on a correction to each sample's log size factor, which is
    #: sought along with its scores.
    size_precisions: Mapping[str, float] = field(default_factory=dict)
    #: By view and feature, where the outlier term sets in.
    outlier_thresholds: Mapping[str, list[float]] = field(default_factory=dict)
    absent_priors: Mapping[str, AbsentPrior] = field(default_factory=dict)
    gap_priors: Mapping[str, GapPrior] = field(default_factory=dict)
    #: By view, where the fit alone is too noisy to impute with.
    blends: Mapping[str, Blend] = field(default_factory=dict)
    #: By view, the positions of the features that the fit never saw, and so cannot predict.
    unobserved_features: Mapping[str, list[int]] = field(default_factory=dict)
    unseen_levels: Mapping[str, list[UnseenLevel]] = field(default_factory=dict)

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Objective":
        """The inverse of `dataclasses.asdict`."""
        kinds = {"absent_priors": AbsentPrior, "gap_priors": GapPrior, "blends": Blend}
        by_view = {
            name: {view: kind(**own) for view, own in record.get(name, {}).items()}
            for name, kind in kinds.items()
        }
        levels = record.get("unseen_levels", {})
        unseen = {view: [UnseenLevel(**level) for level in own] for view, own in levels.items()}
        return cls(**{**record, **by_view, "unseen_levels": unseen})

    def at_unseen_levels(self, view: str, covariates: pd.DataFrame | None, shape: tuple[int, ...]) -> Any:
        """A sparse mask, samples x features, of the entries whose covariates' effect is not known."""
        mask = sparse.csr_array(shape, dtype=bool)
        for level in self.unseen_levels.get(view, []) if covariates is not None else []:
            features = np.isin(np.arange(shape[1]), level.features)
            mask += sparse.csr_array(level.holds(covariates)[:, None]) @ sparse.csr_array(features[None])
        return mask

    @property
    def has_prior(self) -> bool:
        """Whether a sample gets scores even for the factors that its data say nothing about."""
        return any(self.l2 or ()) or bool(self.absent_priors)
