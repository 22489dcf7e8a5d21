"""`fit_nmf`."""

from collections.abc import Mapping
from typing import Any

from factorcheck.core.errors import whole_number
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.nmf.settings import MAX_ITERATIONS, NmfSettings
from factorcheck.fit.starts import best_run
from factorcheck.matrix.threads import single_blas_thread
from factorcheck.model.model import Model


def fit_nmf(
    data: Any,
    rank: int | str,
    *,
    loss: str | float | Mapping[str, str | float] = "squared",
    specific_rank: int | Mapping[str, int] = 0,
    view_weights: str | Mapping[str, float] = "equal",
    holdout: Any = None,
    seed: int = 0,
    outliers: bool | float | Mapping[str, bool | float] = False,
    l1: float = 0.0,
    l2: float = 0.0,
    n_starts: int = 1,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Model:
    """Fit non-negative scores, common to all views, and non-negative loadings for each view.

    Entries may be missing (NaN) and samples absent from a view. `loss`, `specific_rank` and `outliers` are
    one value or a dict by view.

    Args:
        data: Anything that `read_data` takes, without negative values.
        rank: The number of factors that all views may use, or "auto" to choose it by held-out error.
        loss: "squared", "kl" (for counts), "is" (Itakura-Saito) or a number, the beta of a beta-divergence.
        specific_rank: Further factors for each view alone. They come out labelled specific.
        view_weights: "equal" divides each view's loss by that of its feature means, so that units and widths
            do not matter. A dict by view multiplies those weights. "none" minimises the plain sum.
        holdout: Entries to hide from the fit: a boolean array, DataFrame or sparse matrix, or a dict of them.
        seed: The same seed gives the same model, on any number of threads.
        outliers: True adds a sparse term, `Model.outliers`, that takes up whatever lies more than 4 robust
            standard deviations from the fit. A number sets another cut-off.
        l1: An L1 penalty on scores and loadings, free of units. 0.01 is light and 0.1 strong.
        l2: An L2 penalty, likewise.
        n_starts: The number of starts, of which the best is kept.
        tolerance: The fit has converged once an iteration lowers the objective by less than this fraction.
            By default from 1e-5 to 5e-5, by the loss and the size of the data.
        max_iterations: The fit stops here, with a warning in its notes, if it has not converged.

    Returns:
        A model in the data's own units, with its factors in order of share.
    """
    keywords: dict[str, Any] = {
        "loss": loss,
        "specific_rank": specific_rank,
        "view_weights": view_weights,
        "outliers": outliers,
        "l1": l1,
        "l2": l2,
        "n_starts": n_starts,
        "tolerance": tolerance,
        "max_iterations": max_iterations,
    }
    if isinstance(rank, str) and rank == "auto":
        from factorcheck.fit.ranks import fit_best_rank

        return fit_best_rank(data, "nmf", holdout=holdout, seed=seed, **keywords)
    inputs = FitInput.of(data, holdout)
    return fit_prepared(inputs, rank, NmfSettings.of(inputs.views, **keywords), seed)


def fit_prepared(
    inputs: FitInput,
    rank: object,
    settings: NmfSettings,
    seed: int = 0,
    warm: Model | None = None,
    ordered: bool = True,
) -> Model:
    """One of many fits to the same inputs. `warm` is a fit to the same samples and features, of any rank.

    Without `ordered`, the factors stay in any order, and a fit with hidden entries is a trial: it is made to
    predict those, not to be kept or projected onto.
    """
    settings.require_suitable(inputs)
    shared_rank, seed = settings.require_rank(inputs, rank), whole_number("seed", seed, 0)

    from factorcheck.fit.nmf.finish import exact_scores
    from factorcheck.fit.nmf.problem import Problem
    from factorcheck.fit.nmf.result import build_model
    from factorcheck.fit.nmf.starter import Starter

    hidden = {name: view.mask.nnz for name, view in inputs.views.items() if view.mask is not None}
    with single_blas_thread():
        problem = Problem.of(inputs, settings, is_trial=bool(hidden) and not ordered)
        starter = Starter(problem, shared_rank, warm)
        run = best_run(starter, settings.n_starts, seed, problem.stopping, "Fitting NMF")
        factors = run.solver.factors
        if not problem.is_trial:
            factors = factors._replace(scores=exact_scores(run.solver.sweep, factors))
        record = {"rank": shared_rank, "seed": seed, "hidden_entries": hidden, **settings.as_record()}
        return build_model(inputs, run, factors, record | {"tolerance": problem.stopping.tolerance}, ordered)
