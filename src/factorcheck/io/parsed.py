"""What a reader finds in one source, and what is known beforehand to help it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from factorcheck.core.ids import has_ids, loose_spelling
from factorcheck.model.data import View
from factorcheck.model.model import Model

#: Two lists name the same things if more than this share is in both, which chance does not give.
SAME_IDS = 0.5


def overlap(ids: pd.Index, known: pd.Index | None) -> float:
    """The share of the shorter list that is in both, allowing for the respellings that matching allows."""
    if known is None or not (has_ids(ids) and has_ids(known) and len(ids) and len(known)):
        return 0.0
    ours, theirs = set(ids.tolist()), set(known.tolist())
    if not ours & theirs:
        ours, theirs = set(map(loose_spelling, ours)), set(map(loose_spelling, theirs))
    return len(ours & theirs) / min(len(ours), len(theirs))


@dataclass
class ParsedView:
    """One view, with the sample annotation and the remarks that came with it."""

    view: View
    metadata: list[pd.DataFrame] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Expected:
    """The samples, and the features by view, of the model that the data go with."""

    samples: pd.Index | None = None
    features: Mapping[str, pd.Index] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model | None) -> "Expected":
        """What `model` expects; nothing for None."""
        if model is None:
            return cls()
        return cls(model.samples, {view: table.index for view, table in model.loadings.items()})

    def knows(self, name: str) -> bool:
        """Whether the model has a sample or feature of this name."""
        axes = [ids for ids in (self.samples, *self.features.values()) if ids is not None]
        return any(has_ids(ids) and name in ids for ids in axes)

    def features_of(self, view: str) -> list[pd.Index]:
        """The features that a view of this name may have."""
        return [self.features[view]] if view in self.features else list(self.features.values())


class Choice:
    """An option that is one value or a dict by view, and that remembers whether any reader asked for it."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self._value = name, value
        self._asked: set[str] = set()

    def for_view(self, view: str) -> Any:
        """The value for a view, or None."""
        self._asked.add(view)
        return self._value.get(view) if isinstance(self._value, Mapping) else self._value

    @property
    def unused(self) -> list[str]:
        """The views that were named in vain, or the one value if nothing took it."""
        if isinstance(self._value, Mapping):
            return [f"{view}={value}" for view, value in self._value.items() if view not in self._asked]
        return [] if self._value is None or self._asked else [self._value]
