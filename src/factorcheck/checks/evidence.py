"""What the checks know about one view. Each piece is computed once, when it is first needed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.checks.excerpt import Excerpt, column_products, take_excerpt
from factorcheck.checks.finding import Finding, Level, Status
from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.results.residuals.panel import Panel
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.residuals.spectrum import chance_level, leading_components, surely_above
from factorcheck.results.residuals.structure import fitted_rank
from factorcheck.results.variance.result import Variance
from factorcheck.stats.moments import Summary
from factorcheck.study.aligned import AlignedView

#: Residuals that hold less than this of the variance are rounding error, whatever pattern they show.
EXACT = 1e-6
#: No entry counts for more than this many standard deviations where heavy tails would mislead.
CLIP = 4.0
MOST_COMPONENTS = 20


class Unable(NamedTuple):
    """Why a check did not run, or could not have found much."""

    detail: str
    status: Status = "not run"


#: What a check comes to. None means that it passed.
Verdict = Finding | list[Finding] | Unable | None


class Patterns(NamedTuple):
    """Residual components: their sizes, panel rows x components, and features x components."""

    singular: Array
    samples: Array
    features: Array


def too_few(needed: int, noun: str) -> Unable:
    """The verdict on an input that is too small."""
    return Unable(f"It needs {needed} {noun} or more.")


def as_names(ids: Any) -> tuple[str, ...]:
    """Ids as a finding holds them."""
    return tuple(map(str, ids))


@dataclass(frozen=True, eq=False)
class Evidence:
    """One view, its tables, and what earlier findings already account for."""

    view: AlignedView
    variance: Variance
    residuals: Residuals
    seed: int
    #: The findings so far, about any view. All views share this list.
    earlier: list[Finding] = field(repr=False)

    @property
    def name(self) -> str:
        """The view's name."""
        return self.view.name

    @property
    def summary(self) -> Summary:
        """Counts, means and ranges."""
        return self.view.summary

    @cached_property
    def totals(self) -> pd.Series:
        """The view's row of `Variance.views`."""
        return self.variance.views.loc[self.name]

    @cached_property
    def features(self) -> pd.DataFrame:
        """The view's part of `Residuals.features`."""
        return self.residuals.features.loc[self.name]

    @property
    def n_samples(self) -> int:
        """The samples with an observation."""
        return int(self.totals["n_samples"])

    @cached_property
    def rank(self) -> int:
        """The number of directions that the fit uses in this view."""
        return fitted_rank([self.view])

    @property
    def explained(self) -> float:
        """The headline fraction; R² where the loss is infinite."""
        headline = float(self.totals["deviance_explained"])
        return float(self.totals["r2"]) if np.isnan(headline) else headline

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return bool(self.residuals.views.loc[self.name, "centred_relative_error"] ** 2 < EXACT)

    @property
    def is_binary(self) -> bool:
        """Whether every value is 0 or 1."""
        return self.summary.is_counts and self.summary.highest <= 1

    @property
    def noise_follows_size(self) -> bool:
        """Whether larger values are expected to be noisier."""
        follows = self.summary.is_counts or not self.view.family.is_quadratic or self.found("mean_variance")
        return bool(follows) and self.summary.lowest >= 0

    @property
    def panel(self) -> Panel:
        """Scaled residuals of all features."""
        return self.residuals.source.panel(self.view)

    @cached_property
    def excerpt(self) -> Excerpt | None:
        """Data and fit side by side; None if nothing varies."""
        return take_excerpt(self.residuals.source, self.view, self.rng())

    @cached_property
    def residual_sd(self) -> Array:
        """Each feature's residual SD about its bias."""
        table = self.features
        return np.asarray(np.sqrt(np.maximum(table["mse"].to_numpy() - table["bias"].to_numpy() ** 2, 0)))

    @cached_property
    def scaled_loadings(self) -> Array:
        """Features x factors: the effect of one unit of score, in residual SDs."""
        view = self.view
        slope = view.family.link.slope(view.family.link(self.summary.overall.mean))
        floor = 1e-4 * np.sqrt(ratio(self.summary.total_ss, self.summary.overall.count))
        gain = ratio(slope * (self.summary.total_ss > 0), np.maximum(self.residual_sd, floor))
        return np.asarray(view.loadings * np.nan_to_num(gain, posinf=0.0)[:, None])

    def score_basis(self, rows: Array) -> Array:
        """Orthonormal directions of the centred scores of some rows.

        The tiny scores of a dead factor, and the small difference between two that are alike, point wherever
        the fit would have gone next. They are left out.
        """
        scores = self.view.scores[rows]
        if not self.view.parts:
            scores = scores[:, self.variance.factors.loc[self.name, "role"].to_numpy() != "inactive"]
        unit = unit_columns(scores, self.view.groups[rows])
        return orthonormal(np.nan_to_num(unit), least=0.05)

    @cached_property
    def own_components(self) -> Array:
        """Excerpt rows x components: the data's principal components that noise does not reach.

        They owe nothing to the model. Each is as long as its singular value.
        """
        if self.excerpt is None:
            return np.empty((0, 0))
        values = _tamed(self.excerpt)
        singular, left, _ = leading_components(values, min(max(self.rank, 10), MOST_COMPONENTS))
        chance = chance_level(values, 0, len(self.view.intercepts), self.rng())
        return np.asarray((left * singular)[:, singular > chance * surely_above(*values.shape)])

    @cached_property
    def clear_patterns(self) -> Patterns:
        """The components of `Residuals.structure` that are well above chance."""
        structure = self.residuals.structure
        left, right = (
            own[self.name].to_numpy() for own in (structure.sample_vectors, structure.feature_vectors)
        )
        table = structure.table[structure.table.index.get_level_values("view") == self.name]
        singular = table["singular_value"].to_numpy(float)
        clear = singular > 1.15 * table["chance"].to_numpy(float)
        in_panel_order = self.view.rows[self.panel.rows].argsort().argsort()
        return Patterns(singular[clear], left[in_panel_order][:, clear], right[:, clear])

    def rng(self) -> np.random.Generator:
        """A generator that no other check has drawn from."""
        return np.random.default_rng(self.seed)

    def sample_names(self, rows: Array) -> tuple[str, ...]:
        """The ids of some of the view's rows."""
        return as_names(self.residuals.study.samples[self.view.rows[rows]])

    def found(self, *kinds: str) -> list[Finding]:
        """The earlier warnings of these kinds about this view."""
        return [
            finding
            for finding in self.earlier
            if finding.kind in kinds and finding.level == "warning" and self.name in finding.views
        ]

    def rows_named(self, *kinds: str) -> Array:
        """For each row, whether an earlier warning of these kinds names it, in whichever view."""
        found = (own for own in self.earlier if own.kind in kinds and own.level == "warning")
        names = [name for finding in found for name in finding.samples]
        if not names:
            return np.zeros(len(self.view.rows), dtype=bool)
        return np.asarray(self.residuals.study.samples.astype(str).isin(names))[self.view.rows]

    def columns_named(self, *kinds: str) -> Array:
        """For each feature, whether an earlier warning of these kinds names it."""
        names = [name for finding in self.found(*kinds) for name in finding.features]
        return np.asarray(self.view.features.astype(str).isin(names))

    def finding(self, kind: str, level: Level, effect: float, message: str, **named: Any) -> Finding:
        """A finding about this view. `named` holds its samples, features or factors."""
        names = {axis: as_names(ids) for axis, ids in named.items()}
        return Finding(kind, level, (self.name,), effect=float(effect), message=message, **names)


def _tamed(excerpt: Excerpt) -> Array:
    """The data without the pull of wild samples and entries, which would set the chance level."""
    sizes = np.sqrt(np.square(excerpt.data).sum(axis=1) / np.maximum(excerpt.observed.sum(axis=1), 1))
    weights = excerpt.observed / np.maximum(sizes / (2 * np.median(sizes[sizes > 0])), 1)[:, None]
    values = excerpt.data * weights
    values -= weights * (column_products(values, weights) / column_products(weights, weights))
    values *= np.sqrt(excerpt.count.sum() / np.vdot(values, values))
    np.clip(values, -CLIP, CLIP, out=values)
    return np.asarray(values - values.mean(axis=0), np.float32)


def orthonormal(columns: Array, least: float = 1e-9) -> Array:
    """A basis of the directions that the columns span, whatever their lengths."""
    unit = np.nan_to_num(ratio(columns, np.linalg.norm(columns, axis=0)))
    energies, rotation = np.linalg.eigh(unit.T @ unit)
    kept = energies > least
    return np.asarray(unit @ (rotation[:, kept] / np.sqrt(energies[kept])))
