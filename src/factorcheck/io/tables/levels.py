"""MetaPhlAn and HUMAnN stack totals on their parts. One level of such a table is read."""

import re

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.types import Array

_RANKS = {
    "k": "kingdom",
    "d": "domain",
    "p": "phylum",
    "c": "class",
    "o": "order",
    "f": "family",
    "g": "genus",
    "s": "species",
    "t": "strain",
}
_CLADE = re.compile(r"[kd]__(?:.*\|(?=[pcofgst]__[^|]*$)(.))?")
_STRATUM = re.compile(r"[^|]+\|([gs]__[^|]*|unclassified)$")
#: The reads that were not assigned, which belong to no level.
_REST = ("UNKNOWN", "UNCLASSIFIED", "unclassified", "UNMAPPED", "READS_UNMAPPED", "UNINTEGRATED", "UNGROUPED")
#: By default the first of these that the table has.
_PREFERRED = ("community", "species", "genus", "family", "order", "class", "phylum", "stratified", "strain")


def levels_of(features: pd.Index, is_humann: bool) -> Array | None:
    """Each feature's level ('' for unassigned reads); None unless some are parts of others."""
    names = features.tolist()
    parts = [name for name in names if "|" in name]
    if not is_humann and set(names).isdisjoint(name.rpartition("|")[0] for name in parts):
        return None
    if parts and all(map(_CLADE.match, parts)):
        clades = map(_CLADE.match, names)
        return np.array([_RANKS[clade[1] or clade[0][0]] if clade else "" for clade in clades])
    if is_humann or all(map(_STRATUM.match, parts)):
        levels = np.where(features.str.contains("|", regex=False), "stratified", "community")
        return np.where([name.partition("|")[0] in _REST for name in names], "", levels)
    return None


def chosen_level(levels: Array, asked: str | None) -> tuple[str, str]:
    """The level to read, and a remark."""
    present = [level for level in dict.fromkeys(levels.tolist()) if level]
    level = asked or next((own for own in (*_PREFERRED, *present) if own in present), "")
    level = _RANKS.get(level.rstrip("_"), level).lower()
    if level not in present:
        raise InputError(f"The table has no level {asked!r}. Use one of {listing(present, 9)} as `layer`.")
    others = [own for own in present if own != level]
    choice = (
        f" Other rows are their sums or parts: `layer` can choose {listing(others, 9)}." if others else ""
    )
    rest = " Set aside the rows of unassigned reads." if "" in levels else ""
    return level, f"Read the {level} level.{choice}{rest}"
