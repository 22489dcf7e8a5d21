"""What follows the noise that a fit leaves: outlier thresholds, the priors' weights and dispersions."""

from dataclasses import replace

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.dispersion import around_fit, lacks_dispersion
from factorcheck.fit.nmf.gap_strength import GapGauge
from factorcheck.fit.nmf.priors import LEAST_PRIOR, PRIOR_WEIGHT
from factorcheck.fit.nmf.problem import Factors, Problem
from factorcheck.fit.nmf.robust import NoiseGauge
from factorcheck.fit.nmf.solver import NmfSolver
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.starts import Stopping, run

#: The noise is measured again after each short run, until it falls by less than `SETTLED`.
SHORT_RUN, MOST_SHORT_RUNS, SETTLED = Stopping(1e-4, 20, window=2), 40, 0.02
#: Newton's steps go further.
NEWTON_RUN = Stopping(1e-4, 6)
#: The priors and the dispersions matter less than the thresholds, so they may still fall by more.
ROUGHLY_SETTLED = 0.1


class Calibration:
    """The gauges of one problem."""

    def __init__(self, problem: Problem) -> None:
        views, settings = list(enumerate(problem.views)), problem.settings
        self.noise_gauges = {
            number: NoiseGauge.of(view, problem.places[number])
            for number, view in views
            if view.name in settings.outlier_cutoffs
        }
        # Trial fits of several ranks are compared by their loss, so they keep one dispersion and one rule.
        final = [] if problem.is_trial else views
        self.dispersed = [number for number, view in final if lacks_dispersion(settings.losses[view.name])]
        self.gap_gauges = {
            number: GapGauge.of(view.capped or view, problem.places[number])
            for number, view in final
            if view.has_gaps
        }
        self.has_prior = bool(problem.absent) or any(
            own.has_gaps or own.first_scales is not None for _, own in views
        )

    @property
    def is_needed(self) -> bool:
        """Whether anything follows the noise."""
        return bool(self.has_prior or self.noise_gauges or self.dispersed)

    def settle(self, free: Sweep, factors: Factors) -> tuple[Sweep, Factors]:
        """Short runs on capped values, after each of which the noise is measured again."""
        problem, rank = free.problem, free.allowed.shape[1]
        sweep = Sweep(problem.capped, free.allowed, self._thresholds(problem, factors), 0.0)
        if self.has_prior:
            # Too strong a first prior would teach spare factors to predict the means, and they keep that.
            probe = NmfSolver(sweep, factors)
            probe.step()
            sweep = _with_priors(sweep, probe)
        short_run = NEWTON_RUN if problem.takes_newton_steps(rank) else SHORT_RUN
        for _ in range(MOST_SHORT_RUNS):
            solver = run(NmfSolver(sweep, factors), short_run, "Measuring the noise").solver
            factors, before, families = solver.factors, sweep, {}
            for number in self.dispersed:
                view, scores = sweep.problem.views[number], factors.scores[problem.places[number]]
                families[number] = around_fit(view, view.family, scores, factors.of_view(number))
            problem = problem.under(families) if families else problem
            sweep = _with_priors(
                Sweep(problem.capped, free.allowed, self._thresholds(problem, factors), 0.0), solver
            )
            for number, gauge in self.gap_gauges.items():
                view = sweep.problem.views[number]
                strength = gauge.strength(view, factors.scores, factors.of_view(number), rank)
                sweep.gap_strengths[view.name] = max(strength, sweep.gap_strengths[view.name])
            if self._is_settled(before, sweep):
                break
        return replace(sweep, problem=problem), factors

    def _is_settled(self, before: Sweep, now: Sweep) -> bool:
        kept = [np.median(now.thresholds[name] / old) for name, old in before.thresholds.items()]
        falling = [(before.prior_weight, now.prior_weight)] if self.has_prior else []
        falling += [(old, now.gap_strengths[name]) for name, old in before.gap_strengths.items()]
        # Less dispersion makes every deviation cost more.
        falling += [
            (now.problem.views[n].null_loss, before.problem.views[n].null_loss) for n in self.dispersed
        ]
        is_steady = all(new >= (1 - ROUGHLY_SETTLED) * old for old, new in falling)
        return is_steady and bool(min(kept, default=1) > 1 - SETTLED)

    def _thresholds(self, problem: Problem, factors: Factors) -> dict[str, Array]:
        return {
            gauge.view.name: problem.settings.outlier_cutoffs[gauge.view.name]
            * gauge.noise(problem.views[number].family, factors.scores, factors.of_view(number))
            for number, gauge in self.noise_gauges.items()
        }


def _with_priors(sweep: Sweep, solver: NmfSolver) -> Sweep:
    weight = PRIOR_WEIGHT * min(solver.unexplained, 1)
    at_gaps = {view.name: max(weight, LEAST_PRIOR) for view in sweep.problem.views if view.has_gaps}
    return replace(sweep, prior_weight=weight, gap_strengths=at_gaps)
