"""How scores or loadings move, given the sums of a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array
from factorcheck.fit.nmf import kernels
from factorcheck.fit.nmf.problem import Penalty
from factorcheck.fit.nmf.terms import Sums

#: A multiplicative update cannot leave 0, so values stay this far above it, relative to their row's mean.
FLOOR = 1e-9
#: A Newton step leaves at least this part of a value, since the quadratic misses how steeply a loss of
#: counts rises as the fit nears 0.
SHRINK = 0.2


class Pace(NamedTuple):
    """How far a step goes: see `Descent`."""

    momentum: float
    caution: float
    shrink: float = SHRINK


class Moved(NamedTuple):
    """The updated values, and the same step carried further by the momentum."""

    plain: Array
    ahead: Array


class LeastSquaresRule(NamedTuple):
    """A few sweeps of coordinate descent, for squared error."""

    #: One Gram matrix for each kind of row.
    grams: Array
    penalty: Penalty
    momentum: float

    def move(self, start: Array, old: Array, sums: Sums, kinds: Array | None = None) -> Moved:
        """From `start`. `old` is the previous plain value."""
        moved = aligned_zeros((2, *start.shape), start.dtype)
        targets = sums["up"] - self.penalty.l1 if self.penalty.l1 else sums["up"]
        is_alike = len(self.grams) == 1
        for kind, gram in enumerate(self.grams):
            rows = np.arange(len(start)) if is_alike else np.flatnonzero(kinds == kind)
            ridged = gram + self.penalty.l2 * np.eye(len(gram)) if self.penalty.l2 else gram
            kernels.descend(start, old, targets, ridged, rows, self.momentum, moved)
        return Moved(moved[0], moved[1])


@dataclass(frozen=True)
class PositiveRule:
    """For any mixture of losses: Newton's step where the sums hold Hessians, else the multiplicative one."""

    #: 1 for each factor in use, 0 for the others.
    used: Array
    penalty: Penalty
    #: The power of the multiplicative update.
    exponent: float
    pace: Pace

    def move(self, start: Array, old: Array, sums: Sums, levels: Array) -> Moved:
        """From `start`. `old` is the previous plain value, and `levels` the rows' mean data."""
        up, down, floors = sums["up"], sums["down"], (FLOOR * levels).astype(start.dtype)
        if any(self.penalty):
            down = down + self.penalty.l1 + self.penalty.l2 * start
        used = np.zeros(start.shape[1], start.dtype)
        used[: len(self.used)] = self.used
        if "hessian" in sums:
            plain = self._newton(start, up, down, sums["hessian"], floors[:, None] * used)
        else:
            with np.errstate(all="ignore"):
                plain = up / down
            if self.exponent * self.pace.caution != 1:
                plain **= self.exponent * self.pace.caution
            kernels.rescale(start, plain, floors, used)
        return pushed(plain, old, self.pace.momentum)

    def _newton(self, start: Array, up: Array, down: Array, hessians: Array, floors: Array) -> Array:
        if self.penalty.l2:
            factors, hessians = np.arange(len(self.used)), hessians.copy()
            hessians[:, factors * (factors + 3) // 2] += self.penalty.l2
        plain, lower = aligned_zeros(start.shape, start.dtype), np.maximum(self.pace.shrink * start, floors)
        kernels.newton(start, up, down, hessians, lower, self.used.astype(start.dtype), plain)
        plain *= floors > 0
        return plain if self.pace.caution == 1 else start + self.pace.caution * (plain - start)


def pushed(plain: Array, old: Array, momentum: float) -> Moved:
    """Positive values, with their step from `old` carried further."""
    ahead = aligned_zeros(plain.shape, plain.dtype)
    kernels.push_positively(plain.ravel(), old.ravel(), momentum, ahead.ravel())
    return Moved(plain, ahead)
