"""The paths of very wide views and of very many samples, at small sizes."""

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles

import factorcheck as fc
from factorcheck.fit.factors import many, problem
from factorcheck.linalg import single_precision
from tests.fit.factors.planted import match, plant, plant_counts


def test_slabs_of_a_wide_view_give_about_the_same_model(monkeypatch):
    views = plant(40, (3000, 100), 3, missing=0.01).views
    whole = fc.fit_factors(views)
    monkeypatch.setattr(problem, "WIDEST_SLAB", 1100)
    model = fc.fit_factors(views)
    np.testing.assert_allclose(model.scores, whole.scores, atol=0.1)
    np.testing.assert_allclose(model.weights["view0"], whole.weights["view0"], rtol=0.1)
    assert model.notes.empty
    np.testing.assert_allclose(fc.project(model, views), model.scores, atol=1e-4)


def test_many_samples_get_scores_from_the_loadings_of_a_subsample(monkeypatch):
    planted = plant_counts(900, 200, 3, batches=2, seed=7)
    planted.batch[-4:] = 2
    planted.counts[-4:, :20] *= 10
    known = {"covariates": pd.DataFrame({"batch": planted.batch.astype(str)})}
    monkeypatch.setattr(many, "MOST_SAMPLES", 250)
    monkeypatch.setattr(many, "LEAST_OF_A_KIND", 10)
    model = fc.fit_factors(planted.counts, **known)
    assert "subsample" in set(model.notes["topic"])
    assert "unobserved" not in set(model.notes["topic"])
    assert len(model.factors) == 3
    assert match(planted.scores, model.scores) > 0.97
    assert model.coefficients["data"].iloc[:20, -1].median() > 1.5
    projected = fc.project_model(model, planted.counts, **known)
    np.testing.assert_allclose(projected.scores, model.scores, atol=2e-3)
    np.testing.assert_allclose(projected.size_factors["data"], model.size_factors["data"], rtol=2e-3)


def test_a_subsample_serves_mixed_views_with_groups_gaps_and_absent_samples(monkeypatch):
    planted, rng = plant_counts(800, 150, 3, seed=3), np.random.default_rng(0)
    ids = [f"cell{number}" for number in range(800)]
    counts = pd.DataFrame(np.where(rng.random((800, 150)) < 0.05, np.nan, planted.counts), ids)
    levels = pd.DataFrame(1e6 + planted.scores @ rng.normal(size=(3, 20)) + rng.normal(size=(800, 20)), ids)
    counts.iloc[0] = np.nan
    views = {"counts": counts.iloc[:700], "levels": levels.iloc[:99:-1]}
    groups = pd.Series(rng.choice(["a", "b"], 800), ids)
    whole = fc.fit_factors(views, groups=groups)
    monkeypatch.setattr(many, "MOST_SAMPLES", 400)
    monkeypatch.setattr(many, "LEAST_OF_A_KIND", 10)
    monkeypatch.setattr(single_precision, "LARGE", 0)
    model = fc.fit_factors(views, groups=groups)
    assert "subsample" in set(model.notes["topic"])
    assert not model.scores.loc["cell0"].any()
    assert len(model.factors) == 3
    assert np.cos(subspace_angles(whole.scores, model.scores)).min() > 0.99
    monkeypatch.setattr(single_precision, "LARGE", np.inf)
    np.testing.assert_allclose(fc.project(model, views, groups=groups)[1:], model.scores[1:], atol=2e-3)
