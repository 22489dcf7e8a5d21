import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.swaps import embedding, find_swaps, pairs
from factorcheck.checks.swaps.exchange import Exchange, Ridge
from factorcheck.checks.swaps.pairs import BothWays, _optimism, screen_pairs
from tests.checks.swaps.studies import FAMILIES, random_pair, simulate, svd_model, swapped, swaps_in


def named(findings):
    return [set(finding.samples) for finding in findings]


def study(family="gaussian", n=120, widths=(150, 80, 100), seed=0):
    rng = np.random.default_rng(seed)
    views, groups = simulate(family, n, widths, rng, rank=6)
    return views, groups, random_pair(views, rng)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_swap_is_named_with_its_view_and_clean_data_are_not(family):
    views, groups, pair = study(family)
    model, faulty = svd_model(views, 9, groups), swapped(views, "v1", pair)
    findings, outcomes = swaps_in(model, views)
    assert not findings
    assert {outcome.status for outcome in outcomes} == {"passed"}
    for fitted in (model, svd_model(faulty, 9, groups)):
        findings, outcomes = swaps_in(fitted, faulty)
        assert named(findings) == [set(pair)]
        assert findings[0].views[0] == "v1"
        assert outcomes[1].status == "found"


def test_one_view_shows_a_swap_made_after_the_fit_and_admits_it_is_blind_to_others():
    views, _, pair = study(widths=(100,))
    model = svd_model(views, 7)
    assert named(swaps_in(model, swapped(views, "v0", pair))[0]) == [set(pair)]
    (outcome,) = swaps_in(model, views)[1]
    assert (outcome.status, outcome.power) == ("low power", 0)
    assert "cannot be seen" in outcome.detail


def test_two_views_share_the_blame():
    views, _, pair = study(widths=(100, 60))
    faulty = swapped(views, "v0", pair)
    (finding,) = swaps_in(svd_model(faulty, 8), faulty)[0]
    assert set(finding.views) == {"v0", "v1"}
    assert "cannot tell which" in finding.message


def test_several_swaps_do_not_hide_each_other():
    views, _, _ = study()
    planted = [(f"s{i}", f"s{i + 50}") for i in range(5)]
    for pair in planted:
        views = swapped(views, "v2", pair)
    assert sorted(map(sorted, named(swaps_in(svd_model(views, 9), views)[0]))) == list(map(list, planted))


def test_unrelated_views_report_low_power():
    views = {f"v{seed}": study(widths=(60,), seed=seed)[0]["v0"] for seed in range(2)}
    findings, outcomes = swaps_in(svd_model(views, 8), views)
    assert not findings
    assert [(outcome.status, outcome.power < 0.02) for outcome in outcomes] == [("low power", True)] * 2


def test_the_stated_power_is_what_real_swaps_meet():
    rng = np.random.default_rng(0)
    views, _ = simulate("gaussian", 100, (40, 40), rng, rank=4, noise=2.0)
    model = svd_model(views, 6)
    stated = swaps_in(model, views)[1][0].power
    found = []
    for _ in range(60):
        faulty = swapped(views, "v0", pair := random_pair(views, rng))
        found.append(set(pair) in named(swaps_in(svd_model(faulty, 6), faulty)[0]))
    assert 0.2 < stated < 0.85
    assert np.mean(found) == pytest.approx(stated, abs=0.15)


def test_noisy_samples_are_not_a_pair():
    views, _, _ = study()
    views["v0"].iloc[:4] += np.random.default_rng(0).normal(0, 6, (4, 150))
    assert not swaps_in(svd_model(views, 9), views)[0]


@pytest.mark.parametrize("family", ["gaussian", "raw counts"])
def test_units_and_repeats_change_nothing(family):
    views, _, pair = study(family)
    results = []
    for unit in (1, 1e-30, 1e30):
        faulty = {name: x * unit for name, x in swapped(views, "v0", pair).items()}
        results.append(swaps_in(svd_model(faulty, 9), faulty)[0][0].effect)
    assert results == pytest.approx([results[0]] * 3, rel=1e-3)


def test_a_fit_in_far_larger_units_does_not_overflow():
    views, _, _ = study("raw counts")
    findings, outcomes = swaps_in(svd_model(views, 9), {name: x * 1e-45 for name, x in views.items()})
    assert not findings
    assert outcomes[0].power > 0.5


def test_skipped_views_are_neither_examined_nor_used():
    views, _, pair = study()
    findings, outcomes = swaps_in(svd_model(views, 9), swapped(views, "v1", pair), skip_views=["v1"])
    assert not findings
    assert [outcome.status for outcome in outcomes] == ["passed", "not run", "passed"]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_swap_outside_the_subsample_is_found(monkeypatch, storage):
    monkeypatch.setattr(embedding, "MOST_ROWS", 200)
    monkeypatch.setattr(pairs, "MOST_TRAINING", 300)
    monkeypatch.setattr(pairs, "CHUNK_ROWS", 2000)
    views, _, _ = study("counts", n=4000, widths=(200, 150))
    model, faulty = svd_model(views, 8), swapped(views, "v0", ("s7", "s3000"))
    data = {name: storage(x.to_numpy()) for name, x in faulty.items()}
    findings, outcomes = find_swaps(fc.inspect_residuals(model, data, match="position"))
    assert named(findings) == [{"s7", "s3000"}]
    assert "subsample of 200 samples" in outcomes[0].detail


def test_models_known_by_their_fit_and_data_without_ids():
    views, _, _ = study(widths=(80,))
    x = views["v0"].to_numpy(copy=True)
    model = fc.Model.from_fitted(shared=svd_model(views, 7).fitted().to_numpy())
    assert not swaps_in(model, x)[0]
    x[[3, 9]] = x[[9, 3]]
    assert named(swaps_in(model, x)[0]) == [{"3", "9"}]


@pytest.mark.parametrize("n", [1, 3, 12, 13, 40])
@pytest.mark.parametrize("p", [1, 2, 30])
def test_degenerate_input_gives_outcomes_and_no_pair(n, p):
    rng = np.random.default_rng(0)
    spike, twins = np.zeros((n, p)), rng.normal(size=(2, p))[np.arange(n) % 2]
    spike[0, 0] = 1
    data = {
        "noise": rng.normal(size=(n, p)),
        "constant": np.full((n, p), 0.1),
        "spike": spike,
        "twins": twins,
    }
    for scores in (np.zeros((n, 2)), rng.normal(size=(n, 20))):
        findings, outcomes = swaps_in(
            fc.Model(scores, dict.fromkeys(data, np.ones((p, scores.shape[1])))), data
        )
        assert not findings
        assert outcomes[1].status == "not run"


def test_leaving_a_pair_out_matches_a_refit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3))
    ridge = Ridge.of(x @ rng.normal(size=(3, 2)) + rng.normal(size=(40, 2)), x, np.arange(40) < 35)
    for pair in ([0, 1], [2, 38], [37, 38]):
        fast = np.vstack(ridge.errors_without_both(np.array(pair[:1]), np.array(pair[1:])))
        rows = np.setdiff1d(np.arange(35), pair)
        for target in range(2):
            seen, penalty = ridge.basis[rows], np.diag(1 / ridge.kept[:, target] - 1)
            slopes = np.linalg.solve(seen.T @ seen + penalty, seen.T @ ridge.targets[rows, target])
            assert fast[:, target] == pytest.approx(ridge.targets[pair, target] - ridge.basis[pair] @ slopes)


def test_gains_match_a_covariance_made_without_the_pair():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 2))
    y = np.hstack([x, np.zeros((50, 3))]) + 0.3 * rng.normal(size=(50, 5))
    fit, one, other = Exchange.of(y, x, np.ones(50, dtype=bool)), np.array([4]), np.array([9])
    own = fit.errors[[4, 9]]
    precision = np.linalg.inv(np.eye(5) - (own.T * fit.weights[[4, 9]]) @ own)
    predicted = y[[4, 9]] - np.vstack(fit.ridge.errors_without_both(one, other))

    def cost(error):
        pull = (precision @ (error @ fit.whiten))[: fit.used]
        distance = pull @ np.linalg.solve(precision[: fit.used, : fit.used], pull)
        return (
            (fit.degrees_of_freedom + fit.used) / 2 * np.log1p(distance * fit.scale / fit.degrees_of_freedom)
        )

    slow = [cost(y[row] - predicted[at]) - cost(y[row] - predicted[1 - at]) for at, row in enumerate([4, 9])]
    assert fit.used < 5
    assert fit.gains(one, other)[:, 0] == pytest.approx(slow)


def test_swapped_tumours(shared_data):
    folder = shared_data / "real" / "breast_tcga"
    views = {
        name: pd.read_csv(folder / f"{name}.csv.gz", index_col=0) for name in ("mrna", "mirna", "protein")
    }
    views = {name: x.loc[views["protein"].dropna(how="all").index] for name, x in views.items()}
    subtype, rng = pd.read_csv(folder / "samples.csv", index_col=0)["subtype"], np.random.default_rng(0)
    assert len(swaps_in(svd_model(views, 10), views)[0]) <= 2
    found = []
    for view in list(views) * 10:
        while subtype[list(pair := random_pair(views, rng))].nunique() == 1:
            pass
        faulty = swapped(views, view, pair)
        found.append(set(pair) in named(swaps_in(svd_model(faulty, 10), faulty)[0]))
    assert np.mean(found) >= 0.7


def test_planted_evidence_is_that_of_a_real_swap():
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((300, 4))
    left, right = (shared + 0.7 * rng.standard_normal(shared.shape) for _ in range(2))
    training, pairs = np.arange(300) >= 40, np.arange(40).reshape(2, 20)
    swapped = left.copy()
    swapped[pairs] = left[pairs[::-1]]
    planted = BothWays.of(left, right, training).evidence(pairs, planted=True)
    np.testing.assert_allclose(planted, BothWays.of(swapped, right, training).evidence(pairs), atol=1e-8)


def test_one_swap_does_not_hide_another():
    rng, n_alone, n_beside = np.random.default_rng(0), 0, 0
    for _ in range(30):
        shared = rng.standard_normal((60, 6))
        left, right = (shared + 0.5 * rng.standard_normal(shared.shape) for _ in range(2))
        found = []
        for pair in ([0, 1], [2, 3]):
            left[pair] = left[pair[::-1]]
            pairs, _, _ = screen_pairs(left, right, np.arange(60), rng, 0.0, False)
            found.append({0, 1} in map(set, pairs.T.tolist()))
        n_alone, n_beside = n_alone + found[0], n_beside + all(found)
    assert n_beside >= n_alone - 2 > 5


def test_the_optimism_is_that_of_a_fit_over_one_without_the_pair():
    rng, everyone, quick, slow = np.random.default_rng(0), np.ones(80, bool), [], []
    for _ in range(12):
        shared = rng.standard_normal((80, 14)) * np.geomspace(2, 0.3, 14)
        left, right = (shared + 0.8 * rng.standard_normal(shared.shape) for _ in range(2))
        fit = BothWays.of(left, right, everyone)
        quick.append(_optimism(left, right, fit, 11.0, rng))
        for pair in np.arange(20).reshape(10, 2, 1):
            blind = BothWays.of(left, right, ~np.isin(np.arange(80), pair))
            slow.append(fit.evidence(pair, planted=True) - blind.evidence(pair, planted=True))
    assert np.mean(slow) > 0.5
    assert np.mean(quick) == pytest.approx(np.mean(slow), abs=0.5)
