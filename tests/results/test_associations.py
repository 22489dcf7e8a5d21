import numpy as np
import pandas as pd
import pytest
from scipy import stats

import factorcheck as fc
from factorcheck.results.associations import COLUMNS, associate
from tests.checks.swaps.studies import simulate, svd_model

N = 90


def associations(model, views, metadata=None):
    data = fc.read_data(views, metadata=metadata)
    return associate(fc.decompose(model, data), fc.inspect_residuals(model, data))


@pytest.fixture(scope="module")
def fitted():
    views, _ = simulate("absent", N, (40, 30), np.random.default_rng(0), rank=3)
    return svd_model(views, 3), views


def first_factor(table, covariate):
    return table[(table["name"] == "Factor1") & (table["covariate"] == covariate)].set_index("statistic")


def test_statistics_match_scipy_with_gaps_and_shuffled_metadata(fitted):
    model, views = fitted
    rng, score = np.random.default_rng(0), model.scores["Factor1"]
    metadata = pd.DataFrame(
        {"age": (score * 10 + rng.normal(size=N)).round(1), "arm": rng.choice([*"abc"], N)}
    )
    metadata.iloc[:7, 0] = metadata.iloc[80:, 1] = np.nan
    table = associations(model, views, metadata.sample(frac=1, random_state=0))
    rho = stats.spearmanr(score[7:], metadata["age"][7:])
    assert list(first_factor(table, "age").loc["spearman", ["effect", "p", "n"]]) == pytest.approx([*rho, 83])
    known, arm = score[:80], metadata["arm"][:80]
    eta2 = known.groupby(arm).transform("mean").var() / known.var()
    p = stats.f_oneway(*(ranks for _, ranks in known.rank().groupby(arm))).pvalue
    assert list(first_factor(table, "arm").loc["eta2", ["effect", "p", "n"]]) == pytest.approx([eta2, p, 80])
    assert table["q"].to_numpy() == pytest.approx(stats.false_discovery_control(table["p"]))
    assert set(table["tested"]) == {"factor", "error", "residual_component"}


def test_codes_are_categories_whatever_their_order(fitted):
    model, views = fitted
    third = pd.qcut(model.scores["Factor1"], 3, labels=False)
    codes = third.map({0: 2, 1: 3, 2: 1})
    metadata = pd.DataFrame(
        {
            "text": third.map("t{}".format),
            "stage": codes,
            "Batch_ID": codes,
            "declared": codes.astype("category"),
        }
    )
    table = associations(model, views, metadata)
    effects = [first_factor(table, name).loc["eta2", "effect"] for name in metadata]
    assert effects == pytest.approx([effects[0]] * 4)
    assert effects[0] > 0.7
    assert [len(first_factor(table, name)) for name in metadata] == [1, 2, 1, 1]


def test_each_kind_of_column(fitted):
    model, views = fitted
    score = model.scores["Factor1"]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(score.rank(), "D")
    columns = {
        "flag": score > 0,
        "nullable": (score > 0).astype("boolean").mask(score.rank() < 4),
        "date": dates.mask(score.rank() < 4),
        "date_text": dates.dt.strftime("%Y-%m-%d"),
        "number_text": score.map(str).mask(score.rank() < 4, "NA"),
        "id": score.index,
        "constant": 1,
        "empty": np.nan,
    }
    table = associations(model, views, pd.DataFrame(columns))
    assert set(table.attrs["skipped"]) == {"id", "constant", "empty"}
    for name in ("date", "date_text", "number_text"):
        assert first_factor(table, name)["effect"].to_dict() == {"spearman": pytest.approx(1)}
    for name in ("flag", "nullable"):
        assert first_factor(table, name).loc["eta2", "effect"] > 0.5


def test_depth_and_missingness_need_no_metadata(fitted):
    model, views = fitted
    table = associations(model, views)
    assert set(table["covariate"]) == {"depth (v0)", "depth (v1)", "missingness (v1)"}
    rho = stats.spearmanr(model.scores["Factor1"], views["v0"].sum(axis=1)).statistic
    assert first_factor(table, "depth (v0)").loc["spearman", "effect"] == pytest.approx(rho)


def test_rounding_error_is_not_depth():
    x = np.random.default_rng(0).random((30, 20))
    views = {"a": pd.DataFrame(x / x.sum(axis=1, keepdims=True))}
    assert associations(svd_model(views, 2), views).empty


def test_tiny_and_fitted_only_models():
    x = np.random.default_rng(0).random((20, 4))
    assert list(associations(fc.Model(np.ones((2, 1)), np.ones((4, 1))), x[:2])) == COLUMNS
    assert "factor" not in set(associations(fc.Model.from_fitted(shared=x / 2), x)["tested"])


def test_mofa_follows_subtype(shared_data):
    model = fc.read_model(shared_data / "models" / "mofapy2_a_plain" / "model.hdf5")
    metadata = pd.read_csv(shared_data / "real" / "breast_tcga" / "samples.csv", index_col=0)
    row = first_factor(associations(model, model.data, metadata), "subtype").loc["eta2"]
    assert row["effect"] == pytest.approx(0.88, abs=0.02)
