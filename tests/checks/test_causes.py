"""Faults that look alike in the totals are told apart."""

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.checks.diagnosis import ranked
from factorcheck.checks.finding import Finding
from tests.checks.studies import centred, svd, the, warned


@pytest.mark.parametrize(
    "change",
    [
        lambda x: 3 * x,
        lambda x: 1000 * x,
        lambda x: x / 2,
        lambda x: x / 1000,
        np.exp,
        lambda x: np.exp(x / 3) * 3,
        lambda x: x * np.geomspace(0.3, 3, x.shape[1]),
    ],
)
def test_another_scale(change):
    scores, loadings, data = centred()
    assert warned(fc.check(fc.Model(scores, loadings), data | {"b": change(data["b"])})) == [
        ("scale_mismatch", "b")
    ]


@pytest.mark.parametrize("multiple", [0, 1e-6, 0.01, 0.05])
@pytest.mark.parametrize("mean", [0.0, 5.0])
def test_nearly_empty_loadings_are_no_scale_mismatch(multiple, mean):
    scores, loadings, data = centred()
    means = {view: np.full(len(own), mean) for view, own in loadings.items()}
    model = fc.Model(scores, loadings | {"b": multiple * loadings["b"]}, intercepts=means)
    assert warned(fc.check(model, {view: own + mean for view, own in data.items()})) == [("view_error", "b")]


@pytest.mark.parametrize("first", [0, 60, 96])
def test_rows_that_slipped_by_one(first):
    scores, loadings, data = centred()
    data["a"][first:] = np.roll(data["a"][first:], 1, axis=0)
    result = fc.check(fc.Model(scores, loadings), data)
    assert warned(result) == [("row_order", "a")]
    assert min(map(int, the(result, "row_order").samples)) >= first


def test_a_view_shuffled_before_the_fit_does_not_follow_the_others():
    _, _, data = centred(widths=(80, 50, 60))
    data["c"] = np.random.default_rng(1).permutation(data["c"])
    assert warned(fc.check(svd(fc.read_data(data), 6), data, match="position")) == [("row_order", "c")]


def test_lost_intercepts():
    scores, loadings, data = centred()
    result = fc.check(fc.Model(scores, loadings), data | {"a": data["a"] + 4})
    assert warned(result) == [("missing_intercept", "a")]
    assert the(result, "missing_intercept").effect == pytest.approx(16 / 17, abs=0.01)


def test_adjacent_biased_features_are_no_region():
    scores, loadings, data = centred()
    data["a"][:, 10:15] += 1
    result = fc.check(fc.Model(scores, loadings), data, positions={"a": np.arange(80)})
    assert warned(result) == [("feature_bias", "a")]
    assert set(the(result, "feature_bias").features) == {"10", "11", "12", "13", "14"}


def test_a_region_needs_positions():
    study = fc.simulate(faults="ordered_region")
    assert "ordered_region" not in {finding.kind for finding in fc.check(study.model, study.data).findings}


def test_features_with_each_others_names():
    scores, loadings, data = centred()
    loadings["a"][[3, 7]] = [[2, 0, 0], [0, 2, 0]]
    data["a"][:, [7, 3]] = scores @ loadings["a"][[3, 7]].T + np.random.default_rng(1).normal(size=(120, 2))
    result = fc.check(fc.Model(scores, loadings), data)
    assert warned(result) == [("feature_misfit", "a")]
    assert set(the(result, "feature_misfit").features) == {"3", "7"}


def test_a_factor_split_between_samples():
    scores, loadings, data = centred()
    halves = scores[:, :1] * (np.arange(120)[:, None] % 2 == [0, 1])
    model = fc.Model(
        np.hstack([halves, scores[:, 1:]]), {view: own[:, [0, 0, 1, 2]] for view, own in loadings.items()}
    )
    assert the(fc.check(model, data), "redundant_factors").factors == ("Factor1", "Factor2")


def test_a_factor_that_tracks_missingness():
    scores, loadings, data = centred()
    data["a"][np.random.default_rng(1).random((120, 80)) < 0.3 + 0.12 * scores[:, 1:2]] = np.nan
    result = fc.check(fc.Model(scores, loadings), data)
    assert warned(result) == [("depth_factor", "a")]
    assert the(result, "depth_factor").factors == ("Factor2",)


def test_unmatched_ids_warn_only_when_the_model_loses_something():
    study = fc.simulate(60, (30, 30), 2)
    first, second = (study.data.to_frame(view) for view in study.data.views)
    absent = fc.check(study.model, {"view1": first.iloc[5:], "view2": second.assign(extra=1.0)})
    assert (the(absent, "unmatched_ids").level, the(absent, "unmatched_ids").features) == ("note", ("extra",))
    renamed = fc.check(study.model, {"view1": first.rename({"S01": "other"}), "view2": second})
    assert warned(renamed) == [("unmatched_ids", "view1")]
    assert the(renamed, "unmatched_ids").samples == ("other",)


def test_notes_on_reading_the_tables():
    scores, loadings, data = centred()
    result = fc.check(fc.Model(scores, loadings | {"b": 100 * loadings["b"]}), data | {"b": 100 * data["b"]})
    assert [(own.kind, own.level, own.views) for own in result.findings] == [
        ("dominant_view", "note", ("b",))
    ]
    model = fc.Model([[1, 1], [2, 2], [3, 1], [2, 1]], [[2, 1], [0, 2]])
    result = fc.check(model, pd.DataFrame([[2, 1], [3, 4], [6, 3], [5, 4]]))
    assert the(result, "not_projection").effect == pytest.approx(-1 / 16 - 47 / 64)
    model = fc.Model([[2, 1], [1, 1], [-1, 0], [-2, -2]], [[1, 1], [1, 0]], intercepts=[10, 5])
    result = fc.check(model, pd.DataFrame([[13, 7], [12, 5], [9, 5], [6, 3]]))
    assert the(result, "nonadditive_energies").effect == pytest.approx(7 / 19)


def test_past_seven_warnings_each_kind_keeps_its_worst():
    kinds = "feature_misfit", "sample_concentration", "feature_bias"
    found = ranked([Finding(kind, "warning", effect=effect) for kind in kinds for effect in (1, 4, 2, 3)])
    assert [own.level for own in found] == ["warning"] * 7 + ["note"] * 5
    assert [own.effect for own in found[:7]] == [4, 3, 2, 4, 3, 4, 3]
    assert {own.level for own in ranked([Finding("sample_swap", "warning", effect=1)] * 9)} == {"warning"}


def test_exponentials_of_features_at_many_levels():
    scores, loadings, data = centred()
    means = {view: np.linspace(-20, 40, len(own)) for view, own in loadings.items()}
    model = fc.Model(5 * scores, loadings, intercepts=means)
    shifted = {view: 5 * own + means[view] for view, own in data.items()}
    assert warned(fc.check(model, shifted | {"a": np.exp(shifted["a"])})) == [("scale_mismatch", "a")]


def test_two_proportions_are_not_redundant():
    rng = np.random.default_rng(0)
    scores, loadings = rng.dirichlet([1, 1], 100), rng.gamma(2, 10, (60, 2))
    assert warned(fc.check(fc.Model(scores, loadings, loss="kl"), rng.poisson(scores @ loadings.T))) == []


@pytest.mark.parametrize(
    ("draw", "loss", "level"),
    [
        (lambda rng, mean: rng.poisson(mean), "squared", "warning"),
        (lambda rng, mean: mean * rng.lognormal(-0.02, 0.2, mean.shape), "squared", "warning"),
        (lambda rng, mean: rng.poisson(mean * rng.gamma(2, 0.5, mean.shape)), "kl", "note"),
    ],
)
def test_spread_that_follows_a_skewed_fit(draw, loss, level):
    rng = np.random.default_rng(0)
    scores, loadings = 0.05 + rng.gamma(0.3, 1, (300, 1)), rng.gamma(5, 4, (60, 1))
    result = fc.check(fc.Model(scores, loadings, loss=loss), draw(rng, scores @ loadings.T))
    assert the(result, "mean_variance").level == level


def test_counts_that_are_all_raised_alike_are_shifted_and_not_multiplied():
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(2, 1, (100, 2)), rng.gamma(8, 0.5, (60, 2))
    model, counts = fc.Model(scores, loadings, loss="kl"), rng.poisson(scores @ loadings.T)
    assert warned(fc.check(model, counts + 25)) == [("missing_intercept", "data")]
    assert warned(fc.check(model, 3 * counts)) == [("scale_mismatch", "data")]
