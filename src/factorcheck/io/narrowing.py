"""The caller's word on a table: which columns or rows to keep or drop, and how to cut the sample ids."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.ids import as_text, cut_ids, has_ids
from factorcheck.core.types import Array
from factorcheck.io.parsed import Choice, ParsedView


def _pattern(argument: str, given: Any) -> re.Pattern[str]:
    try:
        return re.compile(given)
    except (re.error, TypeError) as error:
        raise InputError(
            f"`{argument}` has {given!r}, which is no name here and no pattern ({error})."
        ) from None


class Names:
    """Names of columns or rows, or a pattern for them: for all views, or a dict by view."""

    def __init__(self, argument: str, value: Any = None) -> None:
        self.argument, self._value = argument, value
        #: By view, or None: the items that a column or row is called, and those that matched as a pattern.
        self._as_names: set[tuple[str | None, Any]] = set()
        self._as_patterns: set[tuple[str | None, Any]] = set()

    def _wanted(self, view: str | None) -> tuple[list[Any], bool]:
        """The items, and whether they may be patterns. Only a lone text may: a list holds plain names."""
        value = self._value.get(view) if isinstance(self._value, Mapping) else self._value
        if value is None or isinstance(value, str | re.Pattern) or not np.iterable(value):
            return [] if value is None else [value if isinstance(value, re.Pattern) else as_text(value)], True
        return [as_text(item) for item in value], False

    @property
    def is_by_view(self) -> bool:
        """Whether a dict was passed."""
        return isinstance(self._value, Mapping)

    def given(self, view: str | None) -> list[Any]:
        """What was passed for a view."""
        return self._wanted(view)[0]

    def find(self, view: str, columns: Any, rows: Any) -> tuple[Array, Array]:
        """Which columns and which rows are meant. Rows are searched for what no column is called."""
        items, may_be_pattern = self._wanted(view)
        owner = view if self.is_by_view else None
        masks = np.zeros(len(columns), bool), np.zeros(len(rows), bool)
        lost = items
        for mask, names in zip(masks, (columns, rows), strict=True):
            if lost:
                mask |= pd.Index(names).isin(lost)
                found = set(pd.Index(names)[mask])
                lost = [item for item in lost if item not in found]
        self._as_names |= {(owner, item) for item in set(items).difference(lost)}
        if lost and may_be_pattern and (owner, lost[0]) not in self._as_names:
            pattern = _pattern(self.argument, lost[0])
            for mask, names in zip(masks, (columns, rows), strict=True):
                mask |= np.array([pattern.search(str(name)) is not None for name in names], bool)
                if mask.any():
                    self._as_patterns.add((owner, lost[0]))
                    break
        return masks

    @property
    def was_misread(self) -> bool:
        """Whether a text was used as a pattern before a later view showed it to be a name."""
        return not self._as_names.isdisjoint(self._as_patterns)

    def require_found(self) -> None:
        """Refuse a name that no table has."""
        found = self._as_names | self._as_patterns
        for owner in self._value if isinstance(self._value, Mapping) else [None]:
            if lost := [item for item in self.given(owner) if (owner, item) not in found]:
                where = "any view" if owner is None else f"a view called {owner!r}"
                shown = listing([getattr(item, "pattern", item) for item in lost])
                raise InputError(
                    f"`{self.argument}` has {shown}, but no such column or row is in {where}. Give names as "
                    "the table spells them, or one pattern."
                )


class SampleIds:
    """The pattern whose first group is a sample's id. An id that it does not match stays whole."""

    def __init__(self, value: Any = None) -> None:
        by_view = value if isinstance(value, Mapping) else {} if value is None else {None: value}
        self._patterns = {view: _pattern("sample_id", own) for view, own in by_view.items()}
        self._matched: set[str | None] = set()
        for pattern in self._patterns.values():
            if not pattern.groups:
                raise InputError(f"`sample_id` needs brackets around the id, as in '({pattern.pattern})'.")

    def of(self, view: str, ids: pd.Index) -> pd.Index:
        """The ids, cut; they may then repeat."""
        owner = view if view in self._patterns else None
        if owner not in self._patterns or not has_ids(ids):
            return ids
        if any(self._patterns[owner].search(as_text(name)) for name in ids):
            self._matched.add(owner)
        return cut_ids(ids, self._patterns[owner])

    def distinct(self, view: str, ids: pd.Index) -> pd.Index:
        """The ids, cut. Two that become one are refused."""
        cut = self.of(view, ids)
        if ids.is_unique and not cut.is_unique:
            first = cut[cut.duplicated()][0]
            raise InputError(
                f"In {view!r}, `sample_id` gives {listing(ids[cut == first])} the same id, {first!r}. Let "
                "the pattern keep what tells them apart, or leave all but one out with `drop` (--drop)."
            )
        return cut

    def require_matched(self) -> None:
        """Refuse a pattern that no id matches."""
        for view, pattern in self._patterns.items():
            if view not in self._matched:
                where = "any view" if view is None else f"a view called {view!r}"
                raise InputError(f"`sample_id` is {pattern.pattern!r}, which no sample of {where} matches.")


@dataclass(frozen=True)
class Reading:
    """What the caller says about how to read the sources."""

    layer: Choice = field(default_factory=lambda: Choice("layer", None))
    sheet: Choice = field(default_factory=lambda: Choice("sheet", None))
    keep: Names = field(default_factory=lambda: Names("keep"))
    drop: Names = field(default_factory=lambda: Names("drop"))
    id_column: Names = field(default_factory=lambda: Names("id_column"))
    sample_id: SampleIds = field(default_factory=SampleIds)

    def require_used(self) -> None:
        """Refuse names and patterns that met nothing."""
        for names in (self.keep, self.drop, self.id_column):
            names.require_found()
        self.sample_id.require_matched()


def narrowed(found: ParsedView, name: str, reading: Reading) -> ParsedView:
    """A view that did not come from a table's text, less what `keep` and `drop` leave out."""
    view, remarks = found.view, list(found.remarks)
    keep, drop = (own.find(name, view.features, view.samples) for own in (reading.keep, reading.drop))
    chosen: list[Array | None] = []
    axes = (view.features, view.samples)
    for kind, ids, kept, dropped in zip(("feature", "sample"), axes, keep, drop, strict=True):
        out = dropped | ~kept if kept.sum() > 1 else dropped
        if out.all() and len(out):
            raise InputError(f"View {name!r}: `keep` and `drop` leave no {kind}.")
        if out.any():
            remarks.append(f"Left out {counted(int(out.sum()), kind)}, as asked: {listing(ids[out])}.")
        chosen.append(np.flatnonzero(~out) if out.any() else None)
    if chosen[0] is None and chosen[1] is None:
        return found
    return replace(found, view=view.select(chosen[1], chosen[0]), remarks=remarks)


def with_cut_ids(found: ParsedView, name: str, sample_id: SampleIds) -> ParsedView:
    """The view and its own metadata under the ids that `sample_id` gives."""
    samples = sample_id.distinct(name, found.view.samples)
    if samples.equals(found.view.samples):
        return found
    own = [table[table.index.isin(found.view.samples)] for table in found.metadata]
    metadata = [table.set_axis(sample_id.of(name, table.index)) for table in own]
    return replace(found, view=replace(found.view, samples=samples), metadata=metadata)
