"""What a tool did not save is recovered from a part of its data, or refused."""

import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


def plain_r2(x, fit):
    return 1 - np.square(x - fit.loc[x.index]).sum().sum() / np.square(x - x.mean()).sum().sum()


def tables(folder, *views):
    return {view: pd.read_csv(folder / f"{view}.csv.gz", index_col=0) for view in views}


def test_mofa_on_one_genotype(shared_data):
    folder = shared_data / "models/mofapy2_d_no_data"
    data = tables(folder, "gene", "lipid")
    whole, some = fc.read_model(folder / "model.hdf5", data), {view: x[:20] for view, x in data.items()}
    found = fc.decompose(fc.read_model(folder / "model.hdf5"), some).views["r2"]
    assert list(found) == pytest.approx(
        [plain_r2(x, whole.fitted(view)) for view, x in some.items()], abs=0.01
    )


def test_intercepts_from_a_third_of_the_samples_are_not_final(shared_data):
    folder = shared_data / "models/mofapy2_c_bernoulli"
    data = tables(folder, "drugs", "mutations")
    whole, third = (
        fc.decompose(fc.read_model(folder / "model.hdf5", {v: x[::step] for v, x in data.items()}), data)
        for step in (1, 3)
    )
    assert list(third.views["deviance_explained"]) == pytest.approx(list(whole.views["deviance_explained"]))


@pytest.mark.parametrize("is_scaled", [False, True])
def test_a_pca_of_scaled_features_is_told_from_a_plain_one(shared_data, tmp_path, is_scaled):
    x = tables(shared_data / "real/breast_tcga", "protein")["protein"]
    scales = x.std() if is_scaled else 1.0
    left, sizes, right = np.linalg.svd((x - x.mean()) / scales, full_matrices=False)
    scores = pd.DataFrame(left[:, :4] * sizes[:4], x.index).add_prefix("PC")
    loadings = pd.DataFrame(right[:4].T, x.columns).add_prefix("PC")
    scores.to_csv(tmp_path / "x.csv")
    loadings.to_csv(tmp_path / "rotation.csv")
    model = fc.read_model(tmp_path / "x.csv", loadings=tmp_path / "rotation.csv")
    fit = scores @ loadings.T * scales + x.mean()
    assert fc.decompose(model, x[10:]).views["r2"].item() == pytest.approx(plain_r2(x[10:], fit), abs=0.005)
    if is_scaled:
        with pytest.raises(fc.InputError, match="whose scales were not saved"):
            fc.decompose(model, x.iloc[:, 1:])
    else:
        expected = plain_r2(x.iloc[:, 1:], fit.iloc[:, 1:])
        assert fc.decompose(model, x.iloc[:, 1:]).views["r2"].item() == pytest.approx(expected)


def test_cnmf_keeps_the_deviations_of_the_counts_that_it_was_read_with(shared_data):
    cells = anndata.read_h5ad(shared_data / "models/cnmf/counts.h5ad")
    model = fc.read_model(shared_data / "models/cnmf/pbmc", cells, solution=4, pairing="counts")
    np.testing.assert_allclose(fc.project(model, cells[:50].copy()), model.scores[:50], atol=1e-4)
