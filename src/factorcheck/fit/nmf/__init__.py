"""Joint non-negative matrix factorisation."""

from factorcheck.fit.nmf.fitting import NmfFitter

__all__ = ["NmfFitter"]
