"""`fit_factors`, and the same fit on data that are already prepared."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from factorcheck.core.errors import whole_number
from factorcheck.core.options import options
from factorcheck.fit.factors.assemble import assemble
from factorcheck.fit.factors.search import search, standardised
from factorcheck.fit.factors.views import FactorInput
from factorcheck.fit.holdout import read_masks
from factorcheck.fit.starts import Stopping
from factorcheck.io.data import load_data
from factorcheck.model.model import Model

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


def fit_factors(
    data: Any,
    rank: int | Literal["auto"] | None = None,
    *,
    groups: Any = None,
    holdout: Any = None,
    seed: int = 0,
    n_starts: int = FactorSettings.n_starts,
    tolerance: float = FactorSettings.tolerance,
    max_iterations: int = FactorSettings.max_iterations,
) -> Model:
    """Fit signed factors with sparse loadings to one or more views, as MOFA does for Gaussian data.

    Each feature has its own noise level, and each factor its own relevance in each view, so that shared and
    specific factors emerge. Factors that the data do not support are dropped.

    Args:
        data: A `Data`, or anything that `read_data` takes. Entries may be missing and views absent.
        rank: The most factors to keep; 15 by default. "auto" chooses by held-out error.
        groups: A label for each sample, or the name of a metadata column. Each group gets its own
            intercepts, so that the factors describe variation within groups.
        holdout: A mask, or a dict of masks by view, that is True at entries to hide from the fit.
        seed: The same seed gives the same model.
        n_starts: Starts to try. The one with the best evidence bound is kept.
        tolerance: The fit stops once an iteration moves the bound by less than this per observed entry.
        max_iterations: The fit stops here at the latest, with a warning in the model's notes.

    Returns:
        A model in the data's own units, with its factors ordered by share.
    """
    settings = FactorSettings(n_starts, tolerance, max_iterations)
    if isinstance(rank, str) and rank == "auto":
        from factorcheck.fit.ranks import fit_best_rank

        return fit_best_rank(data, "factors", holdout=holdout, seed=seed, groups=groups, **asdict(settings))
    if rank is not None:
        whole_number("rank", rank)
    loaded = load_data(data)
    return fit_prepared(FactorInput.of(loaded, read_masks(holdout, loaded), groups), rank, settings, seed)


def fit_prepared(
    prepared: FactorInput,
    rank: int | None,
    settings: FactorSettings,
    seed: int = 0,
    warm: Model | None = None,
) -> Model:
    """Fit at most `rank` factors. The first start goes on from `warm`, a fit to the same samples."""

    most = min(DEFAULT_RANK if rank is None else whole_number("rank", rank), prepared.max_rank)
    known = np.empty((len(prepared.codes), 0))
    if warm is not None:
        known = standardised(warm.view_scores(warm.views[0]).to_numpy()[:, :most])
    stopping = Stopping(settings.tolerance, settings.max_iterations, window=2)
    is_small = prepared.is_complete and prepared.n_entries < SERIAL_ENTRIES
    with options(threads=1 if is_small else None):
        run = search(prepared, known, most, stopping, settings.n_starts, seed)
    numbers = {name: np.asarray(value).item() for name, value in asdict(settings).items()}
    return assemble(prepared, run, {"rank": most, "seed": int(seed), **numbers})
