import numpy as np
import pytest

import factorcheck as fc


@pytest.mark.parametrize("loss", ["squared", "kl", {"b": "is"}])
@pytest.mark.parametrize("keywords", [{}, {"l1": 0.01, "l2": 0.02}, {"outliers": True, "specific_rank": 1}])
@pytest.mark.parametrize("n_absent", [0, 10])
def test_projecting_the_training_data_gives_back_the_scores(random, planted, loss, keywords, n_absent):
    views = planted[1]
    data = {
        "a": views["a"].mask(random.random(views["a"].shape) < 0.1),
        "b": 1e4 * views["b"].iloc[n_absent:],
    }
    model = fc.fit_nmf(data, 3, loss=loss, max_iterations=20, **keywords)
    np.testing.assert_allclose(fc.project(model, data), model.scores, atol=1e-4)
