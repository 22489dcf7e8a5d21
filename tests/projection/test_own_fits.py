import numpy as np
import pytest
from scipy import sparse

import factorcheck as fc


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "kl"},
        {"loss": {"a": "kl", "b": "is"}},
        {"specific_rank": 1},
        {"l1": 0.05, "l2": 0.05},
        {"outliers": True},
    ],
    ids=str,
)
def test_training_data_give_back_the_scores_of_an_nmf(settings):
    rng = np.random.default_rng(0)
    scores = rng.gamma(1, size=(50, 3))
    counts = rng.poisson(scores @ rng.gamma(1, size=(3, 40))).astype(float)
    counts[rng.random(counts.shape) < 0.05] = np.nan
    views = {"a": sparse.csr_array(counts), "b": 1e4 * rng.gamma(20, scores @ rng.gamma(1, size=(3, 30)))}
    model = fc.fit_nmf(views, 3, **settings)
    size = model.scores.to_numpy().max()
    np.testing.assert_allclose(fc.project(model, views), model.scores, atol=1e-3 * size)
