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


def test_new_samples_get_their_own_outlier_term():
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 2, (80, 2)) @ rng.gamma(2, size=(2, 40)) + 0.05 * rng.normal(size=(80, 40))
    x[72, 7] += 50
    projected = fc.project_model(fc.fit_nmf(x[:70], 2, outliers=True), x[70:])
    term = projected.outliers["data"].toarray()
    assert term[2, 7] == pytest.approx(50, abs=1)
    assert np.abs(term).sum() == pytest.approx(50, abs=2)
