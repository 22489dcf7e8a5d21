"""Everything that a page is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.checks.diagnosis import Diagnosis
from factorcheck.core.notes import notes_from, notes_table
from factorcheck.results.meaning.build import Meaning


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Content(Diagnosis):
    """A diagnosis, and what its factors are."""

    meaning: Meaning
    enrichment: pd.DataFrame
    #: In an anonymised result, what every message goes through.
    redact: Callable[[str], str] | None = None
    #: The page leaves out a feature that fewer samples have.
    least_observed: int = 1

    @cached_property
    def hidden_features(self) -> dict[str, set[Any]]:
        """By view, the ids of those that some samples have, but too few."""
        counts = {name: view.summary.overall.count for name, view in self.variance.study.views.items()}
        return {
            name: set(self.variance.study.views[name].features[(own > 0) & (own < self.least_observed)])
            for name, own in counts.items()
        }

    @cached_property
    def markers(self) -> pd.DataFrame:
        """Each factor's markers, as `fc.markers` gives them."""
        found = self.meaning.markers()
        pairs = zip(found["view"], found["feature"], strict=True)
        return found[np.array([feature not in self.hidden_features[view] for view, feature in pairs], bool)]

    @property
    def is_of_new_samples(self) -> bool:
        """Whether the samples were projected on a model that was fitted to others."""
        return self.variance.study.model.is_projected

    @property
    def notes(self) -> pd.DataFrame:
        """What was assumed, left out or undefined."""
        return self.redacted(notes_table([*notes_from(super().notes), *self.meaning.notes]))

    def redacted(self, notes: pd.DataFrame) -> pd.DataFrame:
        """A table of notes, as this result may show it."""
        return notes if self.redact is None else notes.assign(message=notes["message"].map(self.redact))
