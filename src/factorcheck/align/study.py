"""A model and its data, paired. Everything downstream reads these arrays and never matches an id again."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.containers.data import Data
from factorcheck.containers.model import Model
from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.ids import as_text, has_ids
from factorcheck.core.losses import Loss
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.storage.matrix import Matrix


@dataclass(frozen=True, eq=False)
class AlignedView:
    """One view. Rows keep the data's order, so that storage is read straight through; columns the model's."""

    name: str
    matrix: Matrix
    #: For each row, its position in `Study.samples`.
    rows: Array
    features: pd.Index
    #: For each column, its position in the model's loadings and in the data's view.
    model_columns: Array
    data_columns: Array
    scores: Array
    loadings: Array
    #: Groups x features; one row when there are no groups.
    intercepts: Array
    #: For each row, the number of its group.
    groups: Array
    loss: Loss
    #: The fitted matrices of a model without scores and loadings.
    parts: tuple[Array, ...] = ()
    outliers: Block | None = None
    #: Results of passes over this view, so that each is made once.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def select(self, rows: Array | None = None, columns: Array | None = None) -> "AlignedView":
        """Some rows (ascending) and columns."""
        by_row = slice(None) if rows is None else rows
        by_column = slice(None) if columns is None else columns
        return replace(
            self,
            matrix=self.matrix.select(rows, columns),
            rows=self.rows[by_row],
            features=self.features[by_column],
            model_columns=self.model_columns[by_column],
            data_columns=self.data_columns[by_column],
            scores=self.scores[by_row],
            loadings=np.ascontiguousarray(self.loadings[by_column]),
            intercepts=np.ascontiguousarray(self.intercepts[:, by_column]),
            groups=self.groups[by_row],
            parts=tuple(part[by_row][:, by_column] for part in self.parts),
            outliers=None if self.outliers is None else self.outliers[by_row][:, by_column],
        )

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

    def row_of_sample(self, view: AlignedView) -> Array:
        """For each of `samples`, its row in the view, or -1 where it is absent."""
        rows = np.full(len(self.samples), -1)
        rows[view.rows] = np.arange(len(view.rows))
        return rows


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
