import numpy as np
import pytest

from factorcheck.results.residuals.spectrum import chance_level, leading_components, surely_above


@pytest.mark.parametrize("shape", [(40, 90), (90, 40), (400, 900), (900, 400)])
@pytest.mark.parametrize("noise", [0, 1])
def test_leading_components_match_a_full_svd(shape, noise):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((shape[0], 2)) * [1, 0.5] @ rng.standard_normal((2, shape[1]))
    values += noise * rng.standard_normal(shape)
    singular, left, right = leading_components(values.astype(np.float32), 5)
    full_left, full, full_right = np.linalg.svd(values, full_matrices=False)
    assert len(singular) == (5 if noise else 2)
    np.testing.assert_allclose(singular[:2], full[:2], rtol=1e-4)
    np.testing.assert_allclose(singular, full[: len(singular)], rtol=0.06)
    np.testing.assert_allclose(np.abs((left[:, :2] * full_left[:, :2]).sum(axis=0)), 1, atol=1e-3)
    np.testing.assert_allclose(np.abs((right[:, :2] * full_right[:2].T).sum(axis=0)), 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 30), (100, 400), (300, 600)])
def test_noise_with_heavy_tails_stays_near_its_chance_level(shape):
    rng = np.random.default_rng(0)
    for _ in range(10):
        values = rng.standard_t(3, shape) * rng.lognormal(0, 0.2, (shape[0], 1))
        values = ((values - values.mean(axis=0)) / values.std(axis=0)).astype(np.float32)
        multiple = leading_components(values, 5)[0][0] / chance_level(values, 0, 1, rng)
        assert 0.8 < multiple < surely_above(*shape)
