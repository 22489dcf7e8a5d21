"""Data held out at random, and how well a fit to the rest predicts them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array, Block
from factorcheck.families import Family
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import IDENTITY
from factorcheck.families.negative_binomial import NegativeBinomial
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.holdout import Entries, hide, masked_entries, random_mask
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.fit.ranks.thinning import TRAINING_PART, Thinner, can_be_thinned
from factorcheck.fit.starts import generator
from factorcheck.matrix.base import Matrix
from factorcheck.model.arguments import by_view
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.model.predictor import Predictor
from factorcheck.stats.residual_sums import DIVERGENCE, sum_residuals
from factorcheck.stats.scan import scan
from factorcheck.study.subsample import in_memory

#: A fold hides this fraction of each view, up to this many entries.
HIDDEN_FRACTION, MOST_HIDDEN = 0.1, 2_000_000
#: Small data get further folds, up to `MOST_FOLDS`, until this many entries have been hidden.
ENOUGH_HIDDEN, MOST_FOLDS = 10_000, 5
#: Fewer scored entries than this cannot tell one rank from another.
FEWEST_HIDDEN = 10
#: Where a fit of 0 would cost infinitely much, predictions are at least this fraction of the feature's mean.
LEAST_PREDICTION = 0.01
#: Of split counts, the losses of the worst one piece in `WILD_AMONG`, up to `MOST_WILD`, are winsorised. A
#: burst in one or two cells can derail their fit at some ranks, and would then decide the choice.
WILD_AMONG, MOST_WILD = 250, 5
#: No hidden count costs more, at any rank, than this part of them does under the means. A few bursts of rare
#: features would else hold most of the loss.
WILD_COUNTS = 0.005
#: Under a link, stands for the infinite predictor of a feature that never leaves the edge of its range.
FAR_ETA = 100.0
#: Keeps the masks' random numbers apart from those of the fitters' starts.
_STREAM = 1_000_003


class Losses(NamedTuple):
    """Of one view: the held-out loss, in independent pieces; and the total over what was fitted."""

    hidden: Array
    training: float


@dataclass(frozen=True)
class HiddenEntries:
    """A view that a fitter saw without these entries."""

    view: FitView
    entries: Entries
    #: At each, the mean of its feature in its group.
    means: Array

    @classmethod
    def of(cls, inputs: FitInput, name: str, entries: Entries) -> "HiddenEntries":
        """Without the entries whose sample the fit never saw, or whose feature it never saw vary."""
        view = inputs.views[name]
        entries, (lowest, highest) = view.on_own_scale(entries), view.family.mean_range
        samples = view.rows[entries.rows]
        by_group = np.array([np.where(own.count > 0, own.mean, np.nan) for own in view.summary.groups])
        means = by_group[inputs.codes[samples], entries.columns]
        # A mean at the edge of the loss's range would make any other value infinitely surprising.
        kept = inputs.is_observed[samples] & (means > lowest) & (means < highest)
        kept &= view.summary.total_ss[entries.columns] > 0
        return cls(view, Entries(*(part[kept] for part in entries)), means[kept])

    @property
    def size(self) -> int:
        """The entries that are scored."""
        return len(self.means)

    def losses(self, fit: Predictor) -> Array:
        """At each entry. `fit` covers the view's rows."""
        rows, columns, values = self.entries
        eta = fit.eta_at(rows, columns)
        if fit.family.describes_counts or (fit.family.link.is_identity and not fit.family.is_quadratic):
            eta = np.maximum(eta, fit.family.link(LEAST_PREDICTION * self.means))
        return fit.family.select(columns).divergence(values, eta)

    def joined(self, folds: Sequence[Array], null: Array | None) -> Array:
        """Each fold hides other entries, so all losses are independent.

        `null` holds those of the feature means, unless these are they.
        """
        losses = np.concatenate(folds)
        if not (self.view.family.describes_counts and len(losses)):
            return losses
        most = np.quantile(losses, 1 - WILD_COUNTS) if null is None else null.max()
        return np.asarray(np.minimum(losses, most))


class HeldOutFeatures(NamedTuple):
    """Some features' held-out counts, and the loss that scores them."""

    columns: Array
    counts: Matrix
    family: Family


@dataclass(frozen=True)
class HeldOutCounts:
    """A view that a fitter saw a part of each count of, and the other part."""

    view: FitView
    #: The features without dispersion are apart from the others, since their zeros need no visit.
    sets: list[HeldOutFeatures]

    @classmethod
    def of(cls, view: FitView, counts: Matrix, dispersion: Array) -> "HeldOutCounts":
        """A feature whose counts were all held out cannot be predicted, and is left out."""
        is_seen = view.summary.overall.mean > 0
        poisson, wider = (np.flatnonzero(is_seen & own) for own in (dispersion == 0, dispersion > 0))
        # Under KL, a few bursts in the held-out part would decide.
        family = NegativeBinomial(link=IDENTITY, dispersion=dispersion[wider] / (1 - TRAINING_PART))
        sets = [
            (columns, own) for columns, own in ((poisson, KULLBACK_LEIBLER), (wider, family)) if len(columns)
        ]
        return cls(view, [HeldOutFeatures(at, in_memory(counts.select(None, at)), own) for at, own in sets])

    @property
    def size(self) -> int:
        """The entries that are scored."""
        return sum(int(self.view.summary.overall.count[own.columns].sum()) for own in self.sets)

    def losses(self, fit: Predictor) -> Array:
        """For each sample or, if there are more of them, each feature."""
        part, means = (1 - TRAINING_PART) / TRAINING_PART, self.view.summary.overall.mean
        intercepts = part * (fit.intercepts + LEAST_PREDICTION * means)
        fit = replace(fit, loadings=part * fit.loadings, intercepts=intercepts)
        by_feature, by_row = np.zeros(len(means)), np.zeros(len(fit.scores))
        for columns, counts, family in self.sets:
            by_feature[columns], own = _divergences(counts, replace(fit.select(None, columns), family=family))
            by_row += own
        return max(by_feature, by_row, key=len)

    @staticmethod
    def joined(folds: Sequence[Array], null: Array | None) -> Array:
        """All folds split the same counts, so a sample's or feature's losses are one piece of evidence.

        `null` holds the pieces of the feature means, unless these are they.
        """
        losses = np.asarray(np.sum(folds, axis=0))
        if null is None:
            return losses
        n_wild = min(len(losses) // WILD_AMONG, MOST_WILD)
        return np.asarray(np.minimum(losses, null + max(np.sort(losses - null)[-1 - n_wild], 0)))


def _divergences(matrix: Matrix, fit: Predictor) -> tuple[Array, Array]:
    """The loss by feature and by row."""
    found = scan(matrix, fit, {"loss": partial(sum_residuals, False)}, "Scoring")["loss"]
    return found.total("features")[:, DIVERGENCE], found.rows["samples"][:, DIVERGENCE]


@dataclass(frozen=True)
class Fold:
    """A fitter that has not seen all of the data, and by view what it has to predict."""

    fitter: Fitter
    hidden: dict[str, HiddenEntries | HeldOutCounts]

    def losses(self, model: Model | None, name: str, first: Model) -> Losses:
        """What a fit to this fold loses in one view; or, for None, the feature means. `first` is any fit."""
        held_out = self.hidden[name]
        # Each fit has dispersions of its own, so the first fit's loss serves for all.
        view, family = held_out.view, first.losses[name]
        if model is not None:
            fit = replace(model.predictor(name), family=family)
        else:
            codes, means = self.fitter.inputs.codes, np.array([own.mean for own in view.summary.groups])
            no_factor = np.zeros((len(codes), 1)), np.zeros((len(view.features), 1))
            intercepts = np.nan_to_num(family.link(means), posinf=FAR_ETA, neginf=-FAR_ETA)
            fit = Predictor.of(family, *no_factor, intercepts, codes)
        sums = view.sums(fit)
        return Losses(held_out.losses(sums.predictor), _divergences(sums.matrix, sums.predictor)[0].sum())


def make_folds(
    method: type[Fitter], data: Data, given: Mapping[str, Block], keywords: Mapping[str, Any], seed: int
) -> list[Fold]:
    """Folds that hold out different data. Entries under the `given` masks are never fitted or scored."""
    n_entries = sum(math.prod(data[name].matrix.shape) for name in data.views)
    n_folds = int(np.clip(np.ceil(ENOUGH_HIDDEN / (HIDDEN_FRACTION * n_entries)), 1, MOST_FOLDS))
    whole = method(data, given, **keywords)
    views, thinners, dealt = whole.inputs.views, {}, {}
    random = {name: generator(seed, _STREAM, number) for number, name in enumerate(views)}
    for name, view in views.items():
        if can_be_thinned(view):
            thinners[name] = Thinner.of(whole, view, random[name])
        else:
            dealt[name] = _deal_entries(data[name].matrix, given.get(name), n_folds, random[name])
    # A thinned view keeps the loss of the whole one, and has had its features chosen and entries hidden.
    losses = by_view(keywords.get("loss", "auto"), data.views, "loss", "auto")
    keywords = {**keywords, "loss": losses | {name: views[name].family for name in thinners}}
    folds = []
    for fold in range(n_folds):
        split = {name: own.split(random[name]) for name, own in thinners.items()}
        thinned = {
            name: View(own[0], data[name].samples, views[name].features) for name, own in split.items()
        }
        training = data.with_views({name: thinned.get(name, data[name]) for name in views})
        fitter = method(training, {name: own[fold][1] for name, own in dealt.items()}, **keywords)
        hidden: dict[str, HiddenEntries | HeldOutCounts] = {
            name: HeldOutCounts.of(fitter.inputs.views[name], split[name][1], thinners[name].dispersion)
            if name in split
            else HiddenEntries.of(fitter.inputs, name, dealt[name][fold][0])
            for name in views
        }
        folds.append(Fold(fitter, hidden))
    if min(sum(own.size for fold in folds for own in fold.hidden.values()), n_entries) < FEWEST_HIDDEN:
        raise InputError(
            "The data have too few varying entries to choose a rank by hiding some. Give a rank."
        )
    return folds


def _deal_entries(
    matrix: Matrix, given: Block | None, n_folds: int, random: np.random.Generator
) -> list[tuple[Entries, Block]]:
    """For each fold, its entries and the mask that hides them along with the `given` ones."""
    count = int(n_folds * min(HIDDEN_FRACTION * math.prod(matrix.shape), MOST_HIDDEN))
    drawn = random_mask(matrix.shape, count, random)
    found = masked_entries(matrix if given is None else hide(matrix, given), drawn)
    owners, dealt = random.permutation(len(found.rows)) % n_folds, []
    for fold in range(n_folds):
        own = Entries(*(part[owners == fold] for part in found))
        mask = sparse.csr_array((np.ones(len(own.rows), bool), (own.rows, own.columns)), matrix.shape)
        dealt.append((own, mask if given is None else mask + given))
    return dealt
