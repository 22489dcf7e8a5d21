"""Real files as their tools write them."""

import json

import numpy as np
import pytest

import factorcheck as fc

UNSETTLED = {"r_write_table.txt": "columns", "r_write_csv2_semicolon.csv": "rows"}
FILES = [
    "cbioportal_data_expression_median.txt",
    "cbioportal_duplicate_symbols.txt",
    "featureCounts.txt",
    "leukemia.gct",
    "GSE51280_series_matrix.txt.gz",
    "10x_filtered_feature_bc_matrix",
    "10x_filtered_feature_bc_matrix.h5",
    "xena_miRNA_HiSeq_gene.gz",
    "qiime1_otu_table.txt",
    "biom_feature-table.tsv",
    "gastric_cancer_nmr.xlsx",
    *UNSETTLED,
]


@pytest.mark.parametrize("name", FILES)
def test_each_file_has_its_known_reading(shared_data, name):
    known = json.loads((shared_data / "wild/expected.json").read_text())[name]
    data = fc.read_data(shared_data / "wild" / name, samples_in=UNSETTLED.get(name))
    (view,) = data.views
    frame = data.to_frame(view)
    assert frame.shape == (known["n_samples"], known["n_features"])
    assert list(frame.index[[0, -1]]) == [known["first_sample"], known["last_sample"]]
    assert list(frame.columns[[0, -1]]) == [known["first_feature"], known["last_feature"]]
    assert np.nansum(frame) == pytest.approx(known["sum"], rel=1e-9)
    assert frame.isna().sum().sum() == known["n_missing"]
    assert frame.columns.duplicated().sum() == known["n_duplicate_feature_ids"]
    assert data[view].matrix.is_sparse == name.startswith("10x")
    for column in known.get("non_data_columns", []):
        assert column in " ".join(data.notes["message"])


@pytest.mark.parametrize("name", UNSETTLED)
def test_a_lone_table_is_not_guessed_at(shared_data, name):
    with pytest.raises(fc.InputError, match="samples_in"):
        fc.read_data(shared_data / "wild" / name)


def test_maxquant(shared_data):
    path = shared_data / "wild/maxquant_proteinGroups.txt"
    data = fc.read_data(path)
    frame = data.to_frame("data")
    assert frame.shape == (10, 191)
    assert frame.index[0] == "AC381"
    assert np.nansum(frame) == 418485638090
    assert not (frame == 0).any().any()
    assert "Dropped 30 rows" in repr(data)
    assert np.nansum(fc.read_data(path, layer="Intensity").to_frame("data")) != 418485638090
    with pytest.raises(fc.InputError, match="LFQ intensity"):
        fc.read_data(path, layer="Area")


def test_annotation_becomes_metadata(shared_data):
    workbook = fc.read_data(shared_data / "wild/gastric_cancer_nmr.xlsx").metadata
    assert list(workbook.loc["sample_1"]) == [1, "QC", "QC"]
    series = fc.read_data(shared_data / "wild/GSE51280_series_matrix.txt.gz").metadata
    assert series.loc["GSM1241792", "pam50_call"] == "Her2"
    assert series.loc["GSM1241791", "pam50_rorp"] == pytest.approx(64.1575285879344)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(("gz", "gct", "h5", "xlsx"))])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.97])
def test_a_file_that_is_cut_short_is_refused(shared_data, tmp_path, name, kept):
    whole = (shared_data / "wild" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(fc.InputError, match=name):
        fc.read_data(tmp_path / name)
