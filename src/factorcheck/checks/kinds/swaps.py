"""Swapped samples. The search, with its thresholds, is in `checks.swaps`."""

from dataclasses import replace

from factorcheck.checks.checkup import Checkup
from factorcheck.checks.finding import Finding, Outcome
from factorcheck.checks.kind import Entry, Kind
from factorcheck.checks.swaps import find_swaps


def _with_own_outcomes(kind: Kind, checkup: Checkup) -> list[Entry]:
    findings, outcomes = kind.function(checkup)
    return [*(replace(own, message=f"{own.message} {kind.advice}") for own in findings), *outcomes]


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
    return find_swaps(checkup.residuals, skip_views=checkup.blocked, seed=checkup.seed)
