"""Choosing the rank by the error on hidden entries."""

from factorcheck.fit.ranks.search import fit_best_rank

__all__ = ["fit_best_rank"]
