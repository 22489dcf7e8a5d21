"""Entries hidden at random, and how well a fit to the others predicts them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.holdout import Entries, hide, masked_entries, random_mask
from factorcheck.fit.starts import generator
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.stats.residual_sums import DIVERGENCE

#: A fold hides this fraction of each view, up to this many entries.
HIDDEN_FRACTION, MOST_HIDDEN = 0.1, 2_000_000
#: Small data get further folds, up to `MOST_FOLDS`, until this many entries have been hidden.
ENOUGH_HIDDEN, MOST_FOLDS = 10_000, 5
#: Fewer scored entries than this cannot tell one rank from another.
FEWEST_HIDDEN = 10
#: Where a fit of 0 would cost infinitely much, predictions are at least this fraction of the feature's mean.
LEAST_PREDICTION = 0.01
#: Keeps the masks' random numbers apart from those of the fitters' starts.
_STREAM = 1_000_003


class Losses(NamedTuple):
    """Of one view: the loss at each hidden entry, and the total over the others."""

    hidden: Array
    training: float


@dataclass(frozen=True)
class Fold:
    """A fitter that has not seen some entries, and those of them that can be predicted."""

    fitter: Fitter
    hidden: dict[str, Entries]

    def losses(self, model: Model, name: str, family: Family) -> Losses:
        """What a fit to this fold loses in one view, under a `family` that is the same for every rank."""
        rows, columns, values = self.hidden[name]
        sums = self.fitter.inputs.views[name].sums(replace(model.predictor(name), family=family))
        eta = sums.predictor.eta_at(rows, columns)
        if family.link.is_identity and not family.is_quadratic:
            eta = np.maximum(eta, LEAST_PREDICTION * self._means(name))
        training = sums.residuals().total("features")[:, DIVERGENCE].sum()
        return Losses(family.select(columns).divergence(values, eta), training)

    def null_losses(self, model: Model, name: str) -> Losses:
        """The same for the feature means, under the family of `model`, which is any fit to this fold."""
        energies = self.fitter.inputs.views[name].sums(model.predictor(name)).energies
        family = model.losses[name].select(self.hidden[name].columns)
        hidden = family.divergence(self.hidden[name].values, family.link(self._means(name)))
        return Losses(hidden, sum(own.null_deviance for own in energies))

    def _means(self, name: str) -> Array:
        view, (rows, columns, _) = self.fitter.inputs.views[name], self.hidden[name]
        means = np.array([group.mean for group in view.summary.groups])
        return np.asarray(means[self.fitter.inputs.codes[view.rows[rows]], columns])


def make_folds(
    method: type[Fitter], data: Data, given: Mapping[str, Block], keywords: Mapping[str, Any], seed: int
) -> list[Fold]:
    """Folds that hide different entries. Those of the `given` masks are hidden from all, and never scored."""
    sizes = {name: data[name].matrix.shape[0] * data[name].matrix.shape[1] for name in data.views}
    n_folds = int(np.clip(np.ceil(ENOUGH_HIDDEN / (HIDDEN_FRACTION * sum(sizes.values()))), 1, MOST_FOLDS))
    masks: list[dict[str, Block]] = [{} for _ in range(n_folds)]
    entries: list[dict[str, Entries]] = [{} for _ in range(n_folds)]
    for number, name in enumerate(data.views):
        random, matrix = generator(seed, _STREAM, number), data[name].matrix
        count = int(n_folds * min(HIDDEN_FRACTION * sizes[name], MOST_HIDDEN))
        drawn = random_mask(matrix.shape, count, random)
        found = masked_entries(hide(matrix, given[name]) if name in given else matrix, drawn)
        owners = random.permutation(len(found.rows)) % n_folds
        for fold in range(n_folds):
            own = entries[fold][name] = Entries(*(part[owners == fold] for part in found))
            mask = sparse.csr_array((np.ones(len(own.rows), bool), (own.rows, own.columns)), matrix.shape)
            masks[fold][name] = mask + given[name] if name in given else mask
    folds = []
    for own_masks, own_entries in zip(masks, entries, strict=True):
        fitter = method(data, own_masks, **keywords)
        hidden = {name: _predictable(fitter, name, own) for name, own in own_entries.items()}
        folds.append(Fold(fitter, hidden))
    if sum(len(own.rows) for fold in folds for own in fold.hidden.values()) < FEWEST_HIDDEN:
        raise InputError(
            "The data have too few varying entries to choose a rank by hiding some. Give a rank."
        )
    return folds


def _predictable(fitter: Fitter, name: str, entries: Entries) -> Entries:
    """Without the entries whose sample the fit never saw, or whose feature it never saw vary."""
    view = fitter.inputs.views[name]
    entries = view.on_own_scale(entries)
    samples, counts = view.rows[entries.rows], np.array([group.count for group in view.summary.groups])
    kept = fitter.inputs.is_observed[samples] & (view.summary.total_ss[entries.columns] > 0)
    kept &= counts[fitter.inputs.codes[samples], entries.columns] > 0
    # A group's mean at the edge of the loss's range would make any other value infinitely surprising.
    means = np.array([group.mean for group in view.summary.groups])[
        fitter.inputs.codes[samples], entries.columns
    ]
    kept &= (means > view.family.mean_range[0]) & (means < view.family.mean_range[1])
    return Entries(*(part[kept] for part in entries))
