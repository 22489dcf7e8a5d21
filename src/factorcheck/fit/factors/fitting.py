"""The fitter of signed factors: its settings, and which runs of the solver make up a fit."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from factorcheck.core.errors import whole_number
from factorcheck.core.options import options
from factorcheck.core.types import Array, Block
from factorcheck.fit.data_kinds import DataKind
from factorcheck.fit.factors.assemble import assemble
from factorcheck.fit.factors.many import SubsampledInput, subsampled, with_all_scores
from factorcheck.fit.factors.problem import FactorInput
from factorcheck.fit.factors.solver import FactorSolver
from factorcheck.fit.factors.start import first_scores
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.starts import Run, Stopping, best_run, run
from factorcheck.fit.views import LossPolicy
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study

LABEL = "Fitting factors"
#: Factors that fill most of the room leave no residual by which to tell signal from noise, and all stay.
#: So a stage takes one of this many parts of the room that is left.
STAGE_PARTS = 3
DEFAULT_RANK = 15
#: Below this, a product of complete data takes less time than handing it to a thread.
SERIAL_ENTRIES = 2**20


@dataclass(frozen=True)
class FactorSettings:
    """The arguments of `fit_factors` that steer the search."""

    n_starts: int = 1
    tolerance: float = 2e-6
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        whole_number("n_starts", self.n_starts)
        Stopping(self.tolerance, self.max_iterations)


class FactorFitter(Fitter):
    """`fit_factors`. Its rank is an upper bound."""

    name, label = "factors", "fit_factors"
    keywords = ("loss", *(item.name for item in fields(FactorSettings)))
    input_keywords = (*Fitter.input_keywords, "size_factors", "covariates")
    policy = LossPolicy(
        {DataKind.COUNTS: "negative_binomial", DataKind.BINARY: "bernoulli"}, has_size_factors=True
    )

    def __init__(self, data: Data, masks: Mapping[str, Block], **keywords: Any) -> None:
        inputs, keywords = self.prepare(data, masks, keywords)
        self.settings, self.prepared = FactorSettings(**keywords), FactorInput.of(subsampled(inputs))
        self.inputs, self.max_rank = inputs, max(self.prepared.max_rank, 1)

    def fit(self, rank: Any, seed: int = 0, warm: Model | None = None, final: bool = True) -> Model:
        prepared, settings = self.prepared, self.settings
        most = min(DEFAULT_RANK if rank is None else whole_number("rank", rank), prepared.max_rank)
        known = np.empty((len(prepared.inputs.codes), 0))
        if warm is not None:
            scores = warm.view_scores(warm.views[0]).to_numpy()[:, :most]
            if isinstance(prepared.inputs, SubsampledInput):
                scores = scores[prepared.inputs.places]
            known = standardised(scores, prepared.known.is_present)
        stopping = Stopping(settings.tolerance, settings.max_iterations, window=2)
        is_small = prepared.is_complete and prepared.is_gaussian and prepared.n_entries < SERIAL_ENTRIES
        with options(threads=1 if is_small else None):
            run = search(prepared, known, most, stopping, settings.n_starts, seed)
        numbers = {name: np.asarray(value).item() for name, value in asdict(settings).items()}
        model = assemble(self.inputs, prepared, run, {"rank": most, "seed": int(seed), **numbers}, final)
        if isinstance(prepared.inputs, SubsampledInput):
            return with_all_scores(model, self.inputs, prepared.inputs.places)
        return model

    @classmethod
    def keywords_to_refit(cls, study: Study, scores: Array) -> dict[str, Any] | None:
        views = study.views.values()
        if any(view.family.link.is_identity and not view.family.is_quadratic for view in views):
            return None
        return {"loss": {view.name: view.family.spec for view in views}}


def search(
    prepared: FactorInput, known: Array, most: int, stopping: Stopping, n_starts: int, seed: int
) -> Run[FactorSolver]:
    """Add factors to the `known` scores, in stages if there are few samples or features.

    A stage follows only if the last dropped none.
    """
    best = None
    while True:
        rank = min(most, known.shape[1] + math.ceil((prepared.max_rank - known.shape[1]) / STAGE_PARTS))
        begin = partial(_begin, prepared, known, rank)
        found = _pruned(best_run(begin, n_starts, seed, stopping, LABEL), stopping)
        if best is not None and best.trace[-1] <= found.trace[-1]:
            return best
        if found.solver.rank < rank or rank == most:
            return found
        best, known = found, standardised(found.solver.scores().means, prepared.known.is_present)


def _pruned(best: Run[FactorSolver], stopping: Stopping) -> Run[FactorSolver]:
    """Refit without the weakest factors, for as long as that raises the ELBO.

    With many samples, a factor that only holds one feature's noise can seem to pay until the others adjust.
    """
    best.solver.drop_idle()
    count = best.solver.n_doubtful
    while count and best.converged:
        trial = run(best.solver.without_weakest(count), stopping, LABEL)
        trial.solver.drop_idle()
        if trial.trace[-1] < best.trace[-1]:
            best = Run(trial.solver, best.trace + trial.trace, trial.converged)
            count = min(count, best.solver.n_doubtful)
        else:
            count //= 2
    return best


def _begin(
    prepared: FactorInput, known: Array, rank: int, number: int, random: np.random.Generator
) -> FactorSolver:
    kept = known[:, :0] if number else known
    return FactorSolver(prepared, *first_scores(prepared, kept, rank, random, is_rough=number > 0))


def standardised(scores: Array, is_present: Array) -> Array:
    """The columns that vary among the samples with data, with variance 1; and 0 for the others."""
    scores = scores * is_present[:, None]
    spread = scores[is_present].std(axis=0)
    return np.asarray(scores[:, spread > 0] / spread[spread > 0])
