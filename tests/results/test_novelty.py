import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import factorcheck as fc
from tests.checks.studies import new_samples, the


def novelty(model, values):
    return fc.inspect_residuals(fc.project_model(model, values)).samples["novelty"].to_numpy()


def novel_findings(result):
    return [finding for finding in result.findings if finding.kind == "novel_samples"]


@pytest.mark.parametrize("loss", ["kl", "squared"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_novelty_is_the_cosine_with_the_other_samples(loss, store):
    model, values = new_samples(10, 30)
    model = model.with_terms(loss=loss)
    values = np.where(np.random.default_rng(0).random(values.shape) < 0.1, np.nan, values)
    fit = fc.project_model(model, values).fitted().to_numpy()
    mse = np.nanmean((values - fit) ** 2, axis=0)
    variance = fit + fit**2 / 2 + 0.3 if loss == "kl" else mse + 0.3 * np.median(mse)
    scaled = np.nan_to_num(np.clip((values - fit) / np.sqrt(variance), -4, 4))
    units, slow = scaled / np.linalg.norm(scaled, axis=1, keepdims=True), []
    for row, seen in enumerate(~np.isnan(values)):
        others = np.delete(units, row, axis=0).sum(axis=0)[seen]
        slow.append(units[row, seen] @ others / max(np.linalg.norm(others), np.sqrt(39 * seen.mean())))
    np.testing.assert_allclose(novelty(model, store(values)), slow, atol=1e-6)


def test_only_new_samples_in_company_have_a_novelty():
    model, values = new_samples(0, 20)
    assert np.isnan(novelty(model, values[:1])).all()
    with_gap = np.vstack([values, np.full(200, np.nan)])
    assert np.isnan(novelty(model, with_gap)).tolist() == [False] * 20 + [True]
    assert "novelty" not in fc.inspect_residuals(fc.fit_nmf(values, 2), values).samples


def test_a_few_shifted_features_are_not_a_new_type():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(400, 60))
    values[300:, :3] += 4
    result = fc.check_new(fc.fit_factors(values[:300], 3), values[300:])
    assert result.residuals.samples["novelty"].median() > 0.2
    assert not novel_findings(result)


def test_holdouts_of_a_small_bulk_study_are_known(shared_data):
    values = pd.read_csv(shared_data / "real/gbm/mrna.csv.gz", index_col=0)
    for seed in range(4):
        is_new = np.random.default_rng(seed).random(len(values)) < 0.6
        assert not novel_findings(fc.check_new(fc.fit_factors(values[~is_new], 5), values[is_new]))


def test_b_cells_on_a_reference_without_them(shared_data):
    import anndata

    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")
    is_b, is_new = (cells.obs["celltype"] == "B cells").to_numpy(), np.arange(cells.n_obs) % 3 == 0
    model, new = fc.fit_nmf(cells[~is_b & ~is_new].copy(), 6, loss="kl"), cells[is_new].copy()
    result, truth = fc.check_new(model, new), is_b[is_new]
    finding = the(result, "novel_samples")
    named = new.obs_names.isin(finding.samples)
    assert roc_auc_score(truth, result.residuals.samples["novelty"]) > 0.98
    assert finding.level == "warning"
    assert named[truth].mean() > 0.85
    assert named[~truth].mean() < 0.02
    assert "CD74" in finding.features

    alone = fc.check_new(model, new[truth].copy())
    assert [own.kind for own in alone.findings if own.level == "warning"] == ["novel_samples"]
    assert len(the(alone, "novel_samples").samples) > 0.85 * truth.sum()
    assert not novel_findings(fc.check_new(model, new[~truth].copy()))


@pytest.mark.parametrize("groups", [None, "donor"])
def test_b_cells_stand_out_in_another_donor(shared_data, groups):
    import anndata

    cells = anndata.read_h5ad(shared_data / "real/kang/counts.h5ad")
    is_b, is_new = (cells.obs["celltype"] == "B cells").to_numpy(), (cells.obs["donor"] == "107").to_numpy()
    model = fc.fit_factors(cells[~is_b & ~is_new].copy(), 8, groups=groups, n_starts=1)
    named = the(fc.check_new(model, cells[is_new].copy(), groups=groups), "novel_samples").samples
    assert cells.obs_names[is_new & is_b].isin(named).mean() > 0.9
    assert cells.obs_names[is_new & ~is_b].isin(named).mean() < 0.02
    assert not novel_findings(fc.check_new(model, cells[is_new & ~is_b].copy(), groups=groups))


def test_the_novel_side_ranks_first_even_if_it_is_the_larger():
    found = novelty(*new_samples(120, 80, depth=20))
    assert found[:120].min() > 0.5 > found[120:].max()


def test_a_cluster_that_the_fit_saw_and_left_out_is_not_novel():
    rng = np.random.default_rng(0)
    signals = np.column_stack([3 * rng.normal(size=900), rng.random(900) < 0.2])
    values = signals @ rng.normal(size=(2, 200)) + rng.normal(size=(900, 200))
    assert not novel_findings(fc.check_new(fc.fit_factors(values[:600], 1), values[600:]))
