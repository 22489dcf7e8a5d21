"""All views, laid out for the solver."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors.known import KnownDesign
from factorcheck.fit.factors.linked_view import LinkedView
from factorcheck.fit.factors.views import GaussianView
from factorcheck.fit.inputs import FitInput, FitView

#: With gaps, a Gaussian view takes about `rank²` numbers for each feature while it is updated. So a wider
#: one is dealt into slabs, each of which has features enough to learn the same priors by itself.
WIDEST_SLAB = 2**14


@dataclass(frozen=True, eq=False)
class FactorInput:
    """The data, prepared once for any number of fits."""

    inputs: FitInput
    known: KnownDesign
    #: The views in which something varies. A very wide one comes as several slabs under one name.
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
        known = KnownDesign.of(inputs, is_present if columns else inputs.is_observed)
        views = [
            kinds[name].of(inputs.views[name], known, slab)
            for name, own in columns.items()
            for slab in _slabs(inputs.views[name], own)
        ]
        return cls(inputs, known, views)

    @cached_property
    def n_entries(self) -> float:
        """The observed entries of the features that vary."""
        return float(sum(view.counts.sum() for view in self.views))

    @cached_property
    def is_complete(self) -> bool:
        """Whether every sample with any data has all of them."""
        width = sum(len(view.columns) for view in self.views)
        return bool(self.n_entries == self.inputs.is_observed.sum() * width)

    def width(self, name: str) -> int:
        """The fitted features of a view."""
        return sum(len(view.columns) for view in self.views if view.name == name)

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


def _slabs(view: FitView, columns: Array) -> list[Array]:
    counts = view.summary.overall.count[columns]
    has_gaps = counts.min() < np.count_nonzero(view.summary.row_count)
    count = -(-len(columns) // WIDEST_SLAB) if view.family.is_quadratic and has_gaps else 1
    return [columns[first::count].copy() for first in range(count)]
