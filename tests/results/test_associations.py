import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import factorcheck as fc
from factorcheck.plot.charts.meaning import scores_as_tested
from factorcheck.plot.sample_values import SampleValues
from factorcheck.results.associations import COLUMNS, associate
from factorcheck.stats.association import SplitPlot, cox, q_by_family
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
    assert table["q"].to_numpy() == pytest.approx(q_by_family(table["p"].to_numpy(), table["covariate"]))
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


def test_q_is_the_least_rate_at_which_the_two_steps_report_a_test():
    rng = np.random.default_rng(0)
    families = rng.integers(12, size=90)
    p = rng.random(90) ** (1 + families / 3)
    within = pd.Series(p).groupby(families).transform(stats.false_discovery_control)
    of_family = stats.false_discovery_control(within.groupby(families).min())
    q = q_by_family(p, families)
    for rate in np.geomspace(1e-4, 0.9, 60):
        is_chosen = of_family <= rate
        assert list(q <= rate) == list(is_chosen[families] & (within <= rate * is_chosen.mean()))


@pytest.mark.parametrize(("n_true", "n_null", "most"), [(0, 1, 0.065), (10, 1, 0.065), (3, 40, 0.3)])
def test_true_links_do_not_carry_null_covariates(n_true, n_null, most):
    rng, families = np.random.default_rng(0), np.repeat(np.arange(n_true + n_null), 20)
    is_null, false = families >= n_true, []
    for _ in range(600 if n_null == 1 else 60):
        q = q_by_family(np.where(is_null, rng.random(len(families)), 1e-6), families)
        assert (q[~is_null] < 0.05).all()
        false.append(len(set(families[is_null & (q < 0.05)])))
    assert np.mean(false) < most


def test_one_coin_flip_in_a_real_sheet_stays_null(infants):
    model, views, metadata = infants
    codes, rng = pd.factorize(metadata["Subject"])[0], np.random.default_rng(0)
    hits = 0
    for _ in range(40):
        sheet = metadata[["Subject", "Age"]].assign(coin=rng.choice(["heads", "tails"], 19)[codes])
        hits += associations(model, views, sheet).query("covariate == 'coin'")["q"].min() < 0.05
    assert hits <= 4


@pytest.fixture(scope="module")
def paradox():
    """Late visits score higher in each donor, but the donors with more late visits score lower."""
    rng, donor, visit = np.random.default_rng(0), np.repeat(np.arange(12), 8), np.tile(np.arange(8), 12)
    is_late = visit >= np.where(donor % 2, 1, 7)
    score = 2.0 * is_late - 3 * (donor % 2) + rng.normal(0, 0.7, 12)[donor] + rng.normal(0, 0.1, 96)
    assert score[is_late].mean() < score[~is_late].mean()
    ids, loadings = [f"s{number}" for number in range(96)], rng.standard_normal((30, 1))
    values = pd.DataFrame(score[:, None] @ loadings.T + rng.normal(0, 0.3, (96, 30)), ids)
    sheet = pd.DataFrame({"donor": donor, "stage": np.where(is_late, "late", "early")}, ids)
    sheet["age"] = is_late + rng.normal(0, 0.05, 96)
    model = fc.Model(pd.DataFrame({"Factor1": score}, ids), loadings)
    return fc.check(model, values, metadata=sheet, subject="donor")


def test_a_row_describes_the_contrast_that_gave_its_p(paradox):
    stage, age = (first_factor(paradox.covariates, name).iloc[0] for name in ("stage", "age"))
    assert (stage["contrast"], stage["high"], stage["q"] < 0.01) == ("within", "late", True)
    assert (age["contrast"], age["direction"], age["effect"] > 0.3) == ("within", "up", True)
    assert "within donor" in " ".join(str(paradox).split())


def test_the_chart_of_a_row_shows_its_contrast(paradox):
    values = SampleValues(paradox)
    (row,) = first_factor(paradox.covariates, "stage").itertuples()
    chart = scores_as_tested(values, row, values.get("stage"))
    early, late = chart.table.groupby(chart.table["place"].round())["score"].median()
    assert late - early == pytest.approx(2, abs=0.2)


def test_effects_are_partial_correlations_with_the_tested_part():
    rng, units = np.random.default_rng(0), np.repeat(np.arange(15), 4)
    x = rng.normal(size=60) + rng.normal(size=15)[units]
    between = pd.Series(x).groupby(units).transform("mean").to_numpy()
    values = np.column_stack([3 * between - x, between - x]) + rng.normal(0, [2, 1], (60, 2)) * [0.5, 1]
    test = SplitPlot(values, x, units, False)
    assert list(test.is_within) == [False, True]
    parts = between, x - between
    for y, tested, other, rho in zip(values.T, parts, parts[::-1], test.correlation(), strict=True):
        left = y - np.polyval(np.polyfit(other, y, 1), other)
        assert rho == pytest.approx(np.corrcoef(left, tested)[0, 1])
    assert test.eta_squared(values) == pytest.approx(test.correlation() ** 2)


def test_one_outlier_does_not_make_its_category_the_high_one(fitted):
    model, views = fitted
    scores = model.scores.copy()
    side = pd.Series(np.where(scores["Factor1"] > 0, "above", "below"), scores.index)
    scores.loc[scores["Factor1"].idxmin(), "Factor1"] = 1e3 * scores["Factor1"].max()
    table = associations(model.with_terms(scores=scores), views, side.to_frame("side"))
    assert first_factor(table, "side").iloc[0]["high"] == "above"


def test_a_clustered_test_is_that_of_the_units_means_or_of_paired_means():
    rng = np.random.default_rng(1)
    units, values = rng.permutation(np.arange(200) % 10), rng.normal(size=(200, 1))
    means = pd.Series(values[:, 0]).groupby(units).mean()
    between = stats.ttest_ind(means[:4], means[4:]).pvalue
    assert SplitPlot(values, units < 4, units, True).p == pytest.approx(between)
    arm = rng.integers(2, size=200)
    paired = pd.Series(values[:, 0]).groupby([units, arm]).mean().unstack()
    assert SplitPlot(values, arm, units, True).p == pytest.approx(
        stats.ttest_rel(paired[0], paired[1]).pvalue
    )


@pytest.mark.parametrize("is_centred", [False, True])
def test_a_rare_category_within_units_is_significant_by_chance_alone(is_centred):
    units, is_ill = np.repeat(np.arange(19), 6), np.isin(np.arange(114), [0, 6])
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(114, 2000)))
    if is_centred:  # As the scores of a model with the units for its groups are.
        noise -= noise.groupby(units).transform("mean")
    assert 0.03 < np.mean(SplitPlot(noise.rank().to_numpy(), is_ill, units, True).p < 0.05) < 0.075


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


def test_a_null_genotype_is_a_category_but_null_among_numbers_is_missing():
    study = fc.simulate(60, 30, 2)
    sheet = pd.DataFrame({"genotype": ["WT", "Null"] * 30, "dose": [*map(str, range(59)), "Null"]})
    table = fc.check(study.model, study.data, metadata=sheet.set_axis(study.model.samples)).covariates
    found = table.groupby("covariate")[["statistic", "n"]].first().loc[["genotype", "dose"]]
    assert found.to_numpy().tolist() == [["eta2", 60], ["spearman", 59]]
