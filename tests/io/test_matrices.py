"""AnnData, MuData, 10x and BIOM."""

import gzip
import json
import subprocess
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import factorcheck as fc

COUNTS = np.array([[1, 0, 5], [0, 2, 7]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["object", "h5ad", "zarr"])
def test_anndata(adata, tmp_path, form):
    adata.raw = adata.copy()
    adata = adata[:, :5].copy()
    source = adata if form == "object" else tmp_path / f"cells.{form}"
    if form != "object":
        getattr(adata, f"write_{form}")(source)
    data = fc.read_data({"rna": source})
    pd.testing.assert_frame_equal(data.to_frame("rna"), adata.to_df().astype(float), check_index_type=False)
    assert list(data.metadata["kind"]) == list(adata.obs["kind"])
    counts = fc.read_data(source, layer="counts")
    assert counts["data"].matrix.is_sparse
    np.testing.assert_array_equal(counts.to_frame("data"), adata.layers["counts"].toarray())
    assert fc.read_data(source, layer="raw")["data"].matrix.shape == (30, 8)
    with pytest.raises(fc.InputError, match="'X', 'counts', 'raw'"):
        fc.read_data(source, layer="count")


@pytest.mark.parametrize("form", ["object", "h5mu", "zarr"])
def test_mudata(adata, mudata, tmp_path, form):
    protein = adata[[7, 3, 5], :2].copy()
    protein.var_names = ["p", "q"]
    container = mudata.MuData({"rna": adata, "adt": protein})
    source = container if form == "object" else tmp_path / f"cells.{form}"
    if form != "object":
        getattr(container, f"write_{form}")(source)
    data = fc.read_data(source, layer={"adt": "counts"})
    assert data.views == ["rna", "adt"]
    assert list(data.metadata) == ["kind"]
    np.testing.assert_array_equal(data.to_frame("rna"), adata.X)
    np.testing.assert_array_equal(data.to_frame("adt").loc["c3"], adata.layers["counts"].toarray()[3, :2])
    assert fc.read_data({"adt": source}).views == ["adt"]


def test_a_real_h5mu_keeps_the_order_of_its_modalities(shared_data):
    data = fc.read_data(shared_data / "models/muon_mofa/mofa.h5mu")
    assert [(view, data[view].matrix.shape) for view in data.views] == [
        ("rna", (500, 500)),
        ("adt", (500, 49)),
    ]


@pytest.mark.parametrize(
    "name", ["muon_mofa/mofa.h5mu", "scanpy_pca/pca.h5ad", "mofapy2_d_no_data/model.hdf5"]
)
@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("reader", [fc.read_data, fc.read_model])
def test_hdf5_files_that_are_cut_short(shared_data, tmp_path, name, kept, reader):
    whole, path = (shared_data / "models" / name).read_bytes(), tmp_path / name.split("/")[1]
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(fc.InputError, match=r"empty|cut short"):
        reader(path)


def write_10x(folder, prefix=""):
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        mmwrite(file, sparse.coo_array(COUNTS.T))
    (folder / f"{prefix}barcodes.tsv").write_text("001\nNA\n")
    features = "E1\tA\tGene Expression\nE2\tB\tGene Expression\nCD3\tCD3\tAntibody Capture\n"
    (folder / f"{prefix}features.tsv").write_text(features)


def test_10x_has_a_view_for_each_feature_type(tmp_path):
    write_10x(tmp_path, "GSM1_")
    for source in (tmp_path, tmp_path / "GSM1_matrix.mtx.gz"):
        data = fc.read_data(source)
        assert data.views == ["Gene Expression", "Antibody Capture"]
        assert data.to_frame("Antibody Capture").to_dict() == {"CD3": {"001": 5, "NA": 7}}


def test_10x_takes_the_models_symbols_and_view_names(tmp_path):
    write_10x(tmp_path)
    loadings = {"rna": pd.Series([2, -1], ["B", "A"]), "adt": pd.Series([2], ["CD3"])}
    intercepts = {"rna": pd.Series([1, 0], ["A", "B"]), "adt": 5}
    model = fc.Model(pd.Series([0, 1], ["001", "NA"]), loadings, intercepts=intercepts)
    assert fc.decompose(model, tmp_path).views["r2"].to_dict() == {"rna": 1, "adt": 1}


@pytest.mark.parametrize("damage", ["barcodes", "features", "last line", "last digit"])
def test_incomplete_10x_folders(tmp_path, damage):
    write_10x(tmp_path)
    matrix = tmp_path / "matrix.mtx.gz"
    if damage == "barcodes":
        (tmp_path / "barcodes.tsv").write_text("001\n")
    elif damage == "features":
        (tmp_path / "features.tsv").unlink()
    else:
        matrix.write_bytes(
            gzip.compress(gzip.decompress(matrix.read_bytes())[: -6 if "line" in damage else -1])
        )
    with pytest.raises(fc.InputError):
        fc.read_data(tmp_path)


@pytest.mark.parametrize("kind", ["Cell Ranger 2", "BIOM 2", "BIOM 1"])
def test_other_sparse_files(tmp_path, kind):
    path, stored = tmp_path / ("table.biom" if "BIOM" in kind else "table.h5"), sparse.csr_array(COUNTS)
    if kind == "BIOM 1":
        rows, columns = ([{"id": name} for name in names] for names in ("ghi", "ab"))
        entries = [[int(j), int(i), int(COUNTS[i, j])] for i, j in np.argwhere(COUNTS)]
        table = {"rows": rows, "columns": columns, "matrix_type": "sparse", "shape": [3, 2], "data": entries}
        path.write_text(json.dumps(table))
    else:
        places = ("sample/matrix", "sample/ids", "observation/ids")
        group, samples, features = places if kind == "BIOM 2" else ("hg19", "hg19/barcodes", "hg19/genes")
        with h5py.File(path, "w") as file:
            for name in ("data", "indices", "indptr"):
                file[f"{group}/{name}"] = getattr(stored, name)
            file[samples], file[features] = [b"a", b"b"], [b"g", b"h", b"i"]
    data = fc.read_data(path)
    assert data["data"].matrix.is_sparse
    assert data.to_frame("data").equals(pd.DataFrame(COUNTS, list("ab"), list("ghi"), dtype=float))


def test_heavy_libraries_wait_until_they_are_needed():
    script = (
        "import sys, factorcheck.cli.inputs; assert 'numpy' not in sys.modules;"
        "import factorcheck as fc; fc.read_data([[1.0]]); fc.read_model;"
        "assert not {'anndata', 'mudata', 'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("layer", [None, "counts"])
def test_lazy_and_backed_sources_stay_on_disk(adata, tmp_path, layer):
    adata.layers["counts"] = adata.layers["counts"].tocsr()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    data = fc.read_data(tmp_path / "cells.h5ad", layer=layer, lazy=True)
    assert not data["data"].matrix.in_memory
    np.testing.assert_array_equal(data.to_frame("data"), adata.to_df(layer))
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert not fc.read_data(backed)["data"].matrix.in_memory
    backed.file.close()
