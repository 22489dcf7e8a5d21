"""`project`, `project_model` and `impute`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import counted, listing, require_holdable
from factorcheck.core.notes import Note, notes_from, notes_table
from factorcheck.core.types import Array, Block
from factorcheck.fit.projection.imputation import filled
from factorcheck.fit.projection.new_groups import with_new_baselines
from factorcheck.fit.projection.problem import ProjectionProblem
from factorcheck.linalg.solver import Solution
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.model import Model
from factorcheck.model.records import ProjectionRecord

#: A model's notes on these topics describe its own samples, and say nothing of new ones.
_TRAINING_TOPICS = ("ids", "unobserved")
#: Scores beyond this multiple of the largest training score get a warning.
FAR = 10


@one_call()
def project(
    model: Any,
    data: Any,
    *,
    groups: Any = None,
    covariates: Any = None,
    size_factors: Any = None,
    metadata: Any = None,
    match: str = "id",
) -> pd.DataFrame:
    """The scores of new samples, with the model's loadings and intercepts held fixed.

    Each sample is fitted on its own, to the features that it has, under the model's loss, weights and
    constraints. Pass the kind of data that the fitter was given: the model applies its own transform.

    Args:
        model: A `Model`, a path or object that `read_model` opens, or a table of loadings.
        data: Anything that `read_data` takes. Entries, features and views may be missing.
        groups: For a model with sample groups: a label for each sample, or the name of a metadata column.
            A new group gets its baseline from its samples, of which it needs five.
        covariates: For a model with covariates: a table by sample, or metadata columns. A fitter's are found.
        size_factors: For a model that was given its size factors: those of these samples, as the fitter
            takes them. By default they are worked out as the fit's were.
        metadata: Sample annotation, as `read_data` takes it.
        match: Pair features by "id", or by "position" whatever their ids.

    Returns:
        Samples x factors, or a dict of such tables if the model's views have their own scores. A score that
        the data do not settle is NaN, and `attrs["notes"]` lists a `(view, topic, message, level)` for each
        reason and for whatever had no partner.
    """
    return Projection.of(model, data, groups, match, metadata, covariates, size_factors).scores()


@one_call()
def project_model(
    model: Any,
    data: Any,
    *,
    groups: Any = None,
    covariates: Any = None,
    size_factors: Any = None,
    metadata: Any = None,
    match: str = "id",
) -> Model:
    """The same model with the scores of new samples, and holding their data. Arguments as for `project`.

    Where `project` gives NaN, this has one of the values that fit equally well, and a warning in its notes.
    """
    return Projection.of(model, data, groups, match, metadata, covariates, size_factors).as_model()


@one_call()
def impute(
    model: Any,
    data: Any,
    *,
    groups: Any = None,
    covariates: Any = None,
    size_factors: Any = None,
    metadata: Any = None,
    match: str = "id",
) -> dict[str, pd.DataFrame]:
    """Each of the model's views, with what is missing replaced by the fit. Arguments as for `project`.

    Observed values are kept as they are, and the others come in the same units: any transform is undone,
    and counts are expected at the sample's own depth. Features and views that the data lack are added. An
    entry stays NaN if it depends on a score that is NaN, or if the fit never saw its feature in its group.
    A noisy fit by `fit_nmf` is drawn towards the feature means, as far as hidden entries showed to be best.
    """
    return Projection.of(model, data, groups, match, metadata, covariates, size_factors).imputed()


@dataclass(frozen=True, eq=False)
class Projection:
    """The solved problem, from which each kind of result is read."""

    problem: ProjectionProblem
    #: By view; views with common scores hold the same object.
    solutions: dict[str, Solution]
    notes: list[Note]

    @classmethod
    def of(
        cls, model: Any, data: Any, groups: Any, match: str, metadata: Any, covariates: Any, size_factors: Any
    ) -> "Projection":
        """From the arguments of `project`."""
        problem = ProjectionProblem.of(model, data, groups, match, metadata, covariates, size_factors)
        problem = with_new_baselines(problem)
        model, notes = problem.model, []
        solutions: dict[str, Solution] = {}
        for views in problem.score_sets:
            solution, corrections, assumed = problem.solve(views)
            problem = replace(problem, known=problem.known.corrected(corrections))
            solutions |= dict.fromkeys(model.views if model.has_common_scores else views, solution)
            where = "" if model.has_common_scores else views[0]
            notes += [*assumed, *_reasons(solution, problem, views[0], where)]
        return cls(problem, solutions, [*notes, *_absences(problem)])

    def scores(self) -> Any:
        """What `project` returns."""
        tables = {}
        for view, solution in self._distinct().items():
            tables[view] = self._table(np.where(_is_open(solution), np.nan, solution.scores))
            # pandas compares and copies attrs, which a table there would break.
            tables[view].attrs["notes"] = notes_from(notes_table([*self.problem.notes, *self.notes]))
        return next(iter(tables.values())) if self.problem.model.has_common_scores else tables

    def score_table(self) -> pd.DataFrame:
        """The scores as one table with a named index, even if the views have their own."""
        scores = self.scores()
        if isinstance(scores, dict):
            return pd.concat(scores, names=["view", "sample"])
        return scores.rename_axis("sample")

    def as_model(self) -> Model:
        """What `project_model` returns."""
        old, known = self.problem.model, self.problem.known
        scores = {view: self._table(solution.scores) for view, solution in self._distinct().items()}
        views = list(self.solutions)
        model = old.without_notes(lambda note: note.topic in _TRAINING_TOPICS).with_terms(
            views,
            scores=scores[views[0]] if old.has_common_scores else scores,
            groups=known.groups,
            covariates=known.covariates,
            size_factors={view: own for view, own in (known.size_factors or {}).items() if view in views},
            depths=known.depths,
            outliers={view: self._outliers(view) for view in self.problem.terms},
            **known.group_terms(views),
        )
        message = "These scores were projected: the loadings and intercepts were fitted to other samples."
        if any(_is_open(solution).any() for solution in self.solutions.values()):
            message += " Scores that the data do not settle hold one of the values that fit equally well."
        n_fitted = old.projection.n_fitted if old.projection else len(old.samples)
        return model.with_details(
            data=self.problem.data,
            origin=old.origin and replace(old.origin, centred_views=(), stored_fit={}),
            projection=ProjectionRecord(n_fitted, known.group_names[known.new_groups].tolist()),
            notes=[*self.problem.notes, *self.notes, Note("", "projection", message)],
        )

    def imputed(self) -> dict[str, pd.DataFrame]:
        """What `impute` returns."""
        problem = self.problem
        for view in self.solutions:
            width = len(problem.model.loadings[view])
            require_holdable(f"View {view!r}", len(problem.samples), width, "Impute fewer samples at a time.")
        return {
            view: filled(problem, view, own.scores, _is_open(own)) for view, own in self.solutions.items()
        }

    def _outliers(self, view: str) -> Block | None:
        problem, term = self.problem, self.problem.terms[view]
        if term.thresholds is None:
            return None
        found = term.outliers(self.solutions[view].scores).tocoo()
        places = term.samples[found.row], problem.columns[view][0][found.col]
        shape = len(problem.samples), len(problem.model.loadings[view])
        return sparse.csr_array((found.data, places), shape)

    def _distinct(self) -> dict[str, Solution]:
        first = next(iter(self.solutions))
        return {first: self.solutions[first]} if self.problem.model.has_common_scores else self.solutions

    def _table(self, scores: Array) -> pd.DataFrame:
        return pd.DataFrame(scores, index=self.problem.samples, columns=self.problem.model.factors)


def _is_open(solution: Solution) -> Array:
    """Samples x factors: the scores that the data do not settle."""
    whole_samples = (solution.unobserved | solution.unsettled)[:, None]
    return np.asarray(solution.undetermined | solution.unbounded | whole_samples)


def _absences(problem: ProjectionProblem) -> Iterator[Note]:
    """Under a prior no score is undetermined, so say where the prior alone speaks."""
    model = problem.model
    for view in model.views if any(model.objective.l2 or ()) else model.objective.absent_priors:
        lacking = problem.samples[problem.lacking(view)]
        if len(lacking):
            message = (
                f"{counted(len(lacking), 'sample')} ({listing(lacking, 3)}) had no data in this view. Their "
                "scores rest on the other views, and are a prior guess for factors that only this view shows."
            )
            yield Note(view, "projection", message)


def _reasons(solution: Solution, problem: ProjectionProblem, view: str, where: str) -> Iterator[Note]:
    model, samples, factors = problem.model, problem.samples, pd.Index(problem.model.factors)
    largest = 0.0 if model.scores is None else np.abs(model.view_scores(view).to_numpy()).max(axis=0)
    is_far = (np.abs(solution.scores) > FAR * largest) & (largest > 0) & ~_is_open(solution)
    seen = ~solution.unobserved[:, None]
    unsettled = solution.unsettled[:, None] & seen
    reasons = {
        "undetermined": (solution.undetermined & seen, "are not determined by the observed features"),
        "unbounded": (solution.unbounded & seen, "have no finite best value: ever larger ones fit better"),
        "unobserved": (~seen, "are not determined: no feature with a loading was observed"),
        "unsettled": (unsettled, "were not found: no best fit lies where the loss is finite"),
        "far": (
            is_far,
            f"are over {FAR} times the model's largest. Too few features may have been observed, "
            "or the data may be on another scale",
        ),
    }
    for topic, (flags, reason) in reasons.items():
        if flags.any():
            ids = samples[flags.any(axis=1)]
            which = "all factors" if flags.any(axis=0).all() else listing(factors[flags.any(axis=0)])
            message = f"For {counted(len(ids), 'sample')} ({listing(ids, 3)}), scores on {which} {reason}."
            yield Note(where, topic, message, "warning")
