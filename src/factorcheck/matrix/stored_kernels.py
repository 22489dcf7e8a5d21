"""Products over the stored entries of a block, with the factors as explicit vectors."""

from typing import Any

from factorcheck.core.jit import exact_kernel, kernel
from factorcheck.core.types import Array
from factorcheck.core.vectors import add_scaled, dot, load, store


@kernel
def gather(values: Array, columns: Array, pointers: Array, loadings: Array, sums: Array, tag: Any) -> None:
    """`sums += X @ loadings`."""
    for row in range(len(pointers) - 1):
        total = load(sums, row, tag)
        for entry in range(pointers[row], pointers[row + 1]):
            total = add_scaled(total, values[entry], load(loadings, columns[entry], tag))
        store(sums, row, total)


@kernel
def scatter(values: Array, columns: Array, pointers: Array, scores: Array, sums: Array, tag: Any) -> None:
    """`sums += X.T @ scores`."""
    for row in range(len(pointers) - 1):
        own = load(scores, row, tag)
        for entry in range(pointers[row], pointers[row + 1]):
            column = columns[entry]
            store(sums, column, add_scaled(load(sums, column, tag), values[entry], own))


@exact_kernel
def fit(
    columns: Array, pointers: Array, scores: Array, loadings: Array, intercepts: Any, fits: Array, tag: Any
) -> None:
    """`scores @ loadings.T` at the stored entries, plus `intercepts` unless they are None."""
    for row in range(len(pointers) - 1):
        own = load(scores, row, tag)
        for entry in range(pointers[row], pointers[row + 1]):
            value = dot(own, load(loadings, columns[entry], tag))
            fits[entry] = value if intercepts is None else value + intercepts[columns[entry]]


@kernel
def by_group(columns: Array, pointers: Array, table: Array, groups: Array, values: Array) -> None:
    """Each entry's value in a table of groups x features."""
    for row in range(len(pointers) - 1):
        own = table[groups[row]]
        for entry in range(pointers[row], pointers[row + 1]):
            values[entry] = own[columns[entry]]


@kernel
def group_totals(values: Array, columns: Array, pointers: Array, groups: Array, table: Array) -> None:
    """Add each entry to its place in such a table."""
    for row in range(len(pointers) - 1):
        own = table[groups[row]]
        for entry in range(pointers[row], pointers[row + 1]):
            own[columns[entry]] += values[entry]
