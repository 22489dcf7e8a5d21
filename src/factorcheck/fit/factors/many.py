"""Very many samples under a link: the loadings are fitted to a subsample, and all samples then get scores.

Each iteration visits every entry, zeros too. From a good guess, all the scoring costs less than one.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.fit.factors.known import KnownDesign
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.projection.depths import solve_with_depths
from factorcheck.fit.subsample import representative_samples
from factorcheck.linalg.solver import Constraints
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import tile_spans
from factorcheck.matrix.transformed import rescaled
from factorcheck.model.model import Model
from factorcheck.stats.moments import summarise
from factorcheck.study.subsample import in_memory

#: The loadings are fitted to no more samples than this, but for those of the next rule.
MOST_SAMPLES = 50_000
#: Of every group, view and level of a covariate, the subsample holds this many samples, or all.
LEAST_OF_A_KIND = 500
#: The last Newton step on the scores is shorter than this, and leaves about its square.
SETTLED = 0.01
#: Keeps the regression of the first guess solvable where its terms, each of about variance 1, are collinear.
RIDGE = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsampledInput(FitInput):
    """Some of the samples of `data`."""

    #: Their positions among all.
    places: Array

    @property
    def samples(self) -> pd.Index:
        return self.data.samples[self.places]


def subsampled(inputs: FitInput) -> FitInput:
    """The same inputs or, if the samples are too many, some of them, in memory."""
    n_observed, views = inputs.is_observed.sum(), inputs.views.values()
    if n_observed <= MOST_SAMPLES or all(view.family.is_quadratic for view in views):
        return inputs
    is_chosen = representative_samples(inputs, MOST_SAMPLES, LEAST_OF_A_KIND)
    places, smaller = np.flatnonzero(is_chosen), {}
    if len(places) == n_observed:
        return inputs
    for view in views:
        kept = np.flatnonzero(is_chosen[view.rows])
        matrix, rows = in_memory(view.matrix.select(kept)), view.rows[kept]
        smaller[view.name] = replace(
            view,
            matrix=matrix,
            rows=np.searchsorted(places, rows),
            summary=summarise(matrix, view.name, view.features, inputs.codes[rows], len(view.summary.groups)),
            mask=None,
            size_factors=None if view.size_factors is None else view.size_factors[places],
        )
    groups, covariates = (
        None if own is None else own.iloc[places] for own in (inputs.groups, inputs.covariates)
    )
    return SubsampledInput(
        inputs.data, smaller, groups, inputs.codes[places], covariates, inputs.codings, places=places
    )


def with_all_scores(model: Model, inputs: FitInput, places: Array) -> Model:
    """A model of the samples at `places`, with the scores and size factors that it gives all samples."""
    objective, terms = model.objective, {}
    for name, view in inputs.views.items():
        fit = replace(model.predictor(name), size_factors=view.size_factors).select(view.rows)
        uncertainty = np.array(objective.l2_per_feature.get(name, 0.0))
        terms[name] = LossTerm(view.matrix, view.rows, fit, model.weights[name].to_numpy(), None, uncertainty)
    fitted = [model.view_scores(model.views[0]).to_numpy()]
    for name in objective.size_precisions:
        fitted.append(np.log(model.size_factors[name].to_numpy() / inputs.views[name].size_factors)[:, None])
    start = _guess(terms, inputs, places, np.hstack(fitted)[places])
    prior = Constraints(False, np.zeros(len(model.factors)), np.ones(len(model.factors)))
    solution, corrections = solve_with_depths(
        terms, objective.size_precisions, len(inputs.samples), prior, start, SETTLED
    )
    sizes = {
        name: view.size_factors * corrections.get(name, 1.0)
        for name, view in inputs.views.items()
        if view.size_factors is not None
    }
    message = (
        f"The loadings were fitted to {len(places):,} samples drawn at random, and all "
        f"{inputs.is_observed.sum():,} then got their scores. A factor of very few samples may be missed."
    )
    scores = pd.DataFrame(solution.scores, inputs.samples, model.factors, copy=False)
    return model.with_terms(scores=scores, size_factors=sizes, depths=model.depths).with_details(
        notes=[Note("", "subsample", message)]
    )


def _guess(terms: dict[str, LossTerm], inputs: FitInput, places: Array, known: Array) -> Array:
    """The unknowns of all samples, by quadratic regression of those `known` on sums over stored entries.

    The data's products with the loadings and their totals are all that a Poisson likelihood needs.
    """
    rank = next(iter(terms.values())).design.shape[1]
    sums = np.zeros((len(inputs.codes), rank + 2 * len(terms) + 1))
    for number, term in enumerate(terms.values()):
        directions = np.column_stack([term.weighted, term.weights])
        kernel = partial(_products, directions, term.family.overdispersion)
        products = Blocks.of(rescaled(term.matrix, term.sample_sizes)).fold(kernel).rows["products"]
        sums[term.samples, :rank] += products[:, :rank]
        sums[term.samples, rank + 2 * number] = products[:, rank]
        sums[term.samples, rank + 2 * number + 1] = np.log(term.sample_sizes)
    sums = (sums - sums[places].mean(axis=0)) / np.where((spread := sums[places].std(axis=0)) > 0, spread, 1)
    sums[:, -1] = 1
    layout, indicators = triangle(sums.shape[1]), np.eye(inputs.codes.max() + 1)
    covariates = KnownDesign.of(inputs, inputs.is_observed).columns

    def regressors(rows: Array | slice) -> Array:
        products = sums[rows][:, layout.rows] * sums[rows][:, layout.columns]
        return np.hstack([products, indicators[inputs.codes[rows]], covariates[rows]])

    width = regressors(slice(0)).shape[1]
    gram, cross = RIDGE * np.eye(width), np.zeros((width, known.shape[1]))
    for start, stop in tile_spans((len(places), width)):
        own = regressors(places[start:stop])
        gram, cross = gram + own.T @ own, cross + own.T @ known[start:stop]
    slopes = np.linalg.lstsq(gram, cross)[0]
    guess = np.vstack([regressors(slice(*span)) @ slopes for span in tile_spans((len(sums), width))])
    guess[places], guess[~inputs.is_observed] = known, 0
    return np.asarray(np.clip(guess, known.min(axis=0), known.max(axis=0), out=guess))


def _products(directions: Array, dispersions: Array | None, block: Block) -> Partial:
    """With large counts damped as their dispersion damps them, and 0 at the gaps. `block` is used up."""
    is_sparse = sparse.issparse(block)
    values = block.data if is_sparse else block
    if dispersions is not None:
        own = dispersions[block.indices] if is_sparse else dispersions
        np.divide(np.log1p(own * values), own, out=values, where=own > 0)
    np.nan_to_num(values, copy=False)
    return Partial(rows={"products": block @ directions})
