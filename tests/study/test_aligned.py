import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc

IDS = pd.Index([f"cell-{number}" for number in range(40)])


@pytest.mark.parametrize(
    ("model_ids", "match"),
    [(IDS.str.replace("-", "."), "id"), ("other " + IDS, "position"), (IDS[::-1], "position")],
)
def test_annotation_and_maps_follow_the_rows_that_were_paired(model_ids, match):
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(40, 2)), rng.normal(size=(15, 2))
    cells = anndata.AnnData(
        scores @ loadings.T + rng.normal(size=(40, 15)),
        pd.DataFrame({"age": scores[:, 0]}, IDS),
        obsm={"spatial": scores},
    )
    result = fc.check(
        fc.Model(pd.DataFrame(scores, model_ids), loadings), cells, match=match, coordinates="spatial"
    )
    assert result.covariates.query("name == 'Factor1' and covariate == 'age'")[
        "effect"
    ].item() == pytest.approx(1)
    np.testing.assert_array_equal(result.coordinates, scores)
    drawn = fc.plot.score_scatter(result, "spatial", color="Factor1").data
    assert len(drawn) == 40 and drawn["x"].equals(drawn["value"])
