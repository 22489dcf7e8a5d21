"""A model and its data, paired. Everything downstream reads these arrays and never matches an id again."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, require_choice
from factorcheck.core.ids import as_text, has_ids
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.matrix.base import Matrix
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import Summary, summarise
from factorcheck.stats.tables import FitSums


@dataclass(frozen=True, eq=False)
class AlignedView:
    """One view. Rows keep the data's order, so that storage is read straight through; columns the model's."""

    name: str
    matrix: Matrix
    #: For each row, its position in `Study.samples`.
    rows: Array
    #: For each row, its position in the data's view.
    data_rows: Array
    features: pd.Index
    #: For each column, its position in the model's loadings and in the data's view.
    model_columns: Array
    data_columns: Array
    predictor: Predictor

    @property
    def family(self) -> Family:
        """The loss."""
        return self.predictor.family

    @property
    def scores(self) -> Array:
        """Rows x factors."""
        return self.predictor.scores

    @property
    def loadings(self) -> Array:
        """Features x factors."""
        return self.predictor.loadings

    @property
    def intercepts(self) -> Array:
        """Groups x features."""
        return self.predictor.intercepts

    @property
    def groups(self) -> Array:
        """Each row's group number."""
        return self.predictor.groups

    @property
    def parts(self) -> tuple[Array, ...]:
        """The fitted matrices of a model without scores and loadings."""
        return self.predictor.parts

    @cached_property
    def summary(self) -> Summary:
        """The first pass, with the data checked against the range of the loss."""
        n_groups = len(self.predictor.intercepts)
        summary = summarise(self.matrix, self.name, self.features, self.predictor.groups, n_groups)
        self.family.check_range(self.name, summary.lowest, summary.highest)
        return summary

    @cached_property
    def sums(self) -> FitSums:
        """The second pass."""
        sums = FitSums(self.matrix, self.predictor, self.summary, self.name)
        if sums.part_totals and (gaps := ~np.isfinite(sums.part_totals.total("parts")).all(axis=0)).any():
            raise InputError(
                f"View {self.name!r}: the fitted matrices are NaN or infinite where the data are observed, "
                f"in the features {listing(self.features[gaps])}. Give a fitted value for every observed "
                "entry."
            )
        return sums

    def with_fit(self, **terms: Any) -> "AlignedView":
        """The same data with some fields of the predictor replaced, without another first pass."""
        arrays = {name: own for name, own in terms.items() if isinstance(own, np.ndarray)}
        terms |= {name: np.ascontiguousarray(own) for name, own in arrays.items()}
        view = replace(self, predictor=replace(self.predictor, **terms))
        vars(view)["summary"] = self.summary
        return view

    def select(self, rows: Array | None = None, columns: Array | None = None) -> "AlignedView":
        """Some rows (ascending) and columns."""
        by_column = slice(None) if columns is None else columns
        return replace(
            self,
            matrix=self.matrix.select(rows, columns),
            rows=self.rows if rows is None else self.rows[rows],
            data_rows=self.data_rows if rows is None else self.data_rows[rows],
            features=self.features[by_column],
            model_columns=self.model_columns[by_column],
            data_columns=self.data_columns[by_column],
            predictor=self.predictor.select(rows, columns),
        )

    def undefined_loss_note(self, count: int, topic: str) -> Note:
        """Why sums of the loss are NaN."""
        message = (
            f"The {self.family.description} loss is infinite or undefined at "
            f"{counted(count, 'entry', 'entries')} (a positive value fitted as 0, or a fit outside the "
            "loss's range), so the sums that include them are NaN."
        )
        return Note(self.name, topic, message, "warning")

    def locate_features(self, names: Any) -> Array:
        """The columns of the named features; all of them for None."""
        return locate(self.features, names, f"View {self.name!r}", "features")


@dataclass(frozen=True, eq=False)
class Study:
    """All views that the model and the data have in common."""

    model: Model
    data: Data
    views: dict[str, AlignedView]
    #: The samples that the model and at least one view have, in the model's order.
    samples: pd.Index
    #: One row for each id without a partner: `view`, `kind`, `id`, `only_in`.
    unmatched: pd.DataFrame
    notes: tuple[Note, ...]

    @property
    def factors(self) -> pd.Index:
        """The names of the factors."""
        return pd.Index(self.model.factors, name="factor")

    @property
    def groups(self) -> list[str]:
        """The names of the sample groups; empty if there are none."""
        return [] if self.model.groups is None else list(self.model.groups.cat.categories)

    def view(self, name: str) -> AlignedView:
        """The named view."""
        require_choice("view", name, self.views)
        return self.views[name]

    def by_sample(self, view: AlignedView, values: Array, absent: float = np.nan) -> Array:
        """Values by row of a view, in the order of `samples`."""
        placed = np.full((len(self.samples), *values.shape[1:]), absent, np.result_type(values, absent))
        placed[view.rows] = values
        return placed

    def scores(self, view: str) -> Array:
        """The scores that a view uses, in the order of `samples`; NaN for a sample that has none."""
        scores = np.full((len(self.samples), self.view(view).scores.shape[1]), np.nan)
        for own in self.views.values() if self.model.has_common_scores else [self.view(view)]:
            scores[own.rows] = own.scores
        return scores

    def along_samples(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table along the data's samples, such as their metadata, under the ids and in the order here."""
        places = np.zeros(len(self.samples), np.intp)
        for name, view in reversed(self.views.items()):
            places[view.rows] = self.data.rows(name)[view.data_rows]
        return table.iloc[places].set_axis(self.samples)

    def with_sample_ids(self, by_score: pd.DataFrame, view: str) -> pd.DataFrame:
        """A table along the scores that a view uses. If they have no ids, it takes those of the data."""
        if has_ids(by_score.index) or view not in self.views:
            return by_score
        names = list(self.views) if self.model.has_common_scores else [view]
        # Such scores follow the fullest view, row for row.
        named = filter(has_ids, (self.data[name].samples for name in names))
        return by_score.set_axis(max(named, key=len, default=by_score.index))

    def row_of_sample(self, view: AlignedView) -> Array:
        """For each of `samples`, its row in the view, or -1 where it is absent."""
        return self.by_sample(view, np.arange(len(view.rows)), -1)

    def common_rows(self, view: AlignedView, other: AlignedView) -> tuple[Array, Array]:
        """The rows, in each of two views, of the samples that both have observed. The first are ascending."""
        partners = self.row_of_sample(other)[view.rows]
        observed = np.append(other.summary.row_count, 0)[partners] > 0
        rows = np.flatnonzero(observed & (view.summary.row_count > 0))
        return rows, partners[rows]


def locate(ids: pd.Index, names: Any, where: str, what: str) -> Array:
    """The positions of `names` among `ids`. Where there are no ids, the names are row or column numbers."""
    if names is None:
        return np.arange(len(ids))
    if isinstance(names, slice):
        raise InputError(f"{where}: list the {what} by name, not as a slice.")
    if isinstance(names, pd.Series) and pd.api.types.is_bool_dtype(names):
        names = names.index[names]
    wanted = [names] if np.isscalar(names) else list(names)
    if wanted and all(isinstance(name, bool | np.bool_) for name in wanted):
        raise InputError(f"{where}: a mask without ids could follow any order. List the {what} by name.")
    known = ids if has_ids(ids) and ids.inferred_type == "string" else ids.astype(str)
    texts = [as_text(name) for name in wanted]
    positions, lacking = known.get_indexer_non_unique(pd.Index(texts, dtype=known.dtype))
    if len(lacking):
        raise InputError(
            f"{where}: the {what} {listing([texts[at] for at in lacking])} are not among those in use "
            f"({listing(ids, 3)}). Check the spelling, and the result's `unmatched` table."
        )
    return np.asarray(positions)
