"""What precedes a start's main run: first factors, their calibration, and the specific factors."""

from dataclasses import replace
from functools import partial

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.nmf.calibration import Calibration
from factorcheck.fit.nmf.merging import merged
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.sketch import sketched_factors
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.nmf.views import NmfView
from factorcheck.fit.starts import Stopping, run
from factorcheck.model.model import Model

#: The fit in which all factors are free needs only to show where each belongs.
FREE_RUN = Stopping(1e-4, 300)
SPARE_FACTORS, SPARE_RUN = 6, Stopping(1e-4, 12)
#: How much of a random start is added to another: much for the multiplicative update, slow to leave 0.
SQUARED_RAISE, RATIO_RAISE = 0.001, 0.3


def random_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """Scores and loadings scattered about the means of the rows and features."""

    def scattered(levels: Array) -> Array:
        return np.asarray(random.random((len(levels), rank)) * (2 / np.sqrt(rank) * levels[:, None]))

    scores = scattered(problem.sample_levels / problem.sample_levels.mean())
    return Factors(scores, [scattered(view.feature_means) for view in problem.views])


def warm_start(problem: Problem, model: Model, rank: int, random: np.random.Generator) -> Factors:
    """The largest factors of another fit to the same data, and small new ones to make up the rank."""
    scores = model.scores.to_numpy()[problem.samples]
    loadings = [model.loadings[view.name].to_numpy() / view.scale for view in problem.views]
    sizes = problem.weights @ np.array([np.square(own).sum(axis=0) for own in loadings])
    kept = np.argsort(-sizes, kind="stable")[: min(rank, np.count_nonzero(sizes))]
    known = _balanced(Factors(scores[:, kept], [own[:, kept] for own in loadings]))
    padding = (0, 0), (0, rank - len(kept))
    padded = Factors(np.pad(known.scores, padding), [np.pad(own, padding) for own in known.loadings])
    return _raised(padded, problem, random)


def spectral_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """An NMF of the data's leading singular vectors."""
    return _raised(_balanced(sketched_factors(problem, rank, random)), problem, random)


def first_start(problem: Problem, rank: int, random: np.random.Generator) -> Factors:
    """The spectral start. For Poisson counts, with spare factors that are then merged."""
    widest = min(len(problem.samples), sum(len(view.feature_means) for view in problem.views))
    are_poisson = all(view.family.describes_counts for view in problem.views) and not problem.has_dispersion
    if problem.is_small or not are_poisson or not 1 < rank <= widest - SPARE_FACTORS:
        return spectral_start(problem, rank, random)
    sweep = Sweep(problem, np.ones((len(problem.views), rank + SPARE_FACTORS), bool), {}, 0.0, is_rough=True)
    start = _with_scales(problem, spectral_start(problem, rank + SPARE_FACTORS, random))
    return _balanced(
        merged(problem, run(NmfSolver(sweep, start), SPARE_RUN, "Starting").solver.factors, rank)
    )


def _with_scales(problem: Problem, factors: Factors) -> Factors:
    return factors._replace(
        scales=[own.first_scales for own in problem.views if own.first_scales is not None]
    )


def _raised(factors: Factors, problem: Problem, random: np.random.Generator) -> Factors:
    """With some of a random start added."""
    part = SQUARED_RAISE if problem.is_squared else RATIO_RAISE
    even = random_start(problem, factors.scores.shape[1], random)
    loadings = [own + part * other for own, other in zip(factors.loadings, even.loadings, strict=True)]
    return Factors(factors.scores + part * even.scores, loadings)


def _balanced(factors: Factors) -> Factors:
    """The same fit, with each factor's scores as large as its loadings on average."""
    scores = factors.scores.mean(axis=0)
    loadings = np.mean([own.mean(axis=0) for own in factors.loadings], axis=0)
    alive = (scores > 0) & (loadings > 0)
    shift = np.sqrt(np.divide(loadings, scores, out=np.ones(len(scores)), where=alive))
    return Factors(factors.scores * shift, [own / shift for own in factors.loadings], factors.scales)


class Starter:
    """Makes the solver of each start. All share the first one's calibration, so their objectives compare."""

    def __init__(self, problem: Problem, rank: int, warm: Model | None) -> None:
        self.warm, self.n_factors = warm, rank + sum(problem.settings.specific_rank.values())
        self.free = Sweep(problem, np.ones((len(problem.views), self.n_factors), bool), {}, 0.0)
        self.calibration, self.is_calibrated = Calibration(problem), False

    def __call__(self, number: int, random: np.random.Generator) -> NmfSolver:
        problem = self.free.problem.capped
        if number == 0 and self.warm is not None:
            factors = warm_start(problem, self.warm, self.n_factors, random)
        elif number:
            factors = random_start(problem, self.n_factors, random)
        else:
            factors = first_start(problem, self.n_factors, random)
        factors = factors if factors.scales else _with_scales(problem, factors)
        if not self.is_calibrated and self.calibration.is_needed:
            (self.free, factors), self.is_calibrated = self.calibration.settle(self.free, factors), True
        elif self.calibration.noise_gauges:
            # Under the final thresholds, all of a random start's residuals would count as outliers.
            factors = self.calibration.settle(self.free, factors)[1]
        return self.solver(factors)

    def solver(self, factors: Factors) -> NmfSolver:
        """One that goes on from these factors."""
        if not any(self.free.problem.settings.specific_rank.values()):
            return NmfSolver(self.free, factors)
        factors = run(NmfSolver(self.free, factors), FREE_RUN, "Finding specific factors").solver.factors
        return NmfSolver(replace(self.free, allowed=allowed_loadings(self.free.problem, factors)), factors)


def allowed_loadings(problem: Problem, free: Factors) -> Array:
    """Views x factors. Each view takes as its own the factors of a free fit that the others need least."""
    from scipy.optimize import linear_sum_assignment

    held = np.array(list(map(partial(_variation, free.scores), problem.views, problem.places, free.loadings)))
    held *= problem.weights[:, None]
    own_share = np.nan_to_num(ratio(held, held.sum(axis=0)), nan=1.0)
    owners = np.repeat(np.arange(len(held)), list(problem.settings.specific_rank.values()))
    slots, factors = linear_sum_assignment(own_share[owners], maximize=True)
    allowed = np.ones(held.shape, bool)
    allowed[:, factors] = False
    allowed[owners[slots], factors] = True
    return allowed


def _variation(scores: Array, view: NmfView, places: Array, loadings: Array) -> Array:
    """What each factor varies by in a view. Its size would not do: it may only carry the view's baseline."""
    variances = scores[places].var(axis=0, dtype=float)
    return np.asarray(len(places) * variances * (view.precision @ np.square(loadings)))
