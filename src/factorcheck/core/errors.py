"""The one error that bad input raises, and help with wording it."""

from collections.abc import Collection
from itertools import islice
from numbers import Integral

#: The largest labelled matrix handed to a caller: 2 GB of float64.
MAX_CELLS = 250_000_000


class InputError(ValueError):
    """The input cannot be used. The message names the view, the cause and the likely fix."""


def listing(items: Collection[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = ", ".join(repr(str(item)) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """'1 sample', '2,000 samples'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an argument that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"Unknown {name} {value!r}. Use one of {listing(choices, 20)}.")


def require_holdable(what: str, rows: int, columns: int, alternative: str) -> None:
    """Refuse, before any work, a dense matrix that is too large to hand over."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{what} would be {rows:,} x {columns:,} ({rows * columns * 8 / 1e9:,.1f} GB), which is too "
            f"large: the limit is {MAX_CELLS:,} entries. {alternative}"
        )


def whole_number(name: str, value: object, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)
