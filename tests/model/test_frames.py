import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import factorcheck as fc

RNG = np.random.default_rng(0)
SCORES = pd.DataFrame(RNG.normal(size=(30, 2)), [f"s{row}" for row in range(30)], ["F1", "F2"])
LOADINGS = pd.DataFrame(RNG.normal(size=(8, 2)), list("abcdefgh"), ["F1", "F2"])
TABLE = SCORES @ LOADINGS.T
KINDS = {
    "xarray": xr.DataArray,
    "xarray on Dask": lambda table: xr.DataArray(da.from_array(table.to_numpy()), table.axes),
    "polars": lambda table: pl.from_pandas(table.reset_index(names="name")),
    "lazy polars": lambda table: pl.from_pandas(table.reset_index(names="name")).lazy(),
    "arrow": lambda table: pa.table(table.reset_index(names="name").to_dict("list")),
    "arrow from pandas": pa.Table.from_pandas,
    "list of Series": lambda table: [row for _, row in table.iterrows()],
}


@pytest.mark.parametrize("kind", KINDS)
def test_labels_are_kept(kind):
    other, turned = KINDS[kind], TABLE.iloc[::-1, ::-1]
    assert_frame_equal(fc.project(fc.Model(SCORES, LOADINGS), other(turned)), SCORES[::-1])
    assert_frame_equal(
        fc.Model(other(SCORES), other(LOADINGS.iloc[::-1, ::-1])).fitted(), TABLE.iloc[:, ::-1]
    )
    assert_frame_equal(fc.read_data(other(TABLE.T), samples_in="columns").to_frame(), TABLE)


def test_labels_of_groups_intercepts_metadata_and_lone_samples_are_kept():
    site = pd.Series(["x"] * 10 + ["y"] * 20, SCORES.index)
    assert list(fc.Model(SCORES, LOADINGS, groups=xr.DataArray(site[::-1])).groups) == list(site)
    sheet = pl.DataFrame({"site": list(site[::-1]), "sample": list(site.index[::-1])})
    assert list(fc.read_data(TABLE, metadata=sheet).metadata["site"]) == list(site)
    model = fc.Model(SCORES, LOADINGS, intercepts=xr.DataArray(LOADINGS["F1"][::-1]))
    assert_allclose(model.intercepts["data"], LOADINGS["F1"])
    assert_allclose(fc.project(fc.Model(SCORES, LOADINGS), xr.DataArray(TABLE.iloc[3, ::-1])), SCORES[3:4])


def test_axes_without_labels_have_no_ids_and_numbered_ids_are_not_measured():
    assert isinstance(fc.read_data(xr.DataArray(np.eye(3))).samples, pd.RangeIndex)
    numbered = fc.read_data(pl.DataFrame({"sample_id": [7, 5], "a": [1.0, 2.0]})).to_frame()
    assert numbered.to_dict() == {"a": {"7": 1.0, "5": 2.0}}


def test_a_list_of_masked_rows_keeps_its_masks():
    rows = [np.ma.array([1, 999], mask=[0, 1]), [3, 4]]
    assert_allclose(fc.read_data(rows).to_frame(), [[1, np.nan], [3, 4]])


PLAIN = pd.DataFrame(TABLE.to_numpy())
SHEET = pd.DataFrame({"age": RNG.random(30), "site": ["x", "y"] * 15})
SORTED = PLAIN.sort_values(0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fc.fit_factors(PLAIN, 2, groups=SHEET.sort_values("age").site),
        lambda: fc.fit_factors(SORTED, 2, groups=SHEET.site),
        lambda: fc.decompose(fc.fit_factors(PLAIN, 2), SORTED),
        lambda: fc.project(fc.fit_factors(PLAIN, 2), PLAIN.iloc[:, ::-1]),
        lambda: fc.Model(SCORES.to_numpy(), LOADINGS.to_numpy(), intercepts=PLAIN.mean().sort_values()),
        lambda: fc.Model(SCORES.to_numpy(), LOADINGS.to_numpy(), size_factors=SHEET.age.sort_values()),
    ],
)
def test_a_permuted_default_index_is_never_paired_by_position(call):
    with pytest.raises(fc.InputError, match="by number or by position"):
        call()


def test_permuted_indexes_on_both_sides_pair_by_number_and_an_array_by_position():
    expected = SHEET.site[SORTED.index].to_numpy()
    for groups in (SHEET.sort_values("age").site, expected):
        assert list(fc.fit_factors(SORTED, 2, groups=groups).groups) == list(expected)
