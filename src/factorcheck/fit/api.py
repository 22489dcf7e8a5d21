"""`fit_factors` and `fit_nmf`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from factorcheck.core.notes import Note
from factorcheck.fit.factors import FactorFitter, FactorSettings
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.holdout import read_masks
from factorcheck.fit.inputs import require_repeating_groups
from factorcheck.fit.nmf import NmfFitter
from factorcheck.fit.nmf.settings import MAX_ITERATIONS
from factorcheck.fit.ranks.search import search_ranks
from factorcheck.io.data import load_data
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.data import Data
from factorcheck.model.model import Model


def fit_factors(
    data: Any,
    rank: int | Literal["auto"] | None = None,
    *,
    loss: str | Mapping[str, str] = "auto",
    layer: str | Mapping[str, str] | None = None,
    transform: str | Mapping[str, str] | None = None,
    top_features: int | Mapping[str, int] | None = None,
    size_factors: Any = None,
    covariates: Any = None,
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
        loss: "squared", "negative_binomial", "poisson" or "bernoulli". "auto" gives raw counts the negative
            binomial and 0/1 calls the Bernoulli loss, takes logs of TPM and raw intensities, and leaves
            other data as they are. Like the next four, one value or a dict by view.
        layer: The layer of an AnnData or MuData. The model reads new data from the same one.
        transform: "log", "lognorm" (logs at the median depth), "clr" (centred log-ratios) or "none". The
            model keeps it, and applies it to whatever data it is given.
        top_features: Fit only this many features: those that vary most, or counts most beyond depth.
        size_factors: For counts: a number for each sample, a metadata column, or False for none. By default,
            each sample's total over that of the median sample, corrected for its composition in the fit.
        covariates: What is known of the samples, and is to get its own effects beside the factors: the names
            of metadata columns, or a table. Text, booleans and categoricals are categories.
        groups: A label for each sample, or the name of a metadata column. Each group gets its own
            intercepts, so that the factors describe variation within groups.
        holdout: A mask, or a dict of masks by view, that is True at entries to hide from the fit.
        seed: The same seed gives the same model.
        n_starts: Starts to try. The one with the best evidence bound is kept.
        tolerance: The fit stops once an iteration moves the bound by less than this per observed entry.
        max_iterations: The fit stops here at the latest, with a warning in the model's notes.

    Returns:
        A model that takes data like these, with its factors ordered by share.
    """
    return _fit(FactorFitter, **locals())


def fit_nmf(
    data: Any,
    rank: int | str,
    *,
    loss: str | float | Mapping[str, str | float] = "auto",
    layer: str | Mapping[str, str] | None = None,
    transform: str | Mapping[str, str] | None = None,
    top_features: int | Mapping[str, int] | None = None,
    specific_rank: int | Mapping[str, int] = 0,
    view_weights: str | Mapping[str, float] = "equal",
    groups: Any = None,
    holdout: Any = None,
    seed: int = 0,
    outliers: bool | float | Mapping[str, bool | float] = False,
    l1: float = 0.0,
    l2: float = 0.0,
    n_starts: int = 1,
    consensus: int | None = None,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Model:
    """Fit non-negative scores, common to all views, and non-negative loadings for each view.

    Entries may be missing (NaN) and samples absent from a view. `loss`, `specific_rank` and `outliers` are
    one value or a dict by view.

    Args:
        data: Anything that `read_data` takes, without negative values.
        rank: The number of factors that all views may use, or "auto" to choose it by held-out error.
        loss: "auto" gives counts "negative_binomial", or "kl" if they are not overdispersed, and other data
            "squared". Also "is" (Itakura-Saito) or a number, the beta of a beta-divergence.
        layer: See `fit_factors`, as for the next two.
        transform: "log", "lognorm" or "none".
        top_features: Fit only this many features.
        specific_rank: Further factors for each view alone. They come out labelled specific.
        view_weights: "equal" divides each view's loss by that of its feature means, so that units and widths
            do not matter. A dict by view multiplies those weights. "none" minimises the plain sum.
        groups: Each sample's batch, or the name of a metadata column. A batch multiplies each feature by a
            number of its own, `Model.scales`, and the factors are those that the batches have in common.
        holdout: Entries to hide from the fit: a boolean array, DataFrame or sparse matrix, or a dict of them.
        seed: The same seed gives the same model, on any number of threads.
        outliers: True adds a sparse term, `Model.outliers`, that takes up whatever lies more than 4 robust
            standard deviations from the fit. A number sets another cut-off.
        l1: An L1 penalty on scores and loadings, free of units. 0.01 is light and 0.1 strong.
        l2: An L2 penalty, likewise.
        n_starts: The number of starts, of which the best is kept.
        consensus: Instead, fit the factors that recur over this many starts. `Model.support` gives the
            fraction of the starts that found each.
        tolerance: The fit has converged once an iteration lowers the objective by less than this fraction.
            By default from 1e-5 to 5e-5, by the loss and the size of the data.
        max_iterations: The fit stops here, with a warning in its notes, if it has not converged.

    Returns:
        A model in the data's own units, with its factors in order of share.
    """
    return _fit(NmfFitter, **locals())


@one_call()
def _fit(method: type[Fitter], data: Any, layer: Any, **arguments: Any) -> Model:
    loaded = load_data(data, layer=layer)
    return _fit_loaded(method, loaded, **arguments).with_details(layer=loaded.layer)


def _fit_loaded(
    method: type[Fitter], loaded: Data, rank: Any, holdout: Any, seed: int, **keywords: Any
) -> Model:
    """For the rank "auto", `fit.settings["rank_choice"]` holds the curve that chose it."""
    masks = read_masks(holdout, loaded)
    require_repeating_groups(keywords["groups"], loaded)
    if not (isinstance(rank, str) and rank == "auto"):
        return method(loaded, masks, **keywords).fit(rank, seed)
    choice = search_ranks(method, loaded, masks, None, seed, keywords)
    model = method(loaded, masks, **keywords).fit(max(choice["best"], 1), seed)
    assert model.fit is not None
    message = "Rank 1 was fitted, as the least possible."
    if choice["best"]:
        message = f"Rank {choice['best']} was chosen by the error on {choice['n_hidden']:,} held-out entries."
    notes = [Note("", "rank_choice", message), *(Note(*note) for note in choice["notes"])]
    record = replace(model.fit, settings={**model.fit.settings, "rank_choice": choice})
    # The fitter's hint that a higher rank may find more is one that the search has followed up.
    model = model.without_notes(lambda note: (note.topic, note.level) == ("rank", "note"))
    return model.with_details(fit=record, notes=notes)
