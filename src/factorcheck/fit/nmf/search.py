"""The course of one fit: its starts, their consensus, and the step from a subsample to all samples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.consensus import recurring, support
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.scores import rough_scores
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.start import Starter
from factorcheck.fit.starts import Run, best_run, generator, run
from factorcheck.model.model import Model

#: A fit that goes on from a subsample's is near its end, so a short window can tell that it has got there.
LAST_WINDOW = 2
#: Newton's steps are dear and seldom idle, so a short window serves for them too.
NEWTON_WINDOW = 3
#: This part of a feature's mean joins its loadings, lest a value that a subsample lacked be fitted as 0.
RAISED_BY = 0.05


class Found(NamedTuple):
    """A finished fit and, for a consensus, each factor's support."""

    run: Run[NmfSolver]
    support: Array | None = None


def search(problem: Problem, rank: int, seed: int, warm: Model | None) -> Found:
    """Large data are searched on their subsample, unless there is a fit to go on from."""
    # With dispersions, a fit that goes on from another rank stays in a poorer minimum than a new one.
    warm = None if problem.has_dispersion else warm
    if problem.subsample is not None and warm is None:
        rough = search(replace(problem.subsample, is_trial=problem.is_trial), rank, seed, None)
        stopping = replace(problem.stopping, window=LAST_WINDOW)
        return rough._replace(run=run(_extended(rough.run.solver, problem), stopping, "Fitting all samples"))
    starter, settings = Starter(problem, rank, warm), problem.settings
    stopping = problem.stopping
    if problem.takes_newton_steps(starter.n_factors) and not problem.is_small:
        stopping = replace(stopping, window=NEWTON_WINDOW)
    if settings.consensus is None or problem.is_trial:
        return Found(best_run(starter, settings.n_starts, seed, stopping, "Fitting NMF"))
    starts = [
        run(
            starter(number, generator(seed, number)),
            stopping,
            f"Fitting NMF, start {number + 1} of {settings.consensus}",
        ).solver.factors
        for number in range(settings.consensus)
    ]
    problem = starter.free.problem
    last = run(starter.solver(recurring(problem, starts)), stopping, "Fitting the consensus")
    return Found(last, support(problem, last.solver.factors, starts))


def _extended(rough: NmfSolver, problem: Problem) -> NmfSolver:
    """A solver of all samples, with the calibration and the loadings of a subsample's."""
    factors, families = rough.factors, [view.family for view in rough.sweep.problem.views]
    changed = {number: own for number, own in enumerate(families) if own is not problem.views[number].family}
    sweep = replace(rough.sweep, problem=problem.under(changed))
    typical = factors.scores.mean(axis=0)
    part = 0.0 if problem.is_squared else RAISED_BY / typical.sum()
    loadings = [
        (own + part * np.outer(view.feature_means, allowed)).astype(own.dtype)
        for own, view, allowed in zip(factors.loadings, problem.views, sweep.allowed, strict=True)
    ]
    scores = np.outer(problem.sample_levels / problem.sample_levels.mean(), typical).astype(typical.dtype)
    factors = Factors(scores, loadings, factors.scales)
    return NmfSolver(sweep, factors._replace(scores=rough_scores(sweep, factors)))
