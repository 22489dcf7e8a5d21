"""A model and new data, paired by feature, as the terms that the solver takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, require_choice
from factorcheck.core.notes import Note, notes_from
from factorcheck.core.types import Array
from factorcheck.fit.absent_prior import absent_prior_term, condensed
from factorcheck.fit.gap_prior import GapTerm
from factorcheck.fit.inputs import group_codes
from factorcheck.fit.projection.depths import solve_with_depths
from factorcheck.fit.projection.imported import completed
from factorcheck.fit.projection.known import (
    Baselines,
    KnownTerms,
    covariates_of,
    groups_of,
    size_factors_of,
    size_precisions_of,
)
from factorcheck.fit.projection.unknown import without_unknown, without_unseen, without_unseen_levels
from factorcheck.io.data import load_data
from factorcheck.linalg.solver import Constraints, Solution, solve_scores
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.arguments import order_like
from factorcheck.model.data import Data, View
from factorcheck.model.frames import as_pandas
from factorcheck.model.model import Model
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import summarise
from factorcheck.study.cut_names import with_whole_names
from factorcheck.study.pairing import Ledger, pair_view_features, pair_views
from factorcheck.study.prepare import as_reference, require_recovered
from factorcheck.study.transforms import transformed

#: A factor this small beside the largest is rounding error.
DEAD = 1e-14


@dataclass(frozen=True, eq=False)
class ProjectionProblem:
    """Everything that a projection reads."""

    model: Model
    #: All samples given, and what is known of them.
    samples: pd.Index
    known: KnownTerms
    #: The views that the model has, under its names: as they were given, and as the model sees them.
    given: Data
    data: Data
    terms: dict[str, LossTerm]
    #: By view, the matched features' positions in the model and in the data.
    columns: dict[str, tuple[Array, Array]]
    #: By view, the samples with an observation.
    observed_rows: dict[str, Array]
    notes: list[Note]

    @classmethod
    def of(
        cls,
        model: Any,
        source: Any,
        groups: Any,
        match: str,
        metadata: Any,
        covariates: Any,
        size_factors: Any,
    ) -> "ProjectionProblem":
        """From the arguments of `project`."""
        require_choice("match", match, ("id", "position"))
        ledger = Ledger()
        model = completed(_projectable(model), ledger.notes)
        loaded = load_data(_lone_samples(source, model), model=model, metadata=metadata)
        ledger.notes += notes_from(loaded.notes)
        samples = loaded.samples
        model = with_whole_names(model, loaded) if match == "id" else model
        given = pair_views(model, loaded, ledger)
        if match == "position":
            given = given.with_views({name: _in_order(model, name, given[name]) for name in given.views})
        data = transformed(model, given)
        ledger.notes += data.reading_notes[len(given.reading_notes) :]
        labels = groups_of(model, loaded, groups, ledger.notes)
        codes = group_codes(labels, loaded)
        views, rows, columns, observed = {}, {}, {}, {}
        for name in data.views:
            view = data[name]
            ids, in_model, in_data = pair_view_features(model, view, name, match == "id", ledger)
            if match == "position":
                view = replace(view, features=model.loadings[name].index)
            columns[name] = in_model, in_data
            rows[name] = order_like(samples, view.samples, f"View {name!r}", "sample")
            views[name] = without_unknown(model, name, view, codes[rows[name]], columns[name])
            summary = summarise(views[name].matrix.select(None, in_data), name, ids)
            model.losses[name].check_range(name, summary.lowest, summary.highest)
            views[name], hidden = without_unseen(
                model, name, views[name], columns[name], summary, ledger.notes
            )
            observed[name] = rows[name][summary.row_count > hidden]
        used = np.isin(np.arange(len(samples)), np.concatenate(list(observed.values())))
        n_known, n_groups = (1 if own is None else len(own.cat.categories) for own in (model.groups, labels))
        known = KnownTerms(
            labels,
            codes,
            range(n_known, n_groups),
            {name: Baselines.of(model, name, n_groups) for name in model.views},
            covariates_of(model, loaded, covariates, used, ledger.notes),
            size_factors_of(model, given, samples, size_factors, observed, ledger.notes),
            size_precisions_of(model, given, size_factors),
        )
        views = {
            name: without_unseen_levels(model, name, view, known, rows[name], columns[name])
            for name, view in views.items()
        }
        terms = {name: _term(model, name, views[name], known, rows[name], columns[name]) for name in views}
        data = data.with_views(views)
        return cls(model, samples, known, given, data, terms, columns, observed, ledger.notes)

    @property
    def score_sets(self) -> list[list[str]]:
        """The views that were given, in sets that have their scores in common."""
        return [list(self.terms)] if self.model.has_common_scores else [[name] for name in self.terms]

    def among(self, samples: Array) -> "ProjectionProblem":
        """What `solve` reads, cut to some samples (ascending)."""
        terms = {name: term.among(samples) for name, term in self.terms.items()}
        observed = {name: np.flatnonzero(np.isin(samples, own)) for name, own in self.observed_rows.items()}
        return replace(self, samples=self.samples[samples], terms=terms, observed_rows=observed)

    def with_baselines(self, baselines: dict[str, Baselines]) -> "ProjectionProblem":
        """With other intercepts and scales."""
        known, terms = replace(self.known, baselines=baselines), {}
        for name, term in self.terms.items():
            fit = _without_scores(self.model, name, known).select(term.samples, self.columns[name][0])
            terms[name] = replace(term, predictor=fit)
        return replace(self, known=known, terms=terms)

    def solve(self, views: list[str]) -> tuple[Solution, dict[str, Array], list[Note]]:
        """The scores that `views` have in common, corrections of size factors, and what was assumed."""
        model, objective, notes = self.model, self.model.objective, []
        no_scores = np.ones((1, len(model.factors)))
        own_scores = no_scores if model.scores is None else model.view_scores(views[0]).to_numpy()
        users = model.views if model.has_common_scores else views
        loadings = [model.loadings[name].to_numpy() for name in users]
        nonnegative, start = model.nonnegative, None
        losses = {name: model.losses[name] for name in views}
        bounded = [name for name, loss in losses.items() if loss.link.is_identity and not loss.is_quadratic]
        if bounded and not nonnegative:
            nonnegative = bool(min(own_scores.min(), np.vstack(loadings).min()) >= 0)
            if nonnegative:
                message = "The loss needs a positive fit, so the scores were kept non-negative."
                notes.append(Note(bounded[0], "projection", message))
            else:
                start = np.tile(own_scores.mean(axis=0), (len(self.samples), 1))
        l1, l2 = (np.zeros(len(model.factors)) + (own or 0.0) for own in (objective.l1, objective.l2))
        is_dead = _dead_factors(own_scores, loadings)
        terms = [self.terms[name].without(is_dead) for name in views]
        if precisions := {name: own for name, own in self.known.size_precisions.items() if name in views}:
            by_name, constraints = dict(zip(views, terms, strict=True)), Constraints(nonnegative, l1, l2)
            return *solve_with_depths(by_name, precisions, len(self.samples), constraints), notes
        for name, term in zip(views, list(terms), strict=True):
            if name in objective.gap_priors:
                terms += self._gap_terms(name, term, is_dead)
        for name, prior in objective.absent_priors.items():
            terms.append(absent_prior_term(prior, self.lacking(name)))
        solution = solve_scores(terms, len(self.samples), Constraints(nonnegative, l1, l2), start)
        solution.undetermined[:, is_dead] = False
        return solution, {}, notes

    def _gap_terms(self, view: str, term: LossTerm, is_dead: Array) -> list[LossTerm]:
        """The prior at a view's gaps. A feature that the data lack is a gap in each of their samples."""
        prior, given = self.model.objective.gap_priors[view], self.columns[view][0]
        means, weights = np.array([prior.means, prior.weights])
        terms: list[LossTerm] = [GapTerm.beside(term, means[given], weights[given])]
        if len(rest := np.setdiff1d(np.arange(len(means)), given)):
            loadings = self.model.loadings[view].to_numpy()[rest] * ~is_dead
            at_rest = condensed(loadings, means[rest], weights[rest])
            terms.append(absent_prior_term(at_rest, np.sort(self.observed_rows[view])))
        return terms

    def lacking(self, view: str) -> Array:
        """The samples that have observations, but none in `view`."""
        observed = np.concatenate(list(self.observed_rows.values()))
        return np.setdiff1d(observed, self.observed_rows.get(view, []))


def _lone_samples(source: Any, model: Model, view: str | None = None) -> Any:
    """A Series or a flat list of numbers is one sample here, unless it could be a view's only feature."""
    if isinstance(source, Mapping) and view is None and not sparse.issparse(source):
        return {name: _lone_samples(own, model, str(name)) for name, own in source.items()}
    if any(len(own) == 1 for name, own in model.loadings.items() if view not in model.views or name == view):
        return source
    source = as_pandas(source) if getattr(source, "ndim", None) == 1 else source
    if isinstance(source, pd.Series):
        return source.to_frame().T.infer_objects()
    if isinstance(source, list | tuple) and all(isinstance(own, Real) for own in source):
        return [source]
    return source[None] if isinstance(source, np.ndarray) and source.ndim == 1 else source


def _dead_factors(scores: Array, loadings: list[Array]) -> Array:
    """Those whose loadings and fit have both shrunk to rounding error in every view. They score 0."""
    sizes = np.array([np.abs(own).max(axis=0) for own in loadings])
    score_sizes = np.abs(scores).max(axis=0)
    sizes = np.vstack([sizes, sizes * score_sizes])
    is_lost = (sizes <= DEAD * sizes.max(axis=1, keepdims=True)).all(axis=0)
    # Scores without any loadings are not dead but undetermined.
    return np.asarray(is_lost & (sizes.any(axis=0) | (score_sizes == 0)))


def _projectable(source: Any) -> Model:
    model = as_reference(source)
    if model.parts:
        raise InputError(
            "This model is known only by its fitted matrices (Model.from_fitted), so it has no loadings "
            "to project onto. Build a Model from the tool's scores and loadings."
        )
    require_recovered(model)
    return model


def _in_order(model: Model, name: str, view: View) -> View:
    """Without ids of its own, which the transform and the size factors would go by."""
    fitted = model.loadings[name].index
    if len(fitted) == len(view.features):
        return replace(view, features=fitted)
    is_whole_table = name in model.transform and model.transform[name].positions is not None
    return replace(view, features=pd.RangeIndex(len(view.features))) if is_whole_table else view


def _without_scores(model: Model, name: str, known: KnownTerms) -> Predictor:
    return known.predictor(model, name, np.empty((len(known.codes), 0)))


def _term(
    model: Model, name: str, view: View, known: KnownTerms, rows: Array, columns: tuple[Array, Array]
) -> LossTerm:
    """`view` holds the samples numbered `rows`. `columns` are as `ProjectionProblem` holds them."""
    in_model, in_data = columns
    predictor = _without_scores(model, name, known).select(rows, in_model)
    weights = (
        model.weights[name].to_numpy(float)[in_model] if name in model.weights else np.ones(len(in_model))
    )
    stored = model.objective.outlier_thresholds.get(name)
    thresholds = None if stored is None else np.array(stored, float)[in_model]
    l2_per_feature = np.array(model.objective.l2_per_feature.get(name, 0.0))
    return LossTerm(view.matrix.select(None, in_data), rows, predictor, weights, thresholds, l2_per_feature)
