"""The faults that can be planted, each at its own stage of a study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.simulation.truth import Draft, ViewDraft


class Places(NamedTuple):
    """The numbers of the samples, features and factors that a fault touched."""

    samples: Sequence[int] | Array = ()
    features: Sequence[int] | Array = ()
    factors: Sequence[int] = ()


Plant = Callable[[Draft, ViewDraft], Places | None]
FAULTS: dict[str, "Fault"] = {}


@dataclass(frozen=True)
class Fault:
    """When and how a fault is planted. As a decorator, it registers itself under its function's name."""

    #: In the parameters before data are drawn from them; in the data before the fit; or after the fit.
    stage: Literal["truth", "data", "fitted"]
    description: str
    #: The finding that it calls for; by default, the one of the same name.
    kind: str = ""
    in_all_views: bool = False
    #: It adds to a view's values or redraws them, which 0/1 data cannot show.
    needs_amounts: bool = False
    plant: Any = None

    def __call__(self, plant: Plant) -> Plant:
        FAULTS[plant.__name__] = replace(self, kind=self.kind or plant.__name__, plant=plant)
        return plant


@Fault("fitted", "A view multiplied by 3", needs_amounts=True)
def scale_mismatch(_: Draft, view: ViewDraft) -> None:
    view.values *= 3


@Fault("fitted", "A view exponentiated", kind="scale_mismatch", needs_amounts=True)
def exponentiated(_: Draft, view: ViewDraft) -> None:
    view.values = np.exp(np.minimum(view.values, 300))


@Fault("fitted", "A view shuffled after the fit")
def row_order(draft: Draft, view: ViewDraft) -> None:
    for group in np.unique(draft.groups):
        rows = np.flatnonzero(draft.groups == group)
        view.values[rows] = view.values[draft.rng.permutation(rows)]


@Fault("fitted", "Feature means that the model lacks", needs_amounts=True)
def missing_intercept(draft: Draft, view: ViewDraft) -> None:
    view.values += draft.rng.uniform(1, 3, len(view.noise_sd)) * np.nanstd(view.values, axis=0)


@Fault("data", "Two unlike samples swapped before the fit")
def sample_swap(draft: Draft, view: ViewDraft) -> Places:
    # Two samples that are alike can be exchanged unnoticed, and without harm.
    shared = np.all([own.loadings.any(axis=0) for own in draft.views.values()], axis=0)
    first = draft.free_samples.pop()
    gaps = np.square(draft.scores[draft.free_samples] - draft.scores[first])[:, shared].sum(axis=1)
    second = draft.free_samples.pop(np.argsort(gaps)[len(gaps) * 9 // 10])
    view.values[[first, second]] = view.values[[second, first]]
    return Places(samples=[first, second])


@Fault("data", "A fit to pure noise", in_all_views=True)
def noise_fit(draft: Draft, _: ViewDraft) -> None:
    for view in draft.views.values():
        for group in np.unique(draft.groups):
            rows = draft.groups == group
            view.values[rows] = draft.rng.permuted(view.values[rows], axis=0)


@Fault("data", "Unrelated views fitted jointly", in_all_views=True)
def weak_sharing(draft: Draft, _: ViewDraft) -> None:
    for view in draft.views.values():
        row_order(draft, view)


@Fault("fitted", "A view's loadings nearly zero")
def view_error(draft: Draft, view: ViewDraft) -> None:
    view.intercepts = view.intercepts + 0.99 * view.loadings @ draft.scores.mean(axis=0)
    view.loadings = view.loadings / 100


@Fault("data", "Counts fitted with squared error", needs_amounts=True)
def mean_variance(draft: Draft, view: ViewDraft) -> None:
    if not view.is_counts:
        view.values = np.asarray(draft.rng.poisson(np.maximum(draft.expected(view), 0)), dtype=float)
    view.loss = "squared"


@Fault("truth", "A factor that is one sample", in_all_views=True)
def outlier_factor(draft: Draft, _: ViewDraft) -> Places:
    row = draft.free_samples.pop()
    scores = np.sqrt(len(draft.scores)) * (np.arange(len(draft.scores)) == row)
    return Places([row], factors=[_add_factor(draft, scores, lambda view: _like_first_factor(draft, view))])


@Fault("fitted", "A factor split in two", in_all_views=True)
def redundant_factors(draft: Draft, _: ViewDraft) -> Places:
    scores = draft.scores[:, 0].copy()
    apart = 1 + 0.1 * draft.rng.uniform(-1, 1, len(scores))
    draft.scores[:, 0] = scores * apart / 2
    return Places(factors=[0, _add_factor(draft, scores * (2 - apart) / 2, lambda view: view.loadings[:, 0])])


@Fault("data", "One sample's noise tripled", needs_amounts=True)
def sample_concentration(draft: Draft, view: ViewDraft) -> Places:
    row = draft.free_samples.pop()
    mean = draft.expected(view)[row]
    multiple = 3 if view.is_counts else 3 / view.sample_scale[row]
    view.values[row] = view.in_range(mean + multiple * (view.values[row] - mean))
    return Places(samples=[row])


@Fault("data", "20 adjacent features up 1.5 SD in a fifth of samples", needs_amounts=True)
def ordered_region(draft: Draft, view: ViewDraft) -> Places:
    n_samples, n_features = view.values.shape
    width = min(20, n_features // 3)
    columns = draft.rng.integers(n_features - width + 1) + np.arange(width)
    rows = np.sort(draft.rng.choice(n_samples, n_samples // 5, replace=False))
    block = np.ix_(rows, columns)
    view.values[block] = view.in_range(view.values[block] + 1.5 * view.noise_sd[columns])
    return Places(samples=rows, features=columns)


@Fault("data", "One real factor left out", needs_amounts=True)
def residual_structure(draft: Draft, view: ViewDraft) -> None:
    """The truth's intercepts take the factor's mean, so that only its variation is left out."""
    scores = 1.6 * draft.batch + 0.6 * np.abs(draft.new_scores(1)[:, 0])
    loadings = _like_first_factor(draft, view)
    view.values = draft.draw(view, draft.expected(view, np.outer(scores, loadings)))
    view.intercepts += scores.mean() * loadings


@Fault("truth", "A factor that raises every feature", in_all_views=True)
def depth_factor(draft: Draft, _: ViewDraft) -> Places:
    def loadings(view: ViewDraft) -> Array:
        level = np.abs(view.loadings).sum(axis=1)
        return np.asarray(1.5 * (level if view.type == "counts" else np.full(len(level), level.mean())))

    return Places(factors=[_add_factor(draft, draft.new_scores(1)[:, 0], loadings)])


@Fault("fitted", "Five features off by one noise SD", needs_amounts=True)
def feature_bias(draft: Draft, view: ViewDraft) -> Places:
    columns = _some_features(draft, view)
    shift = view.noise_sd[columns]
    view.values[:, columns] += np.ceil(shift) if view.is_counts else shift
    return Places(features=columns)


@Fault("fitted", "Five features swamped by noise", needs_amounts=True)
def feature_misfit(draft: Draft, view: ViewDraft) -> Places:
    columns = _some_features(draft, view)
    # Noise differs among sound features too, so these go well beyond that range.
    typical = view.noise_sd[columns] if view.is_counts else np.median(view.noise_sd)
    spread = 5 * np.exp(2.5 * draft.noise.feature_spread) * typical
    errors = spread * draft.rng.standard_normal((len(view.values), len(columns)))
    view.values[:, columns] = view.in_range(view.values[:, columns] + errors)
    return Places(features=columns)


@Fault("fitted", "A factor without loadings", in_all_views=True)
def inactive_factor(draft: Draft, _: ViewDraft) -> Places:
    added = _add_factor(draft, draft.new_scores(1)[:, 0], lambda view: np.zeros(len(view.loadings)))
    return Places(factors=[added])


def _some_features(draft: Draft, view: ViewDraft) -> Array:
    n_features = len(view.loadings)
    return np.sort(draft.rng.choice(n_features, min(5, n_features // 3), replace=False))


def _like_first_factor(draft: Draft, view: ViewDraft) -> Array:
    """Loadings of a further factor, of the sizes that the first has."""
    if view.type != "counts":
        return np.asarray(draft.rng.permutation(view.loadings[:, 0]))
    level = view.loadings.sum(axis=1)
    return np.asarray(draft.rng.permutation(view.loadings[:, 0] / level) * level)


def _add_factor(draft: Draft, scores: Array, loadings: Callable[[ViewDraft], Array]) -> int:
    for view in draft.views.values():
        view.loadings = np.column_stack([view.loadings, loadings(view)])
    draft.scores = np.column_stack([draft.scores, scores])
    return int(draft.scores.shape[1] - 1)
