from dataclasses import asdict
from inspect import signature

import numpy as np
import pytest

import factorcheck as fc
from factorcheck.fit.factors import FactorFitter, FactorSettings
from factorcheck.fit.fitter import FITTERS
from factorcheck.fit.nmf.settings import OPTIONS


@pytest.mark.parametrize(
    ("call", "defaults"),
    [
        (fc.fit_nmf, {option.keyword: option.default for option in OPTIONS.values()}),
        (fc.fit_factors, asdict(FactorSettings())),
    ],
)
def test_a_signature_has_the_keywords_and_defaults_of_its_settings(call, defaults):
    own = {name: parameter.default for name, parameter in signature(call).parameters.items()}
    common = {"data", "rank", "holdout", "seed", "groups", "layer", *FactorFitter.input_keywords}
    assert {name: own[name] for name in own.keys() - common} == {
        name: value for name, value in defaults.items() if name not in common
    }


def test_a_new_subclass_chooses_ranks_and_refits_other_models():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(60, 2)), rng.normal(size=(20, 2))
    x = scores @ loadings.T + rng.normal(size=(60, 20)) / 4

    class NewFitter(FactorFitter):
        name, label, specificity = "new", "the new fitter", 9

    try:
        choice = fc.choose_rank(x, [1, 2, 3], method="new")
        notes = fc.stability(fc.Model(scores, loadings), x, n_splits=1).notes
    finally:
        del FITTERS["new"]
    assert (choice.method, choice.best) == ("new", 2)
    assert "used the new fitter" in notes["message"][0]
