"""All views, laid out for the solver."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.fit.factors.known import KnownDesign
from factorcheck.fit.factors.linked_view import LinkedView
from factorcheck.fit.factors.views import GaussianView
from factorcheck.fit.inputs import FitInput


@dataclass(frozen=True, eq=False)
class FactorInput:
    """The data, prepared once for any number of fits."""

    inputs: FitInput
    known: KnownDesign
    #: The views in which something varies.
    views: list[GaussianView | LinkedView]

    @classmethod
    def of(cls, inputs: FitInput) -> "FactorInput":
        """Without the features that can say nothing about the samples."""
        kinds = {
            name: GaussianView if view.family.is_quadratic else LinkedView
            for name, view in inputs.views.items()
        }
        columns, is_present = {}, np.zeros(len(inputs.codes), bool)
        for name, view in inputs.views.items():
            if len(own := kinds[name].informative(view)):
                columns[name] = own
                is_present[view.rows] |= view.summary.row_count > 0
        covariates = (
            np.empty((len(is_present), 0)) if inputs.covariates is None else inputs.covariates.to_numpy()
        )
        known = KnownDesign.of(inputs.codes, is_present if columns else inputs.is_observed, covariates)
        return cls(
            inputs, known, [kinds[name].of(inputs.views[name], known, own) for name, own in columns.items()]
        )

    @cached_property
    def n_entries(self) -> float:
        """The observed entries of the features that vary."""
        return float(sum(view.counts.sum() for view in self.views))

    @cached_property
    def is_complete(self) -> bool:
        """Whether every sample with any data has all of them."""
        width = sum(len(view.columns) for view in self.views)
        return bool(self.n_entries == self.inputs.is_observed.sum() * width)

    @property
    def is_gaussian(self) -> bool:
        """Whether all views are."""
        return all(isinstance(view, GaussianView) for view in self.views)

    @property
    def max_rank(self) -> int:
        """The most factors that are left to find once the known terms are fitted."""
        sizes = np.bincount(self.inputs.codes, self.inputs.is_observed)
        degrees_of_freedom = max(int(np.maximum(sizes - 1, 0).sum()) - self.known.columns.shape[1], 0)
        return min(degrees_of_freedom, sum(len(view.columns) for view in self.views))
