"""What projection needs and another tool did not save, worked out from the data that it fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.fit.inputs import unmeasured_features
from factorcheck.linalg.terms import LossTerm, TransposedTerm
from factorcheck.model.model import Model
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.reading import paired

#: A feature's noise is taken to be at least this part of its variance.
LEAST_NOISE = 1e-6


def completed(model: Model) -> Model:
    """With the features that a group lacked and, for MOFA, its noise precisions and its prior."""
    origin = model.origin
    if origin is None or origin.is_projected:
        return model
    is_mofa = "mofa" in origin.tool.lower() and not model.objective.has_prior
    if model.data is None and is_mofa and not model.weights:
        raise InputError(
            f"{origin.tool} did not save its noise levels, without which new samples get wrong scores. Read "
            "the model with the tables that it was fitted to: read_model(source, data=...), or --fitted-to."
        )
    if model.data is None or not (is_mofa or model.groups is not None):
        return model
    study = paired(model)
    unmeasured = {
        name: unmeasured_features(view.summary, study.groups, view.model_columns)
        for name, view in study.views.items()
    }
    model = model.with_details(unmeasured={name: own for name, own in unmeasured.items() if own})
    return _with_noise_and_prior(model, study) if is_mofa else model


def _with_noise_and_prior(model: Model, study: Study) -> Model:
    views = study.views.values()
    saved = {name: own.to_numpy(float) for name, own in model.weights.items()}
    weights = {
        view.name: saved[view.name][view.model_columns] if view.name in saved else _precisions(view)
        for view in views
    }
    scores, gradients = np.zeros((len(study.samples), len(model.factors))), {}
    for view in views:
        scores[view.rows] = view.scores
        term = LossTerm(view.matrix, np.arange(len(view.rows)), view.predictor, weights[view.name])
        gradients[view.name] = study.by_sample(view, term.derivatives(view.scores, False)["gradient"], 0.0)
    trust, l2 = _balance(scores, gradients, [view.name for view in views if not view.family.is_quadratic])
    laid_out = dict(model.weights)
    for view in views:
        own = np.zeros(len(model.loadings[view.name]))
        own[view.model_columns] = weights[view.name] * trust.get(view.name, 1.0)
        laid_out[view.name] = pd.Series(own, model.loadings[view.name].index)
    return model.with_details(weights=laid_out, objective=replace(model.objective, l2=l2.tolist()))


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


def _balance(
    scores: Array, gradients: dict[str, Array], bounded: list[str]
) -> tuple[dict[str, float], Array]:
    """The weight of each `bounded` view, and each factor's prior precision, under which the scores are best.

    MOFA fits non-Gaussian views through a loose bound, so that they pull less than their likelihood would.
    The loadings' uncertainty, which is not saved, adds to the prior.
    """
    energy = np.square(scores).sum(axis=0)

    def slopes(gradient: Array) -> Array:
        return np.asarray(np.nan_to_num(ratio((gradient * scores).sum(axis=0), energy)))

    trust = dict.fromkeys(bounded, 1.0)
    if 0 < len(bounded) < len(gradients):
        across = {name: (own - slopes(own) * scores).ravel() for name, own in gradients.items()}
        exact = np.sum([own for name, own in across.items() if name not in bounded], axis=0)
        found = np.linalg.lstsq(np.column_stack([across[name] for name in bounded]), -exact)[0]
        trust = dict(zip(bounded, np.clip(found, LEAST_NOISE, 1.0).tolist(), strict=True))
    total = np.sum([trust.get(name, 1.0) * own for name, own in gradients.items()], axis=0)
    return trust, np.maximum(-slopes(total), len(scores) / np.maximum(energy, len(scores)))
