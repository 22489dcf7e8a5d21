import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from tests.io.tools.fits import r2, uncentred_r2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"solution": 4}, 28.6300),
        ({"solution": "k_5.dt_0_1"}, 30.5827),
        ({"solution": 4, "pairing": "counts"}, 32.9215),
        ({"solution": 5, "pairing": "counts"}, 34.7181),
    ],
)
def test_cnmf(models, monkeypatch, options, expected):
    fc.read_model(models / "cnmf/pbmc", **options)  # Loads the kernels, from a cache that numba pickles.
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("something was unpickled"))
    model = fc.read_model(models / "cnmf/pbmc", **options)
    monkeypatch.undo()  # numba's own cache is pickled.
    for data in (None, models / "cnmf/counts.h5ad"):
        assert uncentred_r2(model, data) == pytest.approx(expected, abs=1e-3)
        r2(model, data)


def test_cnmf_lists_its_solutions(models):
    with pytest.raises(fc.InputError, match=r"'k_4.dt_2_0', 'k_5.dt_0_1'"):
        fc.read_model(models / "cnmf")
    assert len(fc.read_model(models / "cnmf/pbmc/pbmc.usages.k_5.dt_0_1.consensus.txt").factors) == 5


def test_cnmf_projects_raw_counts_onto_the_saved_usages(models):
    model = fc.read_model(models / "cnmf/pbmc", solution=4)
    scores = fc.project(model, anndata.read_h5ad(models / "cnmf/counts.h5ad")[:20].copy())
    np.testing.assert_allclose(scores, model.scores[:20], atol=0.01 * model.scores.max().max())


def test_cnmf_runs_without_refitting_or_working_files(models, tmp_path):
    folder = shutil.copytree(models / "cnmf/pbmc", tmp_path / "pbmc", copy_function=shutil.copyfile)
    for own in (folder, folder / "cnmf_tmp"):
        own.chmod(0o755)
    usages = fc.read_model(folder, solution=4, pairing="counts").scores.set_axis([1, 2, 3, 4], axis=1)
    usages.to_csv(folder / "pbmc.usages.k_4.dt_2_0.consensus.txt", sep="\t")
    assert uncentred_r2(fc.read_model(folder, solution=4)) == pytest.approx(32.9215, abs=1e-3)
    shutil.rmtree(folder / "cnmf_tmp")
    with pytest.raises(fc.InputError, match="raw counts"):
        fc.read_model(folder, solution=5)
    model = fc.read_model(folder, models / "cnmf/counts.h5ad", solution=5)
    assert uncentred_r2(model) == pytest.approx(30.5827, abs=1e-3)


def test_cnmf_with_a_tp10k_file_of_its_own(models, tmp_path):
    folder = shutil.copytree(models / "cnmf/pbmc", tmp_path / "pbmc", copy_function=shutil.copyfile)
    for own in (folder, folder / "cnmf_tmp"):
        own.chmod(0o755)
    tpm = anndata.read_h5ad(path := folder / "cnmf_tmp/pbmc.tpm.h5ad")
    tpm.X /= 100
    tpm.write_h5ad(path)
    with np.load(path := folder / "cnmf_tmp/pbmc.tpm_stats.df.npz") as arrays:
        moments = arrays["data"]
    np.savez(path, data=moments / 100)
    path = folder / "pbmc.gene_spectra_tpm.k_4.dt_2_0.txt"
    (pd.read_csv(path, sep="\t", index_col=0) / 100).to_csv(path, sep="\t")
    counts = anndata.read_h5ad(models / "cnmf/counts.h5ad")
    with_files = fc.read_model(folder, solution=4)
    shutil.rmtree(folder / "cnmf_tmp")
    for model in (with_files, fc.read_model(folder, counts, solution=4)):
        assert uncentred_r2(model, counts) == pytest.approx(28.63, abs=1e-3)
        assert uncentred_r2(model, tpm) == pytest.approx(28.63, abs=1e-3)
        scores = fc.project(model, counts[:20].copy())
        np.testing.assert_allclose(scores, model.scores[:20], atol=0.01 * model.scores.max().max())
