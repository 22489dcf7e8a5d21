import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.matrix import borrowed

KINDS = {
    "array": lambda x: x,
    "by columns": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "sparse": sparse.csr_array,
    "frame": lambda x: pd.DataFrame(x, copy=False),
    "anndata": anndata.AnnData,
}


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    scores, loadings = rng.random((40, 2)), rng.random((30, 2))
    return fc.Model(scores, loadings), scores @ loadings.T + rng.random((40, 30))


def change_one_entry(data):
    if isinstance(data, pd.DataFrame):
        data.iloc[17, 3] = 99.0
    else:
        getattr(data, "X", data)[17, 3] = 99.0


@pytest.mark.parametrize("kind", KINDS)
def test_results_of_small_data_outlive_a_change(kind, study):
    data = KINDS[kind](study[1])
    result = fc.inspect_residuals(study[0], data)
    change_one_entry(data)
    assert (result.matrix("data") ** 2).sum().sum() == pytest.approx(result.pooled["residual_ss"])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "frame"])
def test_large_data_are_not_copied_and_a_change_is_refused(kind, study, monkeypatch):
    monkeypatch.setattr(borrowed, "COPIED_BYTES", 0)
    monkeypatch.setattr(borrowed, "PIECE_BYTES", 1000)
    data = KINDS[kind](study[1])
    result = fc.check(study[0], data)
    result.residuals.matrix("data")
    change_one_entry(data)
    for read in (lambda: result.residuals.matrix("data", samples=[0]), result.to_html):
        with pytest.raises(fc.InputError, match="changed in place"):
            read()


def test_one_call_hashes_once(study, monkeypatch):
    monkeypatch.setattr(borrowed, "COPIED_BYTES", 0)
    calls, hashes = [], borrowed._hashes
    monkeypatch.setattr(borrowed, "_hashes", lambda values: calls.append(1) or hashes(values))
    fc.check(*study)
    assert len(calls) == 1


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_a_rewritten_zarr_store_is_refused(layout, study, tmp_path):
    model, x = study
    anndata.AnnData(layout(x)).write_zarr(tmp_path / "x.zarr")
    result = fc.inspect_residuals(model, fc.read_data(tmp_path / "x.zarr", lazy=True))
    anndata.AnnData(layout(2 * x)).write_zarr(tmp_path / "x.zarr")
    with pytest.raises(fc.InputError, match="has changed"):
        result.matrix("data")
