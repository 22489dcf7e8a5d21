"""What is done to a view's data before a model applies to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids, pair_features
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import dense
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles
from factorcheck.matrix.transformed import Transformed
from factorcheck.model.data import View
from factorcheck.model.size_rule import SizeRule, known_columns, require_width

MILLION = 1e6


class RowTerms(NamedTuple):
    """What a transform takes from each row as a whole: its divisor, and the centre of its logs."""

    divisors: Array
    centres: Array


@dataclass(frozen=True)
class Transform:
    """In order: divide rows, take logs, centre rows; choose, centre and divide features; cut values.

    The default does nothing. All fields hold values that JSON can hold.
    """

    #: What each row is brought to sum to, over all the features that the data have.
    row_total: float | None = None
    #: The ids of the features that are kept, or their numbers if the data had none. Lists below follow them.
    features: list[str] | None = None
    #: Whether each of them is divided by its standard deviation in the training data; and those, if known.
    unit_variance: bool = False
    deviations: list[float] | None = None
    #: Whether data other than counts, raw or per million, are taken to have been transformed already.
    counts_only: bool = False
    #: In place of `row_total`: each row is divided by its size factor, which allows for gaps.
    size_rule: SizeRule | None = None
    #: Whether `log(1 + x / pseudocount)` is taken. There is one pseudocount, or one for each kept feature.
    log1p: bool = False
    pseudocounts: float | list[float] = 1.0
    #: For centred log-ratios: the mean log of each feature that counts towards a row's centre, kept or not.
    log_means: list[float] | None = None
    log_mean_features: list[str] | None = None
    #: What is taken from each kept feature before it is divided; and the range that results are cut to.
    means: list[float] | None = None
    clip: list[float] | None = None
    #: Where a fitter found `features`, in a table of this width. New data may then lack some of them.
    positions: list[int] | None = None
    source_width: int = 0

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Transform":
        """The inverse of `dataclasses.asdict`."""
        rule = record.get("size_rule")
        return cls(**{**record, "size_rule": rule and SizeRule(**rule)})

    @property
    def lacks_deviations(self) -> bool:
        """Whether the training data must yet supply them."""
        return self.unit_variance and self.deviations is None

    @property
    def changes_values(self) -> bool:
        """Whether it does more than choose features."""
        return replace(self, features=None, counts_only=False, positions=None, source_width=0) != Transform()

    @property
    def description(self) -> str:
        """The steps, in words."""
        steps = []
        if self.row_total is not None:
            steps.append("per million" if self.row_total == MILLION else f"per {self.row_total:,.0f}")
        if self.size_rule is not None:
            steps.append("counts at the median depth")
        if self.log_means is not None:
            steps.append("centred log-ratios")
        elif self.log1p and isinstance(self.pseudocounts, list):
            steps.append("log(1 + x / c), with c at most half of each feature's least detected value")
        elif self.log1p:
            steps.append("log(1 + x)" if self.pseudocounts == 1 else f"log(1 + x / {self.pseudocounts:.3g})")
        if self.means is not None:
            steps.append("centred")
        if self.unit_variance or self.deviations is not None:
            steps.append("each fitted gene over its standard deviation")
        if self.clip is not None:
            steps.append("cut at {:g} and {:g}".format(*self.clip))
        return ", then ".join(steps) or "only the fitted features are kept"

    def apply(self, view: View, name: str, rows: RowTerms | None = None) -> View:
        """The view as it will be read, block by block. Sparse data stay sparse, unless they are centred."""
        rows = rows or self.row_terms(view, name)
        columns, kept = self.columns(view, name)
        if columns is not None and not np.array_equal(columns, np.arange(len(view.features))):
            view = view.select(None, columns)
        if self.changes_values:
            matrix = Transformed(view.matrix, partial(_forward, self._steps(kept)), *rows)
            if self._is_centred:
                matrix.is_sparse, matrix.stored = False, matrix.shape[0] * matrix.shape[1]
            view = replace(view, matrix=matrix)
        return replace(view, is_transformed=True)

    def columns(self, view: View, name: str) -> tuple[Array | None, Array | slice]:
        """The view's columns that are kept (None for all), and their places in the lists by feature."""
        if self.features is None:
            return None, slice(None)
        fitted = pd.Index(self.features)
        if self.positions is not None and not has_ids(view.features):
            require_width(view, name, self.source_width)
            return np.array(self.positions), slice(None)
        if self.was_chosen_from(view.features):
            return np.array(self.positions), slice(None)
        is_numbered = self.positions is not None and self.features == list(map(str, self.positions))
        if is_numbered and not view.features.isin(map(str, range(self.source_width))).all():
            raise InputError(
                f"View {name!r}: the model knows its features only by their columns in a table without ids, "
                f"and these data have ids ({listing(view.features, 3)}). Pass the table that was fitted, or "
                "fit again with the ids."
            )
        columns = pair_features(fitted, view.features, f"View {name!r}")
        if (columns < 0).all() or ((columns < 0).any() and self.positions is None):
            lacking = listing(fitted[columns < 0])
            raise InputError(f"View {name!r} lacks the features {lacking}. Pass them all.")
        return columns[columns >= 0], np.flatnonzero(columns >= 0)

    def places_of(self, features: pd.Index) -> Array | slice:
        """Of a model's features, in the lists by feature."""
        if self.features is None or self.features == features.astype(str).tolist():
            return slice(None)
        return np.asarray(pd.Index(self.features).get_indexer(features))

    def was_chosen_from(self, features: pd.Index) -> bool:
        """Whether `positions` hold in a table of these features. Repeated ids pair in no other way."""
        if self.positions is None or len(features) != self.source_width:
            return False
        return bool(features[self.positions].equals(pd.Index(self.features)))

    def row_terms(self, view: View, name: str) -> RowTerms:
        """From the observed entries of all the view's features."""
        divisors, centres = self.typical_rows(len(view.samples))
        if self.row_total is not None:
            totals = Blocks.of(view.matrix).fold(_row_totals, label=f"Summing {name}").rows["totals"]
            divisors = np.where(totals > 0, totals / self.row_total, 1.0)
        if self.size_rule is not None:
            divisors = self.size_rule.size_factors(view, name)
        if self.log_means is not None:
            matrix, means = known_columns(view, name, self.log_mean_features, self.log_means)
            kernel = partial(_log_centres, _Steps(np.asarray(self.pseudocounts, float)), means)
            centres += Blocks.of(matrix).fold(kernel, divisors, label=f"Summing {name}").rows["centres"]
        return RowTerms(divisors, centres)

    def typical_rows(self, count: int) -> RowTerms:
        """Those of samples without any data."""
        return RowTerms(np.ones(count), np.full(count, np.mean(self.log_means or 0.0)))

    def invert(self, values: Array, rows: RowTerms, kept: Array | slice) -> Array:
        """Dense values on the model's scale, in the data's own units. `kept` is as `columns` gives it."""
        steps = self._steps(kept)
        values = values * (1.0 if steps.deviations is None else steps.deviations)
        values += rows.centres[:, None] + (0.0 if steps.means is None else steps.means)
        if steps.pseudocounts is not None:
            values = np.expm1(np.maximum(values, 0.0)) * steps.pseudocounts
        return np.asarray(values * rows.divisors[:, None])

    @property
    def _is_centred(self) -> bool:
        return self.means is not None or self.log_means is not None

    def _steps(self, kept: Array | slice) -> "_Steps":
        def of_kept(own: Any) -> Array | None:
            return None if own is None else np.array(own, float)[kept if np.ndim(own) else ...]

        pseudocounts = of_kept(self.pseudocounts if self.log1p else None)
        return _Steps(
            pseudocounts, of_kept(self.means), of_kept(self.deviations), self.clip, self._is_centred
        )


class _Steps(NamedTuple):
    pseudocounts: Array | None
    means: Array | None = None
    deviations: Array | None = None
    clip: list[float] | None = None
    is_centred: bool = False


def _forward(steps: _Steps, block: Block, divisors: Array, centres: Array | None = None) -> Block:
    stays_sparse = sparse.issparse(block) and not steps.is_centred

    def by_entry(own: Array) -> Array:
        return np.asarray(own[block.indices]) if stays_sparse and own.ndim else own

    if stays_sparse:
        values = block.data / np.repeat(divisors, np.diff(block.indptr))
    else:
        values = dense(block) / divisors[:, None]
    if steps.pseudocounts is not None:
        if (values < 0).any():
            raise InputError(
                "The data have negative values, but are to be put on a log scale. Pass them as they were "
                "measured, before any logs or centring."
            )
        values = np.log1p(values / by_entry(steps.pseudocounts))
    if steps.is_centred and centres is not None:
        values -= centres[:, None] + (0.0 if steps.means is None else steps.means)
    if steps.deviations is not None:
        values /= by_entry(steps.deviations)
    if steps.clip is not None:
        values = np.clip(values, steps.clip[0], steps.clip[1])
    return sparse.csr_array((values, block.indices, block.indptr), block.shape) if stays_sparse else values


def _log_centres(steps: _Steps, means: Array, block: Block, divisors: Array) -> Partial:
    """Each row's mean excess of its observed logs over their features' means. So gaps do not shift it."""
    centres = np.empty(block.shape[0])
    for rows, tile in dense_tiles(_forward(steps, block, divisors)):
        excess = tile - means
        centres[rows] = np.nansum(excess, axis=1) / np.maximum((~np.isnan(excess)).sum(axis=1), 1)
    return Partial(rows={"centres": centres})


def _row_totals(block: Block) -> Partial:
    if not sparse.issparse(block):
        return Partial(rows={"totals": np.nansum(block, axis=1, dtype=float)})
    observed = np.nan_to_num(block.data.astype(float))
    totals = sparse.csr_array((observed, block.indices, block.indptr), block.shape).sum(axis=1)
    return Partial(rows={"totals": totals})
