"""Recognising a PCA, and making it again. Another method would set another chance level."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.numerics import centre_within, ratio
from factorcheck.core.types import Array, Block
from factorcheck.fit.inputs import FitInput, FitView
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study

#: Principal components have cosines below this among their scores. Those of MOFA's factors are far larger.
ORTHOGONAL = 1e-3
POWER_STEPS, EXTRA_COLUMNS = 8, 15


def principal_weights(study: Study, scores: Array) -> dict[str, float] | None:
    """The views' weights, if these are the scores of a PCA: plain or equal, as the loadings suggest."""
    origin = study.model.origin
    if (origin is not None and "mofa" in origin.tool.lower()) or _largest_cosine(
        scores.T @ scores
    ) > ORTHOGONAL:
        return None
    totals = {name: view.summary.total_ss.sum() for name, view in study.views.items()}
    options = [dict.fromkeys(totals, 1.0), {name: 1 / (total or np.inf) for name, total in totals.items()}]
    grams = {name: view.loadings.T @ view.loadings for name, view in study.views.items()}
    return min(
        options, key=lambda own: _largest_cosine(np.sum([own[name] * grams[name] for name in own], axis=0))
    )


def _largest_cosine(gram: Array) -> float:
    lengths = np.sqrt(gram.diagonal())
    return float(np.abs(np.triu(np.nan_to_num(ratio(gram, np.outer(lengths, lengths))), 1)).max())


def fit_principal(
    data: Data, rank: int, weights: Mapping[str, float], groups: pd.Series | None, seed: int
) -> Model:
    """A joint PCA of views in memory, by subspace iteration. Gaps take their feature's mean."""
    codes, labels = pd.factorize(np.zeros(len(data.samples)) if groups is None else groups)
    views = FitInput.masked(data, {}, codes, len(labels)).views
    means = {name: np.array([own.mean for own in view.summary.groups]) for name, view in views.items()}
    filled = {name: _filled(view, means[name], codes[view.rows]) for name, view in views.items()}

    def loadings(name: str, scores: Array) -> Array:
        rows = views[name].rows
        return np.asarray(filled[name].T @ centre_within(scores[rows], codes[rows]))

    scores = np.random.default_rng(seed).standard_normal((len(codes), min(rank + EXTRA_COLUMNS, len(codes))))
    for _ in range(POWER_STEPS):
        product = np.zeros_like(scores)
        for name, view in views.items():
            product[view.rows] += weights[name] * centre_within(
                filled[name] @ loadings(name, scores), codes[view.rows]
            )
        scores = np.linalg.qr(product)[0]
    found = {name: loadings(name, scores) for name in views}
    axes = np.linalg.eigh(np.sum([weights[name] * own.T @ own for name, own in found.items()], axis=0))[1]
    axes = axes[:, ::-1][:, :rank]
    model = Model(
        pd.DataFrame(scores @ axes, index=data.samples),
        {name: own @ axes for name, own in found.items()},
        intercepts={
            name: own[0] if groups is None else pd.DataFrame(own, index=labels) for name, own in means.items()
        },
        groups=groups,
    )
    return model.with_details(
        weights={name: pd.Series(weights[name], views[name].features) for name in views}
    )


def _filled(view: FitView, means: Array, codes: Array) -> Block:
    block = view.matrix.read(0, len(codes))
    if not sparse.issparse(block):
        return np.nan_to_num(block - means[codes], copy=False)
    entries = sparse.coo_array(block, dtype=float, copy=True)
    gaps = np.isnan(entries.data)
    entries.data[gaps] = means[codes[entries.row[gaps]], entries.col[gaps]]
    return entries.tocsr()
