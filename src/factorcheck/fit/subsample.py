"""The samples on which a fit to very many begins."""

from collections.abc import Iterator

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.starts import generator


def representative_samples(inputs: FitInput, count: int, fewest: int) -> Array:
    """Flags for `count` of `inputs.samples` at random, and more where a kind has under `fewest`."""
    order = generator(0).permutation(np.flatnonzero(inputs.is_observed))
    is_chosen = np.zeros(len(inputs.samples), bool)
    is_chosen[order[:count]] = True
    for is_of_kind in _kinds(inputs, order):
        is_chosen[order[is_of_kind][:fewest]] = True
    return is_chosen


def _kinds(inputs: FitInput, samples: Array) -> Iterator[Array]:
    """Which of `samples` are in each group, have each view, and are at each level of a covariate."""
    codes = inputs.codes[samples]
    yield from (codes == group for group in np.unique(codes))
    for view in inputs.views.values():
        yield np.isin(samples, view.rows[view.summary.row_count > 0])
    at_reference = np.ones(len(samples), bool)
    for column in () if inputs.covariates is None else inputs.covariates.to_numpy()[samples].T:
        if np.isin(column, (column.min(), column.max())).all():
            at_reference &= column == column.min()
            yield column == column.max()
    yield at_reference
