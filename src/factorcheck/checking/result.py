"""What `check` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from factorcheck.checking.folder import Writer, write_folder
from factorcheck.checking.summary import summary_of, tables_of
from factorcheck.core.notes import notes_from, notes_table
from factorcheck.core.text import notes_text, paragraphs
from factorcheck.residuals.result import Residuals
from factorcheck.residuals.text import worst_text
from factorcheck.variance.result import Variance
from factorcheck.variance.text import variance_text


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """A checked model.

    Attributes:
        variance: What it explains.
        residuals: Where it fails.
    """

    variance: Variance
    residuals: Residuals
    seed: int

    @property
    def notes(self) -> pd.DataFrame:
        """What was assumed, left out or undefined."""
        return notes_table([*notes_from(self.variance.notes), *notes_from(self.residuals.notes)])

    @property
    def unmatched(self) -> pd.DataFrame:
        """Every view, sample and feature that had no partner."""
        return self.variance.unmatched

    @property
    def has_warnings(self) -> bool:
        """Whether anything calls for action before the model is interpreted."""
        return bool((self.notes["level"] == "warning").any())

    def save(
        self,
        folder: str | PathLike[str],
        *,
        tables: Mapping[str, pd.DataFrame] | None = None,
        files: Mapping[str, Writer] | None = None,
        inputs: Iterable[str | PathLike[str]] = (),
    ) -> Path:
        """Write `report.html`, `summary.json` and `tables/*.csv`: all of them, or none.

        An earlier output in the folder is replaced; any other file in the way is an error.

        Args:
            folder: Where to write. It is made if need be.
            tables: Further tables, by name.
            files: Further files, by name: each a function that writes to the path it is given.
            inputs: Paths that must not be replaced, even if factorcheck wrote them.
        """
        return write_folder(
            Path(folder), summary_of(self), tables_of(self) | dict(tables or {}), files or {}, inputs
        )

    def __repr__(self) -> str:
        return paragraphs(variance_text(self.variance), worst_text(self.residuals), notes_text(self.notes))

    def _repr_html_(self) -> str:
        return self.variance._repr_html_() + self.residuals._repr_html_()
