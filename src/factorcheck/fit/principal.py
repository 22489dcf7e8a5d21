"""Recognising a PCA, and making it again. Another method would set another chance level."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array, Block
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.inputs import FitInput
from factorcheck.linalg.svd import randomised_svd
from factorcheck.matrix.side_by_side import SideBySide
from factorcheck.matrix.standardised import StandardisedView
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study

#: Principal components have cosines below this among their scores. Those of MOFA's factors are far larger.
ORTHOGONAL = 1e-3
POWER_STEPS, EXTRA_COLUMNS = 8, 15


class PrincipalFitter(Fitter):
    """A joint PCA of weighted views. Gaps take their feature's mean."""

    name, label = "pca", "PCA"
    is_public, specificity = False, 1

    def __init__(self, data: Data, masks: Mapping[str, Block], weights: Any, groups: Any = None) -> None:
        self.inputs, self.weights = FitInput.masked(data, masks, groups), weights
        self.max_rank = len(data.samples)

    def fit(self, rank: Any, seed: int = 0, warm: Model | None = None, final: bool = True) -> Model:
        views, groups, codes = self.inputs.views, self.inputs.groups, self.inputs.codes
        means = {name: np.array([own.mean for own in view.summary.groups]) for name, view in views.items()}
        centred = {
            name: StandardisedView.of(view.matrix, float, means=means[name], groups=codes[view.rows])
            for name, view in views.items()
        }
        weights = {name: pd.Series(self.weights[name], view.features) for name, view in views.items()}
        roots = np.sqrt(np.concatenate(list(weights.values())))[:, None]
        joined = SideBySide(list(centred.values()), [view.rows for view in views.values()], len(codes), roots)
        width = min(rank + EXTRA_COLUMNS, len(codes))
        sketch = np.random.default_rng(seed).standard_normal((len(codes), width))
        scores = randomised_svd(joined, sketch, POWER_STEPS, count=rank).left
        return Model(
            pd.DataFrame(scores, index=self.inputs.samples),
            {name: centred[name].transposed_times(scores[view.rows]) for name, view in views.items()},
            intercepts={
                name: own[0] if groups is None else pd.DataFrame(own, groups.cat.categories)
                for name, own in means.items()
            },
            groups=groups,
        ).with_details(weights=weights)

    @classmethod
    def keywords_to_refit(cls, study: Study, scores: Array) -> dict[str, Any] | None:
        """The views' weights, if these are the scores of a PCA: plain or equal, as the loadings suggest."""
        views, origin = study.views, study.model.origin
        is_mofa = origin is not None and "mofa" in origin.tool.lower()
        is_quadratic = all(view.family.is_quadratic for view in views.values())
        if is_mofa or not is_quadratic or _largest_cosine(scores.T @ scores) > ORTHOGONAL:
            return None
        equal = {name: 1 / (view.summary.total_ss.sum() or np.inf) for name, view in views.items()}
        grams = {name: view.loadings.T @ view.loadings for name, view in views.items()}

        def obliqueness(weights: Mapping[str, float]) -> float:
            return _largest_cosine(np.sum([weights[name] * grams[name] for name in views], axis=0))

        return {"weights": min(dict.fromkeys(views, 1.0), equal, key=obliqueness)}


def _largest_cosine(gram: Array) -> float:
    lengths = np.sqrt(gram.diagonal())
    return float(np.abs(np.triu(np.nan_to_num(ratio(gram, np.outer(lengths, lengths))), 1)).max())
