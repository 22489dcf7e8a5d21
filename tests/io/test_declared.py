"""Tiny files that declare huge arrays are refused, in a process whose memory is capped."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr
from scipy import sparse

HUGE = 4_000_000_000
READ_ALL = """
import resource, sys
import anndata, psutil, zarr
import factorcheck as fc

cap = psutil.Process().memory_info().vms + 2**31
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    for lazy in (False, None):
        try:
            fc.read_model(path, lazy=lazy)
        except fc.InputError as error:
            print(str(error).replace("\\n", " "))
"""
IN_ANNDATA = {
    "X": (HUGE, 8),
    "obs/_index": (HUGE,),
    "obs/kind/codes": (HUGE,),
    "obs/kind/categories": (HUGE,),
    "var/_index": (HUGE,),
    "obsm/X_pca": (30, HUGE),
    "obsm/X_umap": (HUGE, 2),
    "varm/PCs": (HUGE, 2),
    "uns/pca/variance_ratio": (HUGE,),
}


def inflated(source, target, key, shape):
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
    root = zarr.open_group(target, use_consolidated=False) if source.is_dir() else h5py.File(target, "r+")
    key += "" if hasattr(root[key], "dtype") else "/values"  # Newer anndata keeps a mask beside text.
    attributes, dtype, chunks = dict(root[key].attrs), root[key].dtype, (1,) * len(shape)
    del root[key]
    if source.is_dir():
        root.create_array(key, shape=shape, dtype="f4", chunks=chunks).attrs.update(attributes)
        zarr.consolidate_metadata(target)
    else:
        root.create_dataset(key, shape, dtype, chunks=chunks).attrs.update(attributes)
        root.close()
    return target


def assert_refused(paths):
    done = subprocess.run(
        [sys.executable, "-c", READ_ALL, *paths], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    messages = done.stdout.splitlines()
    assert len(messages) == 2 * len(paths), done.stdout
    for message in messages:
        assert any(cause in message for cause in ("would take", "not have the shape", "declares more")), (
            message
        )


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def test_a_mudata(adata, mudata, tmp_path):
    adata.obsm["X_pca"], adata.varm["PCs"] = np.eye(30, 2), np.ones((8, 2))
    mudata.MuData({"rna": adata}).write_h5mu(whole := tmp_path / "whole.h5mu")
    keys = "obs/_index", "mod/rna/obs/_index"
    assert_refused([inflated(whole, tmp_path / f"{at}.h5mu", key, (HUGE,)) for at, key in enumerate(keys)])


def test_stores(adata, tmp_path):
    adata.obsm["X_pca"], adata.obsm["X_umap"], adata.varm["PCs"] = (
        np.eye(30, 2),
        np.eye(30, 2),
        np.ones((8, 2)),
    )
    adata.uns["pca"] = {"variance_ratio": np.array([0.2, 0.1])}
    adata.write_h5ad(tmp_path / "dense.h5ad")
    adata.write_zarr(tmp_path / "dense.zarr")
    adata.X = sparse.csr_matrix(adata.X)
    adata.write_h5ad(tmp_path / "sparse.h5ad")
    cases = [("dense.h5ad", key, shape) for key, shape in IN_ANNDATA.items()]
    cases += [("dense.zarr", key, IN_ANNDATA[key]) for key in ("X", "obsm/X_pca", "obs/kind/codes")]
    cases += [("sparse.h5ad", f"X/{key}", (HUGE,)) for key in ("data", "indices", "indptr")]
    paths = [
        inflated(tmp_path / name, tmp_path / f"{number}{name}", key, shape)
        for number, (name, key, shape) in enumerate(cases)
    ]
    with h5py.File(tmp_path / "sparse.h5ad", "r+") as file:
        file["X"].attrs["shape"] = (30, HUGE)
    assert_refused([*paths, tmp_path / "sparse.h5ad"])


def test_model_files(models, tmp_path):
    cases = [
        ("mefisto/model.hdf5", "data/mrna/all", (HUGE, 60)),
        ("mefisto/model.hdf5", "samples/all", (HUGE,)),
        ("mefisto/model.hdf5", "views/views", (HUGE,)),
        ("mefisto/model.hdf5", "expectations/W/mrna", (3, HUGE)),
        ("mefisto/model.hdf5", "training_stats/elbo", (HUGE,)),
        ("mefisto/model.hdf5", "cov_samples/all", (HUGE, 1)),
        ("older/mofapy_v1.hdf5", "data/gene", (120, HUGE)),
        ("older/anndata_0.6_pca.h5ad", "X/data", (HUGE,)),
        ("mofaflex/normal_nb/model.h5", "mofaflex/state/weights/mean/rna", (4, HUGE)),
        ("mofaflex/v0.2rc1_normal_nb/model.h5", "mofaflex/feature_names/rna", (HUGE,)),
    ]
    assert_refused(
        [
            inflated(models / name, tmp_path / f"{at}.h5", key, shape)
            for at, (name, key, shape) in enumerate(cases)
        ]
    )
