import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse


@pytest.fixture
def adata():
    """Thirty cells and eight genes, with counts in a layer."""
    counts = np.random.default_rng(0).poisson(2.0, (30, 8)).astype(np.float32)
    obs = pd.DataFrame({"kind": pd.Categorical(["x", "y"] * 15)}, [f"c{i}" for i in range(30)])
    var = pd.DataFrame(index=[f"g{j}" for j in range(8)])
    return anndata.AnnData(np.log1p(counts), obs=obs, var=var, layers={"counts": sparse.csc_matrix(counts)})
