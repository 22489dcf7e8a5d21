"""What precedes a start's main run: first factors, the level of the noise, and the specific factors."""

from dataclasses import replace

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.priors import PRIOR_WEIGHT
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.robust import NoiseGauge
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.specific import allowed_loadings
from factorcheck.fit.nmf.start import random_start, spectral_start, warm_start
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.starts import Stopping, run
from factorcheck.model.model import Model

#: The noise is measured again after each short run, until it falls by less than `SETTLED`.
SHORT_RUN, MOST_SHORT_RUNS, SETTLED = Stopping(1e-4, 20), 40, 0.02
#: The priors' weight matters less than the thresholds, so it may still fall by more.
PRIOR_SETTLED = 0.1
#: The fit in which all factors are free needs only to show where each belongs.
FREE_RUN = Stopping(1e-4, 300)


class Starter:
    """Makes the solver of each start. All share the first one's calibration, so their objectives compare."""

    def __init__(self, problem: Problem, rank: int, warm: Model | None) -> None:
        self.problem, self.warm = problem, warm
        self.n_factors = rank + sum(problem.settings.specific_rank.values())
        self.free = Sweep(problem, np.ones((len(problem.views), self.n_factors), bool), {}, 0.0)
        self.has_prior, self.is_calibrated = bool(problem.absent) or problem.is_trial, False
        # A factor that begins on a gross outlier keeps it, so starts are made on capped values.
        self.capped = replace(problem, views=[view.capped or view for view in problem.views])
        self.gauges = {
            number: NoiseGauge.of(view, problem.places[number])
            for number, view in enumerate(problem.views)
            if view.name in problem.settings.outlier_cutoffs
        }

    def __call__(self, number: int, random: np.random.Generator) -> NmfSolver:
        factors = self._factors(number, random)
        if self.gauges or self.has_prior:
            factors = self._calibrate(factors)
        if not any(self.problem.settings.specific_rank.values()):
            return NmfSolver(self.free, factors)
        factors = run(NmfSolver(self.free, factors), FREE_RUN, "Finding specific factors").solver.factors
        return NmfSolver(replace(self.free, allowed=allowed_loadings(self.problem, factors)), factors)

    def _factors(self, number: int, random: np.random.Generator) -> Factors:
        if number == 0 and self.warm is not None:
            return warm_start(self.capped, self.warm, self.n_factors, random)
        return (random_start if number else spectral_start)(self.capped, self.n_factors, random)

    def _calibrate(self, factors: Factors) -> Factors:
        """Short runs, after each of which the thresholds and the priors follow the noise that is left."""
        sweep = replace(
            self.free, problem=self.capped, thresholds=self._thresholds(factors), prior_weight=0.0
        )
        if self.has_prior:
            # Too strong a first prior would teach spare factors to predict the means, and they keep that.
            probe = NmfSolver(sweep, factors)
            probe.step()
            sweep = replace(sweep, prior_weight=PRIOR_WEIGHT * min(probe.unexplained, 1))
        for _ in range(MOST_SHORT_RUNS):
            solver = run(NmfSolver(sweep, factors), SHORT_RUN, "Measuring the noise").solver
            factors, before = solver.factors, sweep
            sweep = replace(
                sweep,
                thresholds=self._thresholds(factors),
                prior_weight=PRIOR_WEIGHT * min(solver.unexplained, 1),
            )
            kept = [np.median(sweep.thresholds[name] / old) for name, old in before.thresholds.items()]
            if min(kept, default=1) > 1 - SETTLED and (
                not self.has_prior or sweep.prior_weight > (1 - PRIOR_SETTLED) * before.prior_weight
            ):
                break
        if not self.is_calibrated:
            self.free, self.is_calibrated = replace(sweep, problem=self.problem), True
        return factors

    def _thresholds(self, factors: Factors) -> dict[str, Array]:
        cutoffs = self.problem.settings.outlier_cutoffs
        return {
            gauge.view.name: cutoffs[gauge.view.name] * gauge.noise(factors.scores, factors.loadings[number])
            for number, gauge in self.gauges.items()
        }
