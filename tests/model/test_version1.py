from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc

SAVED = Path(__file__).parents[1] / "model_file"


def views():
    """What release 0.1.0 fitted: two views of rank 2, one with absent samples and an outlier."""
    rows, columns = np.arange(24)[:, None], np.arange(14)
    values = np.round(
        20 + 15 * np.sin(rows) * np.cos(columns) + 4 * np.cos(rows * 0.7 + 1) * np.sin(columns * 2)
    )
    table = pd.DataFrame(values + rows * columns % 3, [f"s{row}" for row in range(24)]).add_prefix("f")
    table.iloc[3, 10] = 400
    return {"a": table.iloc[:, :8], "b": table.iloc[:20, 8:]}


@pytest.mark.parametrize("method", ["nmf", "factors"])
def test_a_fit_saved_in_version_1_keeps_its_objective(method):
    model = fc.read_model(SAVED / f"version1_{method}.h5")
    assert model.objective.has_prior
    np.testing.assert_allclose(fc.project(model, views()), model.scores, atol=1e-4)
