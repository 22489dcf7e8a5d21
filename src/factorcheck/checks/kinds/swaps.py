"""Swapped samples. The search, with its thresholds, is in `checks.swaps`."""

from factorcheck.checks.checkup import Checkup
from factorcheck.checks.kind import Entry, Kind
from factorcheck.checks.swaps import find_swaps


@Kind(
    "Sample swaps",
    "Swapped samples",
    order=40,
    runs_at=85,  # After the root causes.
    scope=lambda kind, checkup: kind.function(checkup),
    chart="error_map",
    advice="",
    is_input_fault=True,
    marks="samples",
)
def sample_swap(checkup: Checkup) -> list[Entry]:
    """The search measures its own power in each view, so it writes its findings and outcomes itself."""
    findings, outcomes = find_swaps(checkup.residuals, skip_views=checkup.blocked, seed=checkup.seed)
    return [*findings, *outcomes]
