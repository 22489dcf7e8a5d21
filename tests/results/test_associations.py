import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import factorcheck as fc
from factorcheck.results.associations import COLUMNS, associate
from factorcheck.stats.association import clustered_test, cox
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
    assert set(table["covariate"]) == {"mean (v0)", "mean (v1)", "missingness (v1)"}
    rho = stats.spearmanr(model.scores["Factor1"], views["v0"].sum(axis=1)).statistic
    assert first_factor(table, "mean (v0)").loc["spearman", "effect"] == pytest.approx(rho)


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


def test_the_direction_and_the_high_category_are_given(fitted):
    model, views = fitted
    score = model.scores["Factor1"]
    side = pd.Series(np.where(score > 0, "above", "below"), score.index).mask(
        score == score.max(), "a remark"
    )
    table = associations(model, views, pd.DataFrame({"falling": -score, "side": side}))
    assert list(first_factor(table, "falling").iloc[0][["direction", "high", "unit"]]) == ["down", "", ""]
    assert list(first_factor(table, "side").iloc[0][["direction", "high"]]) == ["", "above"]


@pytest.fixture(scope="module")
def infants(shared_data):
    folder = shared_data / "real" / "kostic"
    logs = np.log1p(pd.read_csv(folder / "mtb.tsv.gz", sep="\t", index_col=0))
    views = {"mtb": logs.fillna(logs.mean())}
    return svd_model(views, 6), views, pd.read_csv(folder / "metadata.tsv.gz", sep="\t", index_col="Sample")


@pytest.mark.parametrize("way", ["found", "numbered", "given"])
def test_coin_flips_by_subject_stay_null(way, infants):
    model, views, metadata = infants
    codes, rng = pd.factorize(metadata["Subject"])[0], np.random.default_rng(0)
    flips = pd.DataFrame(rng.choice(["heads", "tails"], (19, 40))[codes], metadata.index).add_prefix("coin")
    flips = flips.assign(child=codes if way == "numbered" else metadata["Subject"], Age=metadata["Age"])
    data = fc.read_data(views, metadata=flips)
    table = fc.check(model, data, subject="child" if way == "given" else None).covariates
    coins = table[table["covariate"].str.startswith("coin")]
    assert set(coins["unit"]) == {"child"}
    assert set(coins["n_units"]) == {19}
    assert coins.query("q < 0.05")["covariate"].nunique() <= 2
    assert 0.02 < (coins["p"] < 0.05).mean() < 0.08
    assert table.query("covariate == 'Age'")["q"].min() < 1e-4


def test_a_clustered_test_is_that_of_the_units_means_or_of_paired_means():
    rng = np.random.default_rng(1)
    units, values = rng.permutation(np.arange(200) % 10), rng.normal(size=(200, 1))
    means = pd.Series(values[:, 0]).groupby(units).mean()
    between = stats.ttest_ind(means[:4], means[4:]).pvalue
    assert clustered_test(values, units < 4, units, True) == pytest.approx(between)
    arm = rng.integers(2, size=200)
    paired = pd.Series(values[:, 0]).groupby([units, arm]).mean().unstack()
    assert clustered_test(values, arm, units, True) == pytest.approx(
        stats.ttest_rel(paired[0], paired[1]).pvalue
    )


@pytest.mark.parametrize("is_centred", [False, True])
def test_a_rare_category_within_units_is_significant_by_chance_alone(is_centred):
    units, is_ill = np.repeat(np.arange(19), 6), np.isin(np.arange(114), [0, 6])
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(114, 2000)))
    if is_centred:  # As the scores of a model with the units for its groups are.
        noise -= noise.groupby(units).transform("mean")
    assert 0.03 < np.mean(clustered_test(noise.rank().to_numpy(), is_ill, units, True) < 0.05) < 0.075


def test_a_column_that_nests_but_explains_nothing_is_no_unit(fitted):
    model, views = fitted
    boxes = np.arange(N) % 18
    table = associations(
        model, views, pd.DataFrame({"box": boxes.astype(str), "side": boxes < 9}, model.samples)
    )
    assert set(table.query("covariate == 'side'")["unit"]) == {""}


def test_cox_maximises_efrons_partial_likelihood():
    rng = np.random.default_rng(2)
    z = stats.zscore(rng.normal(size=60), ddof=1)
    times, events = np.ceil(5 * rng.exponential(np.exp(-z))), rng.random(60) < 0.7

    def loss(beta):
        total, hazard = -beta * z[events].sum(), np.exp(beta * z)
        for time in np.unique(times[events]):
            tied = hazard[events & (times == time)]
            total += sum(np.log(hazard[times >= time].sum() - k * tied.mean()) for k in range(len(tied)))
        return total

    best = optimize.minimize_scalar(loss).x
    information = (loss(best + 1e-3) - 2 * loss(best) + loss(best - 1e-3)) / 1e-6
    effect, p = cox(3 * z[:, None] + 1, times, events)
    assert effect == pytest.approx(best, abs=1e-6)
    assert p == pytest.approx(2 * stats.norm.sf(abs(best) * np.sqrt(information)), rel=1e-3)


def test_time_to_treatment_is_tested_as_censored(shared_data):
    model = fc.read_model(shared_data / "models/mofapy2_c_bernoulli/model.hdf5")
    sheet = shared_data / "real/cll/time_to_treatment.tsv"
    table = fc.check(model, metadata=sheet, survival=("TTT", "treatedAfter")).covariates
    rows = table.query("covariate == 'TTT' and tested == 'factor'").set_index("name")
    assert set(rows["statistic"]) == {"cox"}
    assert rows.loc[model.loadings["mutations"].loc["IGHV"].abs().idxmax(), "p"] < 1e-4
    for survival, message in (
        ("TTT", "two metadata columns"),
        (("TTT", "Gender"), "Write 1 or TRUE"),
        (("treatedAfter", "TTT"), "durations|Write 1"),
        (("TTT", "absent"), "names the column"),
    ):
        with pytest.raises(fc.InputError, match=message):
            fc.check(model, metadata=sheet, survival=survival)
