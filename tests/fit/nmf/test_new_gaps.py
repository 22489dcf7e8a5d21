import numpy as np
import pytest

import factorcheck as fc


@pytest.mark.parametrize("loss", ["auto", "kl", "squared"])
def test_a_model_of_complete_counts_fills_new_gaps_better_than_the_means(loss):
    random = np.random.default_rng(301)
    scores = random.gamma(0.5, 1, (600, 5)) * random.lognormal(0, 0.5, (600, 1))
    mean = scores @ (random.gamma(0.5, 1, (5, 200)) * random.lognormal(0, 1, 200))
    old, new = np.split(random.poisson(random.gamma(1, mean)).astype(float), 2)
    gaps = random.random(new.shape) < 0.1
    imputed = fc.impute(fc.fit_nmf(old, 5, loss=loss), np.where(gaps, np.nan, new))["data"].to_numpy()
    ours, means = (np.linalg.norm((fit - mean[300:])[gaps]) for fit in (imputed, old.mean(axis=0)))
    assert ours < means


def test_a_well_determined_model_of_complete_data_has_no_prior():
    random = np.random.default_rng(0)
    values = random.random((200, 3)) @ random.random((3, 100)) + 0.01 * random.random((200, 100))
    assert not fc.fit_nmf(values, 3, loss="squared").objective.gap_priors
