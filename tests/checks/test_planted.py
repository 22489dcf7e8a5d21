"""Each planted fault gives its own finding and no other warning; clean studies give none."""

import numpy as np
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.kinds import KINDS
from factorcheck.simulation.faults import FAULTS
from tests.checks.studies import outcome, svd, the, warned, warnings_of

NOTES = {"inactive_factor", "depth_factor"}


def checked(**arguments):
    study = fc.simulate(**{"n_samples": 150, "n_features": (120, 60), "rank": 4} | arguments)
    return study, fc.check(study.model, study.data, positions={"view1": study.positions["view1"]})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_nothing_else(fault):
    fit = None if fault in ("depth_factor", "residual_structure", "mean_variance") else svd
    study, result = checked(faults=fault, fit=fit, types="counts" if fault == "mean_variance" else "gaussian")
    (planted,) = study.planted
    finding = the(result, planted.kind)
    assert warnings_of(result) == ([] if planted.kind in NOTES else [finding])
    assert set(planted.views) <= set(finding.views) or planted.kind in NOTES
    if planted.features:
        assert len(set(finding.features[: len(planted.features)]) & set(planted.features)) >= 0.9 * len(
            planted.features
        )
    elif planted.samples:
        assert set(finding.samples) == set(planted.samples)
    if planted.kind in ("redundant_factors", *NOTES):
        assert set(finding.factors) == set(planted.factors)
    assert "found" in set(result.checks.loc[result.checks["kind"] == planted.kind, "status"])


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"tails": 3, "feature_spread": 0.6, "sample_spread": 0.15},
        {"fit": svd, "feature_spread": 0.8},
        {"fit": lambda data, rank, losses: svd(data, rank + 2), "tails": 3},
        {"n_samples": 40, "n_features": (30, 30), "fit": svd},
        {"missing": 0.3, "absent": 0.2, "n_groups": 3},
        {"types": "counts", "dispersion": 0.3},
        {"types": ["nonnegative", "binary"]},
        {"n_samples": 5000, "n_features": (40, 30), "tails": 4},
    ],
)
def test_a_clean_study_gets_no_warning(arguments):
    _, result = checked(**arguments)
    assert warned(result) == []
    assert set(result.checks["kind"]) == set(KINDS)


def test_a_root_cause_stops_the_later_checks_of_its_view_only():
    _, result = checked(faults={"row_order": "view1", "feature_bias": "view2"})
    assert warned(result) == [("row_order", "view1"), ("feature_bias", "view2")]
    stopped = outcome(result, "sample_concentration", "view1")
    assert stopped["status"] == "not run"
    assert "row_order" in stopped["detail"]


def test_leftover_structure_names_the_covariate_that_it_follows():
    _, result = checked(faults="residual_structure")
    assert "follows the covariate 'batch'" in the(result, "residual_structure").message


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_findings_do_not_depend_on_units(unit):
    study, result = checked(faults=["sample_concentration", "feature_bias", "residual_structure"])
    model, views = study.model, study.data.views
    rescaled = fc.Model(
        model.scores,
        {view: unit * model.loadings[view] for view in views},
        intercepts={view: unit * model.intercepts[view] for view in views},
    )
    again = fc.check(rescaled, {view: unit * study.data.to_frame(view) for view in views})
    assert len(result.findings) >= 3
    for ours, theirs in zip(result.findings, again.findings, strict=True):
        assert (ours.kind, ours.level, ours.samples) == (theirs.kind, theirs.level, theirs.samples)
        assert ours.effect == pytest.approx(theirs.effect, rel=1e-4)


def test_sparse_storage_gives_the_same_findings():
    study = fc.simulate(150, 100, 3, types="counts", faults=["sample_concentration", "mean_variance"])
    model = fc.Model(study.model.scores.to_numpy(), study.model.loadings["view1"].to_numpy())
    values = study.data.to_frame("view1").to_numpy()
    dense, stored = (fc.check(model, own).findings for own in (values, sparse.csr_array(values)))
    assert [own.message for own in dense] == [own.message for own in stored]
    assert {"sample_concentration", "mean_variance"} <= {own.kind for own in dense}


def test_a_noisy_sample_is_found_outside_the_subsample(monkeypatch):
    monkeypatch.setattr(
        "factorcheck.study.subsample.Sampler.within", lambda self, view: self.take(view, np.arange(100))
    )
    study, result = checked(n_samples=1500, faults="sample_concentration")
    assert int(study.planted[0].samples[0][1:]) > 100
    assert the(result, "sample_concentration").samples == study.planted[0].samples
    assert "subsample of 100" in outcome(result, "feature_misfit", "view1")["detail"]
    assert "subsample of 1,000" in outcome(result, "row_order", "view1")["detail"]


def test_a_tiny_bias_in_many_samples_is_no_finding():
    study = fc.simulate(20_000, 20, 2)
    shifted = study.data.to_frame("view1") + np.linspace(-0.1, 0.1, 20)
    assert fc.check(study.model, shifted).findings == []


@pytest.mark.parametrize("seed", [2, 6, 9])
def test_a_swap_in_another_view_does_not_hide_a_region(seed):
    faults = {"sample_swap": "view1", "ordered_region": "view2"}
    study = fc.simulate(faults=faults, fit=lambda data, rank, losses: fc.fit_factors(data, rank), seed=seed)
    result = fc.check(study.model, study.data, positions=study.positions)
    assert warned(result) == [("sample_swap", "view1"), ("ordered_region", "view2")]
