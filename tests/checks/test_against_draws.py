"""Where the model holds, nothing is found; and the findings on real data are those of the studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.chance import FIRST_DRAWS, MOST_DRAWS, WARNING_RATE, chance_of
from tests.checks.studies import centred, new_samples, outcome, the, warned, with_faint_link


def test_the_limit_keeps_its_rate_and_plain_cases_take_few_draws():
    rng, calls = np.random.default_rng(0), []

    def drawn():
        calls.append(1)
        return rng.standard_normal()

    beyond = [chance_of(rng.standard_normal(), drawn, 1).is_beyond for _ in range(3000)]
    assert np.mean(beyond) < 3 * WARNING_RATE
    assert len(calls) < 3000 * 3 * FIRST_DRAWS
    assert np.mean([chance_of(3.5, drawn, 1).is_beyond for _ in range(50)]) > 0.8
    calls.clear()
    assert not chance_of(2.7, drawn, 1, among=5).is_beyond
    assert len(calls) <= MOST_DRAWS


@pytest.mark.parametrize("name", ["poisson_counts_false_mean_variance", "sparse_counts_false_swap"])
def test_exact_poisson_counts_get_no_warning(shared_data, name):
    counts = pd.read_csv(shared_data / "failing" / f"{name}.csv", index_col=0)
    assert warned(fc.check(fc.fit_nmf(counts, 4, loss="kl"), counts)) == []


@pytest.mark.parametrize("level", [0.01, 0.1, 5])
@pytest.mark.parametrize("n", [10, 40, 300])
def test_true_parameters_get_no_warning_however_sparse(level, n):
    rng = np.random.default_rng(n)
    scores, loadings = rng.gamma(1, 1, (n, 3)), rng.gamma(0.5, level, (60, 3))
    assert warned(fc.check(fc.Model(scores, loadings, loss="kl"), rng.poisson(scores @ loadings.T))) == []


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize("loss", ["kl", "squared"])
def test_a_fit_far_too_small_is_a_warning_at_any_size(n, loss):
    rng = np.random.default_rng(0)
    scores, loadings = rng.dirichlet([3, 3], n), rng.dirichlet(np.ones(96), 2).T
    counts = rng.poisson(2000 * scores @ loadings.T)
    assert warned(fc.check(fc.Model(scores, loadings, loss=loss), counts))


def test_a_small_fit_worse_than_the_means_is_a_warning():
    scores, loadings, data = centred(8, widths=(30,))
    assert warned(fc.check(fc.Model(scores[::-1], loadings), data)) == [("view_error", "a")]


def test_a_few_wild_features_are_named_and_not_their_view():
    scores, loadings, data = centred()
    data["a"][:, :3] += 50
    assert warned(fc.check(fc.Model(scores, loadings), data)) == [("feature_bias", "a")]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_findings_honour_the_outlier_term(store):
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(2, 1, (100, 3)), rng.gamma(2, 1, (50, 3))
    clean = rng.poisson(scores @ loadings.T)
    term = 500.0 * (rng.random(clean.shape) < 0.2) * (np.arange(100) < 60)[:, None]
    for loss in ("kl", "squared"):
        values = clean if loss == "kl" else scores @ loadings.T + rng.standard_normal(clean.shape)
        model = fc.Model(scores, loadings, loss=loss, outliers=store(term))
        assert fc.check(model, store(values + term)).has_warnings
        assert not fc.check(model, store(values + term), outliers="after").has_warnings


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"tails": 2.5}, "heavy tails"),
        ({"feature_spread": 1.0}, "noisiest"),
        ({"types": "counts", "dispersion": 0.3}, "vary"),
    ],
)
def test_noise_that_the_draws_allow_for_gets_one_note(arguments, words):
    study = fc.simulate(200, 100, 3, **arguments)
    result = fc.check(study.model, study.data)
    assert warned(result) == []
    assert words in the(result, "mean_variance").message


def test_novel_samples_are_named_and_known_ones_are_not():
    named = {int(name) for name in the(fc.check_new(*new_samples(30, depth=5)), "novel_samples").samples}
    assert len(named & set(range(30))) >= 27
    assert len(named - set(range(30))) <= 3
    assert outcome(fc.check_new(*new_samples(0)), "novel_samples", "data")["status"] == "passed"


def test_a_whole_batch_is_novel_where_the_fit_knows_its_noise():
    _, _, data = centred(200, widths=(80,))
    model, rest = fc.fit_factors(data["a"][:150], 3), data["a"][150:]
    assert warned(fc.check_new(model, rest)) == []
    unknown = rest + np.random.default_rng(1).normal(0, 2, rest.shape)
    assert len(the(fc.check_new(model, unknown), "novel_samples").samples) > 45


def test_a_factor_that_another_view_predicts():
    finding = the(fc.check(*with_faint_link()), "hidden_sharing")
    assert (finding.factors, finding.views, finding.level) == (("Factor1",), ("b",), "note")


def test_coordinates_come_as_a_table_columns_or_a_file(tmp_path):
    study = fc.simulate(100, 60, 2)
    places = pd.DataFrame({"x": np.arange(100) % 10, "y": np.arange(100) // 10}, study.data.samples)
    frame = study.data.to_frame() + np.outer(places["x"] / 3, np.random.default_rng(0).normal(size=60))
    model = study.model.with_terms(
        intercepts=frame.mean() - study.model.fitted().mean() + study.model.intercepts["view1"]
    )
    places.to_csv(tmp_path / "places.csv")
    for given in (places.iloc[::-1], ["x", "y"], tmp_path / "places.csv"):
        result = fc.check(model, frame, metadata=places, coordinates=given)
        np.testing.assert_array_equal(result.coordinates, places)
        assert the(result, "sample_pattern").level == "warning"
    assert the(fc.check(model, frame, metadata=places, coordinates="x"), "sample_pattern").effect > 0.8
    for bad, words in (
        ("z", "no file"),
        (["x", "z"], "names the column"),
        (places.astype(str) + "a", "numbers"),
    ):
        with pytest.raises(fc.InputError, match=words):
            fc.check(model, frame, metadata=places, coordinates=bad)


def test_the_olfactory_bulb_at_low_rank(shared_data):
    import anndata

    counts = anndata.read_h5ad(shared_data / "real/olfactory_bulb/counts.h5ad")
    counts = counts[:, np.argsort(-np.asarray(counts.X.sum(axis=0)).ravel())[:1500]].copy()
    model = fc.fit_nmf(counts, 2, loss="kl")
    result = fc.check(model, counts, coordinates="spatial")
    assert the(result, "sample_pattern").level == "warning"
    shuffled = result.coordinates.set_axis(np.random.default_rng(0).permutation(counts.obs_names))
    found = {finding.kind for finding in fc.check(model, counts, coordinates=shuffled).findings}
    assert not found & {"sample_pattern", "depth_factor"}


def test_the_textbook_links_of_cll_are_not_doubted(shared_data):
    result = fc.check(shared_data / "models/mofapy2_c_bernoulli/model.hdf5")
    assert not {finding.kind for finding in result.findings} & {"weak_sharing", "depth_factor"}
    assert "H096" not in {
        name for own in result.findings if own.kind != "residual_structure" for name in own.samples
    }
    assert warned(result) == []


def test_a_bursty_gene_at_its_best_loadings_is_no_misfit_but_a_mislabelled_one_is(shared_data):
    import anndata

    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")
    model = fc.fit_nmf(cells, 10)
    assert "feature_misfit" not in {finding.kind for finding in fc.check(model, cells).findings}
    exchanged = {"CD74": "FTL", "FTL": "CD74"}
    cells.var_names = [exchanged.get(name, name) for name in cells.var_names]
    assert "FTL" in the(fc.check(model, cells), "feature_misfit").features


def test_held_out_cells_get_no_warning_and_stimulated_ones_one_cause(shared_data):
    import anndata

    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")[:, ::2].copy()
    is_control = (cells.obs["condition"] == "ctrl").to_numpy()
    is_new = np.arange(cells.n_obs) % 4 == 0
    model = fc.fit_nmf(cells[is_control & ~is_new].copy(), 5, loss="kl")
    assert warned(fc.check_new(model, cells[is_control & is_new].copy())) == []
    assert warned(
        fc.check_new(model, cells[is_new & (is_control | (np.arange(cells.n_obs) % 8 == 0))].copy())
    ) == [("novel_samples", "data")]


def sparse_logs():
    """A model of log counts that are mostly 0, and its data."""
    rng = np.random.default_rng(0)
    mean = rng.gamma(8, 0.125, (400, 2)) @ rng.gamma(2, 0.08, (2, 300))
    values = np.log1p(3.0 * rng.poisson(mean))
    return fc.fit_factors(values, 2, loss="squared", transform="none"), values


def test_a_noisy_sample_is_named_among_many_zeros():
    model, values = sparse_logs()
    assert warned(fc.check(model, values)) == []
    values[7] *= 3
    assert the(fc.check(model, values), "sample_concentration").samples == (str(model.scores.index[7]),)


def test_noisy_features_are_named_among_many_zeros_but_not_for_one_burst():
    model, values = sparse_logs()
    burst = values.copy()
    burst[range(5), range(5)] = 60
    assert "feature_misfit" not in [kind for kind, *_ in warned(fc.check(model, burst))]
    values[:, :5] *= np.random.default_rng(1).gamma(0.25, 4, (400, 5))
    finding = the(fc.check(model, values), "feature_misfit")
    assert finding.level == "warning"
    assert set(finding.features) == set(model.loadings[model.views[0]].index[:5].astype(str))


@pytest.mark.parametrize("n", [100, 1000])
def test_counts_of_nothing_but_depth_are_called_noise_at_any_size(n):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(rng.lognormal(0, 0.6, n), rng.gamma(2, 1, 60)))
    result = fc.check(fc.fit_factors(counts, 3, loss="poisson"), counts)
    assert warned(result) == [("noise_fit", "data")]
    assert "kept no factor" in the(result, "noise_fit").message
