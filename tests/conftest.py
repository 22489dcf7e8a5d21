import warnings
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data are not beside the checkout")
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
