"""One start of a fit, in float32 for as long as that is precise enough."""

import math
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded
from factorcheck.fit.nmf.momentum import Descent
from factorcheck.fit.nmf.problem import Factors
from factorcheck.fit.nmf.rules import FLOOR
from factorcheck.fit.nmf.sweep import Sweep

#: An objective this far below the terms that cancel in it is too noisy in float32.
FLOAT32_LIMIT = 1e-4
#: With less than this unexplained, a fit is as good as exact, and would crawl towards 0 for ever.
NEGLIGIBLE = 1e-3


class NmfSolver:
    """A `Solver` of the objective that `sweep` lowers."""

    def __init__(self, sweep: Sweep, start: Factors) -> None:
        self.sweep = sweep
        self._descent = self._begin(start, sweep.problem.dtype)

    @property
    def factors(self) -> Factors:
        """The best factors so far, without padding."""
        best, rank = self._descent.best, self.sweep.allowed.shape[1]
        return Factors(best.scores[:, :rank], [own[:, :rank] for own in best.loadings], best.scales)

    def step(self) -> float:
        """Make one iteration and give the objective."""
        problem, objective = self.sweep.problem, self._descent.step()
        is_precise = FLOAT32_LIMIT * problem.magnitude < objective < math.inf
        if not is_precise and self._descent.best.scores.dtype == np.float32:
            self._descent = self._begin(self.factors, np.float64)
            return self.step()
        if objective == math.inf:
            raise InputError(
                "The loss overflows on these data. Use a beta nearer to 1, or remove extreme values."
            )
        return max(objective, 0.0) * problem.unit

    @property
    def unexplained(self) -> float:
        """The objective without the outliers' part, as a fraction of that of the feature means."""
        return min(max(self._descent.objective, 0.0), self.sweep.noise_loss) / self.sweep.problem.null_loss

    def objective_scale(self) -> float:
        """What is unexplained; more once that is negligible, so that a crawl to 0 ends."""
        problem, left = self.sweep.problem, self.unexplained
        return max(left, min(left / NEGLIGIBLE, NEGLIGIBLE)) * problem.null_loss * problem.unit

    def _begin(self, start: Factors, dtype: Any) -> Descent:
        problem, allowed = self.sweep.problem, self.sweep.allowed
        scores = _admissible(start.scores, problem.sample_levels, np.asarray(allowed.any(axis=0)), dtype)
        loadings = [
            _admissible(own, view.feature_means, used, dtype)
            for own, view, used in zip(start.loadings, problem.views, allowed, strict=True)
        ]
        return Descent(self.sweep, Factors(scores, loadings, [own.astype(dtype) for own in start.scales]))


def _admissible(values: Array, levels: Array, used: Array, dtype: Any) -> Array:
    """Empty rows and unused factors are 0, and stay so; the rest is positive."""
    return padded(np.maximum(values, FLOOR * levels[:, None]) * np.outer(levels > 0, used), dtype)
