"""What `inspect_residuals` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import require_choice, require_holdable, whole_number
from factorcheck.core.text import html_table, notes_text, paragraphs
from factorcheck.core.types import Array
from factorcheck.results.residuals import cosines
from factorcheck.results.residuals.by_fitted import by_fitted
from factorcheck.results.residuals.ordered import Along, along
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.results.residuals.structure import Structure, residual_structure, view_similarity
from factorcheck.results.residuals.text import CAUTION, totals_text, worst_text
from factorcheck.stats.entries import RESIDUAL_KINDS
from factorcheck.study.aligned import AlignedView, Study, locate
from factorcheck.study.subsample import SUBSAMPLE_CELLS

#: The worst features and samples of each view that a print-out names.
SHOWN = 3
#: A constant feature, such as one of zeros, is among the worst only if its excess is at least this.
CONSTANT_MISFIT = 2


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """Where a model fails. Description, not testing: the factors were estimated from these same data.

    Members other than the tables read the data again when they are first used.

    Attributes:
        features: Residual statistics by (view, feature).
        samples: The same by (view, sample). A sample that is absent from a view has `n_observed` 0 there.
        views: Totals by view. Rank views by `centred_relative_error`.
        pooled: The totals over all views.
        outliers: "before" or "after" outlier correction. Every table repeats it in its `attrs`.
        notes: What was assumed, left out or undefined.
        unmatched: Every view, sample and feature that had no partner.
    """

    features: pd.DataFrame
    samples: pd.DataFrame
    views: pd.DataFrame
    pooled: pd.Series
    outliers: str
    notes: pd.DataFrame
    unmatched: pd.DataFrame
    source: ResidualSource

    @property
    def study(self) -> Study:
        """The model and the data, paired."""
        return self.source.study

    def worst_features(self, n: int = 10) -> pd.DataFrame:
        """The `n` features of each view with the highest `excess`; infinite losses come first."""
        table = self.features
        is_idle = table["r2"].isna() & (table["excess"] < CONSTANT_MISFIT)
        return self._worst(table[~is_idle], n)

    def worst_samples(self, n: int = 10) -> pd.DataFrame:
        """The `n` samples of each view with the highest `excess`; infinite losses come first."""
        return self._worst(self.samples, n)

    def _worst(self, table: pd.DataFrame, n: int) -> pd.DataFrame:
        whole_number("n", n)
        badness = table["excess"].mask(table["divergence"].isna(), np.inf)
        views, ranked = table.index.codes[0], badness.reset_index(drop=True).dropna()
        worst = [ranked[views[ranked.index] == view].nlargest(n).index for view in range(len(self.views))]
        return table.iloc[np.concatenate(worst)]

    def matrix(
        self, view: str, kind: str = "signed", *, samples: Any = None, features: Any = None
    ) -> pd.DataFrame:
        """Samples x features of per-entry values; NaN where missing or undefined.

        `kind` is "signed" (`R`), "absolute", "squared", "relative" (`R / X`; NaN where `X` is near zero),
        "divergence", "pearson" (`R` over the root of the loss's variance function), "deviance" (the signed
        root of twice the divergence) or "quantile" (seeded; standard normal where the model holds). By
        default it has the samples that the view has.
        """
        require_choice("kind", kind, (*RESIDUAL_KINDS, "quantile"))
        own = self.study.view(view)
        labels, rows = self._sample_rows(own, samples)
        columns = own.locate_features(features)
        alternative = "Choose `samples` or `features`, or use the tables by feature and by sample."
        require_holdable(f"The residual matrix of view {view!r}", len(rows), len(columns), alternative)
        values = self._entries(own, kind, rows, columns)
        return self.source.tag(pd.DataFrame(values, labels, own.features[columns], copy=False), kind=kind)

    def cosine(
        self, view: str, other: str | None = None, *, features: Any = None, other_features: Any = None
    ) -> pd.DataFrame:
        """Uncentred cosines between features' residuals, over the samples where both are observed.

        Not a correlation and not a test. Within a view, `other_features` defaults to `features`.
        """
        views, columns = self._feature_pairs(view, other, features, other_features)
        alternative = "Choose `features` and `other_features`, or list the strongest pairs with top_pairs()."
        require_holdable(f"The cosine matrix of view {view!r}", len(columns[0]), len(columns[1]), alternative)
        values = cosines.cosine_of(cosines.feature_cosine_sums(self.source, views, columns))
        index, labels = views[0].features[columns[0]], views[1].features[columns[1]]
        return self.source.tag(pd.DataFrame(values, index=index, columns=labels, copy=False))

    def sample_cosine(self, view: str, samples: Any = None) -> pd.DataFrame:
        """Uncentred cosines between samples' residuals, over the features where both are observed."""
        own = self.study.view(view)
        labels, rows = self._sample_rows(own, samples)
        alternative = "Choose `samples`, or see `structure` for the groups of samples that move together."
        require_holdable(f"The sample cosine matrix of view {view!r}", len(rows), len(rows), alternative)
        slices = max(len(rows) * len(own.features) // SUBSAMPLE_CELLS, 1)
        sides = (
            (cosines.Side.of(self._entries(own, "signed", rows, columns).T),) * 2
            for columns in np.array_split(np.arange(len(own.features)), slices)
        )
        values = cosines.cosine_of(cosines.added_sums(sides))
        return self.source.tag(pd.DataFrame(values, index=labels, columns=labels, copy=False))

    def top_pairs(
        self,
        view: str,
        other: str | None = None,
        *,
        n: int = 20,
        features: Any = None,
        other_features: Any = None,
    ) -> pd.DataFrame:
        """The `n` pairs of features with the cosines of largest size, over five samples or more.

        The cosines are exact. On a large view the search is seeded and may miss pairs: `attrs["exhaustive"]`
        says.
        """
        whole_number("n", n)
        return cosines.top_pairs(self.source, *self._feature_pairs(view, other, features, other_features), n)

    @cached_property
    def view_similarity(self) -> pd.DataFrame:
        """By (view, other): the RV coefficient of the residuals of common samples, and its chance level."""
        return view_similarity(self.source)

    @cached_property
    def structure(self) -> Structure:
        """Leading components of the noise-scaled residuals, per view and joint, beside their chance level."""
        return residual_structure(self.source)

    def along(self, view: str, positions: Any = None) -> Along:
        """Runs, autocorrelation, regions and repeats over ordered features.

        `positions` is one number per feature, or a table of chromosome and position (or start) by feature.
        By default, the order of the data's columns.
        """
        return along(self.source, self.study.view(view), positions)

    def by_fitted(self, view: str, bins: int = 20) -> pd.DataFrame:
        """The `count`, `mean` and `sd` of the residuals in equally filled bins of the fitted value."""
        whole_number("bins", bins)
        return by_fitted(self.source, self.study.view(view), bins)

    def _sample_rows(self, view: AlignedView, samples: Any) -> tuple[pd.Index, Array]:
        ids, where = self.study.samples, f"View {view.name!r}"
        places = np.sort(view.rows) if samples is None else locate(ids, samples, where, "samples")
        return ids[places], self.study.row_of_sample(view)[places]

    def _entries(self, view: AlignedView, kind: str, rows: Array, columns: Array) -> Array:
        values = self.source.entries(view, kind, rows.clip(min=0), columns)
        values[rows < 0] = np.nan
        return values

    def _feature_pairs(
        self, view: str, other: str | None, features: Any, other_features: Any
    ) -> tuple[tuple[AlignedView, AlignedView], tuple[Array, Array]]:
        first, second = self.study.view(view), self.study.view(view if other is None else other)
        columns = first.locate_features(features)
        same = first is second and other_features is None
        return (first, second), (columns, columns if same else second.locate_features(other_features))

    def worst_text(self, names_of: Mapping[str, Callable[[Any], pd.Index]] | None = None) -> str:
        """The worst-fitted features and samples, as they are printed. `names_of` names a view's features."""
        features = self.worst_features(SHOWN)
        if names_of is not None:
            views = features.index.get_level_values("view")
            features = features.set_axis([views, [names_of[view]([own])[0] for view, own in features.index]])
        return worst_text(features, self.worst_samples(SHOWN), self._correction)

    @property
    def _correction(self) -> str:
        return f", {self.outliers} outlier correction" if self.study.model.outliers else ""

    def __repr__(self) -> str:
        totals = totals_text(self.views, self.pooled, self._correction)
        return paragraphs(totals, self.worst_text(), notes_text(self.notes))

    def _repr_html_(self) -> str:
        return (
            html_table("Residuals by view", self.views)
            + html_table("Worst-fitted features", self.worst_features(SHOWN))
            + html_table("Worst-fitted samples", self.worst_samples(SHOWN))
            + f"<p>{CAUTION}</p>"
            + html_table("Notes", self.notes)
        )
