"""What settles which way round a table is, and how metadata join the views."""

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc

SAMPLES = ["a", "b", "c"]
RNA = pd.DataFrame(np.arange(9.0).reshape(3, 3) ** 2, SAMPLES, ["g", "h", "i"])
PROTEIN = pd.DataFrame(np.arange(6.0).reshape(3, 2), SAMPLES, ["p", "q"])


@pytest.fixture
def save(tmp_path):
    def save_frame(frame, name, corner="", **options):
        frame.rename_axis(corner).to_csv(tmp_path / name, **options)
        return tmp_path / name

    return save_frame


def test_another_view_settles_it(save):
    for protein in (PROTEIN, save(PROTEIN, "protein.csv"), save(PROTEIN.T, "turned.csv")):
        data = fc.read_data({"rna": save(RNA.T, "rna.csv"), "protein": protein})
        assert data.to_frame("rna").equals(RNA)
        assert data.to_frame("protein").equals(PROTEIN)


def test_views_that_share_both_axes_settle_nothing(save):
    paths = [save(RNA.T, "rna.csv"), save(RNA.T, "copies.csv")]
    with pytest.raises(fc.InputError, match="--samples-in"):
        fc.read_data(paths)
    assert fc.read_data(paths, samples_in="columns").to_frame("copies").equals(RNA)


def test_shared_features_do_not_outrank_the_caller(save):
    paths = [save(RNA, "one.csv"), save(RNA.set_axis(list("xyz")), "two.csv")]
    assert list(fc.read_data(paths, samples_in="rows").samples) == list("abcxyz")


def test_the_model_settles_it_and_names_the_views(save):
    loadings = {"rna": RNA.T.iloc[:, :1], "protein": PROTEIN.T.iloc[:, :1]}
    model = fc.Model(pd.DataFrame({"a": [1.0, 2, 4]}, SAMPLES), loadings)
    paths = [save(RNA.T, "first.csv", "sample"), save(PROTEIN, "second.csv")]
    expected = fc.decompose(model, {"rna": RNA, "protein": PROTEIN}).views
    pd.testing.assert_frame_equal(fc.decompose(model, paths).views, expected)


def test_a_model_without_ids_settles_it_unless_the_table_is_square(save):
    turned = save(PROTEIN.T, "protein.csv")
    assert fc.decompose(fc.Model([1, 2, 4], [1, 2]), turned).views["n_samples"].item() == 3
    with pytest.raises(fc.InputError, match="samples_in"):
        fc.decompose(fc.Model([1, 2, 4], [1, 2, 3]), save(RNA, "rna.csv"))


def test_the_corner_counts_only_where_it_is_clear(save):
    assert fc.read_data(save(RNA, "a.csv", "sample_id")).to_frame("data").equals(RNA)
    assert fc.read_data(save(RNA.T, "b.csv", "Gene")).to_frame("data").equals(RNA)
    assert fc.read_data(save(RNA.T, "xena.gz", "sample", sep="\t")).to_frame("data").equals(RNA)
    assert fc.read_data(save(RNA.T, "c.csv", "sample"), samples_in="columns").to_frame("data").equals(RNA)
    numbered = RNA.set_axis(["S1", "S2", "S3"]).T
    for path in (save(RNA, "d.tsv", "sample", sep="\t"), save(numbered, "e.csv", "sample")):
        with pytest.raises(fc.InputError, match="samples_in"):
            fc.read_data(path)


@pytest.mark.parametrize(
    "options", [{"samples_in": "row"}, {"layer": "counts"}, {"sheet": "one"}, {"samples_in": {"x": "rows"}}]
)
def test_options_that_cannot_apply_are_refused(save, options):
    with pytest.raises(fc.InputError, match=next(iter(options))):
        fc.read_data(save(RNA, "rna.csv", "sample"), **options)


def test_two_files_of_one_name_are_refused(save):
    with pytest.raises(fc.InputError, match="Two sources"):
        fc.read_data([save(RNA, "rna.csv", "sample"), save(RNA, "rna.tsv", "sample")])


METADATA = {
    "clean": "sample,dose,kind\nc,3.5,y\na,1,x\nb,2,None\n",
    "ids last": "kind,dose,name\ny,3.5,c\nx,1,a\nNone,2,b\n",
    "semicolons": "Samples\n\nsample;dose;kind\nC ;3,5;y\na;1;x\n;;\nb;2;None\n",
    "units": "sample,dose,kind\n,mg,\nc,3.5,y\na,1,x\nb,2,None\n",
    "totals": "sample,dose,kind\nc,3.5,y\na,1,x\nb,2,None\nTotal,6.5 mg,\n",
    "QIIME 2": "#SampleID\tdose\tkind\n#q2:types\tnumeric\tcategorical\nc\t3.5\ty\na\t1\tx\nb\t2\tNone\n",
    "cBioPortal": "#Id\tDose\tKind\n#STRING\tNUMBER\tSTRING\n#1\t1\t1\nSAMPLE_ID\tdose\tkind\n"
    "c\t3.5\ty\na\t1\tx\nb\t2\tNone\n",
}


@pytest.mark.parametrize("variant", METADATA)
def test_metadata_files(tmp_path, variant):
    (tmp_path / "samples.csv").write_text(METADATA[variant])
    metadata = fc.read_data(RNA, metadata=tmp_path / "samples.csv").metadata
    assert metadata.to_dict("list") == {"dose": [1, 2, 3.5], "kind": ["x", "None", "y"]}


def test_the_callers_metadata_join_the_files_own(save):
    path = save(RNA.assign(kind=list("xyx"), site=list("uvv")), "rna.csv", "sample")
    given = pd.DataFrame({"who": ["c", "a"], "kind": ["new", "old"]})
    data = fc.read_data(path, metadata=given)
    assert data.metadata.fillna("").to_dict("list") == {"kind": ["old", "", "new"], "site": list("uvv")}
    assert "No metadata for 1 sample" in " ".join(data.notes["message"])
    with pytest.raises(fc.InputError, match="no sample ids in common"):
        fc.read_data(path, metadata=given.set_index("kind"))


def test_a_stray_word_in_numeric_metadata_is_pointed_out():
    metadata = pd.DataFrame({"age": ["50", "61", "unknown", "47", "39"]}, list("abcde"))
    data = fc.read_data(pd.DataFrame({"x": range(5)}, list("abcde")), metadata=metadata)
    assert "'age' is read as categories, since it has text in 1 cell" in data.notes["message"].item()
