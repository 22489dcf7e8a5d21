"""Everything that precedes a start's main run: its factors, its outlier thresholds and its specific factors."""

from dataclasses import replace

import numpy as np

from factorcheck.containers.model import Model
from factorcheck.core.types import Array
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.robust import NoiseGauge
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.specific import allowed_loadings
from factorcheck.fit.nmf.start import random_start, spectral_start, warm_start
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.starts import Stopping, run

#: Thresholds are measured again after each short run, until they fall by less than `SETTLED`.
SHORT_RUN, MOST_SHORT_RUNS, SETTLED = Stopping(1e-4, 20), 40, 0.02
#: The fit in which all factors are free needs only to show where each belongs.
FREE_RUN = Stopping(1e-4, 300)


class Starter:
    """Makes the solver of each start. All share the first one's thresholds, so that their objectives compare."""

    def __init__(self, problem: Problem, rank: int, warm: Model | None) -> None:
        self.problem, self.warm = problem, warm
        self.n_factors = rank + sum(problem.settings.specific_rank.values())
        self.free = Sweep(problem, np.ones((len(problem.views), self.n_factors), bool), {})
        self.gauges = {
            number: NoiseGauge.of(view, problem.places[number])
            for number, view in enumerate(problem.views)
            if view.name in problem.settings.outlier_cutoffs
        }

    def __call__(self, number: int, random: np.random.Generator) -> NmfSolver:
        factors = self._factors(number, random)
        if self.gauges and not self.free.thresholds:
            factors = self._learn_thresholds(factors)
        if not any(self.problem.settings.specific_rank.values()):
            return NmfSolver(self.free, factors)
        factors = run(NmfSolver(self.free, factors), FREE_RUN, "Finding specific factors").solver.factors
        return NmfSolver(replace(self.free, allowed=allowed_loadings(self.problem, factors)), factors)

    def _factors(self, number: int, random: np.random.Generator) -> Factors:
        if number == 0 and self.warm is not None:
            return warm_start(self.problem, self.warm, self.n_factors, random)
        if number == 0 and not self.gauges:
            return spectral_start(self.problem, self.n_factors, random)
        # Singular vectors and plain means follow the outliers, and a factor that begins on one keeps it.
        means = {view: gauge.typical_means() for view, gauge in self.gauges.items()}
        return random_start(self.problem, self.n_factors, random, means)

    def _learn_thresholds(self, factors: Factors) -> Factors:
        """Thresholds fall as the fit improves, so that gross outliers never pull on it."""
        for _ in range(MOST_SHORT_RUNS):
            before, now = self.free.thresholds, self._thresholds(factors)
            self.free = replace(self.free, thresholds=now)
            if before and all(np.median(now[name] / before[name]) > 1 - SETTLED for name in now):
                break
            factors = run(NmfSolver(self.free, factors), SHORT_RUN, "Measuring the noise").solver.factors
        return factors

    def _thresholds(self, factors: Factors) -> dict[str, Array]:
        cutoffs = self.problem.settings.outlier_cutoffs
        return {
            gauge.view.name: cutoffs[gauge.view.name] * gauge.noise(factors.scores, factors.loadings[number])
            for number, gauge in self.gauges.items()
        }
