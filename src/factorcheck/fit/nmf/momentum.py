"""Alternating updates with momentum, which is cut back whenever it raises the objective."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from factorcheck.fit.nmf.problem import Factors

#: After a good step the momentum grows towards a ceiling, which creeps up to 1. A bad step sets the ceiling
#: and cuts the momentum. The scheme is that of Ang and Gillis (2019).
FIRST_MOMENTUM, GROWTH, CEILING_GROWTH, CUT = 0.5, 1.1, 1.02, 1.5


class Swept(NamedTuple):
    """The factors after an iteration, plain and extrapolated."""

    plain: Factors
    ahead: Factors
    #: The objective of the extrapolated scores with the plain loadings, or a close upper bound on it.
    objective: float
    #: After a step that may have raised the objective, the factors at which it was measured instead.
    measured: Factors | None = None


class Descent:
    """Repeats `sweep(start, old, momentum, caution)`, in which the momentum acts on the step from `old`.

    `caution` falls whenever even a step without momentum fails, and recovers slowly.
    `best` are the best factors so far, so `objective` never rises.
    """

    def __init__(self, sweep: Callable[[Factors, Factors, float, float], Swept], start: Factors) -> None:
        self._sweep = sweep
        self.best = self._start = self._old = self._next = start
        self.objective, self._is_plain = math.inf, True
        self._momentum, self._ceiling, self._caution = FIRST_MOMENTUM, 1.0, 1.0

    def step(self) -> float:
        """Make one iteration and give the objective."""
        was_plain = self._is_plain
        with np.errstate(all="ignore"):  # A step that overflows is refused below.
            swept = self._sweep(self._start, self._old, 0.0 if was_plain else self._momentum, self._caution)
        self._is_plain = not (math.isfinite(swept.objective) and swept.objective <= self.objective)
        if self._is_plain:
            self._start = self._old = self.best if was_plain else self._next
            if was_plain:
                self._caution /= 2
            else:
                self._ceiling, self._momentum = self._momentum, self._momentum / CUT
            return self.objective
        self._next = swept.plain._replace(scores=swept.ahead.scores)
        self.best, self.objective = swept.measured or self._next, swept.objective
        self._start, self._old = swept.ahead, swept.plain
        if not was_plain:
            self._momentum = min(self._momentum * GROWTH, self._ceiling)
            self._ceiling = min(self._ceiling * CEILING_GROWTH, 1.0)
            self._caution = min(self._caution * GROWTH, 1.0)
        return self.objective
