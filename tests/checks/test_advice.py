"""Advice names an option that the model's fitter has, and following it makes the finding go."""

import json
import re
import shlex

import numpy as np
import pytest

import factorcheck as fc
from factorcheck.cli.app import main
from tests.checks.studies import centred, lopsided, new_samples, svd, the, warned, with_faint_link

OPTION = re.compile(r"\((\w+)=(.+?)\)[.;,]")


def kinds(result):
    return {finding.kind for finding in result.findings}


def simulated(**arguments):
    return fc.simulate(**{"n_samples": 150, "n_features": 80, "rank": 3} | arguments)


def skewed():
    rng = np.random.default_rng(0)
    return np.exp(
        5 + rng.normal(0, 0.5, (150, 2)) @ rng.normal(0, 1, (2, 60)) + rng.normal(0, 0.3, (150, 60))
    )


def evenly_noisy():
    rng = np.random.default_rng(0)
    mean = (0.2 + rng.gamma(0.5, 1, (200, 2))) @ rng.gamma(4, 5, (2, 60))
    return np.maximum(mean + rng.normal(0, 1, mean.shape), 0.1)


def with_batch(**arguments):
    return simulated(faults="residual_structure", **arguments).data


def with_own_factors():
    study = simulated(n_features=(150, 40), types="nonnegative", rank=2)
    other = simulated(n_features=(150, 40), types="nonnegative", rank=2, seed=1)
    second = other.data.to_frame("view2") + 0.3 * study.data.to_frame("view2")
    return {"view1": 100 * study.data.to_frame("view1"), "view2": second}


def along_a_line():
    scores, loadings, _ = centred(widths=(80,))
    scores[:, 2] = 0.8 * np.sin(np.arange(120) / 8)
    return scores @ loadings["a"].T + np.random.default_rng(2).standard_normal((120, 80))


def counts(**arguments):
    return simulated(types="counts", **arguments).data


SQUARED = {"loss": "squared", "transform": "none"}
#: The kind; the data, fitter and its arguments that give it; and the option that is advised.
CASES = {
    "counts, factors": ("mean_variance", counts, fc.fit_factors, {"rank": 3} | SQUARED, "loss"),
    "counts, nmf": ("mean_variance", counts, fc.fit_nmf, {"rank": 3} | SQUARED, "loss"),
    "dispersed": (
        "mean_variance",
        lambda: counts(dispersion=0.5),
        fc.fit_nmf,
        {"rank": 3, "loss": "kl"},
        "loss",
    ),
    "binary": ("mean_variance", lambda: simulated(types="binary").data, fc.fit_factors, SQUARED, "loss"),
    "skewed": ("mean_variance", skewed, fc.fit_factors, {"rank": 6} | SQUARED, "transform"),
    "even": ("mean_variance", evenly_noisy, fc.fit_nmf, {"rank": 2, "loss": "is"}, "loss"),
    "low rank": (
        "residual_structure",
        lambda: simulated().data.to_frame(),
        fc.fit_factors,
        {"rank": 2},
        "rank",
    ),
    "batch": (
        "residual_structure",
        lambda: with_batch(rank=1, seed=1),
        fc.fit_factors,
        {"rank": 1},
        "covariates",
    ),
    "spare": (
        "inactive_factor",
        lambda: counts(rank=2),
        fc.fit_nmf,
        {"rank": 4, "loss": "kl", "l1": 0.1},
        "rank",
    ),
    "view": (
        "view_error",
        with_own_factors,
        fc.fit_nmf,
        {"rank": 2, "view_weights": "none"},
        "specific_rank",
    ),
    "place": ("sample_pattern", along_a_line, fc.fit_factors, {"rank": 2}, "rank"),
}


@pytest.mark.parametrize("case", CASES)
def test_refitting_as_advised(case):
    kind, make, fitter, arguments, expected = CASES[case]
    data, places = make(), np.arange(120) if kind == "sample_pattern" else None
    finding = the(fc.check(fitter(data, **arguments), data, coordinates=places), kind)
    name, value = OPTION.search(finding.advice).groups()
    assert name == expected
    again = fitter(data, **arguments | {name: json.loads(value)})
    assert kind not in kinds(fc.check(again, data, coordinates=places))


@pytest.mark.parametrize("fault", ["outlier_factor", "sample_concentration", "sample_swap"])
def test_refitting_without_the_samples(fault):
    study = simulated(n_features=(80, 60), faults=fault)
    frames = {view: study.data.to_frame(view) for view in study.data.views}
    named = list(the(fc.check(fc.fit_factors(frames, len(study.truth.factors)), frames), fault).samples)
    rest = {view: frame.drop(index=named) for view, frame in frames.items()}
    assert warned(fc.check(fc.fit_factors(rest, 3), rest)) == []


def test_the_command_line_gets_its_own_options(tmp_path, capsys):
    counts().to_frame().to_csv(tmp_path / "counts.csv")
    command = ["fit", str(tmp_path / "counts.csv"), "--method", "nmf", "--rank", "3", "--strict"]
    command += ["--samples-in", "rows"]
    assert main([*command, "--loss", "squared", "--transform", "none"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    (advised,) = re.findall(r"loss for counts \((--.+?)\)", printed)
    assert main([*command, *shlex.split(advised)]) == 0


def test_counts_that_a_poisson_fit_finds_too_wide_at_low_values_are_advised_a_dispersion(shared_data):
    findings = fc.check(shared_data / "models/mofapy2_c_poisson/model.hdf5").findings
    (advice,) = (own.advice for own in findings if own.kind == "mean_variance" and own.views == ("adt",))
    assert "negative binomial" in advice


@pytest.mark.parametrize("loss", ["kl", "is"])
def test_counts_are_never_advised_squared_error(loss):
    values = np.ceil(evenly_noisy())
    for finding in fc.check(fc.fit_nmf(values, 2, loss=loss), values).findings:
        assert "squared error" not in finding.advice


@pytest.mark.parametrize("by_model", [True, False])
def test_logs_are_not_advised_where_they_cannot_help(by_model):
    rng = np.random.default_rng(0)
    score = rng.standard_normal((200, 1))
    logs = 20 + score * rng.uniform(1, 2, 60) + 0.1 * np.exp(score / 2) * rng.standard_normal((200, 60))
    values, transform = (np.exp(logs), "log") if by_model else (logs, "none")
    model = fc.fit_factors(values, 1, loss="squared", transform=transform)
    finding = the(fc.check(model, values), "mean_variance")
    assert finding.effect > 2
    assert (finding.level, "logs" in finding.advice) == ("note", False)


def test_taking_logs_before_centring():
    def standardised(values):
        values = (values - values.mean(axis=0)) / values.std(axis=0)
        return fc.check(fc.fit_factors(values, 6), values)

    finding = the(standardised(skewed()), "mean_variance")
    assert (finding.level, "take logs first" in finding.advice) == ("warning", True)
    assert "mean_variance" not in kinds(standardised(np.log(skewed())))


def test_another_tools_model_gets_no_option_of_ours():
    study = simulated(types="counts", faults="mean_variance")
    assert not OPTION.search(the(fc.check(study.model, study.data), "mean_variance").message)


def test_no_higher_rank_is_advised_beside_a_spare_factor():
    scores, loadings, data = centred(widths=(80,), rank=4)
    loadings["a"][:, 3] = 0
    finding = the(fc.check(fc.Model(scores, loadings), data), "residual_structure")
    assert finding.level == "warning"
    assert "higher rank" not in finding.message


def planted(fault):
    """A study with a fault, its tables, and the finding about it."""
    study = simulated(n_features=(80, 60), faults=fault)
    frames = {view: study.data.to_frame(view) for view in study.data.views}
    return study, frames, the(fc.check(study.model, frames), fault)


@pytest.mark.parametrize("fault", ["inactive_factor", "redundant_factors"])
def test_refitting_with_one_factor_fewer(fault):
    study, frames, _ = planted(fault)
    assert fault not in kinds(fc.check(fc.fit_factors(frames, len(study.model.factors) - 1), frames))


def test_giving_the_model_the_feature_means():
    scores, loadings, data = centred(widths=(80,))
    values = data["a"] + np.linspace(2, 8, 80)
    assert (
        "feature means"
        in the(fc.check(fc.Model(scores, loadings), {"a": values}), "missing_intercept").advice
    )
    model = fc.Model(scores, loadings, intercepts={"a": values.mean(axis=0)})
    assert warned(fc.check(model, {"a": values})) == []


@pytest.mark.parametrize("fault", ["scale_mismatch", "row_order", "feature_bias", "feature_misfit"])
def test_putting_right_what_is_named(fault):
    scores, loadings, data = centred()
    wrong = {
        "scale_mismatch": 3 * data["a"],
        "row_order": data["a"][::-1],
        "feature_bias": data["a"] + 2 * (np.arange(80) < 3),
        "feature_misfit": data["a"][:, [1, 0, *range(2, 80)]],
    }[fault]
    model = fc.Model(scores, loadings)
    finding = the(fc.check(model, data | {"a": wrong}), fault)
    is_named = model.loadings["a"].index.astype(str).isin(finding.features) | (not finding.features)
    assert finding.views == ("a",)
    assert warned(fc.check(model, data | {"a": np.where(is_named, data["a"], wrong)})) == []


def test_correcting_the_spelling_of_ids():
    study = simulated()
    frame = study.data.to_frame()
    misspelt = frame.rename(index={name: f"{name}x" for name in frame.index[:40]})
    assert "unmatched_ids" in kinds(fc.check(study.model, misspelt))
    assert "unmatched_ids" not in kinds(fc.check(study.model, misspelt.rename(lambda own: own.rstrip("x"))))


def test_joining_a_stray_view_properly():
    _, _, data = centred(widths=(80, 60, 50))
    joined = data | {"c": data["c"][::-1]}
    assert the(fc.check(svd(fc.read_data(joined), 3), joined, match="position"), "row_order").views == ("c",)
    assert warned(fc.check(svd(fc.read_data(data), 3), data, match="position")) == []


def test_analysing_unrelated_views_separately():
    frames = {"a": centred()[2]["a"], "b": centred(seed=1)[2]["b"]}
    model = svd(fc.read_data(frames), 6)
    assert "weak_sharing" in kinds(fc.check(model, frames, match="position"))
    for frame in frames.values():
        assert warned(fc.check(fc.fit_factors(frame, 6), frame)) == []


def test_more_factors_take_up_a_region():
    study = simulated(faults="ordered_region")
    frame = study.data.to_frame()
    positions = {"data": np.arange(80)}
    finding = the(fc.check(fc.fit_factors(frame, 3), frame, positions=positions), "ordered_region")
    name, value = OPTION.search(finding.advice).groups()
    again = fc.fit_factors(frame, **{name: json.loads(value)})
    assert "ordered_region" not in kinds(fc.check(again, frame, positions=positions))


def test_normalising_takes_away_a_depth_factor():
    values = counts(rank=2).to_frame()
    values = np.random.default_rng(0).poisson(20 * values.mul(np.geomspace(0.3, 3, 150), axis=0))
    arguments = {"rank": 4, "loss": "squared"}
    logs = np.log1p(values)
    assert "depth_factor" in kinds(fc.check(fc.fit_factors(logs, **arguments), logs))
    logs = np.log1p(1e4 * values / values.sum(axis=1, keepdims=True))
    assert "depth_factor" not in kinds(fc.check(fc.fit_factors(logs, **arguments), logs))


def test_refitting_with_the_novel_samples():
    model, values = new_samples(30)
    assert "novel_samples" in kinds(fc.check_new(model, values))
    assert "novel_samples" not in kinds(fc.check_new(fc.fit_nmf(values[::2], 4, loss="kl"), values[1::2]))


def unstable(model, data):
    result = fc.check(model, data).with_stability(fc.stability(model, data, n_splits=3))
    return [finding for finding in result.findings if finding.kind == "unstable_factor"]


def test_choosing_the_rank_takes_away_unstable_factors():
    data = simulated(types="nonnegative").data
    (finding,) = unstable(fc.fit_nmf(data, 8, **SQUARED), data)
    name, value = OPTION.search(finding.advice).groups()
    again = fc.fit_nmf(data, **SQUARED | {name: json.loads(value)})
    assert len(again.factors) == 3
    assert unstable(again, data) == []


def test_more_samples_pin_down_a_factor_that_the_fit_supports():
    scores, loadings, _ = centred(800, widths=(80,))
    values = scores * [2, 0.7, 0.35] @ loadings["a"].T + np.random.default_rng(1).standard_normal((800, 80))
    (finding,) = unstable(fc.fit_factors(values[:70]), values[:70])
    assert "more samples" in finding.advice
    again = fc.fit_factors(values)
    assert len(again.factors) == 3
    assert unstable(again, values) == []


def test_choosing_the_rank_confirms_a_fit_to_noise():
    noise = np.random.default_rng(0).gamma(20, 1, (100, 60))
    finding = the(fc.check(fc.fit_nmf(noise, 4, **SQUARED), noise), "noise_fit")
    name, value = OPTION.search(finding.advice).groups()
    again = fc.fit_nmf(noise, **SQUARED | {name: json.loads(value)})
    assert again.notes["message"].str.contains("No structure was found").any()


def test_reading_a_predicted_factor_as_a_link():
    model, data = with_faint_link()
    (factor,) = the(fc.check(model, data), "hidden_sharing").factors
    loadings = {view: own.to_numpy() for view, own in model.loadings.items()}
    result = fc.check(fc.Model(model.scores.to_numpy(), loadings, shared=list(model.factors)), data)
    assert result.variance.factors.loc[("b", factor), "role"] == "shared"
    assert not kinds(result) & {"hidden_sharing", "weak_sharing"}


def test_the_figures_to_quote_are_free_of_the_fault():
    result = lopsided()
    variance = result.variance
    assert {"nonadditive_energies", "not_projection", "dominant_view"} <= kinds(result)
    # By hand: the views' variances are 30 + 8 and 0.18 + 0.14, and the fit leaves 1 + 1 and 0.02 + 0.02.
    explained = np.array([1 - 2 / 38, 1 - 0.04 / 0.32])
    assert variance.headline["explained"].to_numpy() == pytest.approx(explained)
    shares = variance.factors["share"].groupby("view").sum() + variance.views["offset"]
    assert shares.to_numpy() == pytest.approx(explained)
    assert variance.pooled_headline.loc["equal", "explained"] == pytest.approx(explained.mean())
