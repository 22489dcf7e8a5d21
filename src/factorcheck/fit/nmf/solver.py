"""Alternating updates with momentum, which is cut back whenever it raises the objective."""

import math
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array
from factorcheck.core.vectors import padded_width
from factorcheck.fit.nmf.problem import Factors
from factorcheck.fit.nmf.rules import FLOOR
from factorcheck.fit.nmf.sweep import Sweep
from factorcheck.fit.stored import aligned_zeros

#: An objective this far below the terms that cancel in it is too noisy in float32.
FLOAT32_LIMIT = 1e-4
T = dict(m0=0.5, grow=1.1, cgrow=1.02, cut=1.5, top=1.0)


class NmfSolver:
    """One start. `factors` are the best so far, so the objective never rises."""

    def __init__(self, sweep: Sweep, start: Factors) -> None:
        self.sweep = sweep
        betas = [view.loss.beta for view in sweep.problem.views]
        # The largest exponent under which the multiplicative update is known to descend.
        self._exponent = 1 / max(1, max(betas) - 1, 2 - min(betas) if min(betas) < 0 else 1)
        self._momentum, self._ceiling = T["m0"], T["top"]
        self._begin(start, sweep.problem.dtype)

    @property
    def factors(self) -> Factors:
        """The best factors so far, without padding."""
        rank = self.sweep.allowed.shape[1]
        return Factors(self._best.scores[:, :rank], [own[:, :rank] for own in self._best.loadings])

    def step(self) -> float:
        """Make one iteration and give the objective."""
        problem, was_plain = self.sweep.problem, self._is_plain
        with np.errstate(all="ignore"):  # A step that overflows is refused below.
            swept = self.sweep(self._start, self._old, 0.0 if was_plain else self._momentum, self._exponent)
        if math.isfinite(swept.objective) and swept.objective <= self._objective:
            self._best = Factors(swept.ahead.scores, swept.plain.loadings)
            self._start, self._old, self._objective, self._is_plain = (
                swept.ahead,
                swept.plain,
                swept.objective,
                False,
            )
            if not was_plain:
                self._momentum = min(self._momentum * T["grow"], self._ceiling)
                self._ceiling = min(self._ceiling * T["cgrow"], T["top"])
        else:
            self._start, self._old, self._is_plain = self._best, self._best, True
            if was_plain:
                self._exponent /= 2
            else:
                self._ceiling, self._momentum = self._momentum, self._momentum / T["cut"]
        objective = self._objective
        if (
            not FLOAT32_LIMIT * problem.magnitude < objective < math.inf
            and self._best.scores.dtype == np.float32
        ):
            self._begin(self.factors, np.float64)
            return self.step()
        if objective == math.inf:
            raise InputError(
                "The loss overflows on these data. Use a beta nearer to 1, or remove extreme values."
            )
        return max(objective, 0.0) * problem.unit

    def yardstick(self) -> float:
        """The objective itself; more once it is negligible, so that a slow approach to 0 ends."""
        problem, objective = self.sweep.problem, max(self._objective, 0.0)
        return max(objective, min(1e3 * objective, 1e-3 * problem.null_loss)) * problem.unit

    def _begin(self, start: Factors, dtype: Any) -> None:
        problem, allowed = self.sweep.problem, self.sweep.allowed
        scores = self._padded(start.scores, problem.sample_levels, allowed.any(axis=0), dtype)
        loadings = [
            self._padded(own, view.feature_means, used, dtype)
            for own, view, used in zip(start.loadings, problem.views, allowed, strict=True)
        ]
        self._best = self._start = self._old = Factors(scores, loadings)
        self._objective, self._is_plain = math.inf, True

    def _padded(self, values: Array, levels: Array, used: Array, dtype: Any) -> Array:
        """Empty rows and unused factors are 0, and stay so; the rest is positive."""
        padded = aligned_zeros(len(values), padded_width(len(used)), dtype)
        padded[:, : len(used)] = np.maximum(values, FLOOR * levels[:, None]) * np.outer(levels > 0, used)
        return padded
