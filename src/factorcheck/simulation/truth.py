"""Draws the factors, loadings and data of a study in which nothing is wrong."""

from dataclasses import dataclass, field

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import resolve_family
from factorcheck.model.predictor import Predictor

#: Each type of view, and the loss that suits it.
LOSSES = {"gaussian": "squared", "nonnegative": "squared", "counts": "kl", "binary": "bernoulli"}


@dataclass(frozen=True)
class Noise:
    """How the data scatter about the truth. `simulate` describes the fields."""

    signal: float
    feature_spread: float
    sample_spread: float
    tails: float
    dispersion: float


@dataclass
class ViewDraft:
    """One view's parameters and data, while faults are planted in them."""

    type: str
    loss: str
    loadings: Array
    #: Groups x features.
    intercepts: Array
    #: Each feature's typical noise SD, and each sample's multiple of it.
    noise_sd: Array
    sample_scale: Array
    values: Array = field(init=False)

    def in_range(self, values: Array) -> Array:
        """The nearest values that the view can hold."""
        if self.type == "gaussian":
            return values
        if self.type == "nonnegative":
            return np.asarray(np.maximum(values, 0.0))
        return np.asarray(np.clip(np.round(values), 0.0, 1.0 if self.type == "binary" else None))


@dataclass
class Draft:
    """A study as plain arrays. Its parameters are the truth at first, and the fit's after a fit."""

    scores: Array
    groups: Array
    batch: Array
    views: dict[str, ViewDraft]
    noise: Noise
    rng: np.random.Generator
    #: The samples that no fault has used yet, and that every view has.
    free_samples: list[int]

    def expected(self, view: ViewDraft) -> Array:
        """The mean of each entry under the present parameters."""
        family = resolve_family(view.loss, None, "")
        return Predictor.of(family, self.scores, view.loadings, view.intercepts, self.groups).mean()

    def draw(self, view: ViewDraft, mean: Array) -> Array:
        """Data about `mean`."""
        rng, tails, dispersion = self.rng, self.noise.tails, self.noise.dispersion
        if view.type == "binary":
            return np.asarray(rng.random(mean.shape) < mean, dtype=float)
        if view.type == "counts":
            rate = mean * rng.gamma(1 / dispersion, dispersion, mean.shape) if dispersion else mean
            return np.asarray(rng.poisson(rate), dtype=float)
        if np.isinf(tails):
            errors = rng.standard_normal(mean.shape)
        else:
            errors = rng.standard_t(tails, mean.shape) * np.sqrt(1 - 2 / tails)
        return view.in_range(mean + errors * view.noise_sd * view.sample_scale[:, None])

    def new_scores(self, rank: int) -> Array:
        """Samples x `rank` with unit variance; 0 or more if some view needs that."""
        is_nonnegative = any(view.type in ("nonnegative", "counts") for view in self.views.values())
        shape = len(self.groups), rank
        return self.rng.gamma(1.0, 1.0, shape) if is_nonnegative else self.rng.standard_normal(shape)


def draw_truth(
    n_samples: int,
    views: dict[str, tuple[str, int]],
    rank: int,
    n_groups: int,
    noise: Noise,
    rng: np.random.Generator,
) -> Draft:
    """`views` holds each view's type and size. A third of the factors belong to one view each."""
    drafts = {}
    for number, (name, (kind, n_features)) in enumerate(views.items()):
        active = np.ones(rank, dtype=bool)
        active[rank - rank // 3 :] = np.arange(rank // 3) % len(views) == number
        drafts[name] = _draw_view(kind, (n_samples, n_features), active, n_groups, noise, rng)
    groups, batch = np.arange(n_samples) * n_groups // n_samples, rng.permutation(n_samples) % 2
    draft = Draft(np.empty(0), groups, batch, drafts, noise, rng, rng.permutation(n_samples).tolist())
    draft.scores = draft.new_scores(rank)
    return draft


def _draw_view(
    kind: str, shape: tuple[int, int], active: Array, n_groups: int, noise: Noise, rng: np.random.Generator
) -> ViewDraft:
    n_samples, n_features = shape
    size = n_features, len(active)
    is_signed = kind in ("gaussian", "binary")
    loadings = rng.standard_normal(size) * (rng.random(size) < 0.7) if is_signed else rng.gamma(0.6, 1, size)
    loadings *= active * np.linspace(1.0, 0.7, len(active))
    noise_sd = rng.lognormal(0, noise.feature_spread, n_features)
    energy = max(np.square(loadings).sum(), 1e-12)
    loadings *= np.sqrt(noise.signal / (1 - noise.signal) * np.square(noise_sd).sum() / energy)
    intercepts = np.zeros((n_groups, n_features))
    if kind == "gaussian":
        intercepts += rng.normal(5, 2, n_features) + (n_groups > 1) * rng.standard_normal(intercepts.shape)
    elif kind == "binary":
        loadings *= 1.5
        intercepts += rng.normal(-0.5, 0.7, n_features) - loadings.sum(axis=1) / 2
    elif kind == "nonnegative":
        # Noise that is small beside a feature's level, so that little of it is cut off at zero.
        loadings += 0.5 * active * noise_sd[:, None]
        noise_sd /= 2
    else:
        loadings *= rng.lognormal(1, 1, (n_features, 1))
        loadings += 0.02 * active * loadings.mean(axis=1, keepdims=True)
        noise_sd = np.sqrt(loadings.sum(axis=1) + noise.dispersion * np.square(loadings.sum(axis=1)))
    sample_scale = rng.lognormal(0, noise.sample_spread, n_samples)
    return ViewDraft(kind, LOSSES[kind], loadings, intercepts, noise_sd, sample_scale)
