"""The fitter of non-negative factors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from factorcheck.core.errors import whole_number
from factorcheck.core.types import Array, Block
from factorcheck.families.kullback_leibler import KULLBACK_LEIBLER
from factorcheck.families.links import IDENTITY
from factorcheck.fit.data_kinds import DataKind
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.nmf.inflation import inflated_views, inflation_note
from factorcheck.fit.nmf.problem import Problem
from factorcheck.fit.nmf.result import build_model
from factorcheck.fit.nmf.scores import exact_scores
from factorcheck.fit.nmf.search import search
from factorcheck.fit.nmf.settings import OPTIONS, NmfSettings
from factorcheck.fit.views import LossPolicy
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study


class NmfFitter(Fitter):
    """`fit_nmf`. Its rank counts the factors that all views may use."""

    name, label = "nmf", "fit_nmf"
    keywords = tuple(option.keyword for option in OPTIONS.values())
    takes_groups, has_fixed_signs, specificity = True, True, 2
    policy = LossPolicy({DataKind.COUNTS: "negative_binomial"}, IDENTITY)

    def __init__(self, data: Data, masks: Mapping[str, Block], **keywords: Any) -> None:
        self.inputs, keywords = self.prepare(data, masks, keywords)
        losses = {name: view.family for name, view in self.inputs.views.items()}
        self.settings = NmfSettings.of(data.views, loss=losses, **keywords)
        self.settings.require_suitable(self.inputs)
        self.max_rank = max(self.inputs.max_rank - sum(self.settings.specific_rank.values()), 1)

    @cached_property
    def _problem(self) -> Problem:
        return Problem.of(self.inputs, self.settings)

    def fit(self, rank: Any, seed: int = 0, warm: Model | None = None, final: bool = True) -> Model:
        shared_rank, seed = self.settings.require_rank(self.inputs, rank), whole_number("seed", seed, 0)
        inputs, views = self.inputs, self.inputs.views
        hidden = {name: view.mask.nnz for name, view in views.items() if view.mask is not None}
        with single_blas_thread():
            problem = replace(self._problem, is_trial=bool(hidden) and not final)
            found = search(problem, shared_rank, seed, warm)
            solver = found.run.solver
            inflation = {} if problem.is_trial else inflated_views(solver.sweep.problem, solver.factors)
            if chosen := [name for name in inflation if views[name].kind is not None]:
                inputs = replace(
                    inputs, views=views | {n: views[n].chosen_again(KULLBACK_LEIBLER) for n in chosen}
                )
                settings = replace(self.settings, losses={n: own.family for n, own in inputs.views.items()})
                found = search(Problem.of(inputs, settings), shared_rank, seed, warm)
            factors = found.run.solver.factors
            if final:
                factors = factors._replace(scores=exact_scores(found.run.solver.sweep, factors))
            record = {
                "rank": shared_rank,
                "seed": seed,
                **self.settings.as_record(),
            }
            record["tolerance"] = problem.stopping.tolerance
            model = build_model(inputs, found, factors, record, final)
        return model.with_details(notes=[inflation_note(n, own, n in chosen) for n, own in inflation.items()])

    @classmethod
    def keywords_to_refit(cls, study: Study, scores: Array) -> dict[str, Any] | None:
        views = study.views.values()
        lowest = min(scores.min(), *(min(view.loadings.min(), view.summary.lowest) for view in views))
        if lowest < 0 or not all(view.family.link.is_identity for view in views):
            return None
        return {"loss": {view.name: view.family for view in views}}
