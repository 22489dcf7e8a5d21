"""Pairs of samples that fit each other's place in a view better than their own."""

from factorcheck.checks.swaps.search import find_swaps

__all__ = ["find_swaps"]
