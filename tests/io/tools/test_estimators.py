import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition

import factorcheck as fc
from tests.io.tools.fits import r2

ESTIMATORS = [
    (decomposition.PCA(3), "squared"),
    (decomposition.PCA(3, whiten=True), "squared"),
    (decomposition.TruncatedSVD(3, random_state=0), "squared"),
    (decomposition.FactorAnalysis(2), "squared"),
    (decomposition.NMF(3, max_iter=2000, random_state=0), "squared"),
    (decomposition.NMF(3, solver="mu", beta_loss="kullback-leibler", max_iter=2000, random_state=0), "kl"),
    (decomposition.MiniBatchNMF(3, beta_loss=1.5, max_iter=2000, random_state=0), 1.5),
]


@pytest.mark.parametrize(("estimator", "loss"), ESTIMATORS, ids=str)
def test_scikit_learn(adata, estimator, loss):
    frame = adata.to_df().astype(float)
    scores = estimator.fit(frame).transform(frame)
    is_factor_analysis = isinstance(estimator, decomposition.FactorAnalysis)
    fitted = (
        scores @ estimator.components_ + estimator.mean_
        if is_factor_analysis
        else estimator.inverse_transform(scores)
    )
    for data in (frame.iloc[:, ::-1], sparse.csr_array(frame.to_numpy()), adata):
        model = fc.read_model(estimator, data)
        np.testing.assert_allclose(model.fitted(), fitted, atol=1e-5)
        assert model.loss == {"data": loss}
        r2(model)


def test_scikit_learn_with_the_wrong_data(adata):
    pca = decomposition.PCA(2)
    for data, cause in ((adata.X, "not been fitted"), (None, "data="), (adata.X.T, "samples in rows")):
        with pytest.raises(fc.InputError, match=cause):
            fc.read_model(pca, data)
        pca.fit(adata.X)
    notes = fc.decompose(fc.read_model(pca, np.expm1(adata.X))).notes
    assert "warning" in set(notes.query("topic == 'stored_r2'")["level"])
