"""What the checks are given: the study, a view or a set of scores. Each piece is computed at most once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from factorcheck.checks.advice import Option, spelled
from factorcheck.checks.chance import DRAWN_CELLS, against_draws
from factorcheck.checks.excerpt import Excerpt, excerpt_of
from factorcheck.checks.finding import Finding, Unable, as_names
from factorcheck.core.numerics import centre_within, ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.results.followed import variance_held
from factorcheck.results.residuals.panel import Panel, centre_observed
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.residuals.spectrum import chance_level, leading_components, surely_above
from factorcheck.results.residuals.structure import fitted_rank
from factorcheck.results.variance.result import Variance
from factorcheck.selection.stability import Stability
from factorcheck.study.aligned import AlignedView
from factorcheck.study.draws import MANY_ZEROS, Draws
from factorcheck.study.subsample import SUBSAMPLE_CELLS, Subsample, in_memory

#: Residuals that hold less than this of the variance are rounding error, whatever pattern they show.
EXACT = 1e-6
#: A view's own components are searched up to its rank, within these bounds on the work.
LEAST_COMPONENTS, MOST_COMPONENTS = 10, 20

Shared = TypeVar("Shared")
FLOOR_SD = 1e-4  # Of a feature's SD: keeps an exact fit from giving unbounded loadings.
DISTINCT_SCORES = 0.05  # Unit scores with less energy than this in a direction repeat each other.
CLEAR_OF_CHANCE = 1.15  # Beyond the scatter of the chance level itself.
SIGNS_SERVE = 1.02  # Draws reach no more than this multiple of what random signs do.
LIVE = 1e-3  # A factor with less of every view has arbitrary scores.
EXCERPT_ROWS, EXCERPT_CELLS = 1000, 2**19
DRAWN_ROWS = 256  # Of a subsample that is drawn, unless the view is so narrow that more fit.
DRAWN_COLUMNS = DRAWN_CELLS // DRAWN_ROWS
FOLLOWS_Q = 0.01  # A covariate is named if it is this sure.
FELT = 10  # A view feels a factor that is at most this many times stronger elsewhere.


class Patterns(NamedTuple):
    """Residual components: their sizes, panel rows x components, and features x components."""

    singular: Array
    samples: Array
    features: Array


@dataclass(eq=False)
class Checkup:
    """One run of the checks: its inputs, and what has been found so far."""

    variance: Variance
    residuals: Residuals
    covariates: pd.DataFrame
    positions: Mapping[str, Any]
    seed: int
    #: By sample, its place in space, time or run order.
    coordinates: pd.DataFrame | None = None
    stability: Stability | None = None

    def __post_init__(self) -> None:
        self.model = self.variance.study.model
        #: Whether the samples are new to the model, and were projected on it.
        self.is_projected = self.model.is_projected
        self.views = [CheckedView(view, self) for view in self.variance.study.views.values()]
        self.findings: list[Finding] = []
        #: By view, the kind of the first root cause that was found in it.
        self.blocked: dict[str, str] = {}
        self._results: dict[object, Any] = {}

    @property
    def sound(self) -> list["CheckedView"]:
        """The views without an obstacle."""
        return [view for view in self.views if view.obstacle is None]

    def add(self, finding: Finding, *, blocks: bool) -> None:
        """Keep a finding. If it `blocks` and is a warning, its views are checked no further."""
        self.findings.append(finding)
        if blocks and finding.level == "warning":
            self.blocked = dict.fromkeys(finding.views, finding.kind) | self.blocked

    def warnings(self, *kinds: str) -> list[Finding]:
        """The warnings of these kinds so far."""
        return [own for own in self.findings if own.kind in kinds and own.level == "warning"]

    def option(self, view: str | None = None, **by_fitter: Option | None) -> str:
        """The option of this model's fitter, "factors" or "nmf", as its user types it; else nothing."""
        fit = self.model.fit
        return spelled(
            by_fitter.get(fit.method) if fit else None, view if len(self.model.views) > 1 else None
        )

    def rank_option(self, change: int) -> str:
        """The option for so many factors more, or fewer, than were kept."""
        fit, kept = self.model.fit, len(self.model.factors)
        asked = fit.settings.get("rank") if fit else None
        # An NMF's specific factors are no part of its rank.
        option = "rank", max(min(kept, asked if isinstance(asked, int) else kept) + change, 1)
        return self.option(factors=option, nmf=option)

    def followed(self, tested: str, name: str, view: str = "") -> tuple[str, float]:
        """The metadata column that a factor or leftover component surely follows most, and its part."""
        table = self.covariates
        is_own = (table["tested"] == tested) & (table["name"] == name) & table["view"].isin([view, ""])
        own = table[is_own & (table["source"] == "metadata") & (table["statistic"] != "cox")]
        held = variance_held(own)[own["q"] < FOLLOWS_Q]
        return (str(own.loc[held.idxmax(), "covariate"]), float(held.max())) if len(held) else ("", 0.0)

    def once(self, compute: Callable[["Checkup"], Shared]) -> Shared:
        """Work that several kinds share, as it came out for the first that asked."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return cast(Shared, self._results[compute])

    def release(self) -> None:
        """Free the subsamples now. The views refer back to this, so they would wait for the collector."""
        self.views, self._results = [], {}


class CheckedView:
    """One view, its tables, and what earlier findings already account for."""

    def __init__(self, view: AlignedView, checkup: Checkup) -> None:
        self.view, self.name, self.summary, self.checkup = view, view.name, view.summary, checkup
        self.variance, self.residuals = checkup.variance, checkup.residuals
        #: The view's row of `Variance.views`, and its part of `Residuals.features`.
        self.totals: pd.Series = self.variance.views.loc[self.name]
        self.features: pd.DataFrame = self.residuals.features.loc[self.name]
        #: The samples with an observation, and the features that vary.
        self.n_samples = int(self.totals["n_samples"])
        self.n_varying = int(np.count_nonzero(self.summary.total_ss))
        #: Each feature's variance in the data, and its mean residual.
        self.data_variance = ratio(self.summary.total_ss, self.summary.overall.count)
        self.bias: Array = np.nan_to_num(self.features["bias"].to_numpy())

    @property
    def obstacle(self) -> Unable | None:
        """Why the view cannot be checked any further."""
        if self.excerpt is None:
            return Unable("Nothing varies in this view.")
        cause = self.checkup.blocked.get(self.name)
        return Unable(f"The {cause} finding has to be put right first.") if cause else None

    @cached_property
    def rank(self) -> int:
        """The number of directions that the fit uses in this view."""
        return fitted_rank([self.view])

    @cached_property
    def explained(self) -> float:
        """The headline fraction; R² where the loss is infinite."""
        headline = float(self.variance.headline.loc[self.name, "explained"])
        return float(self.totals["r2"]) if np.isnan(headline) else headline

    @property
    def beyond_means(self) -> float:
        """The same as a part of what the feature means leave, where the headline is of what depth leaves."""
        whole = float(self.totals["deviance_explained"])
        return float(self.totals["r2"]) if np.isnan(whole) else whole

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return bool(self.residuals.views.loc[self.name, "centred_relative_error"] ** 2 < EXACT)

    @property
    def is_binary(self) -> bool:
        """Whether every value is 0 or 1."""
        return self.summary.is_counts and self.summary.highest <= 1

    @cached_property
    def has_many_zeros(self) -> bool:
        """Whether amounts are so often 0 that the typical residual says little of the noise."""
        if self.excerpt is None or self.is_binary or self.summary.lowest < 0:
            return False
        return bool(self.excerpt.filled.sum() < (1 - MANY_ZEROS) * self.excerpt.count.sum())

    @property
    def has_distribution(self) -> bool:
        """Whether the loss says how such data scatter, so that their residuals need not."""
        return self.view.family.fixes_distribution and self.summary.is_counts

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
        if not self.n_varying:
            return None
        rows = self.residuals.source.rows(self.view, EXCERPT_ROWS)
        varying = self.rng().permutation(np.flatnonzero(self.summary.total_ss))
        return excerpt_of(self._take(rows, np.sort(varying[: EXCERPT_CELLS // len(rows)])))

    @cached_property
    def sample_excess(self) -> Array:
        """By row, the loss over what the model expects."""
        return np.asarray(self.residuals.samples.loc[self.name, "excess"].to_numpy()[self.view.rows])

    def to_draw(self, rows: Array | None = None, columns: Array | None = None) -> Subsample:
        """A subsample that is cheap to draw. It has these columns; or these rows among others."""
        source, summary = self.residuals.source, self.summary
        width = self.n_varying if columns is None else len(columns)
        taken = source.rows(self.view, int(np.clip(DRAWN_CELLS // width, DRAWN_ROWS, EXCERPT_ROWS)))
        taken = taken if rows is None else np.union1d(taken, rows)
        if columns is None:
            varying = self.rng().permutation(np.flatnonzero(summary.total_ss))
            columns = self.commonest if self.has_distribution else np.sort(varying[:DRAWN_COLUMNS])
        return self._take(taken, columns)

    @cached_property
    def commonest(self) -> Array:
        """The features of highest fit, which say the most. Going by the data would favour their luck."""
        overall = self.summary.overall
        columns = np.argsort(self.bias - overall.mean, kind="stable")
        return np.sort(columns[overall.count[columns] > 0][:DRAWN_COLUMNS])

    def like_data(self, values: Array) -> Array:
        """Changed values, within the loss's range, and non-negative and whole where the data are."""
        values = np.clip(values, 0 if self.summary.lowest >= 0 else None, self.view.family.mean_range[1])
        return values.round() if self.summary.is_counts else values

    def _take(self, rows: Array, columns: Array) -> Subsample:
        subsample = self.residuals.source.take(self.view, rows, columns)
        if self._held is None or not np.isin(rows, self._held.rows).all():
            return subsample
        return replace(
            subsample, matrix=self._held.matrix.select(np.searchsorted(self._held.rows, rows), columns)
        )

    @cached_property
    def _held(self) -> Subsample | None:
        """The rows that subsamples prefer, so that a view on disk is read once for all of them."""
        matrix, source = self.view.matrix, self.residuals.source
        if matrix.in_memory:
            return None
        rows = source.rows(
            self.view, min(SUBSAMPLE_CELLS * matrix.shape[0] // max(matrix.stored, 1), EXCERPT_ROWS)
        )
        subsample = source.take(self.view, rows)
        return replace(subsample, matrix=in_memory(subsample.matrix))

    @cached_property
    def residual_sd(self) -> Array:
        """Each feature's residual SD about its bias."""
        return np.asarray(np.sqrt(np.maximum(self.features["mse"] - self.features["bias"] ** 2, 0)))

    @cached_property
    def scaled_loadings(self) -> Array:
        """Features x factors: the effect of one unit of score, in residual SDs."""
        view = self.view
        slope = view.family.link.slope(view.family.link(self.summary.overall.mean))
        floor = FLOOR_SD * np.sqrt(self.data_variance)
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
        return orthonormal(np.nan_to_num(unit), least=DISTINCT_SCORES)

    @cached_property
    def own_components(self) -> Array:
        """Excerpt rows x components: the data's principal components that noise does not reach.

        They owe nothing to the model. Each is as long as its singular value.
        """
        if self.excerpt is None:
            return np.empty((0, 0))
        values = self.excerpt.tamed()
        singular, left, _ = leading_components(values, min(max(self.rank, LEAST_COMPONENTS), MOST_COMPONENTS))
        chance = chance_level(values, 0, len(self.view.intercepts), self.rng())
        return np.asarray((left * singular)[:, singular > chance * surely_above(*values.shape)])

    @cached_property
    def clear_patterns(self) -> Patterns:
        """The components of `Residuals.structure` that are well above chance."""
        structure = self.residuals.structure
        left = structure.sample_vectors[self.name].to_numpy()
        right = structure.feature_vectors[self.name].to_numpy()
        table = structure.table[structure.table.index.get_level_values("view") == self.name]
        singular = table["singular_value"].to_numpy(float)
        clear = singular > CLEAR_OF_CHANCE * table["chance"].to_numpy(float)
        in_panel_order = self.view.rows[self.panel.rows].argsort().argsort()
        return Patterns(singular[clear], left[in_panel_order][:, clear], right[:, clear])

    @cached_property
    def leaves_a_pattern(self) -> bool:
        """Whether the residuals hold more of a pattern than those of draws.

        The chance level of `Residuals.structure` comes from residuals with random signs. Among many zeros
        that is too low, as a rare feature's residuals are mostly its fit, and so move together.
        """
        seen = self.rng().permutation(np.flatnonzero(self.summary.overall.count))
        tried = [seen[:DRAWN_COLUMNS]]
        # Features taken at random may be nearly all 0.
        if self.summary.lowest == 0 and len(seen) > DRAWN_COLUMNS:
            tried.insert(0, self.commonest)
        return any(self._shows_a_pattern(columns, is_typical=columns is tried[-1]) for columns in tried)

    def _shows_a_pattern(self, columns: Array, *, is_typical: bool) -> bool:
        rng = self.rng()
        subsample = self.to_draw(columns=np.sort(columns))
        fit, missing, draws = subsample.fit(), ~subsample.observed, Draws(subsample)
        gain = np.nan_to_num(ratio(1.0, np.sqrt(subsample.predictor.family.variance(fit))))

        def scaled(values: Array) -> Array:
            residuals = centre_observed(
                np.nan_to_num(values - fit) * gain, missing, subsample.predictor.groups
            )
            return np.nan_to_num(ratio(residuals, np.linalg.norm(residuals, axis=0))).astype(np.float32)

        def strength(values: Array) -> float:
            return float(leading_components(scaled(values), 1)[0].sum())

        chance = against_draws(strength, subsample, rng, draws=draws)
        is_part = subsample.omits_rows or len(columns) < np.count_nonzero(self.summary.overall.count)
        if chance.is_beyond or not (is_part and is_typical):
            return bool(chance.is_beyond)
        # A part of a view can hide what the whole shows. Random signs then serve, if draws bear them out.
        return bool(chance.centre < SIGNS_SERVE * chance_level(scaled(draws.draw(rng)), 0, 1, rng))

    def rng(self) -> np.random.Generator:
        """A generator that no other check has drawn from."""
        return np.random.default_rng(self.checkup.seed)

    def sample_names(self, rows: Array) -> tuple[str, ...]:
        """The ids of some of the view's rows."""
        return as_names(self.residuals.study.samples[self.view.rows[rows]])

    def found(self, *kinds: str) -> list[Finding]:
        """The earlier warnings of these kinds about this view."""
        return [own for own in self.checkup.warnings(*kinds) if self.name in own.views]

    def rows_named(self, *kinds: str) -> Array:
        """For each row, whether an earlier warning of these kinds names it, in whichever view."""
        names = [name for finding in self.checkup.warnings(*kinds) for name in finding.samples]
        if not names:
            return np.zeros(len(self.view.rows), dtype=bool)
        return np.asarray(self.residuals.study.samples.astype(str).isin(names))[self.view.rows]

    def columns_named(self, *kinds: str) -> Array:
        """For each feature, whether an earlier warning of these kinds names it."""
        names = [name for finding in self.found(*kinds) for name in finding.features]
        return np.asarray(self.view.features.astype(str).isin(names))


class ScoreSet:
    """One set of scores and the views that use it: all views, or one that has its own."""

    def __init__(self, views: Sequence[CheckedView]) -> None:
        self.views, self.study, self.checkup = views, views[0].variance.study, views[0].checkup
        values = np.zeros((len(self.study.samples), len(self.study.factors)))
        groups = np.full(len(values), -1)
        for own in views:
            values[own.view.rows], groups[own.view.rows] = own.view.scores, own.view.groups
        #: Positions in `Study.samples`.
        self.places = np.flatnonzero(groups >= 0)
        self.n_samples = len(self.places)
        self.centred = centre_within(values[self.places], groups[self.places])
        tables = [own.variance.factors.loc[own.name][["deviance_share", "energy_fraction"]] for own in views]
        #: Views x factors: the larger of each factor's share and energy.
        self.size = np.nan_to_num([table.abs().max(axis=1) for table in tables])
        #: The numbers of the factors whose scores mean something.
        self.live = np.flatnonzero(self.size.max(axis=0) > LIVE)

    def views_of(self, factors: Sequence[int] | Array) -> tuple[str, ...]:
        """The views in which some factors are felt, most strongly first."""
        size = self.size[:, factors].max(axis=1)
        return as_names(self.views[at].name for at in np.argsort(-size) if size[at] >= size.max() / FELT)
