import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import factorcheck as fc

nan = np.nan
either_loss = pytest.mark.parametrize("loss", ["squared", "kl"])
either_storage = pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])


def test_rows_are_paired_by_id():
    a = pd.DataFrame({"x": {"s2": 1, "s9": 2, "s10": 3, "s11": 4}})
    b = pd.DataFrame({"x": {"s10": 6, "s2": 2, "s11": 8, "s9": 4}})
    model = fc.fit_nmf({"a": a, "b": b}, 1)
    scores = model.scores["Factor1"]
    assert_allclose(scores[["s2", "s9", "s10", "s11"]] / scores["s2"], [1, 2, 3, 4], atol=1e-6)
    assert_allclose(model.fitted("b").loc[b.index], b, atol=1e-6)


@either_loss
@either_storage
@pytest.mark.parametrize("rank", [1, 2])
def test_empty_rows_and_columns_are_fitted_as_zero(loss, storage, rank):
    x = np.array([[0, 0, 0], [1, 0, 2], [2, 0, 5], [3, 0, 5]])
    fitted = fc.fit_nmf(storage(x), rank, loss=loss).fitted().to_numpy()
    assert not fitted[0].any()
    assert not fitted[:, 1].any()
    assert_allclose(fitted, x, atol=0.7 if rank == 1 else 1e-6)


@either_storage
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_kl_optimum_in_any_units(storage, unit):
    x = np.array([[1, 2, 0], [3, 1, 2], [0, 4, 1], [2, 3, 1]])
    model = fc.fit_nmf(storage(unit * x), 1, loss="kl", view_weights="none")
    assert_allclose(model.fitted() / unit, np.outer(x.sum(axis=1), x.sum(axis=0)) / x.sum(), atol=1e-6)
    assert model.fit.trace[-1] / unit == pytest.approx(4.044654, abs=1e-6)
    assert fc.decompose(model, unit * x).views["r2"].item() == pytest.approx(3 / 50, abs=1e-6)


@either_storage
@pytest.mark.parametrize("loss", ["squared", "kl", "is", 1.5, 0.5, 3, -1])
def test_gaps_are_predicted_and_hidden_values_have_no_effect(storage, loss):
    x = np.array([[1, 2, 4], [2, nan, 8], [3, 6, nan], [nan, 8, 16]])
    model = fc.fit_nmf(storage(x), 1, loss=loss)
    assert_allclose(model.fitted(), np.outer([1, 2, 3, 4], [1, 2, 4]), atol=1e-6, rtol=0)
    for hidden_value in (999, -999):
        hidden = fc.fit_nmf(storage(np.nan_to_num(x, nan=hidden_value)), 1, loss=loss, holdout=np.isnan(x))
        assert hidden.fitted().equals(model.fitted())


@either_loss
def test_an_exact_fit_predicts_absent_samples_exactly(loss):
    a = pd.DataFrame(np.outer([1, 2, 3, 4], [1, 2]), list("wxyz"))
    model = fc.fit_nmf({"a": a.iloc[1:], "b": 3 * a.iloc[:3]}, 1, loss=loss)
    assert_allclose(model.fitted("a").loc[a.index], a, atol=1e-6)
    assert_allclose(model.fitted("b").loc[a.index], 3 * a, atol=1e-6)


def test_a_constant_view_is_fitted():
    model = fc.fit_nmf(np.full((3, 2), 0.1), 1)
    assert_allclose(model.fitted(), 0.1)
    assert model.fit.converged
