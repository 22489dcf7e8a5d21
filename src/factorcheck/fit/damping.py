"""Shorter steps for whatever swings between two expansions of its loss, as a rare feature can for ever."""

from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array

#: An overshoot halves a stride, and each good step restores it by this factor.
RECOVERY = 1.2


class Damping(NamedTuple):
    """For each column of some steps, the part that is taken."""

    strides: Array | float = 1.0
    last_steps: Array = np.empty((0, 0))

    def after(self, steps: Array) -> "Damping":
        """A step has overshot if the next would undo most of it."""
        if steps.shape != self.last_steps.shape:
            return Damping(self.strides, steps)
        along, length = (np.einsum("kd,kd->d", own, self.last_steps) for own in (steps, self.last_steps))
        return Damping(np.minimum(self.strides * np.where(along < -length / 2, 0.5, RECOVERY), 1), steps)
