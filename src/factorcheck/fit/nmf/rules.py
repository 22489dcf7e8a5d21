"""How scores or loadings move, given the sums of a sweep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorcheck.core.memory import aligned_zeros
from factorcheck.core.types import Array
from factorcheck.fit.nmf import kernels
from factorcheck.fit.nmf.problem import Penalty

#: A multiplicative update cannot leave 0, so values stay this far above it, relative to their row's mean.
FLOOR = 1e-9
#: Sweeps of coordinate descent are cheap beside a pass over the data, and save passes.
SWEEPS = 6


class Moved(NamedTuple):
    """The updated values, and the same step carried further by the momentum."""

    plain: Array
    ahead: Array


@dataclass(frozen=True)
class LeastSquaresRule:
    """A few sweeps of coordinate descent, for squared error."""

    #: One Gram matrix for each kind of row.
    grams: Array
    penalty: Penalty
    momentum: float

    def move(self, start: Array, old: Array, targets: Array, kinds: Array | None = None) -> Moved:
        """From `start`. `old` is the previous plain value."""
        plain = np.zeros_like(start)
        targets = targets - self.penalty.l1 if self.penalty.l1 else targets
        for kind, gram in enumerate(self.grams):
            rows = np.arange(len(start)) if kinds is None else np.flatnonzero(kinds == kind)
            ridged = gram + self.penalty.l2 * np.eye(len(gram)) if self.penalty.l2 else gram
            kernels.descend(start, targets, ridged, rows, SWEEPS, plain)
        ahead = aligned_zeros(start.shape, start.dtype)
        kernels.push_linearly(plain.ravel(), old.ravel(), self.momentum, ahead.ravel())
        return Moved(plain, ahead)


@dataclass(frozen=True)
class RatioRule:
    """The multiplicative update, for any mixture of losses."""

    #: 1 for each factor in use, 0 for the others and the padding.
    used: Array
    penalty: Penalty
    exponent: float
    momentum: float

    def move(self, start: Array, old: Array, up: Array, down: Array, levels: Array) -> Moved:
        """From `start`. `old` is the previous plain value, and `levels` the rows' mean data."""
        if any(self.penalty):
            down = down + self.penalty.l1 + self.penalty.l2 * start
        with np.errstate(all="ignore"):
            plain = up / down
        if self.exponent != 1:
            plain **= self.exponent
        kernels.rescale(start, plain, (FLOOR * levels).astype(start.dtype), self.used)
        ahead = aligned_zeros(start.shape, start.dtype)
        kernels.push_positively(plain.ravel(), old.ravel(), self.momentum, ahead.ravel())
        return Moved(plain, ahead)
