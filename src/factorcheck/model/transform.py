"""What is done to a view's data before a model applies to them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.types import Block
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.transformed import rescaled
from factorcheck.model.data import View

MILLION = 1e6


@dataclass(frozen=True)
class Transform:
    """Steps, in the order of the fields; the default does nothing. All hold values that JSON can hold."""

    #: What each row is brought to sum to, over all the features that the data have.
    row_total: float | None = None
    #: The ids of the features that are kept.
    features: list[str] | None = None
    #: Whether each of them is divided by its standard deviation in the training data; and those, if known.
    unit_variance: bool = False
    deviations: list[float] | None = None
    #: Whether data other than counts, raw or per million, are taken to have been transformed already.
    counts_only: bool = False

    @property
    def lacks_deviations(self) -> bool:
        """Whether the training data must yet supply them."""
        return self.unit_variance and self.deviations is None

    @property
    def description(self) -> str:
        """The steps, in words."""
        steps = []
        if self.row_total is not None:
            steps.append("per million" if self.row_total == MILLION else f"per {self.row_total:,.0f}")
        if self.unit_variance:
            steps.append("each fitted gene over its standard deviation")
        return ", then ".join(steps) or "only the fitted features are kept"

    def apply(self, view: View, name: str) -> View:
        """The view as it will be read, block by block. Sparse data stay sparse."""
        by_row = np.ones(len(view.samples))
        if self.row_total is not None:
            totals = Blocks.of(view.matrix).fold(_row_totals, label=f"Summing {name}").rows["totals"]
            by_row = np.where(totals > 0, totals / self.row_total, 1.0)
        if self.features is not None:
            view = view.with_features(pd.Index(self.features), name)
        by_column = None if self.deviations is None else np.array(self.deviations)
        return replace(view, matrix=rescaled(view.matrix, by_row, by_column), is_transformed=True)


def _row_totals(block: Block) -> Partial:
    if not sparse.issparse(block):
        return Partial(rows={"totals": np.nansum(block, axis=1, dtype=float)})
    observed = np.nan_to_num(block.data.astype(float))
    totals = sparse.csr_array((observed, block.indices, block.indptr), block.shape).sum(axis=1)
    return Partial(rows={"totals": totals})
