from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import factorcheck as fc
from factorcheck.matrix.base import InMemory
from factorcheck.study.prepare import prepare
from factorcheck.study.subsample import Sampler, evenly_spaced

RNG = np.random.default_rng(0)
SCORES, LOADINGS = RNG.random((400, 2)), RNG.random((6, 2))
TERM = 9.0 * (RNG.random((400, 6)) < 0.05)
X = RNG.poisson(SCORES @ LOADINGS.T) + TERM
X[RNG.random(X.shape) < 0.1] = X[:20] = np.nan


def study_of(storage):
    model = fc.Model(SCORES, {"a": LOADINGS, "b": LOADINGS}, outliers={"a": TERM})
    return prepare(model, {"a": storage(X), "b": storage(np.nan_to_num(X))})


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("outliers", ["before", "after"])
def test_a_subsample_holds_its_part_of_every_matrix(storage, outliers):
    study, columns = study_of(storage), np.array([4, 0, 3])
    sampler, view = Sampler(study, outliers), study.views["a"]
    rows = sampler.rows(view, 150)
    taken, part = sampler.take(view, rows, columns), np.ix_(rows, columns)
    assert len(rows) == 150
    assert rows.min() >= 20
    assert taken.omits_rows
    assert not sampler.within(view).omits_rows
    assert_array_equal(taken.data, X[part])
    assert_array_equal(taken.observed, ~np.isnan(X[part]))
    assert_allclose(taken.fit(), (SCORES @ LOADINGS.T)[part])
    residuals = X - SCORES @ LOADINGS.T - (TERM if outliers == "after" else 0)
    assert_allclose(taken.entries("signed"), residuals[part], atol=1e-12)


def test_other_data_can_take_the_place_of_the_real_ones():
    study = study_of(np.array)
    taken = Sampler(study).within(study.views["a"], 900)
    exact = replace(taken, matrix=InMemory(np.where(taken.observed, taken.fit(), np.nan)))
    assert_allclose(exact.entries("signed"), np.where(taken.observed, 0, np.nan), atol=1e-12)


def test_views_share_their_samples_and_stay_sparse():
    places, views = Sampler(study_of(sparse.csr_array), seed=3).joint(120, 2**20)
    assert len(places) == 120
    assert_array_equal(views["b"].places, places)
    assert_array_equal(views["a"].places, places[places >= 20])
    assert sparse.issparse(views["a"].matrix.values)
    assert_array_equal(views["a"].data, X[views["a"].rows])


def test_evenly_spaced_rows_keep_within_both_limits():
    rows, values = evenly_spaced(InMemory(X), np.arange(100, 400), 50, 18)
    assert_array_equal(rows, [100, 200, 300])
    assert_array_equal(values, X[rows])
