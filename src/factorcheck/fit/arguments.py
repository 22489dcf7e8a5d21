"""Checks of the numbers that a fitter takes."""

import math
from numbers import Real

from factorcheck.core.errors import InputError


def non_negative(name: str, value: object) -> float:
    """`value` as a finite float of 0 or more."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number of 0 or more, not {value!r}.")
    return float(value)
