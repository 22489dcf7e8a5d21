"""What projection needs and another tool did not save, worked out from the data that it fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.inputs import unmeasured_features
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import LossTerm, TransposedTerm
from factorcheck.model.model import Model
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.reading import paired

#: A feature's noise is taken to be at least this part of its variance.
LEAST_NOISE = 1e-6
#: MOFA fits non-Gaussian views through a loose bound, so that they pull less than their likelihood would.
#: Of these weights, they get the one under which this many of its samples come closest to their scores.
WEIGHTS, TRIED_SAMPLES = (1.0, 0.3, 0.1, 0.03, 0.01), 200
#: Scores that miss by more than these parts of their size get a note, and a warning.
NEAR, FAR_OFF = 0.02, 0.1


def completed(model: Model, notes: list[Note]) -> Model:
    """With the features that a group lacked and, if its tool has them, noise precisions and a prior."""
    origin = model.origin
    if origin is None or model.is_projected:
        return model
    is_shrunken = origin.is_mofa or origin.is_penalised
    if model.data is None and is_shrunken and (model.objective.has_prior or not model.weights):
        lost = (
            "noise levels" if origin.is_mofa and not model.objective.has_prior else "shrinkage of the scores"
        )
        raise InputError(
            f"{origin.tool} did not save its {lost}, without which new samples get wrong scores. Read "
            "the model with the tables that it was fitted to: read_model(source, data=...), or --fitted-to."
        )
    if model.data is None or not (is_shrunken or model.groups is not None):
        return model
    study = paired(model)
    unmeasured = {
        name: unmeasured_features(view.summary, study.groups, view.model_columns)
        for name, view in study.views.items()
    }
    model = model.with_details(unmeasured={name: own for name, own in unmeasured.items() if own})
    return _with_noise_and_prior(model, study, notes, origin.is_mofa) if is_shrunken else model


def _with_noise_and_prior(model: Model, study: Study, notes: list[Note], is_mofa: bool) -> Model:
    tried = np.arange(len(study.samples))[:: -(-len(study.samples) // TRIED_SAMPLES)]
    scores, terms, weights = np.zeros((len(study.samples), len(model.factors))), [], {}
    for name, view in study.views.items():
        scores[view.rows], saved = view.scores, model.weights.get(name)
        weights[name] = _precisions(view) if saved is None else saved.to_numpy(float)[view.model_columns]
        terms.append(LossTerm(view.matrix, view.rows, view.predictor, weights[name]).among(tried))
    is_bounded = is_mofa and not all(term.family.is_quadratic for term in terms)
    least = 1.0 if is_mofa else 0.0
    trials = [
        _trial(terms, scores[tried], own, model.nonnegative, least)
        for own in WEIGHTS[: None if is_bounded else 1]
    ]
    if model.objective.has_prior:
        trials.append(
            _trial(terms, scores[tried], 1.0, model.nonnegative, least, np.array(model.objective.l2))
        )
    error, weight, l2 = min(trials, key=lambda trial: trial[0])
    if error > NEAR:
        notes.append(_miss(model, error))
    laid_out = dict(model.weights)
    for name, view in study.views.items():
        own = np.zeros(len(model.loadings[name]))
        own[view.model_columns] = weights[name] * (1.0 if view.family.is_quadratic else weight)
        laid_out[name] = pd.Series(own, model.loadings[name].index)
    return model.with_details(weights=laid_out, objective=replace(model.objective, l2=l2.tolist()))


def _miss(model: Model, error: float) -> Note:
    cause = "the fit may not have converged"
    if model.nonnegative and model.origin and model.origin.clips_means:
        cause = f"{model.origin.tool} saves posterior means that are cut off at 0, and {cause}"
    elif error <= FAR_OFF:
        cause = "they are posterior means, or the fit stopped early"
    message = (
        f"The model's own samples come back {error:.0%} away from their scores, which are not the best under "
        f"its loadings: {cause}. To compare new samples with them, project them too."
    )
    return Note("", "projection", message, "warning" if error > FAR_OFF else "note")


def _trial(
    terms: list[LossTerm],
    scores: Array,
    weight: float,
    nonnegative: bool,
    least: float,
    l2: Array | None = None,
) -> tuple[float, float, Array]:
    """How far the scores come back under a weight; that weight; and each factor's prior precision.

    No file holds the penalty of GLM-PCA, or the uncertainty of loadings that adds to the prior of MOFA.
    So unless `l2` gives it, the precision is the one, from `least` up, that best balances the data's pull at
    the scores.
    """
    terms = [own if own.family.is_quadratic else replace(own, weights=own.weights * weight) for own in terms]
    pull = np.zeros(scores.shape[1])
    for term in (own for own in terms if len(own.samples)):
        pull -= (term.derivatives(scores, False)["gradient"] * scores[term.samples]).sum(axis=0)
    if l2 is None:
        l2 = np.maximum(np.nan_to_num(ratio(pull, np.square(scores).sum(axis=0)), posinf=1.0), least)
    found = solve_scores(terms, len(scores), Constraints(nonnegative, np.zeros_like(l2), l2), scores).scores
    return float(ratio(np.linalg.norm(found - scores), np.linalg.norm(scores))), weight, l2


def _precisions(view: AlignedView) -> Array:
    """As variational Bayes leaves them: the residuals, and the scores' uncertainty, are both noise."""
    if not view.family.is_quadratic:
        return np.ones(len(view.features))
    count, total_ss = view.summary.overall.count, view.summary.total_ss
    term = TransposedTerm.of(view.matrix, view.predictor, np.ones((len(view.rows), 1)))
    residual_ss = 2 * term.derivatives(np.zeros((len(count), 1)), False)["cost"]
    precisions = np.nan_to_num(ratio(count * (total_ss > 0), np.maximum(residual_ss, LEAST_NOISE * total_ss)))
    squares = np.square(view.loadings)
    return np.asarray(precisions / (1 + precisions * (squares @ (1 / (1 + precisions @ squares)))))
