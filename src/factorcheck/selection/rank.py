"""`choose_rank`: how many factors the data can support."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from factorcheck.core.errors import counted
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.text import html_table, notes_text, paragraphs, percent, text_table, wrap
from factorcheck.fit.fitter import fitter_named
from factorcheck.fit.holdout import read_masks
from factorcheck.fit.ranks.search import COLUMNS, search_ranks
from factorcheck.io.data import load_data
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.model import Model

#: More views than this do not fit beside each other in a terminal.
MOST_VIEWS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class RankChoice:
    """The error on hidden entries at each rank.

    Attributes:
        table: By (rank, view), with "pooled" after the views: `heldout_error`, its `standard_error` and
            `training_error`, as fractions of the loss of the feature means (rank 0); `n_factors` kept;
            and `difference_error`, the standard error of the excess over the least error.
        best: The smallest rank within 1.5 `difference_error`s of the least pooled error; 0 for no structure.
        still_falling: Whether the error is still falling at the largest rank tried.
        method: "nmf" or "factors".
        n_hidden: The entries that were scored, over all `n_folds` folds.
        notes: What was left out or undefined.
    """

    table: pd.DataFrame
    best: int
    still_falling: bool
    method: str
    n_hidden: int
    n_folds: int
    notes: pd.DataFrame

    @classmethod
    def of_model(cls, model: Model) -> "RankChoice | None":
        """The curve that a model fitted with `rank="auto"` carries; None for any other model."""
        record = None if model.fit is None else model.fit.settings.get("rank_choice")
        return None if record is None else cls.of_record(record)

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "RankChoice":
        """From what the search returns."""
        # Version 1 of the model file lacks the last column.
        table = pd.DataFrame(
            [dict(zip(COLUMNS, row, strict=False)) for row in record["rows"]], columns=COLUMNS
        )
        table = table.astype({name: float for name in COLUMNS if name.endswith("error")})
        return cls(
            table=table.set_index(["rank", "view"]),
            notes=notes_table(Note(*note) for note in record["notes"]),
            **{name: record[name] for name in ("best", "still_falling", "method", "n_hidden", "n_folds")},
        )

    def _headline(self) -> str:
        return f"Best rank: {self.best}" if self.best else "Best rank: 0 (no structure)"

    def __repr__(self) -> str:
        views = list(self.table.loc[0].index[:-1])
        views = views if 1 < len(views) <= MOST_VIEWS_SHOWN else []
        rows = [["rank", "factors", "held out", "SE", "training", *views]]
        for rank, own in self.table.groupby("rank"):
            error, _, training, n_factors, spread = own.iloc[-1]
            label = f"{rank} <" if rank == self.best else str(rank)
            others = map(percent, (training, *own["heldout_error"].iloc[: len(views)]))
            rows.append([label, f"{n_factors:.0f}", percent(error), f"{spread:.2%}", *others])
        legend = (
            f"Errors are percentages of the loss of the feature means, over {self.n_hidden:,} entries in "
            f"{counted(self.n_folds, 'fold')}. SE is that of the difference from the least error, and the "
            "best rank is the smallest within 1.5 of them."
        )
        body = f"{self._headline()}\n{text_table(rows)}\n{wrap(legend, '  ')}"
        return paragraphs(body, notes_text(self.notes))

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self.table) + html_table("Notes", self.notes)


@one_call()
def choose_rank(
    data: Any,
    ranks: Iterable[int] | None = None,
    *,
    method: str = "nmf",
    layer: str | Mapping[str, str] | None = None,
    holdout: Any = None,
    seed: int = 0,
    **keywords: Any,
) -> RankChoice:
    """Hold out entries or counts at random, fit each rank to the rest, and see which predicts best.

    Args:
        data: Anything that `read_data` takes.
        ranks: The ranks to try. By default they rise until the error stops falling, up to 50.
        method: "nmf" or "factors".
        layer: The layer of an AnnData or MuData.
        holdout: Entries to keep out of both the fits and their scoring, as the fitters take it.
        seed: For the hidden entries and the starts.
        **keywords: Further arguments of `fit_nmf` or `fit_factors`, such as `loss` or `groups`.
    """
    fitter, loaded = fitter_named(method), load_data(data, layer=layer)
    masks = read_masks(holdout, loaded)
    return RankChoice.of_record(search_ranks(fitter, loaded, masks, ranks, seed, keywords))
