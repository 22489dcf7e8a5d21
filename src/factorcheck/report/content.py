"""Everything that a page is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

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

    @property
    def hidden_features(self) -> Mapping[str, pd.Index]:
        """By view, the ids that an anonymised result leaves out."""
        return self.meaning.hidden

    @cached_property
    def markers(self) -> pd.DataFrame:
        """Each factor's markers, as `fc.markers` gives them."""
        return self.meaning.markers()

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
