"""A model and new data, paired by feature, as the terms that the solver takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.ids import has_ids, pair_samples
from factorcheck.core.notes import Note, notes_from
from factorcheck.core.types import Array
from factorcheck.fit.absent_prior import absent_prior_term
from factorcheck.fit.inputs import group_codes, read_groups
from factorcheck.io.data import load_data
from factorcheck.linalg.solver import Constraints, Solution, solve_scores
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.base import Matrix
from factorcheck.model.arguments import order_like, sample_groups
from factorcheck.model.data import Data
from factorcheck.model.frames import as_pandas
from factorcheck.model.model import Model
from factorcheck.model.predictor import Predictor
from factorcheck.stats.moments import summarise
from factorcheck.study.pairing import Ledger, pair_view_features, pair_views
from factorcheck.study.prepare import as_model, require_recovered
from factorcheck.study.transforms import transformed

#: A factor this small beside the largest is rounding error.
DEAD = 1e-14


@dataclass(frozen=True, eq=False)
class ProjectionProblem:
    """Everything that a projection reads."""

    model: Model
    #: All samples given, and their groups under the model's categories.
    samples: pd.Index
    groups: pd.Series | None
    #: The views that the model has, under its names.
    data: Data
    terms: dict[str, LossTerm]
    #: By view, the matched features' positions in the model and in the data.
    columns: dict[str, tuple[Array, Array]]
    #: By view, the samples with an observation.
    observed_rows: dict[str, Array]
    notes: list[Note]

    @classmethod
    def of(cls, model: Any, source: Any, groups: Any, match: str, metadata: Any) -> "ProjectionProblem":
        """From the arguments of `project`."""
        model = as_model(model)
        if model.parts:
            raise InputError(
                "This model is known only by its fitted matrices (Model.from_fitted), so it has no loadings "
                "to project onto. Build a Model from the tool's scores and loadings."
            )
        require_recovered(model)
        require_choice("match", match, ("id", "position"))
        given = transformed(model, load_data(_lone_samples(source, model), model=model, metadata=metadata))
        ledger = Ledger(notes_from(given.notes))
        data = pair_views(model, given, ledger)
        labels = _groups_of(model, given, groups, ledger)
        codes = group_codes(labels, given)
        terms, columns, observed = {}, {}, {}
        for name in data.views:
            view = data[name]
            ids, in_model, in_data = pair_view_features(model, view, name, match == "id", ledger)
            matrix = view.matrix.select(None, in_data)
            summary = summarise(matrix, name, ids)
            model.losses[name].check_range(name, summary.lowest, summary.highest)
            rows = order_like(given.samples, view.samples, f"View {name!r}", "sample")
            terms[name] = _term(model, name, matrix, rows, codes, in_model)
            columns[name], observed[name] = (in_model, in_data), rows[summary.row_count > 0]
        if match == "position":
            renamed = {name: replace(data[name], features=model.loadings[name].index) for name in data.views}
            data = data.with_views(renamed)
        return cls(model, given.samples, labels, data, terms, columns, observed, ledger.notes)

    def solve(self, views: list[str]) -> tuple[Solution, list[Note]]:
        """The scores that `views` have in common, and what was assumed."""
        model, objective, notes = self.model, self.model.objective, []
        own_scores = model.view_scores(views[0]).to_numpy()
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
        for name, prior in objective.absent_priors.items():
            terms.append(absent_prior_term(prior, self.lacking(name)))
        solution = solve_scores(terms, len(self.samples), Constraints(nonnegative, l1, l2), start)
        solution.undetermined[:, is_dead] = False
        return solution, notes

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


def _term(model: Model, view: str, matrix: Matrix, rows: Array, codes: Array, columns: Array) -> LossTerm:
    """`matrix` holds the samples numbered `rows`, and the model's features at `columns`."""
    predictor = predictor_for(model, view, np.empty((len(rows), 0)), codes[rows]).select(None, columns)
    weights = model.weights[view].to_numpy(float)[columns] if view in model.weights else np.ones(len(columns))
    stored = model.objective.outlier_thresholds.get(view)
    thresholds = None if stored is None else np.array(stored, float)[columns]
    l2_per_feature = np.array(model.objective.l2_per_feature.get(view, 0.0))
    return LossTerm(matrix, rows, predictor, weights, thresholds, l2_per_feature)


def predictor_for(model: Model, view: str, scores: Array, codes: Any) -> Predictor:
    """The model's fit of new samples, with these scores and group numbers."""
    loadings, intercepts = model.loadings[view].to_numpy(), model.intercepts[view].to_numpy()
    return Predictor.of(model.losses[view], scores, loadings, intercepts, codes)


def _groups_of(model: Model, data: Data, given: Any, ledger: Ledger) -> pd.Series | None:
    """The samples' groups, each of which must be one of the model's."""
    if model.groups is None:
        if given is not None:
            raise InputError("`groups` was given, but the model has no sample groups. Leave it out.")
        return None
    known = model.groups.cat.categories
    labels = read_groups(given, data)
    if labels is None and len(known) == 1:
        labels = sample_groups(np.repeat(known, len(data.samples)), data.samples)
    if labels is None and has_ids(model.samples) and has_ids(data.samples):
        places = pair_samples(data.samples, model.samples, "Groups").positions
        if (places >= 0).all():
            labels = model.groups.iloc[places].set_axis(data.samples)
            message = "The model knows these sample ids, and its groups were used."
            ledger.notes.append(Note("", "groups", message))
    if labels is None:
        raise InputError(
            f"The model has intercepts for the groups {listing(known)}, so each new sample needs one "
            "of them. Pass `groups` (--groups): a metadata column, or one label per sample."
        )
    unknown = labels[~labels.isin(known)].unique()
    if len(unknown):
        raise InputError(
            f"The model has no intercepts for the groups {listing(unknown)}; it has {listing(known)}. "
            "Assign the samples to one of those, or refit with the new group included."
        )
    return labels.cat.set_categories(known)
