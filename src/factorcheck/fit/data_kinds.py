"""What kind of measurement a view holds, for `loss="auto"`."""

from enum import Enum

from factorcheck.stats.moments import Summary


class DataKind(Enum):
    """Each with the words that give it as a reason."""

    COUNTS = "raw counts"
    BINARY = "0/1 calls"
    OTHER = "neither raw counts, 0/1 calls nor intensities"


def kind_of(summary: Summary) -> DataKind:
    """From the observed values."""
    if summary.is_counts and summary.highest == 1:
        return DataKind.BINARY
    return DataKind.COUNTS if summary.is_counts and summary.highest > 2 else DataKind.OTHER
