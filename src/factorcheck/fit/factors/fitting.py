"""The fitter of signed factors, and its settings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from factorcheck.core.errors import whole_number
from factorcheck.core.options import options
from factorcheck.core.types import Array, Block
from factorcheck.fit.factors.assemble import assemble
from factorcheck.fit.factors.search import search, standardised
from factorcheck.fit.factors.views import FactorInput
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.starts import Stopping
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study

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
    keywords = tuple(item.name for item in fields(FactorSettings))

    def __init__(self, data: Data, masks: Mapping[str, Block], groups: Any = None, **keywords: Any) -> None:
        self.settings, self.prepared = FactorSettings(**keywords), FactorInput.of(data, masks, groups)
        self.inputs, self.max_rank = self.prepared.inputs, max(self.prepared.max_rank, 1)

    def fit(self, rank: Any, seed: int = 0, warm: Model | None = None, final: bool = True) -> Model:
        prepared, settings = self.prepared, self.settings
        most = min(DEFAULT_RANK if rank is None else whole_number("rank", rank), prepared.max_rank)
        known = np.empty((len(prepared.inputs.codes), 0))
        if warm is not None:
            known = standardised(warm.view_scores(warm.views[0]).to_numpy()[:, :most])
        stopping = Stopping(settings.tolerance, settings.max_iterations, window=2)
        is_small = prepared.is_complete and prepared.n_entries < SERIAL_ENTRIES
        with options(threads=1 if is_small else None):
            run = search(prepared, known, most, stopping, settings.n_starts, seed)
        numbers = {name: np.asarray(value).item() for name, value in asdict(settings).items()}
        return assemble(prepared, run, {"rank": most, "seed": int(seed), **numbers})

    @classmethod
    def keywords_to_refit(cls, study: Study, scores: Array) -> dict[str, Any] | None:
        return {} if all(view.family.is_quadratic for view in study.views.values()) else None
