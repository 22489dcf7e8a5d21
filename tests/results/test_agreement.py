import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.decomposition import PCA

import factorcheck as fc
from tests.results.twin import ALL_KNOWN, random_study


def most_probable_scores(twin, nonnegative):
    seen = ~np.isnan(twin.x)
    known = twin.z[seen.any(axis=1)]
    centre = 0 if nonnegative else known.mean(axis=0)
    variance = np.mean((known - centre) ** 2, axis=0)
    noise = 2 * twin.losses()[2] / seen.sum()
    noise = {"squared": noise, "bernoulli": 1}.get(twin.loss, max(noise, 1))

    def cost(flat):
        moved = type(twin)(**vars(twin) | {"z": flat.reshape(twin.z.shape)})
        return np.nansum(moved.divergence(moved.fit)) / noise + np.sum((moved.z - centre) ** 2 / variance) / 2

    bounds = [(0 if nonnegative else None, None)] * twin.z.size
    return minimize(cost, twin.z.ravel(), bounds=bounds, tol=1e-12).x.reshape(twin.z.shape)


@pytest.mark.parametrize(
    ("loss", "link", "known"),
    [("squared", None, ()), ("bernoulli", None, ()), ("kl", None, ()), ("nb", "log", ALL_KNOWN)],
)
def test_agreement_is_that_of_the_most_probable_scores_from_each_view_alone(loss, link, known):
    model, frames, twins = random_study(8, loss, link, grouped=False, known=known)
    estimates = [most_probable_scores(twin, loss == "kl")[3:] for twin in twins.values()]
    table = fc.decompose(model, frames, active_share=0).agreement
    both = table["active_in_both"].to_numpy()
    assert both.any()
    assert_allclose(
        table["correlation"][both], np.diag(np.corrcoef(*estimates, rowvar=False)[:3, 3:])[both], atol=2e-3
    )


def test_a_view_can_predict_a_factor_of_which_it_holds_little():
    rng = np.random.default_rng(0)
    z, w = rng.normal(size=(300, 2)), rng.normal(size=(40, 2))
    data = {"a": z @ w.T + rng.normal(size=(300, 40)), "b": rng.normal(size=(300, 400))}
    data["b"][:, :4] += z[:, :1]
    table = fc.decompose(fc.Model(z, {"a": w, "b": np.zeros((400, 2))}), data).agreement
    assert not table["active_in_both"].any()
    assert table["correlation"].iloc[0] > 0.5
    assert np.isnan(table["correlation"].iloc[1])


def test_loadings_fitted_to_noise_predict_nothing():
    rng = np.random.default_rng(0)
    a, b = 3 * rng.normal(size=(150, 1)) @ rng.normal(size=(1, 50)), rng.normal(size=(150, 3000))
    pca = PCA(1, random_state=0).fit(np.hstack([a, b]))
    model = fc.Model(
        pca.transform(np.hstack([a, b])), {"a": pca.components_.T[:50], "b": pca.components_.T[50:]}
    )
    assert abs(fc.decompose(model, {"a": a, "b": b}).agreement["correlation"].iloc[0]) < 0.25


@pytest.mark.parametrize("source", ["mofa", "squared", "auto"])
def test_the_textbook_links_of_cll(shared_data, source):
    data = {
        view: pd.read_csv(shared_data / "real" / "cll" / f"{view}.csv.gz", index_col=0)
        for view in ("drugs", "mutations")
    }
    if source == "mofa":
        variance = fc.decompose(shared_data / "models" / "mofapy2_c_bernoulli" / "model.hdf5")
    else:
        variance = fc.decompose(fc.fit_factors(data, 10, loss=source), data)
    model = variance.study.model
    effects = (model.loadings["mutations"] * model.scores.std()).abs()
    for mutation in ("IGHV", "TP53"):
        assert 0.5 < variance.agreement.loc[effects.loc[mutation].idxmax(), "correlation"].iloc[0] < 0.8
