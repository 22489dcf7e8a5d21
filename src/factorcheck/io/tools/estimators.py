"""Fitted scikit-learn decompositions, recognised by their class without importing scikit-learn."""

import warnings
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
from factorcheck.model.records import Origin, StoredFit

KINDS = ("NMF", "MiniBatchNMF", "PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis")
NMF_LOSSES = {"frobenius": "squared", "kullback-leibler": "kl", "itakura-saito": "is"}
#: Iterative and randomised solvers store the error of slightly other scores than `transform` gives.
APPROXIMATE = 0.01


def estimator_kind(source: Any) -> str | None:
    """Which of the supported classes `source` is, or derives from."""
    classes = (own.__name__ for own in type(source).__mro__ if own.__module__.startswith("sklearn."))
    return next((name for name in classes if name in KINDS), None)


@model_reader(
    lambda source: bool(estimator_kind(source.value)),
    needs_data=True,
    objects=f"one of scikit-learn's {listing(KINDS, 10)}",
)
def read_estimator(estimator: Any, *, data: Any = None) -> Model:
    """The estimator's components, with the scores that its own `transform` gives for `data`."""
    kind = estimator_kind(estimator)
    if not hasattr(estimator, "components_"):
        raise InputError(f"This {kind} has not been fitted. Call its `fit` first.")
    if data is None:
        raise InputError(
            f"A fitted {kind} keeps no scores. Pass its data too: read_model(estimator, data=X)."
        )
    loadings = np.array(estimator.components_, dtype=float).T
    names = as_ids(getattr(estimator, "feature_names_in_", pd.RangeIndex(len(loadings))), "Feature names")
    loaded = load_data(data, model=Expected(None, {UNNAMED: names}))
    if len(loaded.views) > 1:
        raise InputError(
            f"A {kind} is fitted to one matrix, not to {listing(loaded.views)}. Pass that matrix."
        )
    name = loaded.views[0]
    view = _fitted_columns(loaded[name], name, names)
    scores = _transform(estimator, view.matrix, name)
    if getattr(estimator, "whiten", False):
        loadings *= np.sqrt(estimator.explained_variance_)
    is_nmf = hasattr(estimator, "beta_loss")
    model = Model(
        pd.DataFrame(scores, view.samples),
        {name: pd.DataFrame(loadings, view.features)},
        intercepts=getattr(estimator, "mean_", None),
        loss=NMF_LOSSES.get(estimator.beta_loss, estimator.beta_loss) if is_nmf else "squared",
        nonnegative=is_nmf,
    )
    if kind == "FactorAnalysis":
        model = model.with_details(weights={name: pd.Series(1 / estimator.noise_variance_, view.features)})
    fit = _stored_fit(estimator, kind, model.losses[name].is_quadratic)
    origin = Origin("scikit-learn", details={"estimator": kind}, stored_fit={name: fit} if fit else {})
    return model.with_details(data=loaded.with_views({name: view}), origin=origin)


def _fitted_columns(view: View, name: str, names: pd.Index) -> View:
    if has_ids(names) and has_ids(view.features):
        return view.with_features(names, name)
    if len(names) != len(view.features):
        raise InputError(
            f"View {name!r} has shape {view.matrix.shape}, but the estimator was fitted to {len(names):,} "
            "features. Pass the matrix that it was fitted to, with samples in rows."
        )
    return view


def _transform(estimator: Any, matrix: Matrix, name: str) -> Array:
    """NMF solves for all rows together, so it gets them together; the others are linear maps."""
    dtype, is_nmf = estimator.components_.dtype, hasattr(estimator, "beta_loss")
    takes_sparse = is_nmf or not hasattr(estimator, "mean_")

    def kernel(block: Any) -> Partial:
        values = block if takes_sparse else dense(block)
        return Partial(rows={"scores": np.asarray(estimator.transform(values.astype(dtype, copy=False)))})

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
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


def _stored_fit(estimator: Any, kind: str | None, is_squared: bool) -> StoredFit | None:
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
