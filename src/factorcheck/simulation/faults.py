"""The faults that can be planted, each at its own stage of a study."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.simulation.truth import Draft, ViewDraft


class Places(NamedTuple):
    """The numbers of the samples, features and factors that a fault touched."""

    samples: Sequence[int] | Array = ()
    features: Sequence[int] | Array = ()
    factors: Sequence[int] = ()


class Fault(NamedTuple):
    """The finding that a fault calls for, when it is planted, and how."""

    kind: str
    #: In the parameters before data are drawn from them; in the data before the fit; or after the fit.
    stage: Literal["truth", "data", "fitted"]
    plant: Callable[[Draft, ViewDraft], Places]
    description: str
    in_all_views: bool = False


def _noisy_sample(draft: Draft, view: ViewDraft) -> Places:
    row = draft.free_samples.pop()
    mean = draft.expected(view)[row]
    multiple = 3 if view.type == "counts" else 3 / view.sample_scale[row]
    view.values[row] = draft.in_range(view, mean + multiple * (view.values[row] - mean))
    return Places(samples=[row])


def _swap(draft: Draft, view: ViewDraft) -> Places:
    # Two samples that are alike can be exchanged unnoticed, and without harm.
    shared = np.all([own.loadings.any(axis=0) for own in draft.views.values()], axis=0)
    first = draft.free_samples.pop()
    gaps = np.square(draft.scores[draft.free_samples] - draft.scores[first])[:, shared].sum(axis=1)
    second = draft.free_samples.pop(np.argsort(gaps)[len(gaps) * 9 // 10])
    view.values[[first, second]] = view.values[[second, first]]
    return Places(samples=[first, second])


def _region(draft: Draft, view: ViewDraft) -> Places:
    n_samples, n_features = view.values.shape
    width = min(20, n_features // 3)
    columns = draft.rng.integers(n_features - width + 1) + np.arange(width)
    rows = np.sort(draft.rng.choice(n_samples, n_samples // 5, replace=False))
    block = np.ix_(rows, columns)
    view.values[block] = draft.in_range(view, view.values[block] + 1.5 * view.noise_sd[columns])
    return Places(samples=rows, features=columns)


def _some_features(draft: Draft, view: ViewDraft) -> Array:
    n_features = len(view.loadings)
    return np.sort(draft.rng.choice(n_features, min(5, n_features // 3), replace=False))


def _shifted_features(draft: Draft, view: ViewDraft) -> Places:
    columns = _some_features(draft, view)
    shift = view.noise_sd[columns]
    view.values[:, columns] += np.ceil(shift) if view.type == "counts" else shift
    return Places(features=columns)


def _noisy_features(draft: Draft, view: ViewDraft) -> Places:
    columns = _some_features(draft, view)
    # Noise differs among sound features too, so these go well beyond that range.
    typical = view.noise_sd[columns] if view.type == "counts" else np.median(view.noise_sd)
    errors = (
        5
        * np.exp(2.5 * draft.noise.feature_spread)
        * typical
        * draft.rng.standard_normal((len(view.values), len(columns)))
    )
    view.values[:, columns] = draft.in_range(view, view.values[:, columns] + errors)
    return Places(features=columns)


def _like_first_factor(draft: Draft, view: ViewDraft) -> Array:
    """Loadings of a further factor, of the sizes that the first has."""
    if view.type != "counts":
        return np.asarray(draft.rng.permutation(view.loadings[:, 0]))
    level = view.loadings.sum(axis=1)
    return np.asarray(draft.rng.permutation(view.loadings[:, 0] / level) * level)


def _hidden_factor(draft: Draft, view: ViewDraft) -> Places:
    """The truth's intercepts take the factor's mean, so that only its variation is left out."""
    scores = 1.6 * draft.batch + 0.6 * np.abs(draft.new_scores(1)[:, 0])
    loadings = _like_first_factor(draft, view)
    view.values = draft.draw(view, draft.expected(view) + np.outer(scores, loadings))
    view.intercepts += scores.mean() * loadings
    return Places()


def _add_factor(draft: Draft, scores: Array, loadings: Callable[[ViewDraft], Array]) -> int:
    for view in draft.views.values():
        view.loadings = np.column_stack([view.loadings, loadings(view)])
    draft.scores = np.column_stack([draft.scores, scores])
    return int(draft.scores.shape[1] - 1)


def _one_sample_factor(draft: Draft, _: ViewDraft) -> Places:
    row = draft.free_samples.pop()
    scores = np.sqrt(len(draft.scores)) * (np.arange(len(draft.scores)) == row)
    return Places([row], factors=[_add_factor(draft, scores, lambda view: _like_first_factor(draft, view))])


def _split_factor(draft: Draft, _: ViewDraft) -> Places:
    scores = draft.scores[:, 0].copy()
    apart = 1 + 0.1 * draft.rng.uniform(-1, 1, len(scores))
    draft.scores[:, 0] = scores * apart / 2
    return Places(factors=[0, _add_factor(draft, scores * (2 - apart) / 2, lambda view: view.loadings[:, 0])])


def _empty_factor(draft: Draft, _: ViewDraft) -> Places:
    added = _add_factor(draft, draft.new_scores(1)[:, 0], lambda view: np.zeros(len(view.loadings)))
    return Places(factors=[added])


def _depth_factor(draft: Draft, _: ViewDraft) -> Places:
    def loadings(view: ViewDraft) -> Array:
        level = np.abs(view.loadings).sum(axis=1)
        return np.asarray(1.5 * (level if view.type == "counts" else np.full(len(level), level.mean())))

    return Places(factors=[_add_factor(draft, draft.new_scores(1)[:, 0], loadings)])


def _pure_noise(draft: Draft, _: ViewDraft) -> Places:
    for view in draft.views.values():
        for group in np.unique(draft.groups):
            rows = draft.groups == group
            view.values[rows] = draft.rng.permuted(view.values[rows], axis=0)
    return Places()


def _shuffle(draft: Draft, view: ViewDraft) -> Places:
    for group in np.unique(draft.groups):
        rows = np.flatnonzero(draft.groups == group)
        view.values[rows] = view.values[draft.rng.permutation(rows)]
    return Places()


def _unrelated_views(draft: Draft, _: ViewDraft) -> Places:
    for view in draft.views.values():
        _shuffle(draft, view)
    return Places()


def _triple(_: Draft, view: ViewDraft) -> Places:
    view.values *= 3
    return Places()


def _exponentiate(_: Draft, view: ViewDraft) -> Places:
    view.values = np.exp(np.minimum(view.values, 300))
    return Places()


def _shift_means(draft: Draft, view: ViewDraft) -> Places:
    view.values += draft.rng.uniform(1, 3, len(view.noise_sd)) * np.nanstd(view.values, axis=0)
    return Places()


def _shrink_loadings(draft: Draft, view: ViewDraft) -> Places:
    view.intercepts = view.intercepts + 0.99 * view.loadings @ draft.scores.mean(axis=0)
    view.loadings = view.loadings / 100
    return Places()


def _squared_counts(draft: Draft, view: ViewDraft) -> Places:
    if view.type != "counts":
        view.values = np.asarray(draft.rng.poisson(np.maximum(draft.expected(view), 0)), dtype=float)
    view.loss = "squared"
    return Places()


FAULTS = {
    "scale_mismatch": Fault("scale_mismatch", "fitted", _triple, "A view multiplied by 3"),
    "exponentiated": Fault("scale_mismatch", "fitted", _exponentiate, "A view exponentiated"),
    "row_order": Fault("row_order", "fitted", _shuffle, "A view shuffled after the fit"),
    "missing_intercept": Fault(
        "missing_intercept", "fitted", _shift_means, "Feature means that the model lacks"
    ),
    "sample_swap": Fault("sample_swap", "data", _swap, "Two unlike samples swapped before the fit"),
    "noise_fit": Fault("noise_fit", "data", _pure_noise, "A fit to pure noise", True),
    "weak_sharing": Fault("weak_sharing", "data", _unrelated_views, "Unrelated views fitted jointly", True),
    "view_error": Fault("view_error", "fitted", _shrink_loadings, "A view's loadings nearly zero"),
    "mean_variance": Fault("mean_variance", "data", _squared_counts, "Counts fitted with squared error"),
    "outlier_factor": Fault(
        "outlier_factor", "truth", _one_sample_factor, "A factor that is one sample", True
    ),
    "redundant_factors": Fault("redundant_factors", "fitted", _split_factor, "A factor split in two", True),
    "sample_concentration": Fault(
        "sample_concentration", "data", _noisy_sample, "One sample's noise tripled"
    ),
    "ordered_region": Fault(
        "ordered_region", "data", _region, "20 adjacent features up 1.5 SD in a fifth of samples"
    ),
    "residual_structure": Fault("residual_structure", "data", _hidden_factor, "One real factor left out"),
    "depth_factor": Fault("depth_factor", "truth", _depth_factor, "A factor that raises every feature", True),
    "feature_bias": Fault("feature_bias", "fitted", _shifted_features, "Five features off by one noise SD"),
    "feature_misfit": Fault("feature_misfit", "fitted", _noisy_features, "Five features swamped by noise"),
    "inactive_factor": Fault("inactive_factor", "fitted", _empty_factor, "A factor without loadings", True),
}
