"""A factor model of one or more views."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from os import PathLike
from typing import Any, Final

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, require_choice, require_holdable
from factorcheck.core.ids import as_text, require_unique
from factorcheck.core.notes import Note, notes_from, notes_table
from factorcheck.core.types import Array
from factorcheck.model import arguments, known_terms
from factorcheck.model.arguments import ImpliedIds
from factorcheck.model.coding import Coding
from factorcheck.model.components import FITTED_PARTS, Parts, of_factors, of_parts, read_parts
from factorcheck.model.data import Data, chosen_view, join_samples
from factorcheck.model.objective import Objective
from factorcheck.model.predictor import Predictor
from factorcheck.model.records import FitRecord, Origin, ProjectionRecord
from factorcheck.model.size_rule import SizeRule
from factorcheck.model.usages import NoUsagesError, usage_shares
from factorcheck.model.writing import write_model

_NO_SCORES = (
    "This model has loadings but no scores. Give samples their scores with project or project_model, or "
    "check their fit with check_new (factorcheck project). If the table holds scores, name its loadings "
    "too, with `loadings` (--loadings). The model comes first, then the data."
)


@dataclass(frozen=True)
class Details:
    """All that a model holds beside the terms of its fit. Its properties of these names say what each is."""

    data: Data | None = None
    weights: Mapping[str, pd.Series] = field(default_factory=dict)
    objective: Objective = field(default_factory=Objective)
    fit: FitRecord | None = None
    origin: Origin | None = None
    projection: ProjectionRecord | None = None
    notes: tuple[Note, ...] = ()
    implied_ids: tuple[ImpliedIds, ...] = ()
    size_rules: Mapping[str, SizeRule] = field(default_factory=dict)
    codings: tuple[Coding, ...] = ()
    support: pd.Series | None = None
    layer: str | Mapping[str, str] | None = None
    unmeasured: Mapping[str, Mapping[str, list[int]]] = field(default_factory=dict)


class Model:
    """Each view's fit: `size_factors * g(scores @ loadings.T + covariates @ coefficients.T + intercepts)`.

    All but `nonnegative`, `shared`, `groups` and `covariates` are one value or a dict by view. Inputs are
    copied, and a model never changes.

    Args:
        scores: Samples x factors; None for reference signatures, which can only be projected on.
        loadings: Features x factors.
        intercepts: One per feature or, with `groups`, groups x features. Zero by default.
        loss: "squared", "kl", "is", a number (beta-divergence), "bernoulli", "poisson" or
            "negative_binomial".
        link: "log" or "softplus" for the Poisson loss; "log" or "identity" for the negative binomial.
        dispersion: Of the negative binomial, for each feature: the variance is `mean + dispersion * mean²`.
        size_factors: For each sample, what multiplies its fitted mean, such as its relative depth.
        depths: Where those were fitted, the size factors that they started from. Shares are beyond these.
        covariates: Samples x columns of numbers: what is known of the samples.
        coefficients: Features x those columns.
        scales: One per feature or, with `groups`, groups x features: what else multiplies the fitted mean.
        nonnegative: Whether the scores of new samples are kept non-negative. By default, only if there are
            no scores and no loading is negative.
        shared: The names of the shared factors. By default, those that are active in two views or more.
        groups: A group label for each sample. Feature means are then taken within groups.
        outliers: A samples x features term that the fit set aside, dense or sparse.
        transform: What is done to the data before the model applies, as another model's `transform` holds it.
        parts: Fitted matrices in place of scores and loadings. Use `from_fitted`.

    Attributes:
        factors: The factors' names.
        samples: The ids of all samples.
        losses: The family of each view's loss.
    """

    def __init__(
        self,
        scores: Any,
        loadings: Any,
        *,
        intercepts: Any = None,
        loss: Any = "squared",
        link: Any = None,
        dispersion: Any = None,
        size_factors: Any = None,
        depths: Any = None,
        covariates: Any = None,
        coefficients: Any = None,
        scales: Any = None,
        nonnegative: bool | None = None,
        shared: Iterable[str] | None = None,
        groups: Any = None,
        outliers: Any = None,
        transform: Any = None,
        parts: Parts | None = None,
    ) -> None:
        own_scores, own_loadings = of_parts(parts) if parts else of_factors(scores, loadings)
        self.scores: Final[Any] = own_scores
        self.loadings: Final = own_loadings
        self.factors: Final[list[str]] = list(FITTED_PARTS if parts else own_loadings[self.views[0]].columns)
        self.parts: Final = parts or {}
        if own_scores is None:
            arguments.refuse_by_sample(
                groups=groups, outliers=outliers, size_factors=size_factors, covariates=covariates
            )
            if nonnegative is None:
                nonnegative = all(own.to_numpy().min() >= 0 for own in own_loadings.values())
        self.nonnegative: Final = bool(nonnegative)
        ids = {
            view: pd.RangeIndex(0) if own_scores is None else self.view_scores(view).index
            for view in self.views
        }
        features = {view: table.index for view, table in own_loadings.items()}
        for view, index in ids.items():
            require_unique(index, f"View {view!r}: the model's sample ids")
        roster = join_samples(ids)
        self.samples: Final = roster.samples
        self._rows: Final = roster.rows
        self.losses: Final = known_terms.with_dispersion(
            arguments.losses_by_view(loss, link, self.views), dispersion, features
        )
        self.shared: Final = None if shared is None else self._known_factors(shared)
        self.groups: Final = None if groups is None else arguments.sample_groups(groups, self.samples)
        self.intercepts: Final = {
            view: arguments.view_intercepts(given, features[view], self.groups, view)
            for view, given in arguments.by_view(intercepts, self.views, "intercepts").items()
        }
        self.outliers: Final = {
            view: arguments.entry_table(given, ids[view], features[view], f"View {view!r}, outliers")
            for view, given in arguments.by_view(outliers, self.views, "outliers").items()
            if given is not None
        }
        self.size_factors: Final = known_terms.size_factors_by_view(size_factors, ids, self.losses)
        corrected = {view: ids[view] for view in self.size_factors}
        self.depths: Final = (
            known_terms.size_factors_by_view(depths, corrected, self.losses) if corrected else {}
        )
        self.scales: Final = known_terms.scales_by_view(scales, features, self.groups, self.losses)
        known = known_terms.covariate_terms(covariates, coefficients, self.samples, features)
        self.covariates: Final = known[0]
        self.coefficients: Final = known[1]
        self.transform: Final = arguments.transforms_by_view(transform, self.views)
        labels = pd.Series(groups) if isinstance(groups, Mapping) else groups
        implied = (
            *arguments.implied_ids(
                ids,
                "sample",
                groups=labels,
                outliers=outliers,
                size_factors=size_factors,
                covariates=covariates,
            ),
            *arguments.implied_ids(
                features,
                "feature",
                intercepts=intercepts,
                outliers=outliers,
                dispersion=dispersion,
                coefficients=coefficients,
                scales=scales,
            ),
        )
        self._details = Details(notes=tuple(roster.notes), implied_ids=implied)

    @classmethod
    def from_fitted(
        cls, shared: Any = None, specific: Any = None, *, intercepts: Any = None, groups: Any = None
    ) -> Model:
        """A squared-error model known only by its fitted matrices, as JIVE and its kin give them.

        Its two components are `shared` and `specific`: each a samples x features matrix or a dict of them
        by view. One that is left out is zero. NaN is allowed where the data are missing.
        """
        parts = read_parts(shared, specific)
        return cls(None, None, parts=parts, intercepts=intercepts, groups=groups, shared=["shared"])

    @property
    def data(self) -> Data | None:
        """The data that came with the model, if any."""
        return self._details.data

    @property
    def weights(self) -> Mapping[str, pd.Series]:
        """By view, each feature's weight in the objective, where the fit had weights."""
        return self._details.weights

    @property
    def objective(self) -> Objective:
        """The priors, penalties and thresholds under which samples get their scores."""
        return self._details.objective

    @property
    def fit(self) -> FitRecord | None:
        """The settings, loss trace and convergence of a fit made by factorcheck."""
        return self._details.fit

    @property
    def origin(self) -> Origin | None:
        """The tool that an imported model came from."""
        return self._details.origin

    @property
    def projection(self) -> ProjectionRecord | None:
        """Of a model from `project_model`, what it keeps of the samples that were fitted."""
        return self._details.projection

    @property
    def notes(self) -> pd.DataFrame:
        """What was recovered or assumed while reading or fitting."""
        return notes_table(self._details.notes)

    @property
    def is_projected(self) -> bool:
        """Whether the scores are of samples that the loadings were not fitted to."""
        return any(note.topic == "projection" for note in self._details.notes)

    @property
    def implied_ids(self) -> tuple[ImpliedIds, ...]:
        """Where scores or loadings have no ids, those of the arguments paired with them in order."""
        return self._details.implied_ids

    @property
    def size_rules(self) -> Mapping[str, SizeRule]:
        """By view, how samples get their size factors, where the fit worked them out."""
        return self._details.size_rules

    @property
    def codings(self) -> tuple[Coding, ...]:
        """How a fit turned each covariate into columns of `covariates`."""
        return self._details.codings

    @property
    def covariate_columns(self) -> dict[str, list[str]]:
        """By covariate, its columns in `covariates`. Without a coding, each column is a covariate."""
        names = [] if self.covariates is None else list(self.covariates.columns)
        owners = {column: own.name for own in self.codings for column in own.columns}
        columns: dict[str, list[str]] = {}
        for name in names:
            columns.setdefault(owners.get(name, name), []).append(name)
        return columns

    @property
    def support(self) -> pd.Series | None:
        """For a consensus of several starts, how steadily each factor recurs, from 0 to 1."""
        return self._details.support

    @property
    def layer(self) -> str | Mapping[str, str] | None:
        """The layer of an AnnData or MuData that was fitted, and that data are read from."""
        return self._details.layer or (self.origin.layer if self.origin else None)

    def view_layer(self, view: str) -> str | None:
        """The layer that a view was fitted to, if one was named."""
        return self.layer.get(view) if isinstance(self.layer, Mapping) else self.layer

    @property
    def unmeasured(self) -> Mapping[str, Mapping[str, list[int]]]:
        """By view and group, the positions of the features that the fit saw in other groups alone."""
        return self._details.unmeasured

    def unknown_entries(self, view: str) -> Array:
        """Groups x features: where the fit saw nothing, so that its values are mere placeholders."""
        unknown = self._unmeasured_entries(view)
        unknown[:, self.objective.unobserved_features.get(view, [])] = True
        return unknown

    def _unmeasured_entries(self, view: str) -> Array:
        names = [""] if self.groups is None else list(self.groups.cat.categories)
        unmeasured = np.zeros((len(names), len(self.loadings[view])), bool)
        for row, name in zip(unmeasured, names, strict=True):
            row[self.unmeasured.get(view, {}).get(name, [])] = True
        return unmeasured

    @property
    def usages(self) -> Any:
        """Of a non-negative model: each sample's fitted total divided among the factors. Rows sum to 1.

        The total is over all views, or by view if each has its own scores.
        """
        if self.scores is None:
            raise NoUsagesError(_NO_SCORES)

        def over(views: list[str]) -> pd.DataFrame:
            shares = usage_shares(list(map(self.predictor, views)), list(map(self.unknown_entries, views)))
            return pd.DataFrame(shares, self.view_scores(views[0]).index, self.factors)

        return over(self.views) if self.has_common_scores else {view: over([view]) for view in self.views}

    def _known_factors(self, names: Any) -> list[str]:
        given = [as_text(name) for name in ([names] if np.isscalar(names) else names)]
        unknown = [name for name in given if name not in self.factors]
        if unknown:
            raise InputError(
                f"`shared` names {listing(unknown)}, but the factors are {listing(self.factors, 20)}. "
                "List factors by name."
            )
        return [name for name in self.factors if name in given]

    @property
    def views(self) -> list[str]:
        """The names of the views."""
        return list(self.loadings)

    @property
    def loss(self) -> dict[str, str | float]:
        """Each view's loss, as the constructor takes it."""
        return {view: loss.spec for view, loss in self.losses.items()}

    @property
    def link(self) -> dict[str, str]:
        """Each view's link."""
        return {view: loss.link.name for view, loss in self.losses.items()}

    @property
    def dispersion(self) -> dict[str, pd.Series]:
        """Each feature's dispersion, in the views whose loss has one."""
        return {
            view: pd.Series(vars(family)["dispersion"], self.loadings[view].index, name="dispersion")
            for view, family in self.losses.items()
            if "dispersion" in family.feature_parameters
        }

    @property
    def has_common_scores(self) -> bool:
        """Whether all views use the same scores."""
        return not isinstance(self.scores, dict)

    def view_scores(self, view: str) -> pd.DataFrame:
        """The scores that a view uses."""
        require_choice("view", view, self.loadings)
        self.require_scores()
        return self.scores if self.has_common_scores else self.scores[view]

    def require_scores(self) -> None:
        """Refuse a model of loadings alone."""
        if self.scores is None:
            raise InputError(_NO_SCORES)

    def rows(self, view: str) -> Array:
        """For each row of a view's scores, its position in `samples`."""
        return self._rows[view]

    def group_codes(self) -> Array:
        """For each of `samples`, the number of its group; all 0 without groups."""
        if self.groups is None:
            return np.zeros(len(self.samples), dtype=np.intp)
        return np.asarray(self.groups.cat.codes, dtype=np.intp)

    def fitted(self, view: str | None = None) -> pd.DataFrame:
        """The fitted values of a view after any `transform`, without any outlier term."""
        view = chosen_view(view, self.views)
        scores, loadings = self.view_scores(view), self.loadings[view]
        if self.origin is not None and not self.origin.holds_processed(view):
            self.origin.require_units(view)
        alternative = "Multiply the rows of `scores` and `loadings` that you need."
        require_holdable(f"The fit of view {view!r}", len(scores), len(loadings), alternative)
        fitted = self.predictor(view).mean()
        if view in self.unmeasured:
            fitted[self._unmeasured_entries(view)[self.group_codes()[self.rows(view)]]] = np.nan
        covariates = None if self.covariates is None else self.covariates.iloc[self.rows(view)]
        fitted[self.objective.at_unseen_levels(view, covariates, fitted.shape).nonzero()] = np.nan
        return pd.DataFrame(fitted, index=scores.index, columns=loadings.index, copy=False)

    def predictor(self, view: str) -> Predictor:
        """A view's fit as arrays, along its scores and loadings."""
        outliers = self.outliers.get(view)
        return replace(
            self.feature_terms(view),
            scores=np.ascontiguousarray(self.view_scores(view).to_numpy(), float),
            groups=self.group_codes()[self.rows(view)],
            covariates=None if self.covariates is None else self.covariates.to_numpy()[self.rows(view)],
            size_factors=self.size_factors[view].to_numpy() if view in self.size_factors else None,
            depths=self.depths[view].to_numpy() if view in self.depths else None,
            parts=tuple(part.to_numpy() for part in self.parts.get(view, {}).values()),
            outliers=outliers.to_numpy() if isinstance(outliers, pd.DataFrame) else outliers,
        )

    def feature_terms(self, view: str) -> Predictor:
        """The same without any rows, for other samples to fill."""
        loadings = self.loadings[view].to_numpy()
        return Predictor.of(
            self.losses[view],
            np.empty((0, loadings.shape[1])),
            loadings,
            self.intercepts[view].to_numpy(),
            coefficients=self.coefficients[view].to_numpy() if self.coefficients else None,
            scales=np.atleast_2d(self.scales[view].to_numpy()) if view in self.scales else None,
        )

    def with_details(self, *, notes: Iterable[Note] = (), **details: Any) -> Model:
        """The same fit with more notes, and with fields of `Details` such as `data` or `origin` replaced."""
        model = copy.copy(self)
        model._details = replace(self._details, notes=(*self._details.notes, *notes), **details)
        return model

    def without_notes(self, is_outdated: Callable[[Note], bool]) -> Model:
        """The same fit, less the notes that no longer hold."""
        model = copy.copy(self)
        model._details = replace(self._details, notes=tuple(filterfalse(is_outdated, self._details.notes)))
        return model

    def with_terms(self, views: Iterable[str] | None = None, **terms: Any) -> Model:
        """A model of some `views`, with these arguments of the constructor replaced and all others kept."""
        kept = self.views if views is None else list(views)

        def of_views(by_view: Mapping[str, Any]) -> dict[str, Any]:
            return {view: by_view[view] for view in kept if view in by_view}

        own: dict[str, Any] = {
            "scores": self.scores if self.has_common_scores else of_views(self.scores),
            "loadings": of_views(self.loadings),
            "intercepts": of_views(self.intercepts),
            "loss": of_views(self.losses),
            "size_factors": of_views(self.size_factors),
            "depths": {} if "size_factors" in terms else of_views(self.depths),
            "covariates": self.covariates,
            "coefficients": of_views(self.coefficients) or None,
            "scales": of_views(self.scales),
            "nonnegative": self.nonnegative,
            "shared": self.shared,
            "groups": self.groups,
            "outliers": of_views(self.outliers),
            "transform": of_views(self.transform),
            "parts": of_views(self.parts),
        }
        model = Model(**own | terms)
        implied = tuple(ids for ids in self.implied_ids if ids.kind == "feature" or "scores" not in terms)
        model._details = replace(
            self._details,
            weights=of_views(self.weights),
            implied_ids=implied,
            size_rules={view: own for view, own in self.size_rules.items() if view in model.size_factors},
            unmeasured=of_views(self.unmeasured),
            codings=() if model.covariates is None else self.codings,
            support=self.support if model.factors == self.factors else None,
        )
        return model

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole model to one HDF5 file, which `read_model` opens."""
        write_model(self, path)

    def __repr__(self) -> str:
        samples = "no scores" if self.scores is None else counted(len(self.samples), "sample")
        lines = [f"Model: {counted(len(self.factors), 'factor')}, {samples}"]
        for view, loadings in self.loadings.items():
            lines.append(f"  {view}: {counted(len(loadings), 'feature')}, {self.losses[view].description}")
        for note in notes_from(self.notes):
            lines.append(f"  {note.level}: {': '.join(filter(None, (note.view, note.message)))}")
        return "\n".join(lines)
