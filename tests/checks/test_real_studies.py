"""Default fits of real studies get the findings that their authors would act on, and no others."""

import numpy as np
import pytest

import factorcheck as fc
from tests.checks.studies import the, warned


def study(shared_data, name, *views, suffix="csv.gz"):
    return fc.read_data(
        {view.split(".")[0]: shared_data / "real" / name / f"{view}.{suffix}" for view in views}
    )


def kinds(result):
    return {finding.kind for finding in result.findings}


def test_a_small_factor_that_the_fit_supports_is_inactive_only_by_a_given_share(shared_data):
    data = study(shared_data, "cll", "drugs", "mutations")
    model = fc.fit_factors(data)
    assert not kinds(fc.check(model, data)) & {"inactive_factor", "not_projection", "nonadditive_energies"}
    assert "inactive_factor" in kinds(fc.check(model, data, active_share=0.03))


def test_a_metabolite_whose_fit_a_prior_shrank_is_no_misfit(shared_data):
    data = study(shared_data, "infant_gut", "genera", "metabolites")
    result = fc.check(fc.fit_factors(data), data)
    assert warned(result) == []
    assert "feature_misfit" not in kinds(result)


def test_patchy_genera_are_no_misfit_but_three_times_as_many_are(shared_data):
    counts = study(shared_data, "infant_gut", "genera").to_frame()
    counts = counts.loc[:, (counts > 0).sum() >= 5]
    model = fc.fit_factors(counts, 5, n_starts=1)
    assert not kinds(fc.check(model, counts)) & {"feature_misfit", "scale_mismatch"}
    assert warned(fc.check(model, 3 * counts)) == [("scale_mismatch", "data")]


def test_the_rare_genera_of_one_stool_make_no_outlier(shared_data):
    data = study(shared_data, "kostic", "genera.counts", "mtb", suffix="tsv.gz")
    result = fc.check(fc.fit_factors(data, transform="clr"), data)
    assert the(result, "outlier_factor").level == "note"


def test_a_fit_that_is_shrunk_among_ten_samples_is_on_the_right_scale(shared_data):
    data = fc.read_data(shared_data / "wild/maxquant_proteinGroups.txt")
    assert warned(fc.check(fc.fit_factors(data, 5), data)) == []


def test_the_mean_of_other_data_than_counts_is_not_called_depth():
    simulated = fc.simulate(150, 80, 3, faults="depth_factor")
    message = the(fc.check(simulated.model, simulated.data), "depth_factor").message
    assert "mean values" in message
    assert "library size" not in message


def test_genes_that_a_subsample_never_sees_leave_no_pattern(monkeypatch):
    monkeypatch.setattr(
        "factorcheck.study.subsample.Sampler.within", lambda self, view: self.take(view, np.arange(100))
    )
    rng = np.random.default_rng(0)
    scores = rng.gamma(0.5, 1, (600, 3))
    loadings = rng.gamma(0.5, 1, (900, 3)) * np.where(np.arange(900) < 100, 2, 0.003)[:, None]
    result = fc.check(fc.Model(scores, loadings, loss="kl"), rng.poisson(scores @ loadings.T))
    assert "residual_structure" not in kinds(result)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_values_among_zeros_are_no_bias(seed):
    rng = np.random.default_rng(seed)
    scores, loadings = rng.gamma(4, 0.25, (30, 1)), rng.gamma(1, 0.02, (150, 1))
    values = np.log(2) * (rng.random((30, 150)) < scores @ loadings.T / np.log(2))
    assert "feature_bias" not in kinds(fc.check(fc.Model(scores, loadings), values))


def test_new_cells_of_one_known_type_are_not_worse_than_their_means(shared_data):
    import anndata

    cells = anndata.read_h5ad(shared_data / "real/pbmc_facs/counts.h5ad")
    cells = cells[:, np.argsort(-np.asarray(cells.X.sum(axis=0)).ravel())[:1000]]
    is_new = np.arange(cells.n_obs) % 2 == 0
    model = fc.fit_nmf(cells[~is_new].copy(), 4, loss="kl")
    result = fc.check_new(model, cells[is_new & (cells.obs["subpop"] == "CD14+")].copy())
    assert result.variance.views["deviance_explained"].iloc[0] < 0
    assert "view_error" not in kinds(result)
