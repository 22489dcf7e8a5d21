"""Factors to begin from."""

from functools import partial

import numpy as np

from factorcheck.containers.model import Model
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded_width
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.rows import Rows
from factorcheck.storage.blocks import Partial

T = dict(power=2, extra=4, pearson=1, fill=0.1, kind="svd")


def random_start(
    problem: Problem, rank: int, random: np.random.Generator, robust_means: dict[int, Array] | None = None
) -> Factors:
    """Even scores, and loadings scattered about the feature means or, by view number, `robust_means`."""
    size = np.sqrt(rank)
    levels = problem.sample_levels / problem.sample_levels.mean()
    scores = (1.0 if robust_means else levels[:, None]) * random.uniform(0.1, 1.9, (len(levels), rank))
    means = dict(enumerate(view.feature_means for view in problem.views)) | (robust_means or {})
    loadings = [own[:, None] * random.exponential(1, (len(own), rank)) / size for own in means.values()]
    return Factors(scores / size, loadings)


def warm_start(problem: Problem, model: Model, rank: int, random: np.random.Generator) -> Factors:
    """The largest factors of another fit to the same data, and small new ones to make up the rank."""
    scores = model.scores.to_numpy()[problem.samples]
    loadings = [model.loadings[view.name].to_numpy() / view.scale for view in problem.views]
    sizes = problem.weights @ np.array([np.square(own).sum(axis=0) for own in loadings])
    kept = np.argsort(-sizes, kind="stable")[: min(rank, np.count_nonzero(sizes))]
    known = balanced(Factors(scores[:, kept], [own[:, kept] for own in loadings]))
    padding = (0, 0), (0, rank - len(kept))
    padded = Factors(np.pad(known.scores, padding), [np.pad(own, padding) for own in known.loadings])
    return _raised(padded, problem, random)


def spectral_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """The larger non-negative half of each leading singular pair (NNDSVD), raised a little above 0."""
    if T["kind"] == "random":
        return random_start(problem, rank, random)
    operator = _Standardised(problem)
    basis = random.standard_normal((len(operator.column_scales), padded_width(rank + T["extra"])))
    for _ in range(T["power"]):
        left = _orthonormal(operator.times(basis))
        right = operator.transposed_times(left)
        basis = _orthonormal(right)
    turn = np.linalg.eigh(right.T @ right)[1][:, ::-1][:, :rank]
    left, right = left @ turn, right @ turn
    halves = [(np.maximum(sign * left, 0), np.maximum(sign * right, 0)) for sign in (1, -1)]
    sizes = [np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0) for one, other in halves]
    scores, loadings = (np.where(sizes[0] >= sizes[1], *sides) for sides in zip(*halves, strict=True))
    scores, loadings = scores * operator.row_sizes[:, None], loadings * operator.column_sizes[:, None]
    return _raised(balanced(Factors(scores, np.split(loadings, operator.edges))), problem, random)


def _raised(factors: Factors, problem: Problem, random: np.random.Generator) -> Factors:
    """With a little of a random start added, since a value at 0 is slow to leave it."""
    even = random_start(problem, factors.scores.shape[1], random)
    loadings = [own + T["fill"] * other for own, other in zip(factors.loadings, even.loadings, strict=True)]
    return Factors(factors.scores + T["fill"] * even.scores, loadings)


def balanced(factors: Factors) -> Factors:
    """The same fit, with each factor's scores as large as its loadings on average."""
    scores, loadings = (
        factors.scores.mean(axis=0),
        np.mean([own.mean(axis=0) for own in factors.loadings], axis=0),
    )
    alive = (scores > 0) & (loadings > 0)
    shift = np.sqrt(np.divide(loadings, scores, out=np.ones(len(scores)), where=alive))
    return Factors(factors.scores * shift, [own / shift for own in factors.loadings])


class _Standardised:
    """The views side by side, with means in the gaps, scaled so that squared error is near to their loss."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        powers = [(1 - view.loss.beta / 2) * T["pearson"] for view in problem.views]
        self.row_sizes = _sizes(problem.sample_levels / problem.sample_levels.mean(), np.mean(powers))
        self.column_sizes = np.concatenate(
            [
                _sizes(view.feature_means, power) / np.sqrt(max(weight, 1e-200))
                for view, power, weight in zip(problem.views, powers, problem.weights, strict=True)
            ]
        )
        self.row_scales, self.column_scales = 1 / self.row_sizes[:, None], 1 / self.column_sizes[:, None]
        self.edges = np.cumsum([len(view.feature_means) for view in problem.views])[:-1]

    def times(self, right: Array) -> Array:
        problem = self.problem
        product = np.zeros((len(problem.samples), right.shape[1]))
        parts = np.split((right * self.column_scales).astype(problem.dtype, order="C"), self.edges)
        for view, places, part in zip(problem.views, problem.places, parts, strict=True):
            kernel = partial(_times, part, view.feature_means.astype(problem.dtype))
            product[places] += view.blocks(problem.dtype).fold(kernel, label="Starting").rows["product"]
        return np.asarray(product * self.row_scales)

    def transposed_times(self, left: Array) -> Array:
        problem, parts = self.problem, []
        left = (left * self.row_scales).astype(problem.dtype, order="C")
        for view, places in zip(problem.views, problem.places, strict=True):
            kernel = partial(_transposed_times, view.feature_means.astype(problem.dtype))
            parts.append(
                view.blocks(problem.dtype).fold(kernel, left[places], label="Starting").sums["product"]
            )
        return np.asarray(np.concatenate(parts) * self.column_scales)


def _sizes(levels: Array, power: float) -> Array:
    return np.asarray(np.where(levels > 0, levels, 1.0) ** np.clip(power, 0, 1))


def _times(right: Array, means: Array, rows: Rows) -> Partial:
    return Partial(rows={"product": rows.times(right, rows.gaps and means[rows.gaps.columns])})


def _transposed_times(means: Array, rows: Rows, left: Array) -> Partial:
    return Partial({"product": rows.transposed_times(left, rows.gaps and means[rows.gaps.columns])})


def _orthonormal(columns: Array) -> Array:
    """An orthonormal basis of the same width, with zeros in place of dependent columns."""
    energies, turn = np.linalg.eigh(columns.T @ columns)
    kept = energies > 1e-13 * energies[-1]
    return np.asarray(columns @ (turn * (kept / np.sqrt(np.where(kept, energies, 1.0)))))
