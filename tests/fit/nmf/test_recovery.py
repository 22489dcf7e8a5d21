import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc


def relative_error(found, truth):
    return np.linalg.norm(np.asarray(found) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("loss", ["squared", "kl", {"a": "kl", "b": "squared"}])
def test_shared_and_specific_factors_are_recovered(planted, loss):
    truth, views = planted
    data = {"a": views["a"].iloc[5:], "b": 1e6 * views["b"].iloc[-6::-1]}
    model = fc.fit_nmf(data, 3, specific_rank=2, loss=loss)
    complete = truth.index[5:-5]
    match = np.corrcoef(truth.loc[complete].T, model.scores.loc[complete].T)[:7, 7:]
    assert match.max(axis=1).min() > 0.98
    names = np.array(model.factors)[match.argmax(axis=1)]
    assert set(model.shared) == set(names[:3])
    assert not model.loadings["b"][names[3:5]].to_numpy().any()
    assert not model.loadings["a"][names[5:]].to_numpy().any()
    assert set(fc.decompose(model, data).factors.loc["a"].loc[names[3:], "role"]) == {"specific"}


def test_specific_rank_by_view(planted):
    model = fc.fit_nmf(planted[1], 3, specific_rank={"b": 2})
    assert (len(model.factors), len(model.shared)) == (5, 3)
    assert model.loadings["a"].any().sum() == 3
    assert fc.fit_nmf(planted[1], 3).shared is None


@pytest.mark.parametrize("loss", ["squared", "kl", "is"])
def test_hidden_entries_of_a_noiseless_matrix_are_predicted(random, loss):
    x = random.gamma(1, 1, (100, 4)) @ random.gamma(1, 1, (4, 80))
    hidden = random.random(x.shape) < 0.4
    model = fc.fit_nmf(x, 4, loss=loss, holdout=hidden)
    assert relative_error(model.fitted().to_numpy()[hidden], x[hidden]) < 0.03
    assert model.fit.converged


@pytest.mark.parametrize("loss", ["squared", "kl"])
def test_scores_of_samples_that_lack_a_view_stay_in_range(planted, loss):
    views = planted[1]
    absent = views["b"].index[::4]
    model = fc.fit_nmf({"a": views["a"], "b": views["b"].drop(absent)}, 7, loss=loss)
    assert (model.scores.loc[absent].max() < 3 * model.scores.drop(absent).max()).all()
    truth = views["b"].loc[absent]
    assert relative_error(model.fitted("b").loc[absent], truth) < relative_error(views["b"].mean(), truth)


@pytest.mark.parametrize("size", [20, 1e4])
@pytest.mark.parametrize("loss", ["squared", "kl", "is"])
def test_planted_outliers_are_found(random, loss, size):
    signal = random.gamma(2, 0.5, (100, 4)) @ random.gamma(2, 0.5, (4, 80))
    clean = {
        "squared": np.abs(signal + random.normal(0, 0.2, signal.shape)),
        "kl": random.poisson(20 * signal) / 20,
        "is": signal * random.gamma(200, 1 / 200, signal.shape),
    }[loss]
    planted = random.random(signal.shape) < 0.02
    x = clean + size * planted
    model = fc.fit_nmf(x, 4, loss=loss, outliers=True)
    found = model.outliers["data"].to_numpy() != 0
    assert found[planted].all()
    assert found[~planted].mean() < 0.002
    assert relative_error(model.fitted(), signal) < 0.05
    assert relative_error(fc.fit_nmf(x, 4, loss=loss).fitted(), signal) > 0.2

    before, after = (
        fc.inspect_residuals(model, x, outliers=when).matrix("data") for when in ("before", "after")
    )
    np.testing.assert_allclose(before - after, model.outliers["data"], atol=1e-8)
    assert before.to_numpy()[planted].mean() == pytest.approx(size, rel=0.02)
    if loss == "squared":
        assert np.abs(after.to_numpy()).max() < 1.5


def test_outliers_in_one_sparse_view_do_not_change_its_weight(counts):
    spiked = 20 * counts
    spiked[[3, 17, 40], [5, 9, 30]] = 1e6
    model = fc.fit_nmf({"a": sparse.csr_array(spiked), "b": counts}, 3, loss="kl", outliers={"a": True})
    assert list(model.outliers) == ["a"]
    assert sparse.issparse(model.outliers["a"])
    assert (model.outliers["a"][[3, 17, 40], [5, 9, 30]] > 9e5).all()
    assert 0.5 < 20 * model.weights["a"].iloc[0] / model.weights["b"].iloc[0] < 2


def test_values_far_below_the_fit_are_outliers_too(random):
    x = 50 + random.gamma(2, 1, (60, 2)) @ random.gamma(2, 1, (2, 50)) + random.normal(0, 0.3, (60, 50))
    x[7, 11] = 0
    assert fc.fit_nmf(x, 3, outliers=True).outliers["data"].iloc[7, 11] < -45


def test_real_counts_fit_as_well_as_with_scikit_learn(shared_data):
    from sklearn.decomposition import NMF

    x = pd.read_csv(shared_data / "real/citeseq/adt.csv.gz", index_col=0).to_numpy(float)
    for loss, keywords in (("squared", {}), ("kl", {"solver": "mu", "beta_loss": 1})):
        peer = NMF(4, random_state=0, max_iter=1000, **keywords)
        peer.fit(x)
        ours = fc.inspect_residuals(fc.fit_nmf(x, 4, loss=loss), x).views["divergence"].item()
        assert ours < 1.001 * peer.reconstruction_err_**2 / 2


def test_absent_samples_do_not_shrink_the_markers_of_a_rare_type(random):
    types = random.choice(3, 300, p=[0.6, 0.33, 0.07])
    loadings = np.hstack([0.05 + 10 * np.eye(3), random.gamma(2, 0.3, (3, 40))])
    ids = [f"s{number}" for number in range(300)]
    a = pd.DataFrame(random.poisson(loadings[types]), ids).iloc[100:]
    b = pd.DataFrame(random.poisson(random.gamma(0.5, 2, (3, 50))[types]), ids)
    rare = a.index[types[100:] == 2]
    pulled, complete = (
        fc.fit_nmf({"a": a, "b": own}, 3, loss="kl").fitted("a").loc[rare, 2].mean()
        for own in (b, b.iloc[100:])
    )
    assert pulled == pytest.approx(complete, rel=0.05)
