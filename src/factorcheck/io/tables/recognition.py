"""Which format a header belongs to, and which of its columns that format measures."""

import re

from factorcheck.core.errors import InputError, listing
from factorcheck.io.tables.formats import FORMATS, UNREADABLE, Format
from factorcheck.io.tables.vocabulary import LEADING_COLUMNS


def refuse_unreadable(keys: list[str]) -> None:
    """Refuse, as what it is, a table that holds one sample or a tool's raw report."""
    present = set(keys)
    for kind in UNREADABLE:
        if present.issuperset(kind.needs):
            raise InputError(f"This is {kind.what}. {kind.fix}")


def recognise(names: list[str], keys: list[str]) -> Format | None:
    """The first format that the header fits."""
    for known in FORMATS:
        present = set(keys if known.quantities else keys[: 2 * LEADING_COLUMNS])
        leading = present if known.quantities else keys[:LEADING_COLUMNS]
        has_ids = re.match(known.corner, names[0]) if known.corner else set(known.ids) & set(leading)
        if not has_ids or not present.issuperset(known.needs):
            continue
        if known.marks and present.isdisjoint(known.marks):
            continue
        if _by_quantity(names, known) if known.quantities else named_columns(names[1:], known):
            return known
        if known.quantities and not present.isdisjoint(known.annotation):
            raise InputError(
                f"This {known.name} table has no columns by sample ({listing(known.quantities, 4)}, with a "
                "name). Run it with an experiment name for each sample."
            )
    return None


def named_columns(names: list[str], known: Format) -> dict[int, str]:
    """The columns whose names the format allows for measurements, and their ids."""
    pattern = re.compile(known.column, re.DOTALL)
    return {at: match[1] for at, name in enumerate(names) if (match := pattern.fullmatch(name))}


def quantity_columns(names: list[str], known: Format, asked: str | None) -> tuple[str, dict[int, str], str]:
    """The quantity that was asked for, or else the best one; its columns; and a remark."""
    found = _by_quantity(names, known, asked)
    chosen = asked or next(iter(found))
    if chosen not in found:
        raise InputError(f"No sample has a column of {asked!r}. Use one of {listing(found, 9)} as `layer`.")
    others = [name for name in found if name != chosen and name in known.quantities]
    rest = f"; `layer` can choose {listing(others)}" if others else ""
    return chosen, found[chosen], f"Read the {chosen!r} columns{rest}."


def _by_quantity(names: list[str], known: Format, asked: str | None = None) -> dict[str, dict[int, str]]:
    """The samples' columns under each quantity. 'Unique Intensity' is no 'Intensity': the longest wins."""
    quantities = list(dict.fromkeys([*known.quantities, *known.side_quantities, *filter(None, [asked])]))
    found: dict[str, dict[int, str]] = {quantity: {} for quantity in quantities}
    free = dict(enumerate(names))
    for quantity in sorted(quantities, key=lambda own: (len(own), own == asked), reverse=True):
        # R and Perseus respell the punctuation.
        spelled = r"[\W_]".join(map(re.escape, re.split(r"[\W_]", quantity)))
        form = rf"{spelled}(?:[ ._](.+))?" if known.quantity_first else rf"(?:(.+)[ ._:])?{spelled}"
        pattern = re.compile(form, re.IGNORECASE)
        for at, name in list(free.items()):
            if match := pattern.fullmatch(name):
                del free[at]
                if match[1] and (sample := re.fullmatch(known.column, match[1])):
                    found[quantity][at] = sample[1]
    return {name: _without_totals(own, known.channel) for name, own in found.items() if own}


def _without_totals(samples: dict[int, str], channel: str) -> dict[int, str]:
    if not channel:
        return samples
    parts = [re.fullmatch(rf"({channel})[ ._](.+)", name) for name in samples.values()]
    totals = {part for match in parts if match for part in match.groups()}
    # Experiments called '1', '1_b' and '2' are not channels, which every column would have or total.
    if not all(match or name in totals for match, name in zip(parts, samples.values(), strict=True)):
        return samples
    return {at: name for at, name in samples.items() if name not in totals}
