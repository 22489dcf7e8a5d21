import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.fit.factors import FactorFitter
from tests.fit.factors.planted import match, plant, signal_error


def fitted(model):
    return {view: model.fitted(view) for view in model.views}


def topics(model):
    return list(model.notes["topic"])


def assert_same_fit(one, other, tolerance=1e-3):
    np.testing.assert_allclose(one.scores, other.scores, atol=tolerance)


@pytest.fixture(scope="module")
def planted():
    return plant(120, (200, 100, 60), 6)


@pytest.fixture(scope="module")
def model(planted):
    return fc.fit_factors(planted.views)


def test_finds_the_planted_factors_and_their_views(planted, model):
    assert len(model.factors) == 6
    assert match(planted.scores, model.scores) > 0.97
    assert signal_error(planted.signal, fitted(model)) < 0.25
    partner = np.abs(planted.scores.T @ model.scores.to_numpy()).argmax(axis=1)
    active = fc.decompose(model, planted.views).factors["active"].unstack()
    np.testing.assert_array_equal(
        active.loc[model.views, model.factors].to_numpy()[:, partner], planted.active
    )
    assert model.fit.converged
    assert model.fit.trace[-1] == min(model.fit.trace)
    assert model.notes.empty
    json.dumps(dict(model.fit.settings))


def test_loadings_are_sparse_and_weights_are_noise_precisions(planted, model):
    partner = np.abs(planted.scores.T @ model.scores.to_numpy()).argmax(axis=1)
    found = model.loadings["view0"].to_numpy()[:, partner]
    assert np.median(np.abs(found[planted.loadings["view0"] == 0])) < 0.01
    noise = (planted.views["view0"] - planted.signal["view0"]).var(axis=0)
    np.testing.assert_allclose(np.quantile(model.weights["view0"] * noise, [0.05, 0.5, 0.95]), 1, atol=0.1)


def test_factors_are_ordered_by_share():
    views = plant(80, (60, 40, 30), 6, missing=0.2, seed=3).views
    shares = fc.decompose(fc.fit_factors(views), views).pooled_factors.loc["equal", "share"]
    assert shares.is_monotonic_decreasing


def test_dense_loadings_are_told_apart_by_their_views():
    planted = plant(150, (300, 200, 100), 6, density=1, seed=1)
    assert match(planted.scores, fc.fit_factors(planted.views).scores) > 0.97


def test_units_and_offsets_do_not_matter(planted, model):
    units = {"view0": 1e-12, "view1": 1e12, "view2": 1.0}
    other = fc.fit_factors({view: (x + 1e6) * units[view] for view, x in planted.views.items()})
    assert_same_fit(model, other)
    for view, unit in units.items():
        np.testing.assert_allclose(other.fitted(view) / unit - 1e6, model.fitted(view), atol=1e-3)


@pytest.mark.parametrize("missing", [0, 0.01, 0.3])
@pytest.mark.parametrize("grouped", [False, True])
def test_storage_and_blocks_do_not_matter_and_projection_repeats_the_scores(missing, grouped):
    views = plant(90, (80, 50), 3, missing=missing, seed=2).views
    views = {view: np.where(x < 4, 0, x) for view, x in views.items()}
    views["view0"][:, 0] += 1e7
    groups = np.arange(90) % 3 if grouped else None
    model = fc.fit_factors(views, groups=groups)
    with fc.options(block_rows=16):
        other = fc.fit_factors({view: sparse.csr_array(x) for view, x in views.items()}, groups=groups)
    assert_same_fit(model, other)
    np.testing.assert_allclose(fc.project(model, views, groups=groups), model.scores, atol=1e-4)


def test_threads_do_not_matter(planted):
    fits = []
    for threads in (1, 3):
        with fc.options(threads=threads, block_rows=25):
            fits.append(fc.fit_factors(planted.views, n_starts=2))
    np.testing.assert_array_equal(fits[0].scores, fits[1].scores)


def test_dask_gives_the_same_model(planted, model):
    array = pytest.importorskip("dask.array")
    assert_same_fit(
        model, fc.fit_factors({view: array.from_array(x, (50, -1)) for view, x in planted.views.items()})
    )


def test_hidden_entries_do_not_affect_the_fit_and_are_predicted():
    planted = plant(80, (100,), 4, density=1, noise=0)
    x = planted.views["view0"]
    hidden = np.random.default_rng(0).random(x.shape) < 0.4
    model = fc.fit_factors(np.where(hidden, 999, x), holdout=hidden)
    assert_same_fit(model, fc.fit_factors(np.where(hidden, np.nan, x)), 0)
    assert model.fit.converged
    np.testing.assert_allclose(model.fitted(), x, atol=0.01)


def test_absent_views_in_any_row_order_keep_true_intercepts():
    planted = plant(150, (150, 80), 1, density=1, noise=0.3)
    frames = {view: pd.DataFrame(x).rename(index="s{}".format) for view, x in planted.views.items()}
    # The second view is seen only where the factor is high, so its observed means are not its intercepts.
    frames["view1"] = frames["view1"][planted.scores[:, 0] > 0].iloc[::-1]
    model = fc.fit_factors(frames)
    assert np.sqrt(np.square(model.fitted("view1") - planted.signal["view1"]).mean(axis=None)) < 0.15
    scores = fc.project(model, frames)
    np.testing.assert_allclose(scores, model.scores, atol=1e-4)
    assert "no data in this view" in " ".join(note.message for note in scores.attrs["notes"])


def test_group_means_are_not_factors():
    planted = plant(90, (100,), 2)
    labels = np.array(["b", "a", "c"] * 30)
    x = planted.views["view0"] + 5 * np.outer(labels == "a", np.sin(np.arange(100)))
    data = fc.read_data(x, metadata=pd.DataFrame({"site": labels}))
    model = fc.fit_factors(data, groups="site")
    assert (len(model.factors), len(fc.fit_factors(x).factors)) == (2, 3)
    np.testing.assert_allclose(model.intercepts["data"].loc["a"], x[labels == "a"].mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "rank"), [((100, 300), None), ((20, 500), 19), ((300, 10), 50), ((1, 4), None)]
)
def test_pure_noise_gives_one_empty_factor(shape, rank):
    x = np.random.default_rng(0).normal(size=shape)
    model = fc.fit_factors(x, rank)
    assert model.factors == ["Factor1"]
    assert "No factor stood out" in model.notes["message"][0]
    np.testing.assert_allclose(model.fitted(), np.tile(x.mean(axis=0), (len(x), 1)))


def test_constant_and_unobserved_features_and_samples_are_kept():
    x = plant(60, (40,), 2, density=1).views["view0"]
    x[:, 0], x[:, 1], x[5] = 0.1, np.nan, np.nan
    model = fc.fit_factors({"a": x, "flat": np.ones((60, 2))})
    assert not model.loadings["a"][:2].any(axis=None)
    assert not model.scores.loc[5].any()
    assert model.intercepts["a"][0] == 0.1
    assert sorted(topics(model)) == ["constant", "constant", "unobserved"]
    filled = fc.impute(model, {"a": x})["a"]
    assert filled[1].isna().all()
    assert filled.drop(index=5, columns=1).notna().all(axis=None)


def test_rank_is_an_upper_bound_and_a_warm_start_goes_on(planted, model):
    fitter = FactorFitter(fc.read_data(planted.views), {})
    small = fitter.fit(3)
    assert len(small.factors) == 3
    assert "a higher rank" in small.notes["message"][0]
    assert match(model.scores.to_numpy(), fitter.fit(9, warm=small).scores) > 0.999
    assert len(fitter.fit(2, warm=model).factors) == 2
    assert len(fc.fit_factors(planted.views, 45).factors) == 6


def test_counts_and_an_unfinished_fit_get_warnings(planted):
    counts = fc.fit_factors(np.random.default_rng(0).poisson(3, (30, 20)), loss="squared")
    assert 'loss="negative_binomial"' in counts.notes.set_index("topic").loc["counts", "message"]
    unfinished = fc.fit_factors(planted.views, max_iterations=1)
    assert not unfinished.fit.converged
    assert "convergence" in topics(unfinished)


@pytest.mark.parametrize(
    "bad",
    [{"rank": 0}, {"rank": "many"}, {"seed": -1}, {"tolerance": -1}, {"groups": "site"}, {"groups": [1, 2]}],
)
def test_bad_arguments(planted, bad):
    with pytest.raises(fc.InputError, match=f"(?i){next(iter(bad))}"):
        fc.fit_factors(planted.views, **bad)


def test_real_views_with_gaps_and_binary_values(shared_data, tmp_path):
    data = fc.read_data(
        {view: shared_data / "real" / "cll" / f"{view}.csv.gz" for view in ("drugs", "mutations")}
    )
    model = fc.fit_factors(data)
    assert "counts" not in topics(model)
    r2 = fc.decompose(model, data).views["r2"]
    assert r2["drugs"] > 0.6
    assert r2["mutations"] > 0.05
    model.save(tmp_path / "model.h5")
    np.testing.assert_allclose(
        fc.project(fc.read_model(tmp_path / "model.h5"), data), model.scores, atol=1e-3
    )


def test_batches_with_different_panels_share_their_factors():
    planted = plant(200, (300,), 4, seed=4)
    x = planted.views["view0"]
    x[:100, :110] = x[100:, 190:] = np.nan
    model = fc.fit_factors(planted.views)
    assert len(model.factors) == 4
    assert signal_error(planted.signal, fitted(model)) < 0.25


def test_views_that_never_meet_get_a_note():
    views = plant(60, (40, 30, 20), 1, density=1).views
    views["view1"][:30] = views["view2"][30:] = np.nan
    assert topics(fc.fit_factors(views)) == ["overlap"]


def test_features_found_in_one_sample_do_not_take_factors():
    planted = plant(100, (100,), 2)
    rare = np.repeat(np.eye(100)[:, :5], 2, axis=1)
    model = fc.fit_factors(np.hstack([planted.views["view0"], rare]))
    assert len(model.factors) == 2


def test_many_samples_of_few_features_leave_no_factor_for_one_features_noise():
    planted = plant(2000, (50,), 6, density=1, seed=19)
    model = fc.fit_factors(planted.views)
    assert len(model.factors) == 6
    assert signal_error(planted.signal, fitted(model)) < 0.14


def test_rounding_does_not_decide_where_a_slow_fit_stops(shared_data):
    folder, rng = shared_data / "real" / "breast_tcga", np.random.default_rng(5)
    views = {
        view: pd.read_csv(folder / f"{view}.csv.gz", index_col=0) for view in ("mrna", "mirna", "protein")
    }
    first, *others = (
        fc.fit_factors({view: x * rng.normal(1, 1e-7, x.shape) for view, x in views.items()})
        for _ in range(4)
    )
    assert min(match(first.scores.to_numpy(), other.scores) for other in others) > 0.999


def test_the_factors_of_a_real_study_do_not_move_with_the_seed(shared_data):
    files = {view: shared_data / "real" / "cll" / f"{view}.csv.gz" for view in ("drugs", "mutations")}
    data = fc.read_data(files)
    models = [fc.fit_factors(data, seed=seed) for seed in range(6)]
    # An optimum that lacks the factor of one drug's doses lies at -20,450.
    assert max(model.fit.trace[-1] for model in models) < -20_600
    for mutation in ("IGHV", "trisomy12", "TP53"):
        scores = [model.scores[model.loadings["mutations"].loc[mutation].abs().idxmax()] for model in models]
        assert np.abs(np.corrcoef(scores)).min() > 0.97


def test_a_few_closely_related_features_win_a_place_over_a_diffuse_factor_of_more_variance():
    rng = np.random.default_rng(0)
    diffuse, close = rng.normal(size=(2, 300, 1))
    x = np.hstack([0.5 * diffuse + rng.normal(size=(300, 30)), close + 0.1 * rng.normal(size=(300, 4))])
    assert match(close, fc.fit_factors(x, 1).scores) > 0.99


def test_a_feature_that_makes_a_component_alone_does_not_displace_a_weak_factor():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        loadings = rng.normal(size=(4, 80)) * (rng.random((4, 80)) < 0.5) * [[1.3], [0.9], [0.8], [0.3]]
        x = rng.normal(size=(150, 4)) @ loadings + rng.normal(size=(150, 80)) * rng.lognormal(-0.4, 0.35, 80)
        found += len(fc.fit_factors(x, 4).factors) == 4
    assert found == 10
