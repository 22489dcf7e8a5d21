"""Inputs as they come out of an ordinary analysis, which must be neither misread nor refused."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import factorcheck as fc
from factorcheck.stats import tables

X = pd.DataFrame(
    [[120.0, 4, 7], [3, 5, 1], [48, 0, 2], [9, 6, 6]], ["ann", "bo", "cy", "di"], ["TP53", "MYC", "CD4"]
).astype(float)


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return fc.read_data(tmp_path / "table.csv", **options)

    return read_text


def test_samples_in_turns_tables_in_memory(tmp_path):
    assert_frame_equal(fc.read_data(X.T, samples_in="columns").to_frame(), X)
    for source in (X.T.to_numpy(), X.T.to_numpy().tolist(), sparse.dok_array(X.T.to_numpy())):
        np.testing.assert_array_equal(fc.read_data(source, samples_in="columns").to_frame(), X)
    X.T.to_csv(tmp_path / "a.csv")
    for frame, samples_in in ((X, "columns"), (X.T, {"b": "columns"})):
        data = fc.read_data({"a": tmp_path / "a.csv", "b": frame}, samples_in=samples_in)
        assert_frame_equal(data.to_frame("a"), X)
        assert_frame_equal(data.to_frame("b"), X)


@pytest.mark.parametrize("numbers", [[3, 1, 0, 2], [0, 2, 7, 8]])
def test_row_numbers_left_by_sorting_or_filtering_are_not_ids(read, tmp_path, numbers):
    table = X.rename_axis("sample").reset_index().set_axis(numbers)
    assert_frame_equal(read(table.to_csv()).to_frame(), X)
    table.to_parquet(tmp_path / "table.parquet")
    assert_frame_equal(fc.read_data(tmp_path / "table.parquet").to_frame(), X)


@pytest.mark.parametrize("ids", [list(X.index), [1, 2, 3, 4], [3, 2, 1, 0]])
def test_sorted_metadata_are_matched_by_their_id_column(ids):
    metadata = pd.DataFrame({"dose": [10, 40, 20, 30], "sample": ids}).sort_values("dose")
    assert list(fc.read_data(X.set_axis(ids), metadata=metadata).metadata["dose"]) == [10, 40, 20, 30]


def test_numbered_metadata_keep_their_index_beside_a_run_order():
    metadata = pd.DataFrame({"order": [4, 3, 2, 1]}, [1, 2, 3, 4])
    assert list(fc.read_data(X.set_axis([1, 2, 3, 4]), metadata=metadata).metadata["order"]) == [4, 3, 2, 1]


def test_a_first_column_of_counts_is_not_taken_for_ids(read):
    with pytest.raises(fc.InputError, match=r"'TP53'.*ids or measurements"):
        read(X.astype(int).to_csv(index=False), samples_in="rows")
    data = read(X.set_axis([104, 101, 230, 117]).rename_axis("mouse").to_csv(), samples_in="rows")
    assert list(data.samples) == ["104", "101", "230", "117"]
    assert "in the column 'mouse'" in repr(data)


@pytest.mark.parametrize("classes", [[0, 0, 1, 1], ["a", "a", "b", "b"]])
def test_a_row_of_classes_is_metadata(read, classes):
    head = f"Name,{','.join(X.index)}\nLabel,{','.join(map(str, classes))}\n"
    data = read(head + X.T.to_csv(header=False), samples_in="columns")
    assert_frame_equal(data.to_frame(), X)
    assert list(data.metadata["Label"]) == classes


def test_test_statistics_are_not_samples(read):
    table = X.T.assign(baseMean=1.5, log2FoldChange=0.2, pvalue=0.1, padj=0.3).rename_axis("gene")
    assert_frame_equal(read(table.to_csv()).to_frame(), X)


def test_long_factor_tables_are_named_as_such(tmp_path):
    for name in ("sample", "feature"):
        X.rename_axis(name).reset_index().melt(name, var_name="factor").to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(fc.InputError, match="long form"):
        fc.read_model(tmp_path / "sample.csv", loadings=tmp_path / "feature.csv")


def test_a_path_or_an_estimator_stands_for_its_model(tmp_path):
    from sklearn.decomposition import PCA

    pca = PCA(1).fit(X)
    fc.read_model(pca, X).save(tmp_path / "model.h5")
    for source in (pca, tmp_path / "model.h5"):
        assert fc.decompose(source, X).views["r2"].item() == pytest.approx(pca.explained_variance_ratio_[0])
    np.testing.assert_allclose(fc.project(tmp_path / "model.h5", X), pca.transform(X))
    with pytest.raises(fc.InputError, match="model comes first"):
        fc.decompose(X, pca)


@pytest.mark.parametrize("call", [fc.check, fc.inspect_residuals])
def test_a_stored_r2_costs_no_further_pass(call, shared_data, monkeypatch):
    model = fc.read_model(shared_data / "models/scanpy_pca/pca.h5ad")
    passes, scan = [], tables.scan
    monkeypatch.setattr(
        tables, "scan", lambda *arguments: passes.append(set(arguments[2])) or scan(*arguments)
    )
    assert "stored_r2" in set(call(model).notes["topic"])
    assert passes == [{"components", "before"}]
