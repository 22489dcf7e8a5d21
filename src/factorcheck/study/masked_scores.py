"""Estimates again the outlying scores that mofapy2's `impute` replaced by NaN."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.model import Model


def with_scores_restored(model: Model, is_masked: Array, processed: Mapping[str, Array]) -> Model:
    """Their posterior means, given the other scores (masked ones are 0) and the views as MOFA fitted them."""
    assert model.data is not None
    scores, damaged = model.scores.to_numpy().copy(), np.flatnonzero(is_masked.any(axis=1))
    grams = np.tile(np.eye(scores.shape[1]), (len(damaged), 1, 1))
    pulls = np.zeros((len(damaged), scores.shape[1]))
    for name, values in processed.items():
        loadings, rows = model.loadings[name].to_numpy(), model.samples.get_indexer(model.data[name].samples)
        residuals, is_whole = values - scores[rows] @ loadings.T, ~np.isin(rows, damaged)
        whole = residuals[is_whole]
        precisions = np.nan_to_num(ratio((~np.isnan(whole)).sum(axis=0), np.nansum(whole**2, axis=0)))
        for at, left in zip(np.searchsorted(damaged, rows[~is_whole]), residuals[~is_whole], strict=True):
            weighted = loadings.T * np.where(np.isnan(left), 0.0, precisions)
            grams[at] += weighted @ loadings
            pulls[at] += weighted @ np.nan_to_num(left)
    for row, gram, pull in zip(damaged, grams, pulls, strict=True):
        lost = is_masked[row]
        scores[row, lost] = np.linalg.solve(gram[np.ix_(lost, lost)], pull[lost])
    message = (
        f"MOFA's `impute` set outlying scores of {counted(len(damaged), 'sample')} to NaN "
        f"({listing(model.samples[damaged], 3)}). They were estimated again from the Gaussian views."
    )
    restored = model.with_terms(scores=pd.DataFrame(scores, model.samples, model.factors))
    return restored.with_details(notes=[Note("", "recovered", message)])
