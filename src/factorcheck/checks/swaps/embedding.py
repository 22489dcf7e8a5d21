"""Each sample of a view as a few coordinates, learned from the data alone and whatever their units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array, Block
from factorcheck.linalg.svd import randomised_svd
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles, tile_spans
from factorcheck.study.aligned import AlignedView
from factorcheck.study.subsample import Sampler, Subsample, subsample

MOST_COMPONENTS = 30
#: The directions are learned from at most this many features and rows; then all rows are placed.
MOST_FEATURES, MOST_ROWS = 3000, 2000
#: The scaling is learned from this many entries. Up to the second number, fitted values are placed too.
SCALE_CELLS, FITTED_CELLS = 2**19, 2**24
#: Non-negative data whose typical feature is more skewed than this are put on a log scale.
SKEWED = 1.0
#: No entry counts for more than this many standard deviations.
CLIP = 4.0
#: No feature is trusted to have less noise than this fraction of its variance.
LEAST_NOISE = 0.1
#: This many features show the typical skewness. Up to the second number, every component is kept.
PROBED_FEATURES, FEW_FEATURES = 200, 10
#: Rounding error: a spread beside its mean, and in float32 a component's energy beside the first one's.
NO_SPREAD, NO_ENERGY = 1e-12, 1e-6
#: Ratios are capped here, within the range of float32.
LARGEST = 1e30
#: A sample is placed if it has this part of the typical number of entries.
LEAST_OBSERVED = 0.25
#: And this many counts: fewer could have come from nearly any sample.
LEAST_DEPTH = 10
#: Its gaps are filled in this many rounds, from a start that assumes it shows this much of each direction.
FILLING_ROUNDS, LEAST_SEEN = 3, 0.05
#: Spare columns make a sketch converge; spare components keep what lies just under the noise.
SPARE_COLUMNS, SPARE_COMPONENTS = 10, 2
#: The rows needed to learn one component, and the signal above which it is trusted to fill gaps.
ROWS_PER_COMPONENT, STRONG = 4, 0.5
#: A weak direction is larger in the rows it was learned from, which would make those look like outliers.
#: If other rows are placed too, a component has to be this many times above the noise.
MARGIN_FOR_OTHERS = 2.0


@dataclass(frozen=True)
class Scaling:
    """Brings each feature to a mean of 0 and a variance of 1."""

    #: Where the log scale sets in; None for a linear scale.
    knee: Array | None
    centre: Array
    gain: Array

    @classmethod
    def of(cls, values: Array, nonnegative: bool) -> "Scaling":
        """Learn it from dense rows."""
        linear = cls._standardising(values, None)
        probe = np.unique(np.linspace(0, values.shape[1] - 1, PROBED_FEATURES).astype(int))
        standard = (values[:, probe] - linear.centre[probe]) * linear.gain[probe]
        if not nonnegative or np.median(_column_means(standard * standard * standard)) < SKEWED:
            return linear
        typical = np.square(ratio(np.nansum(np.sqrt(values), axis=0), (values > 0).sum(axis=0)))
        knee = np.where(typical > 0, typical / 2, np.inf)
        return cls._standardising(np.log1p(values / knee), knee)

    @classmethod
    def _standardising(cls, values: Array, knee: Array | None) -> "Scaling":
        centre = _column_means(values)
        spread = np.sqrt(_column_means(np.square(values - centre)))
        return cls(knee, centre, np.nan_to_num(ratio(spread > NO_SPREAD * np.abs(centre), spread)))

    def __call__(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """Scaled values in float32. `columns` says which feature each belongs to, if not its column's."""
        if self.knee is None:
            scaled = (values - self.centre[columns]) * self.gain[columns]
        else:
            scaled = np.log1p(np.minimum(values / self.knee[columns], LARGEST).astype(np.float32))
            scaled -= self.centre[columns].astype(np.float32)
            scaled *= self.gain[columns].astype(np.float32)
        return np.asarray(np.clip(scaled, -CLIP, CLIP, out=scaled), np.float32)


def _column_means(values: Array) -> Array:
    means: Array = values.mean(axis=0)
    if (gaps := np.isnan(means)).any():
        some = values[:, gaps]
        means[gaps] = np.nansum(some, axis=0) / np.maximum((~np.isnan(some)).sum(axis=0), 1)
    return means


@dataclass(frozen=True)
class Directions:
    """Principal directions of weighted features."""

    weights: Array
    #: Features x components, orthonormal.
    basis: Array
    #: The fraction of each component's variance that is not noise.
    signal: Array

    def place(self, scaled: Array) -> Array:
        """The coordinates of scaled rows, which may have gaps."""
        missing = np.isnan(scaled)
        if not missing.any():
            return np.asarray(scaled @ (self.basis * self.weights[:, None]))
        known = np.where(missing, 0, scaled * self.weights) @ self.basis
        coordinates = known / np.maximum(1 - missing @ np.square(self.basis), LEAST_SEEN)
        for _ in range(FILLING_ROUNDS):
            coordinates = known + (self.restore(coordinates) * missing) @ self.basis
        return np.asarray(coordinates)

    def restore(self, coordinates: Array) -> Array:
        """The weighted rows that coordinates stand for, without their noise."""
        return np.asarray((coordinates * self.signal) @ self.basis.T)


@dataclass(frozen=True)
class Embedding:
    """The samples of a view that have enough entries to be placed."""

    #: Positions in `Study.samples`, ascending.
    places: Array
    coordinates: Array
    #: What the model holds for each of them: scores, and perhaps the fit along the same directions.
    model_terms: list[Array]
    #: What subsample the directions came from; empty if none.
    subsample: str
    is_skewed: bool


def embed(sampler: Sampler, view: AlignedView, rng: np.random.Generator) -> Embedding | None:
    """Place a view's samples, in at most two passes. None if nothing varies."""
    summary = view.summary
    varying = np.flatnonzero(summary.overall.total_ss > 0)
    if not len(varying):
        return None
    stored = (summary.overall.count - summary.overall.unstored)[varying]
    dispersion = summary.overall.total_ss[varying]
    columns = np.sort(varying[np.lexsort((-dispersion, -stored))[:MOST_FEATURES]])
    counts = summary.row_count
    is_deep = summary.row_total >= (
        LEAST_DEPTH if view.family.describes_counts and summary.is_counts else -np.inf
    )
    usable = np.flatnonzero(is_deep & (counts > LEAST_OBSERVED * np.median(counts[counts > 0])))
    if not len(usable):
        return None
    whole = sampler.take(view, usable, columns)
    learning = sampler.take(view, sampler.rows(view, MOST_ROWS, usable), columns)
    values, for_others = learning.data, len(learning.rows) < len(usable)
    priority = sampler.priority[learning.places]
    for_scale = subsample(priority, np.arange(len(values)), len(columns), SCALE_CELLS)
    scaling = Scaling.of(values[for_scale], summary.lowest >= 0)
    scaled = np.concatenate([scaling(values[start:stop]) for start, stop in tile_spans(values.shape)])
    directions = learn_directions(scaled, for_others, rng)
    if directions is None:
        return None
    if for_others:
        kernel = partial(_place_block, scaling, directions)
        coordinates = Blocks.of(whole.matrix).fold(kernel, label=f"Placing {view.name}").rows["coordinates"]
    else:
        coordinates = directions.place(scaled)

    terms = [np.nan_to_num(unit_columns(view.scores[usable], np.zeros(len(usable), dtype=int)))]
    bent = scaling.knee is not None or not view.family.link.is_identity
    if view.parts or (bent and len(usable) * len(columns) <= FITTED_CELLS):
        terms.append(_place_fit(whole, scaling, directions))
    remark = ""
    if for_others or len(columns) < len(varying):
        remark = (
            f"The directions compared come from a subsample of {len(values):,} samples and "
            f"{len(columns):,} features; every sample was then placed along them."
        )
    order = np.argsort(whole.places)
    coordinates, terms = coordinates[order].astype(float), [term[order] for term in terms]
    return Embedding(whole.places[order], coordinates, terms, remark, scaling.knee is not None)


def _place_fit(whole: Subsample, scaling: Scaling, directions: Directions) -> Array:
    """The coordinates of the fitted values, for when the scores are not linear in those of the data."""
    placed = []
    for start, stop in tile_spans(whole.matrix.shape):
        fit = whole.fit(slice(start, stop))
        placed.append(directions.place(scaling(fit if scaling.knee is None else np.maximum(fit, 0))))
    return np.concatenate(placed).astype(float)


def learn_directions(scaled: Array, for_others: bool, rng: np.random.Generator) -> Directions | None:
    """Two rounds of PCA: the first says how noisy each feature is and fills the gaps for the second."""
    missing = np.isnan(scaled)
    filled = np.where(missing, 0, scaled) if missing.any() else scaled
    if len(scaled) < 3 or not filled.any():
        return None
    width = min(MOST_COMPONENTS + SPARE_COLUMNS, *scaled.shape)
    sketch = filled @ rng.standard_normal((scaled.shape[1], width), dtype=np.float32)
    first, sketch = _principal(filled, sketch, 2, 1.0)
    strong = replace(first, signal=first.signal * (first.signal > STRONG))
    left = strong.restore(strong.place(scaled))
    if filled is not scaled:
        np.copyto(filled, left, where=missing)
    left -= filled
    noise = np.einsum("ij,ij->j", left, left) / np.maximum(len(scaled) - missing.sum(axis=0), 1)
    weights = (np.minimum(noise, 1) + LEAST_NOISE).astype(np.float32) ** -0.5
    second, _ = _principal(filled * weights, sketch, 1, MARGIN_FOR_OTHERS if for_others else 1.0)
    return replace(second, weights=weights)


def _principal(values: Array, sketch: Array, rounds: int, margin: float) -> tuple[Directions, Array]:
    """Subspace iteration from `sketch`. Keeps components that are `margin` times above the noise."""
    n, p = values.shape
    left, right, energies = randomised_svd(values, sketch, rounds)
    rank = np.count_nonzero(energies > NO_ENERGY * energies[0])
    most = min(MOST_COMPONENTS, max(n // ROWS_PER_COMPONENT, 1), rank)
    # The noise per entry that is left after each number of components, and the energy it would reach.
    taken = np.arange(most)
    rest = np.einsum("ij,ij->", values, values, dtype=float) - np.cumsum(energies[:most])
    noise = np.maximum(rest, 0) / np.maximum((n - 2 - taken) * (p - 1 - taken), 1)
    edge = noise * (np.sqrt(n - taken) + np.sqrt(p - taken)) ** 2
    above = np.count_nonzero(np.cumprod(energies[:most] > margin * edge))
    count = most if p <= FEW_FEATURES else min(above + SPARE_COMPONENTS, most)
    basis = right[:, :count] / np.sqrt(energies[:count])
    signal = np.clip(1 - noise[min(count, max(p // 2, 1)) - 1] * (n + p) / energies[:count], 0, 1)
    return Directions(np.ones(p, np.float32), basis.astype(np.float32), signal.astype(np.float32)), left


def _place_block(scaling: Scaling, directions: Directions, block: Block) -> Partial:
    if sparse.issparse(block) and not np.isnan(block.data).any():
        zero = scaling(np.zeros(block.shape[1]))
        steps = scaling(block.data, block.indices) - zero[block.indices]
        shifted = sparse.csr_array((steps, block.indices, block.indptr), shape=block.shape)
        weighted = directions.basis * directions.weights[:, None]
        return Partial(rows={"coordinates": shifted @ weighted + zero @ weighted})
    placed = [directions.place(scaling(tile)) for _, tile in dense_tiles(block)]
    return Partial(rows={"coordinates": np.concatenate(placed)})
