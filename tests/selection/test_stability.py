import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.fit.principal import PrincipalFitter
from factorcheck.selection.refits import Refitter
from factorcheck.study.prepare import prepare
from tests.selection.planted import planted

QUICK = {"n_splits": 2, "n_shuffles": 1}


def pca(x, rank):
    left, sizes, right = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    return fc.Model(left[:, :rank] * sizes[:rank], right[:rank].T, intercepts=x.mean(axis=0))


def test_real_factors_come_back_and_surplus_ones_do_not():
    views = planted("positive", 100, (300, 80), 3)
    result = fc.stability(fc.fit_nmf(views, 5), views, **QUICK)
    assert (result.factors["reproducibility"].iloc[:2] > 0.8).all()
    assert result.factors["reproducibility"].iloc[-1] < 0.4
    assert list(result.refits.mean()) == pytest.approx(list(result.factors["reproducibility"]))
    assert "shuffled" in repr(result)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize("depth", [0, 0.7])
def test_factors_fitted_to_noise_score_low_even_under_uneven_depth(depth):
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.uniform(2, 8, 150) * rng.lognormal(0, depth, (80, 1)))
    result = fc.stability(fc.fit_nmf(x, 4, loss="kl"), x, **QUICK)
    assert result.factors["reproducibility"].max() < 0.45
    assert result.sharing.empty


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_an_imported_pca_is_refitted_as_one(storage):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(100, 2)) * [3, 1]) @ rng.normal(size=(2, 200)) + rng.normal(size=(100, 200))
    result = fc.stability(pca(x, 4), storage(x), **QUICK)
    assert list(result.factors["stable"]) == [True, True, False, False]
    assert "PCA" in result.notes["message"].iloc[0]


def test_the_pca_matches_an_svd_within_groups():
    x = planted("signed", 40, (30,), 3)["v0"]
    groups = pd.Series(np.arange(40) % 2, index=x.index)
    means = x.groupby(groups).transform("mean")
    left, sizes, right = np.linalg.svd(x - means, full_matrices=False)
    fitted = PrincipalFitter(fc.read_data(x), {}, {"data": 1.0}, groups).fit(3).fitted()
    assert fitted.to_numpy() - means.to_numpy() == pytest.approx(
        left[:, :3] * sizes[:3] @ right[:3], abs=1e-6
    )


def test_sharing_is_set_beside_shuffled_views():
    related = planted("signed", 80, (60, 40), 2)
    model = fc.fit_factors(related, 4)
    sharing = fc.stability(model, related, **QUICK).sharing
    variance = fc.decompose(model, related)
    assert list(sharing["shared_share"].iloc[:2]) == list(variance.views["shared_share"])
    assert sharing.loc["pooled", "excess"] > 0.3
    # An NMF with too few factors for both views shares them whether or not the views are related.
    unrelated = {f"v{seed}": planted("positive", 80, (60,), 4, seed)["v0"] for seed in range(2)}
    # Only some shuffles do, so it takes many to show.
    pooled = fc.stability(fc.fit_nmf(unrelated, 2), unrelated, n_splits=1, n_shuffles=30).sharing.loc[
        "pooled"
    ]
    assert pooled["chance"] > 0.05
    assert abs(pooled["excess"]) < 0.2


def test_groups_gaps_absent_samples_and_seeds():
    views = planted("signed", 90, (80, 40), 2)
    groups = pd.Series(["a", "b"] * 44 + ["a", "lone"], index=views["v0"].index)
    views["v0"] = views["v0"].mask(np.random.default_rng(0).random((90, 80)) < 0.1)
    views["v0"].loc[groups == "b"] += 10
    views["v1"] = views["v1"].iloc[:20:-1]
    model = fc.fit_factors(views, 2, groups=groups)
    first, again, other = (fc.stability(model, views, seed=seed, **QUICK) for seed in (1, 1, 2))
    assert first.factors["stable"].all()
    pd.testing.assert_frame_equal(first.factors, again.factors)
    assert not first.refits.equals(other.refits)


def test_the_models_own_settings_are_used_on_the_views_that_are_given():
    views = planted("positive", 40, (30, 20, 20), 2)
    model = fc.fit_nmf(
        views, 2, specific_rank={"v2": 1}, outliers={"v0": True}, loss={"v1": "kl"}, max_iterations=50
    )
    result = fc.stability(model, {name: views[name] for name in ("v0", "v1")}, n_splits=1, n_shuffles=1)
    assert list(result.sharing.index) == ["v0", "v1", "pooled"]
    assert result.factors["stable"].sum() == 2


def test_refits_side_by_side_give_what_they_give_in_turn(monkeypatch):
    views = planted("signed", 60, (40, 30), 2)
    model = fc.fit_factors(views, 3)
    in_turn = fc.stability(model, views, **QUICK)
    monkeypatch.setattr("factorcheck.selection.refits.SIDE_BY_SIDE", (0, 10**6))
    with fc.options(threads=3):
        together = fc.stability(model, views, **QUICK)
    pd.testing.assert_frame_equal(together.refits, in_turn.refits)
    pd.testing.assert_frame_equal(together.sharing, in_turn.sharing)


def test_a_subsample_is_noted(monkeypatch):
    monkeypatch.setattr("factorcheck.selection.refits.MOST_SAMPLES", 120)
    x = planted("signed", 300, (40,), 1)["v0"]
    result = fc.stability(fc.fit_factors(x, 1), x, **QUICK)
    assert result.factors["stable"].all()
    assert "120 of the 300" in repr(result)


def test_what_cannot_be_refitted_is_refused():
    x = np.random.default_rng(0).random((20, 6))
    signed = np.linspace(-1, 1, 20)[:, None]
    for model, data, arguments, words in [
        (fc.Model.from_fitted(shared=x), x, {}, "own scores"),
        (fc.Model(signed, np.ones((6, 1)), intercepts=2, loss="kl"), x, {}, "no fitter"),
        (pca(x[:5], 1), x[:5], {}, "too few"),
        (pca(x, 1), x, {"n_splits": 0}, "n_splits"),
        (fc.fit_nmf(x, 1), x, {"rank": 3}, "does not take 'rank'"),
    ]:
        with pytest.raises(fc.InputError, match=words):
            fc.stability(model, data, **arguments)


def test_an_imported_mofa_model(shared_data):
    result = fc.stability(fc.read_model(shared_data / "models" / "mofapy2_a_plain" / "model.hdf5"), **QUICK)
    assert result.factors["stable"].iloc[0]
    assert result.sharing.loc["pooled", "excess"] > 0.2


def test_a_model_may_be_given_by_its_path(shared_data):
    path = shared_data / "models/scanpy_pca/pca.h5ad"
    assert fc.stability(path, n_splits=1).factors.equals(
        fc.stability(fc.read_model(path), n_splits=1).factors
    )


@pytest.mark.parametrize("name", ["mofapy2_c_bernoulli", "mofapy2_c_poisson"])
def test_imported_models_with_a_link_are_refitted(name, shared_data):
    result = fc.stability(shared_data / "models" / name / "model.hdf5", n_splits=1, n_shuffles=1)
    assert result.factors["reproducibility"].max() > 0.7


def test_refits_keep_size_factors_and_covariates_even_with_a_rare_level():
    rng = np.random.default_rng(3)
    batch = pd.DataFrame({"batch": ["rare"] + ["a", "b"] * 75})
    eta = rng.normal(size=(151, 2)) @ (rng.normal(0, 0.6, (2, 120)) * (rng.random((2, 120)) < 0.4))
    eta += np.outer(batch["batch"] == "a", rng.normal(0, 1, 120)) + rng.normal(1.5, 0.7, (151, 1))
    counts = rng.poisson(np.exp(eta))
    model = fc.fit_factors(counts, 2, loss="poisson", covariates=batch)
    assert fc.stability(model, counts, n_splits=2).factors["stable"].all()
    refitter = Refitter.of(prepare(model, counts), model.scores.to_numpy(), {}, 0)
    refit, _ = refitter.fit(refitter.only(np.arange(151) > 70), rng)
    assert refit.covariates.shape == (80, 1)
    np.testing.assert_array_equal(refit.size_factors["data"], model.size_factors["data"][71:])


def test_notes_are_of_the_refits_and_of_what_they_left_out():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 1)) * rng.normal(size=12) + rng.normal(0, 0.3, (40, 12)))
    data = data.add_prefix("f").rename(index="s{}".format).assign(constant=1.0)
    model = fc.fit_factors(data, 1)
    assert len(model.notes)
    assert list(fc.stability(model, data.iloc[1:], n_splits=1).notes["topic"]) == ["unmatched"]
