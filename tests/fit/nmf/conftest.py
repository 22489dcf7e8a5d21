import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def planted(random):
    """Scores of 3 shared factors, 2 for view a and 2 for view b; and the views, with 10% noise."""
    scores = pd.DataFrame(random.gamma(0.5, 1, (120, 7)), [f"s{number}" for number in range(120)])
    views = {
        "a": scores[[0, 1, 2, 3, 4]] @ random.gamma(0.5, 1, (5, 60)),
        "b": scores[[0, 1, 2, 5, 6]] @ random.gamma(0.5, 1, (5, 30)),
    }
    return scores, {name: view * random.gamma(100, 0.01, view.shape) for name, view in views.items()}


@pytest.fixture
def counts(random):
    """Counts of rank 3, about half of them zero."""
    return random.poisson(random.gamma(0.6, 1, (60, 3)) @ random.gamma(0.6, 1, (3, 40))).astype(float)
