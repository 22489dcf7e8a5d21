import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, preprocessing
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import factorcheck as fc
from tests.io.tools.fits import messages, r2, reloaded


@pytest.fixture
def counts():
    random = np.random.default_rng(1)
    means = random.gamma(1, size=(60, 3)) @ random.gamma(1, size=(3, 12)) * np.geomspace(2, 40, 12)
    return pd.DataFrame(random.poisson(means) + 1.0).add_prefix("g").add_prefix("s", axis=0)


@pytest.mark.parametrize(
    "steps",
    [
        (preprocessing.StandardScaler(), decomposition.PCA(3)),
        (preprocessing.StandardScaler(copy=False), decomposition.PCA(3, whiten=True)),
        (
            preprocessing.RobustScaler(),
            "passthrough",
            preprocessing.MaxAbsScaler(),
            decomposition.TruncatedSVD(3),
        ),
        (preprocessing.MinMaxScaler(), decomposition.NMF(3, max_iter=5000, tol=1e-8)),
        (decomposition.FastICA(3, random_state=0),),
        (preprocessing.StandardScaler(), decomposition.FastICA(3, random_state=0)),
        (preprocessing.StandardScaler(), decomposition.SparsePCA(3, max_iter=20, random_state=0)),
    ],
)
def test_the_estimators_own_fit_and_scores(counts, tmp_path, steps):
    pipeline, before = make_pipeline(*steps).fit(counts.copy()), counts.copy()
    scores = pipeline.transform(counts.copy())
    model = reloaded(fc.read_model(pipeline, counts.iloc[:, ::-1]), tmp_path)
    pd.testing.assert_frame_equal(counts, before)
    np.testing.assert_allclose(model.fitted(), pipeline.inverse_transform(scores), atol=1e-6)
    np.testing.assert_allclose(fc.project(model, counts), scores, atol=1e-3 * scores.std())
    assert r2(model)["data"] > 0.8


def test_a_pipelines_stored_r2_is_for_the_scaled_features(counts):
    pipeline = make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(2), Ridge())
    pipeline.fit(counts, np.arange(60))
    claim = (
        f"{pipeline[1].explained_variance_ratio_.sum():.2%} for the scaled features, and these data reproduce"
    )
    assert claim in messages(fc.decompose(pipeline, counts))
    assert "not the data" in messages(fc.decompose(pipeline, np.log(counts)), "warning")


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((preprocessing.Normalizer(), decomposition.PCA(2)), "'Normalizer' cannot be undone"),
        ((preprocessing.StandardScaler(),), "no step"),
        (
            (preprocessing.MaxAbsScaler(), decomposition.LatentDirichletAllocation(2, max_iter=1)),
            "no such loss",
        ),
    ],
)
def test_pipelines_that_are_refused(counts, steps, cause):
    with pytest.raises(fc.InputError, match=cause):
        fc.read_model(make_pipeline(*steps).fit(counts), counts)


def test_topics(counts, tmp_path):
    topics = decomposition.LatentDirichletAllocation(3, max_iter=30, random_state=0).fit(counts)
    model, shares = reloaded(fc.read_model(topics, counts), tmp_path), topics.transform(counts)
    frequencies = topics.components_ / topics.components_.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.scores, shares)
    np.testing.assert_allclose(model.fitted(), counts.sum(axis=1).to_numpy()[:, None] * shares @ frequencies)
    np.testing.assert_allclose(
        fc.project(model, 2 * counts), shares, atol=0.05
    )  # There is no Dirichlet prior.
    assert r2(model)["data"] > 0.9
