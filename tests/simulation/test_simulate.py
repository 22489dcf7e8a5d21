import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.checks.kinds import KINDS
from factorcheck.simulation.faults import FAULTS


def frames(study):
    return {view: study.data.to_frame(view) for view in study.data.views}


def test_the_seed_decides_the_study():
    first, again, other = (frames(fc.simulate(30, 20, seed=seed))["view1"] for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_the_truth_explains_the_signal_that_was_asked_for():
    study = fc.simulate(1000, {"a": 100, "b": 50}, 6, signal=0.4, sample_spread=0)
    variance = fc.decompose(study.truth, study.data)
    np.testing.assert_allclose(variance.views["r2"], 0.4, atol=0.03)
    assert list(variance.factors.loc["a", "role"]) == ["shared"] * 4 + ["specific"] * 2


def test_each_type_keeps_to_its_range():
    study = fc.simulate(50, (20, 20, 20), types=["nonnegative", "counts", "binary"])
    amounts, counts, binary = (frame.to_numpy() for frame in frames(study).values())
    assert amounts.min() >= 0
    assert counts.min() >= 0
    assert (counts == counts.round()).all()
    assert set(np.unique(binary)) == {0, 1}
    assert list(study.model.loss.values()) == ["squared", "kl", "bernoulli"]


def test_gaps_absent_samples_and_groups():
    study = fc.simulate(200, (50, 50), missing=0.2, absent=0.1, n_groups=2)
    assert [len(frame) for frame in frames(study).values()] == [190, 190]
    assert frames(study)["view1"].isna().to_numpy().mean() == pytest.approx(0.2, abs=0.02)
    assert study.model.groups.nunique() == 2
    assert list(study.data.metadata) == ["subtype", "age", "batch", "group"]


@pytest.mark.parametrize("fault", ["sample_swap", "sample_concentration", "ordered_region", "feature_bias"])
def test_a_fault_changes_exactly_what_it_lists(fault):
    clean, faulty = fc.simulate(), fc.simulate(faults={fault: "view2"})
    (planted,) = faulty.planted
    changed = frames(clean)["view2"] != frames(faulty)["view2"]
    assert set(changed.index[changed.any(axis=1)]) == set(planted.samples or changed.index)
    assert set(changed.columns[changed.any()]) == set(planted.features or changed.columns)
    assert frames(clean)["view1"].equals(frames(faulty)["view1"])


def test_the_fit_sees_early_faults_but_not_late_ones():
    seen = {}

    def fit(data, rank, losses):
        seen.update(values=data.to_frame("view1"), rank=rank, losses=losses)
        return fc.simulate(n_features=30).model

    study = fc.simulate(n_features=30, faults=["outlier_factor", "scale_mismatch"], fit=fit)
    pd.testing.assert_frame_equal(3 * seen["values"], frames(study)["view1"])
    assert (seen["rank"], seen["losses"]) == (6, {"view1": "squared"})


def test_every_fault_calls_for_a_known_kind():
    assert {fault.kind for fault in FAULTS.values()} <= set(KINDS)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"faults": ["swap"]}, "Unknown fault"),
        ({"faults": {"row_order": "rna"}}, "Unknown view"),
        ({"faults": "feature_bias", "types": "binary"}, "binary"),
        ({"faults": "sample_swap", "n_features": 30}, "two views"),
        ({"types": ["counts"]}, "one type for each"),
        ({"missing": 10}, "fraction"),
        ({"tails": 2}, "exceed 2"),
        ({"n_samples": 3}, "10 or more"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(fc.InputError, match=words):
        fc.simulate(**arguments)


@pytest.mark.parametrize("kind", ["negative_binomial", "counts"])
def test_depths_dispersions_and_covariates_come_with_their_true_model(kind):
    study = fc.simulate(400, (80, 30), 3, types=[kind, "gaussian"], depth_spread=0.6, covariate_effect=1)
    truth, counts = study.truth, frames(study)["view1"]
    assert list(truth.size_factors) == ["view1"]
    assert np.log(truth.size_factors["view1"]).std() == pytest.approx(0.6, abs=0.06)
    np.testing.assert_array_equal(truth.covariates["dose"], study.data.metadata["dose"])
    mean = truth.fitted("view1")
    pearson = (counts - mean) ** 2 / (mean + truth.dispersion.get("view1", 0) * mean**2)
    assert pearson.to_numpy().mean() == pytest.approx(1, abs=0.05)
    result = fc.check(truth, study.data)
    assert (result.variance.known.loc["view2", "share"] > 0.01).all()
    assert not result.has_warnings


def test_a_fault_planted_after_a_count_fit_keeps_its_other_terms():
    study = fc.simulate(
        types="negative_binomial",
        n_features=80,
        depth_spread=0.5,
        faults="feature_bias",
        fit=lambda data, rank, losses: fc.fit_factors(data, rank, loss=losses),
    )
    assert list(study.model.size_factors) == list(study.model.dispersion) == ["view1"]
    assert set(fc.check(study.model, study.data).findings[0].features) == set(study.planted[0].features)
