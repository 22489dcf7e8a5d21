"""Advice names an option that the model's fitter has, and following it makes the finding go."""

import json
import re
import shlex

import numpy as np
import pytest

import factorcheck as fc
from factorcheck.cli.app import main
from tests.checks.studies import centred, the, warned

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


def test_another_tools_model_gets_no_option_of_ours():
    study = simulated(types="counts", faults="mean_variance")
    assert not OPTION.search(the(fc.check(study.model, study.data), "mean_variance").message)


def test_no_higher_rank_is_advised_beside_a_spare_factor():
    scores, loadings, data = centred(widths=(80,), rank=4)
    loadings["a"][:, 3] = 0
    finding = the(fc.check(fc.Model(scores, loadings), data), "residual_structure")
    assert finding.level == "warning"
    assert "higher rank" not in finding.message
