"""A cluster of new samples whose residuals set them apart, as those of a type that the fit lacks do."""

import numpy as np

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.results.residuals.spectrum import leading_components
from factorcheck.stats.association import f_test

#: A cluster shows in one of the first few components, or is too faint to name.
COMPONENTS = 3
#: Fewer samples can stand apart by chance.
LEAST_MEMBERS = 10
#: Its distance from the others, in their two SDs. The halves of one continuous cloud are 3 to 4.5 apart.
LEAST_SEPARATION = 5.0
#: And as a part of the length of a sample's residuals.
LEAST_DISTANCE = 0.15
#: A fit leaves residuals that its scores do not predict. So a cluster is new if they predict this much of it.
LEAST_PREDICTED = 0.15
#: Among few samples chance predicts as much, so an F test must pass at this rate.
BY_CHANCE = 0.001
#: If the other samples have this much of its residual too, all are new together.
IN_COMMON = 0.1


def distinct_cluster(units: Array, scores: Array) -> Array | None:
    """Whether each row is in it; None if there is none. `units` are residuals of length 1."""
    if len(units) < 2 * LEAST_MEMBERS:
        return None
    singular, left, _ = leading_components(units - units.mean(axis=0), COMPONENTS)
    for places in (left * singular).T:
        members = _one_side(places)
        if min(members.sum(), (~members).sum()) < LEAST_MEMBERS:
            continue
        distance = abs(places[members].mean() - places[~members].mean())
        spread = np.sqrt((places[members].var() + places[~members].var()) / 2)
        is_apart = distance > max(LEAST_SEPARATION * spread, LEAST_DISTANCE)
        if is_apart and _is_predicted(members, scores):
            return _further_off(members, units)
    return None


def _further_off(members: Array, units: Array) -> Array | None:
    """The side whose mean residual is longer; None if the other side's goes the same way."""
    near, far = sorted((members, ~members), key=lambda side: np.linalg.norm(units[side].mean(axis=0)))
    direction = units[far].mean(axis=0)
    return None if units[near].mean(axis=0) @ direction > IN_COMMON * np.linalg.norm(direction) else far


def _one_side(places: Array) -> Array:
    """Of the cut that leaves the least variance within the two sides (Otsu's). `places` are centred."""
    ordered, below = np.sort(places), np.arange(1, len(places))
    between = np.square(np.cumsum(ordered)[:-1]) / (below * below[::-1])
    return np.asarray(places < ordered[np.argmax(between) + 1])


def _is_predicted(members: Array, scores: Array) -> bool:
    """Whether membership surely follows the scores; their proportions, if they are amounts."""
    if scores.min() >= 0:
        scores = np.nan_to_num(ratio(scores, scores.sum(axis=1, keepdims=True)))
    basis, centred = orthonormal(scores - scores.mean(axis=0)), members - members.mean()
    left = 1 - np.square(centred @ basis).sum() / (centred @ centred)
    free = len(members) - 1 - basis.shape[1]
    if free <= 0 or 1 - left * (len(members) - 1) / free <= LEAST_PREDICTED:
        return False
    return bool(f_test(1 - np.maximum(left, 0), basis.shape[1], free) < BY_CHANCE)
