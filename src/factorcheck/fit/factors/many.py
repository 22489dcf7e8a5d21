"""Very many samples under a link: the loadings are fitted to a subsample, and all samples then get scores.

Each iteration visits every entry, zeros too, and holds a covariance for every sample.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.notes import Note
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.projection.depths import solve_with_depths
from factorcheck.fit.subsample import representative_samples
from factorcheck.linalg.solver import Constraints
from factorcheck.linalg.terms import LossTerm
from factorcheck.model.model import Model
from factorcheck.stats.moments import summarise
from factorcheck.study.subsample import in_memory

#: Beyond this many samples, the loadings are fitted to half as many.
MOST_SAMPLES = 100_000
#: Of every group, view and level of a covariate, the subsample holds this many samples, or all.
LEAST_OF_A_KIND = 500
#: The last Newton step on the scores is shorter than this, and leaves about its square.
SETTLED = 0.01


def subsampled(inputs: FitInput) -> FitInput:
    """The same inputs or, if the samples are too many, ones in which most are absent from every view."""
    is_observed, views = inputs.is_observed, inputs.views.values()
    if is_observed.sum() <= MOST_SAMPLES or all(view.family.is_quadratic for view in views):
        return inputs
    is_chosen = representative_samples(inputs, MOST_SAMPLES // 2, LEAST_OF_A_KIND)
    smaller = {}
    for view in views:
        kept = np.flatnonzero(is_chosen[view.rows])
        matrix, rows = in_memory(view.matrix.select(kept)), view.rows[kept]
        summary = summarise(matrix, view.name, view.features, inputs.codes[rows], len(view.summary.groups))
        smaller[view.name] = replace(view, matrix=matrix, rows=rows, summary=summary, mask=None)
    return replace(inputs, views=smaller)


def with_all_scores(model: Model, inputs: FitInput, subsample: FitInput) -> Model:
    """A model of the `subsample`, with the scores and size factors that it gives all samples."""
    objective, terms = model.objective, {}
    for name, view in inputs.views.items():
        fit = replace(model.predictor(name), size_factors=view.size_factors).select(view.rows)
        uncertainty = np.array(objective.l2_per_feature.get(name, 0.0))
        terms[name] = LossTerm(view.matrix, view.rows, fit, model.weights[name].to_numpy(), None, uncertainty)
    prior = Constraints(False, np.zeros(len(model.factors)), np.ones(len(model.factors)))
    solution, corrections = solve_with_depths(
        terms, objective.size_precisions, len(inputs.samples), prior, SETTLED
    )
    sizes = {
        name: view.size_factors * corrections.get(name, 1.0)
        for name, view in inputs.views.items()
        if view.size_factors is not None
    }
    message = (
        f"The loadings were fitted to {subsample.is_observed.sum():,} samples drawn at random, and all "
        f"{inputs.is_observed.sum():,} then got their scores. A factor of a few dozen samples may be missed."
    )
    scores = pd.DataFrame(solution.scores, inputs.samples, model.factors, copy=False)
    return model.with_terms(scores=scores, size_factors=sizes).with_details(
        notes=[Note("", "subsample", message)]
    )
