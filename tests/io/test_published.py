"""Made-up copies of published tables: each is read rightly, or questioned until an argument settles it."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc

SAMPLES = ["kid_1", "kid_2", "liv_1", "liv_2"]
#: The number of features and their sum.
READ = {
    "fragpipe_combined_protein.tsv": (6, 116899),
    "mzmine_quant.csv": (6, 129973),
    "mzmine_quant_grouped.csv": (6, 129973),
    "diann_empty_annotation.tsv": (6, 111104),
    "clinical_rows.tsv": (40, 8610),
    "qiime2_level2.csv": (4, 1909),
    "metaphlan_all_ranks.txt": (3, 400),
    "humann.tsv": (2, 400),
    "gene_fpkm.xls": (6, 4721),
    "gene_fpkm.tsv": (6, 4721),
    "olink_npx_wide.xlsx": (3, 70.981),
    "mwtab.txt": (6, 130610),
    "unlabelled_class_row.csv": (6, 130610),
    "lefse.tsv": (6, 130610),
}
QUESTIONED = {
    "lipidsearch.csv": (6, 111756),
    "counts_and_percent.tsv": (5, 3758),
    "progenesis.csv": (6, 126685),
}


@pytest.fixture
def failing(shared_data):
    return shared_data / "failing"


def assert_reading(data, n_features, total):
    frame = data.to_frame()
    assert frame.shape == (4, n_features)
    assert np.nansum(frame) == pytest.approx(total)
    assert [re.search(r"(kid|liv)_\d", name)[0] for name in frame.index] == SAMPLES


@pytest.mark.parametrize("name", READ)
def test_read_without_a_question(failing, name):
    assert_reading(fc.read_data(failing / name, samples_in="columns"), *READ[name])


@pytest.mark.parametrize("name", QUESTIONED)
def test_the_argument_in_the_question_settles_it(failing, name):
    with pytest.raises(fc.InputError) as question:
        fc.read_data(failing / name, samples_in="columns")
    argument, value = re.search(r"(drop|keep)=(\[.*?\]|r'.*?')", str(question.value)).groups()
    data = fc.read_data(failing / name, samples_in="columns", **{argument: ast.literal_eval(value)})
    assert_reading(data, *QUESTIONED[name])


@pytest.mark.parametrize("name", QUESTIONED)
@pytest.mark.parametrize("known", ["sheet", "view", "file", "model", "keep"])
def test_what_is_known_settles_it(failing, tmp_path, name, known):
    ids = [f"{own}.fastq" for own in SAMPLES] if "percent" in name else SAMPLES
    other = pd.DataFrame({"x": [1.0, 2, 4, 3], "y": [1.0, 0, 2, 7]}, ids)
    source, options = {"v": failing / name}, {}
    if known == "model":
        features = fc.read_data(source, keep=ids, samples_in="columns")["v"].features
        model = fc.Model(other[["x"]], {"v": pd.DataFrame({"x": 1.0}, features)})
        assert fc.decompose(model, source).views["n_samples"].item() == 4
        return
    other.T.to_csv(tmp_path / "other.csv")
    source |= {"view": {"w": other}, "file": {"w": tmp_path / "other.csv"}}.get(known, {})
    options = {"sheet": {"metadata": other}, "keep": {"keep": ids, "samples_in": "columns"}}.get(known, {})
    frame = fc.read_data(source, **options).to_frame("v")
    assert list(frame.index) == ids
    assert frame.sum().sum() == QUESTIONED[name][1]


@pytest.mark.parametrize(
    ("name", "metadata"),
    [
        ("clinical_rows.tsv", {"patient_ID": [0, 0, 1, 1], "SEX": [1, 1, 0, 0], "AGE": [51, 52, 67, 68]}),
        ("qiime2_level2.csv", {"site": ["gut"] * 4, "Sampling Day #": [1, 4, 7, 10]}),
        ("mwtab.txt", {"Tissue": ["kid", "kid", "liv", "liv"]}),
        ("lefse.tsv", {"diet": list("aabb"), "week": [0, 4, 0, 4]}),
        ("unlabelled_class_row.csv", {"row 1": ["case", "case", "control", "control"]}),
        ("olink_npx_wide.xlsx", {"Plate ID": ["plate1"] * 4, "QC Warning": ["Pass"] * 4}),
    ],
)
def test_what_describes_the_samples_becomes_metadata(failing, name, metadata):
    assert fc.read_data(failing / name, samples_in="columns").metadata.to_dict("list") == metadata


def test_fragpipe_quantities(failing):
    path = failing / "fragpipe_combined_protein.tsv"
    assert fc.read_data(path).to_frame().isna().sum().sum() == 1
    assert list(fc.read_data(path, layer="Intensity").to_frame().iloc[:, 0]) == [6602, 5977, 3728, 8911]
    assert list(fc.read_data(path, layer="Spectral Count").to_frame().iloc[:, 0]) == [6, 2, 8, 4]
    assert fc.read_data(path, layer="Spectral Count").to_frame().loc["kid_1"].iloc[-1] == 0
    assert list(fc.read_data(path, keep="^kid").samples) == ["kid_1", "kid_2"]


def test_mzmine_ids_match_its_sample_sheet(failing):
    data = fc.read_data(failing / "mzmine_quant.csv", metadata=failing / "mzmine_samples.tsv")
    assert list(data.metadata["tissue"]) == ["kid", "kid", "liv", "liv"]


def test_levels(failing):
    path = failing / "metaphlan_all_ranks.txt"
    assert_reading(fc.read_data(path, layer="phylum"), 2, 400)
    assert_reading(fc.read_data(failing / "humann.tsv", layer="stratified"), 2, 190)
    assert list(fc.read_data(failing / "humann.tsv").samples) == SAMPLES
    with pytest.raises(fc.InputError, match="'kingdom', 'phylum', 'species'"):
        fc.read_data(path, layer="genus")


def test_a_stray_byte_is_refused_by_its_line(failing):
    with pytest.raises(fc.InputError, match="not UTF-8 text: line 5 "):
        fc.read_data(failing / "one_latin1_byte.csv")


@pytest.mark.parametrize("sheet", [None, "Sheet2", {"metadata": "Sheet2"}])
def test_a_sample_sheet_among_several(failing, sheet):
    data = fc.read_data(failing / "plain.csv", metadata=failing / "samples_two_sheets.xlsx", sheet=sheet)
    assert list(data.metadata["Age"]) == [30, 41, 52, 63]


def test_a_sample_sheet_with_samples_in_columns(failing):
    path = failing / "samples_in_columns_sheet.csv"
    for sheet in (path, pd.read_csv(path), pd.read_csv(path, index_col=0)):
        metadata = fc.read_data(failing / "plain.csv", metadata=sheet).metadata
        assert metadata.to_dict("list") == {"Organ": ["kidney"] * 2 + ["liver"] * 2, "Gender": list("FMFM")}


def test_mofa_long_form(failing):
    path = failing / "mofa_long_form.csv"
    expected = pd.read_csv(path).pivot(index="sample", columns="feature", values="value")
    assert expected.shape == (5, 3)
    np.testing.assert_array_equal(fc.read_data(path).to_frame("rna"), expected)


def test_real_tables_get_no_question(shared_data):
    paths = [path for path in (shared_data / "real").glob("*/*.?sv.gz") if "metadata" not in path.name]
    assert len(paths) > 10
    for path in paths:
        expected = pd.read_csv(path, index_col=0, sep="\t" if ".tsv" in path.name else ",")
        assert fc.read_data(path, samples_in="rows").to_frame().shape == expected.shape


def test_a_second_disease_is_no_annotation(shared_data):
    assert len(fc.read_data(shared_data / "models/r_nmf/data.csv", samples_in="columns").samples) == 38


def test_the_sample_sheet_orients_tables(shared_data):
    folder = shared_data / "real/kostic"
    data = fc.read_data(folder / "mtb.tsv.gz", metadata=folder / "metadata.tsv.gz")
    assert data.samples[0] == "G36448"
    assert "going by the sample sheet" in repr(data)
