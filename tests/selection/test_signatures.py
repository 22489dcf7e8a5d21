import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


@pytest.fixture
def reference():
    values = np.random.default_rng(0).dirichlet(np.full(96, 0.2), 6).T
    return pd.DataFrame(values, [f"type{number}" for number in range(96)], [f"SBS{n}" for n in range(1, 7)])


def test_fitted_factors_find_their_signatures_by_feature_name(reference, tmp_path):
    rng, used = np.random.default_rng(1), ["SBS2", "SBS5", "SBS6"]
    catalogue = pd.DataFrame(rng.poisson(rng.gamma(0.5, 2000, (60, 3)) @ reference[used].T.to_numpy()))
    model = fc.fit_nmf(catalogue.set_axis(reference.index, axis=1), 3)
    reference.iloc[::-1].to_csv(tmp_path / "reference.tsv", sep="\t")
    table = fc.match_signatures(model, tmp_path / "reference.tsv")
    assert sorted(table["signature"]) == used
    assert table["cosine"].min() > 0.99 > 0.6 > table["runner_up_cosine"].max()
    own, known = model.loadings["data"]["Factor1"], reference[table.loc["Factor1", "signature"]]
    assert table["cosine"].iloc[0] == pytest.approx(own @ known / np.sqrt((own @ own) * (known @ known)))
    assert list(table["n_features"]) == [96] * 3


def test_signed_and_empty_factors_and_a_lone_signature(reference):
    loadings = pd.DataFrame({"flipped": -reference["SBS3"], "empty": 0.0})
    table = fc.match_signatures(fc.Model(None, loadings), reference.iloc[:80])
    assert list(table.loc["flipped", ["signature", "cosine", "n_features"]]) == [
        "SBS3",
        pytest.approx(-1),
        80,
    ]
    assert table.loc["empty", ["signature", "cosine"]].isna().all()
    assert fc.match_signatures(loadings, reference[["SBS3"]])["runner_up"].isna().all()


def test_refusals(reference):
    for model, known, words in [
        (reference, reference.rename(index=str.upper), "letter case"),
        (reference, reference.T, "features go in rows"),
        (reference.to_numpy(), reference, "cannot be paired by name"),
        (fc.Model(None, {"a": reference, "b": reference}), reference, "Name one of the views"),
    ]:
        with pytest.raises(fc.InputError, match=words):
            fc.match_signatures(model, known)


def test_loadings_in_standard_deviations_are_matched_in_the_datas_units(shared_data):
    folder = shared_data / "models/cnmf"
    theirs = fc.read_model(folder / "pbmc", solution=5)
    ours = fc.fit_nmf(anndata.read_h5ad(folder / "counts.h5ad")[:, theirs.loadings["data"].index].copy(), 5)
    in_counts = theirs.loadings["data"].mul(theirs.transform["data"].deviations, axis=0)
    table = fc.match_signatures(ours, theirs)
    pd.testing.assert_frame_equal(table, fc.match_signatures(ours, in_counts))
    assert (table["cosine"] > 0.99).sum() >= 3
    for own in (in_counts, theirs.loadings["data"]):
        assert fc.match_signatures(theirs, own)["cosine"].to_numpy() == pytest.approx(1)


def test_logs_are_not_matched_to_amounts(reference):
    counts = np.random.default_rng(1).poisson(2000 * reference.T.iloc[np.arange(40) % 3])
    counts = pd.DataFrame(counts, columns=reference.index)
    of_logs, linked = fc.fit_nmf(counts, 3, transform="log"), fc.fit_factors(counts, 3)
    for model, known in [(of_logs, reference), (reference, of_logs), (linked, reference)]:
        with pytest.raises(fc.InputError, match="describes logs"):
            fc.match_signatures(model, known)
    for model, known in [(of_logs, of_logs), (linked, linked.loadings["data"])]:
        assert fc.match_signatures(model, known)["cosine"].to_numpy() == pytest.approx(1)
