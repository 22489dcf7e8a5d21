import os
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data beside the checkout."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the real data are not beside the checkout")
    return SHARED_DATA


@pytest.fixture
def mudata():
    try:
        import mudata
    except (ImportError, TypeError):
        pytest.skip("this mudata does not import beside this anndata")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield mudata


@pytest.fixture
def adata():
    """Thirty cells and eight genes, with counts in a layer."""
    counts = np.random.default_rng(0).poisson(2.0, (30, 8)).astype(np.float32)
    obs = pd.DataFrame({"kind": pd.Categorical(["x", "y"] * 15)}, [f"c{i}" for i in range(30)])
    var = pd.DataFrame(index=[f"g{j}" for j in range(8)])
    return anndata.AnnData(np.log1p(counts), obs=obs, var=var, layers={"counts": sparse.csc_matrix(counts)})
