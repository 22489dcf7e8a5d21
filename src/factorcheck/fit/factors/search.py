"""Which runs of the solver make up a fit."""

import math
from functools import partial

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors.solver import FactorSolver
from factorcheck.fit.factors.start import first_scores
from factorcheck.fit.factors.views import FactorInput
from factorcheck.fit.starts import Run, Stopping, best_run, run

LABEL = "Fitting factors"
#: Factors that fill most of the room leave no residual by which to tell signal from noise, and all stay.
#: So a stage takes one of this many parts of the room that is left.
STAGE_PARTS = 3


def search(
    prepared: FactorInput, known: Array, most: int, stopping: Stopping, n_starts: int, seed: int
) -> Run[FactorSolver]:
    """Add factors to the `known` scores, in stages if there are few samples or features.

    A stage follows only if the last dropped none.
    """
    best = None
    while True:
        rank = min(most, known.shape[1] + math.ceil((prepared.max_rank - known.shape[1]) / STAGE_PARTS))
        begin = partial(_begin, prepared, known, rank)
        found = _pruned(best_run(begin, n_starts, seed, stopping, LABEL), stopping)
        if best is not None and best.trace[-1] <= found.trace[-1]:
            return best
        if found.solver.rank < rank or rank == most:
            return found
        best, known = found, standardised(found.solver.scores().means)


def _pruned(best: Run[FactorSolver], stopping: Stopping) -> Run[FactorSolver]:
    """Refit without the weakest factors, for as long as that raises the ELBO.

    With many samples, a factor that only holds one feature's noise can seem to pay until the others adjust.
    """
    best.solver.drop_idle()
    count = best.solver.n_doubtful
    while count and best.converged:
        trial = run(best.solver.without_weakest(count), stopping, LABEL)
        trial.solver.drop_idle()
        if trial.trace[-1] < best.trace[-1]:
            best = Run(trial.solver, best.trace + trial.trace, trial.converged)
            count = min(count, best.solver.n_doubtful)
        else:
            count //= 2
    return best


def _begin(
    prepared: FactorInput, known: Array, rank: int, number: int, random: np.random.Generator
) -> FactorSolver:
    kept = known[:, :0] if number else known
    return FactorSolver(prepared, *first_scores(prepared, kept, rank, random, is_rough=number > 0))


def standardised(scores: Array) -> Array:
    """The columns that vary, with variance 1."""
    spread = scores.std(axis=0)
    return np.asarray(scores[:, spread > 0] / spread[spread > 0])
