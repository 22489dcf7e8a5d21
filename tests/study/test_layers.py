"""A model never meets another matrix than the one that it was fitted to, unless that is asked for."""

import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2, size=(40, 2)) @ rng.gamma(1, size=(2, 20))).astype(float)
    found = anndata.AnnData(pd.DataFrame(np.log1p(counts)).add_prefix("g").add_prefix("c", axis=0))
    found.layers["counts"] = counts
    return found


@pytest.mark.parametrize("call", [fc.decompose, fc.project, fc.impute, fc.markers])
@pytest.mark.parametrize("layer", ["counts", {"rna": "counts"}])
def test_x_is_not_taken_for_the_fitted_layer(cells, call, layer):
    model = fc.fit_nmf({"rna": cells}, 2, loss="kl", layer=layer)
    with pytest.raises(fc.InputError, match="read from X, but the model was fitted to the layer 'counts'"):
        call(model, fc.read_data(cells))
    call(model, fc.read_data(cells, layer="X"))
    call(model, fc.read_data(cells.to_df("counts")))


def test_a_view_under_another_name_is_not_read_from_x(cells):
    model = fc.fit_nmf({"rna": cells}, 2, loss="kl", layer={"rna": "counts"})
    with pytest.raises(fc.InputError, match="fitted to the layer 'counts'"):
        fc.project(model, cells)


def test_data_that_were_read_take_only_their_own_layer(cells):
    assert fc.fit_nmf(fc.read_data(cells, layer="counts"), 2, layer="counts").layer == "counts"
    with pytest.raises(fc.InputError, match="Pass `layer` to read_data"):
        fc.fit_nmf(fc.read_data(cells), 2, layer="counts")
