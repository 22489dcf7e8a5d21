import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.matrix.blocks import gather
from factorcheck.model.data import View
from factorcheck.model.transform import Transform


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_steps_are_those_of_their_obvious_twin(store):
    values = np.random.default_rng(0).poisson(1.0, (20, 6)).astype(np.float32)
    values[3], values[5, 2] = 0, np.nan
    frame = pd.DataFrame(values.astype(float), columns=list("abcdef"))
    expected = frame.div(frame.sum(axis=1).replace(0, 1), axis=0)[["e", "c"]] * 100 / [2.0, 5.0]
    view = View(View.of(store(values), "x").matrix, frame.index, frame.columns)
    with fc.options(block_rows=7):
        result = Transform(100, ["e", "c"], unit_variance=True, deviations=[2.0, 5.0]).apply(view, "x")
        np.testing.assert_allclose(gather(result.matrix), expected)
    assert list(result.features) == ["e", "c"]
    assert sparse.issparse(result.matrix.read(0, 5)) == view.matrix.is_sparse
    with pytest.raises(fc.InputError, match="lacks the features 'z'"):
        Transform(features=["a", "z"]).apply(view, "x")


def test_a_model_takes_only_a_transform():
    with pytest.raises(fc.InputError, match="no transform"):
        fc.Model([[1.0]], [[1.0]], transform=np.log)
