"""Everything that a page is made from."""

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

    @cached_property
    def markers(self) -> pd.DataFrame:
        """Each factor's markers, as `fc.markers` gives them."""
        return self.meaning.markers()

    @property
    def notes(self) -> pd.DataFrame:
        """What was assumed, left out or undefined."""
        return notes_table([*notes_from(super().notes), *self.meaning.notes])
