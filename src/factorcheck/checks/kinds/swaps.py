"""Swapped samples. The search, with its thresholds, is in `checks.swaps`."""

from dataclasses import replace
from functools import partial

import numpy as np

from factorcheck.checks.chance import against_draws
from factorcheck.checks.checkup import Checkup
from factorcheck.checks.excerpt import CLIP
from factorcheck.checks.finding import Finding, Outcome
from factorcheck.checks.kind import Entry, Kind
from factorcheck.checks.swaps import find_swaps
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array

#: The log likelihood that an exchange must gain under the model itself.
LEAST_GAIN = 3.0


def _with_own_outcomes(kind: Kind, checkup: Checkup) -> list[Entry]:
    findings, outcomes = kind.function(checkup)
    advice = str(kind.advice)
    return [*(replace(own, message=f"{own.message} {advice}", advice=advice) for own in findings), *outcomes]


@Kind(
    "Sample swaps",
    "Swapped samples",
    order=40,
    runs_at=85,  # After the root causes.
    scope=_with_own_outcomes,
    chart="error_map",
    advice="Their labels may have been swapped. Check the sample sheet or genotypes; then exchange or drop "
    "the two, and refit.",
    is_input_fault=True,
    marks="samples",
)
def sample_swap(checkup: Checkup) -> tuple[list[Finding], list[Outcome]]:
    """The search measures its own power in each view, so it writes its outcomes itself."""
    confirm = partial(_fit_better_exchanged, checkup)
    return find_swaps(checkup.residuals, skip_views=checkup.blocked, seed=checkup.seed, confirm=confirm)


def _fit_better_exchanged(checkup: Checkup, view: str, pair: tuple[int, int]) -> bool:
    """Whether the loss itself falls, and by more than in draws, when two samples take each other's fit."""
    (checked,) = (own for own in checkup.views if own.name == view)
    rows = checkup.variance.study.row_of_sample(checked.view)[list(pair)]
    subsample = checked.to_draw(rows=rows)
    family, eta = subsample.predictor.family, subsample.predictor.eta()
    places = np.searchsorted(subsample.rows, rows)
    weights: Array | float = 1.0
    if not checked.has_distribution:
        losses = np.nan_to_num(family.divergence(subsample.data, eta), posinf=0.0)
        weights = np.nan_to_num(ratio(subsample.observed.sum(axis=0), 2 * losses.sum(axis=0)))

    def gain(values: Array) -> float:
        own, exchanged = (family.divergence(values[places], eta[order]) for order in (places, places[::-1]))
        with np.errstate(invalid="ignore"):
            return float(
                np.nansum(np.minimum(own * weights, CLIP**2) - np.minimum(exchanged * weights, CLIP**2))
            )

    return gain(subsample.data) > LEAST_GAIN and bool(against_draws(gain, subsample, checked.rng()).is_beyond)
