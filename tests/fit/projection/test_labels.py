import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.cli import main

nan = np.nan
SCORES = pd.DataFrame([[1.0, 0], [0, 1], [2, 2]], index=["t1", "t2", "t3"])
RNA = pd.DataFrame([[1.0, 0], [1, 1], [0, 2]], index=["g1", "g2", "g3"])
PROTEIN = pd.DataFrame([[3.0, 0]], index=["p1"])


@pytest.fixture
def model():
    return fc.Model(
        SCORES, {"rna": RNA, "protein": PROTEIN}, intercepts={"rna": [10, 20, 30], "protein": [1]}
    )


def table(values, samples, features):
    return pd.DataFrame(values, index=samples.split(), columns=features.split(), dtype=float)


def test_features_by_name_and_samples_by_id(model):
    rna = table([[28, 7, 12], [32, 7, nan]], "a b", "g3 other g1")
    scores = fc.project(model, {"protein": table([[10], [4]], "b c", "p1"), "rna": rna})
    assert list(scores.index) == ["b", "c", "a"]
    np.testing.assert_allclose(scores, [[3, 1], [1, nan], [2, -1]])
    messages = " ".join(note.message for note in scores.attrs["notes"])
    assert all(name in messages for name in ("'other'", "'g2'", "'c'"))
    assert len(pd.concat([scores, scores])) == 6


def test_position_must_be_asked_for(model):
    new = {"rna": np.array([[13, 20, 30], [12, 21, 28]])}
    with pytest.raises(fc.InputError, match="position"):
        fc.project(model, new)
    np.testing.assert_allclose(fc.project(model, new, match="position"), [[5 / 3, -1 / 3], [2, -1]])
    assert fc.check_new(model, new, match="position").residuals.views["residual_ss"].item() == pytest.approx(
        4
    )


def test_groups_choose_the_intercepts():
    intercepts = table([[0, 0, 0], [10, 20, 30]], "x y", "g1 g2 g3")
    model = fc.Model(SCORES, RNA, intercepts=intercepts, groups=["x", "y", "y"])
    new = table([[12, 21, 28], [1, 2, 2]], "a b", "g1 g2 g3")
    data = fc.read_data(new, metadata=pd.DataFrame({"site": ["x", "y"]}, index=["b", "a"]))
    for groups in ("site", ["y", "x"], {"b": "x", "a": "y"}):
        np.testing.assert_allclose(fc.project(model, data, groups=groups), [[2, -1], [1, 1]])
    np.testing.assert_allclose(fc.project(model, model.fitted().iloc[::-1]), SCORES[::-1], atol=1e-12)
    assert fc.project_model(model, new[:1], groups=["y"]).fitted().to_numpy() == pytest.approx(
        new[:1].to_numpy()
    )
    for groups, cause in [(None, "needs a group"), (["x", "z"], "'z'"), ("place", "'site'")]:
        with pytest.raises(fc.InputError, match=cause):
            fc.project(model, data, groups=groups)


def test_views_with_their_own_scores():
    model = fc.Model(
        {"rna": SCORES, "protein": SCORES[[0]].to_numpy() * pd.DataFrame([[1]] * 3, index=SCORES.index)},
        {"rna": RNA, "protein": PROTEIN[[0]].to_numpy()},
    )
    scores = fc.project(
        model, {"rna": table([[2, 1, -2]], "a", "g1 g2 g3"), "protein": table([[15]], "a", "p1")}
    )
    np.testing.assert_allclose(scores["rna"], [[2, -1]])
    np.testing.assert_allclose(scores["protein"], [[5, 0]])


def test_bad_input():
    with pytest.raises(fc.InputError, match="no loadings"):
        fc.project(fc.Model.from_fitted(shared=np.eye(3)), np.eye(3))
    with pytest.raises(fc.InputError, match="negative"):
        fc.project(fc.Model(np.eye(2), RNA.to_numpy(), loss="kl"), -np.eye(3))
    with pytest.raises(fc.InputError, match="infinite"):
        fc.project(fc.Model(np.eye(2), RNA.to_numpy()), np.full((1, 3), np.inf))


def test_impute_keeps_what_was_observed(model):
    rna = table([[28, 7, 12], [nan, nan, 13]], "a b", "g3 other g1")
    filled = fc.impute(model, {"rna": rna})
    pd.testing.assert_frame_equal(
        filled["rna"], table([[28, 7, 12, 21], [nan, nan, 13, nan]], "a b", "g3 other g1 g2")
    )
    pd.testing.assert_frame_equal(filled["protein"], table([[7], [10]], "a b", "p1"))
    assert rna.isna().sum().sum() == 2


def test_check_new(model):
    result = fc.check_new(model, {"rna": table([[12, 21, 28], [13, 20, 30]], "a b", "g1 g2 g3")})
    np.testing.assert_allclose(result.residuals.samples["residual_ss"], [0, 4], atol=1e-12)
    assert result.variance.views.loc["rna", "r2"] == pytest.approx(1 - 4 / 3)


def test_imported_pca_gives_back_its_scores(shared_data):
    model = fc.read_model(shared_data / "models" / "scanpy_pca" / "pca.h5ad")
    np.testing.assert_allclose(fc.project(model, model.data), model.scores, atol=1e-3)


def test_imported_mofa_with_a_binary_view(shared_data):
    folder = shared_data / "models" / "mofapy2_c_bernoulli"
    model = fc.read_model(folder / "model.hdf5")
    has_drugs = model.data.to_frame("drugs").dropna().index
    scores = fc.project(model, model.data)
    assert scores.loc[has_drugs].notna().all(axis=None)
    assert scores["Factor1"][has_drugs].corr(model.scores["Factor1"][has_drugs]) > 0.9


def test_command(model, tmp_path, capsys):
    model.save(tmp_path / "model.h5")
    table([[12, 21, 28], [13, 20, 30], [12, nan, 28]], "a b c", "g1 g2 g3").to_csv(tmp_path / "new.csv")
    arguments = ["project", str(tmp_path / "model.h5"), f"rna={tmp_path / 'new.csv'}"]
    assert main([*arguments, "--impute", "-o", str(tmp_path / "out")]) == 0
    tables = tmp_path / "out" / "tables"
    np.testing.assert_allclose(
        pd.read_csv(tables / "scores.csv", index_col="sample"), [[2, -1], [5 / 3, -1 / 3], [2, -1]]
    )
    assert pd.read_csv(tables / "imputed_rna.csv", index_col="sample").loc["c", "g2"] == pytest.approx(21)
    assert "1.667" in capsys.readouterr().out
    assert main(arguments[:2]) == 2


def test_a_series_or_a_flat_list_is_one_sample(model):
    scores = fc.project(model, {"rna": pd.Series({"g3": 28, "g1": 12, "g2": 21}, name="new")})
    np.testing.assert_allclose(scores.loc["new"], [2, -1])
    plain = fc.Model(SCORES, RNA.to_numpy(), intercepts=[10, 20, 30])
    for sample in ([12, nan, 28], np.array([12, 21, 28])):
        np.testing.assert_allclose(fc.project(plain, sample), [[2, -1]])
    lone_feature = fc.project(model, {"protein": [10, 4]}, match="position")
    np.testing.assert_allclose(lone_feature["Factor1"], [3, 1])
