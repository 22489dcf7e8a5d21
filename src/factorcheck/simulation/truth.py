"""Draws the factors, loadings and data of a study in which nothing is wrong."""

from dataclasses import dataclass, field

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import resolve_family
from factorcheck.model.predictor import Predictor

#: Each type of view, and the loss that suits it.
LOSSES = {
    "gaussian": "squared",
    "nonnegative": "squared",
    "counts": "kl",
    "binary": "bernoulli",
    "negative_binomial": "negative_binomial",
}
#: Of negative binomial views, where none is asked for.
DEFAULT_DISPERSION = 0.2


@dataclass(frozen=True)
class Noise:
    """How the data scatter about the truth. `simulate` describes the fields."""

    signal: float
    feature_spread: float
    sample_spread: float
    tails: float
    dispersion: float
    depth_spread: float
    covariate_effect: float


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
    #: For counts, each sample's depth and each feature's dispersion; and features x covariates.
    size_factors: Array | None = None
    dispersion: Array | float = 0.0
    coefficients: Array | None = None

    @property
    def is_counts(self) -> bool:
        """Under either link."""
        return self.type in ("counts", "negative_binomial")

    @property
    def link(self) -> str | None:
        """Where the loss leaves a choice."""
        return "log" if self.loss == "negative_binomial" else None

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
    #: Samples x (`batch`, `dose`), if they have effects.
    covariates: Array | None = None

    def expected(self, view: ViewDraft, hidden: Array | float = 0.0) -> Array:
        """The mean of each entry under the present parameters, with `hidden` added on the link's scale."""
        family = resolve_family(view.loss, view.link, "")
        known = {"covariates": self.covariates, "coefficients": view.coefficients}
        eta = Predictor.of(family, self.scores, view.loadings, view.intercepts, self.groups, **known).eta()
        mean = family.mean(eta + hidden)
        return mean if view.size_factors is None else np.asarray(mean * view.size_factors[:, None])

    def draw(self, view: ViewDraft, mean: Array) -> Array:
        """Data about `mean`."""
        rng, tails, dispersion = self.rng, self.noise.tails, view.dispersion
        if view.type == "binary":
            return np.asarray(rng.random(mean.shape) < mean, dtype=float)
        if view.is_counts:
            rate = mean * rng.gamma(1 / dispersion, dispersion, mean.shape) if np.any(dispersion) else mean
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
    if noise.covariate_effect:
        draft.covariates = np.column_stack([batch, rng.uniform(0, 2, n_samples).round(2)])
    for view in drafts.values():
        _add_known_terms(draft, view)
    return draft


def _add_known_terms(draft: Draft, view: ViewDraft) -> None:
    noise, rng = draft.noise, draft.rng
    if view.is_counts and noise.depth_spread:
        view.size_factors = rng.lognormal(0, noise.depth_spread, len(draft.scores))
    if draft.covariates is not None:
        effects = rng.standard_normal((len(view.loadings), draft.covariates.shape[1]))
        size = np.sqrt(np.square(view.loadings).mean())
        if view.type in ("nonnegative", "counts"):
            effects, size = np.abs(effects), view.loadings.mean(axis=1, keepdims=True)
        view.coefficients = noise.covariate_effect * size * effects
    if view.type == "negative_binomial":
        typical = noise.dispersion or DEFAULT_DISPERSION
        view.dispersion = typical * rng.lognormal(0, noise.feature_spread, len(view.loadings))
        mean = draft.expected(view)
        view.noise_sd = np.sqrt(np.mean(mean + view.dispersion * np.square(mean), axis=0))
    else:
        view.dispersion = noise.dispersion


def _draw_view(
    kind: str, shape: tuple[int, int], active: Array, n_groups: int, noise: Noise, rng: np.random.Generator
) -> ViewDraft:
    n_samples, n_features = shape
    size = n_features, len(active)
    is_signed = kind in ("gaussian", "binary", "negative_binomial")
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
    elif kind == "negative_binomial":
        loadings *= 0.4
        intercepts += rng.normal(1, 1, n_features)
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
