"""Fitted scikit-learn decompositions, recognised by their class without importing scikit-learn."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids, has_ids
from factorcheck.core.types import Array
from factorcheck.io.data import load_data
from factorcheck.io.models import model_reader
from factorcheck.io.parsed import Expected
from factorcheck.matrix.base import Matrix, dense
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.model.data import UNNAMED, View
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import Origin, StoredFit
from factorcheck.model.size_rule import SizeRule

TOPICS = "LatentDirichletAllocation"
KINDS = (
    *("NMF", "MiniBatchNMF", "PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "FastICA"),
    *("SparsePCA", "MiniBatchSparsePCA", TOPICS),
)
#: The steps that only shift and scale each feature, and so can be folded into intercepts and loadings.
SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler")
NMF_LOSSES = {"frobenius": "squared", "kullback-leibler": "kl", "itakura-saito": "is"}
#: Iterative and randomised solvers store the error of slightly other scores than `transform` gives.
APPROXIMATE = 0.01


def _kind(source: Any, kinds: tuple[str, ...]) -> str | None:
    """Which of these classes of scikit-learn `source` is, or derives from."""
    classes = (own.__name__ for own in type(source).__mro__ if own.__module__.startswith("sklearn."))
    return next((name for name in classes if name in kinds), None)


@model_reader(
    lambda source: bool(_kind(source.value, (*KINDS, "Pipeline"))),
    needs_data=True,
    objects=f"one of scikit-learn's {listing(KINDS, len(KINDS))}",
)
def read_estimator(source: Any, *, data: Any = None) -> Model:
    """The estimator's components in the units of `data`, with the scores that its own `transform` gives."""
    *scalers, estimator = steps = _steps(source)
    kind = str(_kind(estimator, KINDS))
    if not hasattr(estimator, "components_"):
        raise InputError(f"This {kind} has not been fitted. Call its `fit` first.")
    if data is None:
        raise InputError(
            f"A fitted {kind} keeps no scores. Pass its data too: read_model(estimator, data=X)."
        )
    width = estimator.components_.shape[1]
    names = as_ids(getattr(steps[0], "feature_names_in_", pd.RangeIndex(width)), "Feature names")
    loaded = load_data(data, model=Expected(None, {UNNAMED: names}))
    if len(loaded.views) > 1:
        raise InputError(
            f"A {kind} is fitted to one matrix, not to {listing(loaded.views)}. Pass that matrix."
        )
    name = loaded.views[0]
    view = _fitted_columns(loaded[name], name, names)
    scores = pd.DataFrame(_transform(steps, view.matrix, name), view.samples)
    model = (_topic_model if kind == TOPICS else _linear_model)(estimator, scores, view, name)
    fit = _stored_fit(estimator, kind, model.losses[name].is_quadratic)
    if scalers:
        shifts, scales = _undoing(scalers, width)
        model = _unscaled(model, shifts, scales)
        fit = fit and replace(fit, feature_scales=scales.tolist())
    origin = Origin("scikit-learn", details={"estimator": kind}, stored_fit={name: fit} if fit else {})
    return model.with_details(data=loaded.with_views({name: view}), origin=origin)


def _steps(source: Any) -> list[Any]:
    """Any scalers, then the decomposition. What follows it in a pipeline only uses its scores."""
    if not _kind(source, ("Pipeline",)):
        return [source]
    steps = [step for _, step in source.steps if step not in (None, "passthrough")]
    last = next((at for at, step in enumerate(steps) if _kind(step, KINDS)), None)
    if last is None:
        raise InputError(f"This pipeline has no step that is one of {listing(KINDS, len(KINDS))}.")
    if others := [type(step).__name__ for step in steps[:last] if not _kind(step, SCALERS)]:
        raise InputError(
            f"The pipeline's {listing(others)} cannot be undone, as {listing(SCALERS)} can. Pass "
            "the decomposition with what it was given: read_model(pipe[-1], data=pipe[:-1].transform(X))."
        )
    return steps[: last + 1]


def _linear_model(estimator: Any, scores: pd.DataFrame, view: View, name: str) -> Model:
    if hasattr(estimator, "mixing_"):
        loadings = np.array(estimator.mixing_, dtype=float)
    else:
        loadings = np.array(estimator.components_, dtype=float).T
        if getattr(estimator, "whiten", False):
            loadings *= np.sqrt(estimator.explained_variance_)
    is_nmf = hasattr(estimator, "beta_loss")
    model = Model(
        scores,
        {name: pd.DataFrame(loadings, view.features)},
        intercepts=getattr(estimator, "mean_", None),
        loss=NMF_LOSSES.get(estimator.beta_loss, estimator.beta_loss) if is_nmf else "squared",
        nonnegative=is_nmf,
    )
    if _kind(estimator, ("FactorAnalysis",)):
        model = model.with_details(weights={name: pd.Series(1 / estimator.noise_variance_, view.features)})
    if hasattr(estimator, "ridge_alpha"):
        model = model.with_details(objective=Objective(l2=[float(estimator.ridge_alpha)] * scores.shape[1]))
    return model


def _topic_model(estimator: Any, shares: pd.DataFrame, view: View, name: str) -> Model:
    """A sample's expected counts are its total, times its shares of the topics, times their frequencies."""
    topics = estimator.components_ / estimator.components_.sum(axis=1, keepdims=True)
    width = len(view.features)
    rule = SizeRule(view.features.tolist() if has_ids(view.features) else None, [1 / width] * width)
    loadings = {name: pd.DataFrame(topics.T, view.features)}
    model = Model(shares, loadings, loss="kl", nonnegative=True, size_factors=rule.size_factors(view, name))
    return model.with_details(size_rules={name: rule})


def _undoing(scalers: list[Any], width: int) -> tuple[Array, Array]:
    """Each feature's shift and scale, such that `data = shift + scale * scaled`."""
    shifts, scales = np.zeros(width), np.ones(width)
    for scaler in scalers:
        zero, one = np.asarray(scaler.inverse_transform(np.outer([0.0, 1.0], np.ones(width))))
        shifts, scales = shifts + scales * zero, scales * (one - zero)
    return shifts, scales


def _unscaled(model: Model, shifts: Array, scales: Array) -> Model:
    """In the data's units, with weights under which the loss is that of the scaled features."""
    ((name, family),) = model.losses.items()
    if model.size_factors or family.degree is None or (shifts.any() and not family.is_quadratic):
        raise InputError(
            f"The {family.label} loss of the scaled features is no such loss of the data. Pass the "
            "decomposition with what it was given: read_model(pipe[-1], data=pipe[:-1].transform(X))."
        )
    loadings = model.loadings[name]
    weights = pd.Series(scales**-family.degree, loadings.index) * model.weights.get(name, 1.0)
    return model.with_terms(
        loadings={name: loadings.mul(scales, axis=0)},
        intercepts=shifts + scales * model.intercepts[name].to_numpy(),
    ).with_details(weights={name: weights})


def _fitted_columns(view: View, name: str, names: pd.Index) -> View:
    if has_ids(names) and has_ids(view.features):
        return view.with_features(names, name)
    if len(names) != len(view.features):
        raise InputError(
            f"View {name!r} has shape {view.matrix.shape}, but the estimator was fitted to {len(names):,} "
            "features. Pass the matrix that it was fitted to, with samples in rows."
        )
    return view


def _transform(steps: list[Any], matrix: Matrix, name: str) -> Array:
    """NMF solves for all rows together, so it gets them together; the others take each row on its own."""
    *scalers, estimator = steps
    dtype, is_nmf = estimator.components_.dtype, hasattr(estimator, "beta_loss")
    takes_sparse = not (hasattr(estimator, "mean_") or hasattr(estimator, "mixing_"))
    takes_sparse &= not any(
        getattr(own, flag, False)
        for own in scalers
        for flag in ("with_mean", "with_centering", "feature_range")
    )

    def kernel(block: Any) -> Partial:
        # A step with copy=False would write to the caller's matrix.
        values = (block if takes_sparse else dense(block)).astype(dtype, copy=True)
        for step in steps:
            values = step.transform(values)
        return Partial(rows={"scores": np.asarray(values)})

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        warnings.filterwarnings("ignore", "X has feature names")
        try:
            if is_nmf and matrix.in_memory:
                result = kernel(matrix.read(0, matrix.shape[0]))
            else:
                result = Blocks.of(matrix).fold(kernel)
        except ValueError as error:
            raise InputError(
                f"View {name!r}: the estimator refuses these data ({str(error).splitlines()[0]}). Pass the "
                "matrix that it was fitted to."
            ) from error
    return np.asarray(result.rows["scores"])


def _stored_fit(estimator: Any, kind: str, is_squared: bool) -> StoredFit | None:
    if kind == "PCA":
        is_exact = getattr(estimator, "_fit_svd_solver", "") in ("full", "covariance_eigh", "arpack")
        r2 = float(estimator.explained_variance_ratio_.sum())
        return StoredFit([r2]) if is_exact else StoredFit([r2], tolerance=APPROXIMATE)
    if kind == "TruncatedSVD":
        explained = float(np.square(estimator.singular_values_, dtype=float).sum())
        source = "scikit-learn's singular values imply"
        return StoredFit(explained_ss=explained, tolerance=APPROXIMATE, source=source)
    if is_squared and hasattr(estimator, "reconstruction_err_"):
        source = "scikit-learn's reconstruction error implies"
        return StoredFit(
            residual_ss=float(estimator.reconstruction_err_) ** 2, tolerance=APPROXIMATE, source=source
        )
    return None
