"""What `decompose` returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import require_choice, require_holdable, whole_number
from factorcheck.core.ids import require_unique
from factorcheck.core.numerics import ratio
from factorcheck.core.text import html_table, notes_text, paragraphs, wrap
from factorcheck.core.types import Array
from factorcheck.results.variance.agreement import agreement_table
from factorcheck.results.variance.covariance import Factored, factored_covariance, strongest_entries
from factorcheck.results.variance.shares import sequential_energy
from factorcheck.results.variance.sharing import Sharing
from factorcheck.results.variance.text import factors_text, sensitivity_text, totals_text
from factorcheck.stats.tables import Energies
from factorcheck.study.aligned import Study, locate

#: A view holds next to nothing of a factor below this share, or this part of a lower `active_share`.
TRACE_SHARE, TRACE_PART = 0.001, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Variance:
    """How a model's fitted variation divides, in unclipped fractions. `notes` explains each NaN.

    Attributes:
        headline: What to quote, by view: `explained` = `known` + `shared` + `specific` + `offset`, as parts
            of what `of` names. For counts that is the deviance beyond depth.
        pooled_headline: The same by weighting: "energy" or "equal".
        views: Totals and how they reconcile, by view.
        factors: Shares, energies and roles, by (view, factor).
        known: The shares of the size factors (`depth`) and of each covariate, by (view, term).
        pooled: The fractions of `views`, by weighting.
        pooled_factors: The fractions of `factors`, by (weighting, factor).
        groups: The table of `views` by (view, group), with what the group means alone hold.
        score_correlation: Factors x factors, within groups; by (view, factor) where views have their own
            scores.
        sharing_rule: The rule that made factors shared, in words.
        active_share: The threshold that was used; the highest, where `views` gives each view its own.
        notes: What was assumed, left out or undefined.
        unmatched: Every view, sample and feature that had no partner.
    """

    headline: pd.DataFrame
    pooled_headline: pd.DataFrame
    views: pd.DataFrame
    factors: pd.DataFrame
    known: pd.DataFrame
    pooled: pd.DataFrame
    pooled_factors: pd.DataFrame
    groups: pd.DataFrame
    score_correlation: pd.DataFrame
    sharing_rule: str
    active_share: float
    notes: pd.DataFrame
    unmatched: pd.DataFrame
    study: Study
    _energies: dict[str, Energies]
    _sharing: Sharing
    _threshold: float | None
    _tabulate_sensitivity: Callable[[], pd.DataFrame]

    @cached_property
    def sharing_sensitivity(self) -> pd.DataFrame:
        """The pooled shared and specific figures at fixed thresholds, by (active_share, weighting)."""
        return self._tabulate_sensitivity()

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """By (factor, view, other): the correlation of the factor's scores as estimated from each view alone.

        For a factor that is active in only one of the two, how well the other predicts its scores, in
        cross-validation. NaN where a view neither holds nor predicts it. Large studies use a subsample.
        """
        sharing, trace = self._sharing, min(TRACE_SHARE, TRACE_PART * self.active_share)
        present = (np.abs(sharing.headline) > trace) | (sharing.energy > trace)
        return agreement_table(self.study, present, sharing.active(self._threshold))

    def cross_terms(self, view: str) -> pd.DataFrame:
        """The matrix `G` of inner products between a view's centred components, in squared data units."""
        gram = self._energies[self.study.view(view).name].gram
        return pd.DataFrame(gram.copy(), index=self.study.factors, columns=self.study.factors)

    def sequential(self, order: Iterable[str] | None = None) -> pd.DataFrame:
        """Views x factors: the sequential increments for another order. Factors not named come last."""
        factors = self.study.factors
        first = locate(factors, order, "`order`", "factors")
        require_unique(factors[first], "The factors in `order`")
        positions = [*first, *np.setdiff1d(np.arange(len(factors)), first)]
        views = self._energies.values()
        rows = [ratio(sequential_energy(view.gram, positions), view.total_ss) for view in views]
        return pd.DataFrame(rows, index=self.views.index, columns=factors[positions])

    def cross_covariance(
        self, view: str, other: str, *, part: str = "shared", features: Any = None, other_features: Any = None
    ) -> pd.DataFrame:
        """The covariance between two views' fitted features, over the samples that both have.

        `part` is "shared", "specific" or "fitted". The first two are inside the link and any size factors.
        `attrs["n_samples"]` holds the number of samples.
        """
        first, second = self.study.view(view), self.study.view(other)
        rows, columns = first.locate_features(features), second.locate_features(other_features)
        alternative = "Choose `features` and `other_features`, or list the strongest with top_covariances()."
        what = f"The cross-covariance of {view!r} and {other!r}"
        require_holdable(what, len(rows), len(columns), alternative)
        left, right, n_samples = self._covariance(view, other, part, (rows, columns))
        table = pd.DataFrame(left @ right.T, first.features[rows], second.features[columns], copy=False)
        table.attrs.update(n_samples=n_samples, part=part)
        return table

    def top_covariances(self, view: str, other: str, *, part: str = "shared", n: int = 20) -> pd.DataFrame:
        """The `n` entries of `cross_covariance` that are largest in size, without holding the matrix."""
        whole_number("n", n)
        features, other_features = self.study.view(view).features, self.study.view(other).features
        columns = np.arange(len(features)), np.arange(len(other_features))
        left, right, n_samples = self._covariance(view, other, part, columns)
        found = strongest_entries(left, right, n)
        names = {"feature": features[found.pairs[:, 0]], "other_feature": other_features[found.pairs[:, 1]]}
        return pd.DataFrame(names | {"covariance": found.values, "n_samples": n_samples})

    def _covariance(self, view: str, other: str, part: str, columns: tuple[Array, Array]) -> Factored:
        shared = self._sharing.shared(self._threshold)
        parts = {"shared": shared, "specific": ~shared, "fitted": None}
        require_choice("part", part, parts)
        views = self.study.view(view), self.study.view(other)
        return factored_covariance(self.study, views, columns, parts[part])

    def shares_text(self) -> str:
        """Each view's total and the factor shares that add up to it, as they are printed."""
        totals = totals_text(self.headline, self.pooled_headline, self.views)
        for name, transform in self.study.model.transform.items():
            if transform.changes_values and name in self.study.views:
                totals += "\n" + wrap(
                    f"{name}: the figures are not of the raw values, but of {transform.description}.",
                    "  ",
                    "    ",
                )
        if len(self.views) > 1:
            totals += "\n" + sensitivity_text(self.sharing_rule, self.sharing_sensitivity)
        return paragraphs(totals, factors_text(self.headline, self.factors, self.known, self.study.factors))

    def __repr__(self) -> str:
        return paragraphs(self.shares_text(), notes_text(self.notes))

    def _repr_html_(self) -> str:
        shares = self.factors[["headline_share", "energy_fraction", "active", "role"]]
        depth = [name for name in ("depth_explained", "batch_explained") if self.views[name].notna().any()]
        return (
            html_table(
                "Variation explained", self.views[["n_samples", "n_features", *depth]].join(self.headline)
            )
            + html_table("Pooled", self.pooled_headline)
            + html_table(self.sharing_rule, shares)
            + html_table("Known terms", self.known)
            + html_table("Notes", self.notes)
        )
