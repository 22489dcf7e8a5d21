"""Small inputs whose answers were worked out beforehand, each for a fault that factor-model tools have."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import factorcheck as fc
from tests.results.twin import assert_columns

storages = pytest.mark.parametrize(
    "stored", [np.asarray, sparse.csr_array, sparse.csc_matrix], ids=["dense", "csr", "csc"]
)


def expect(model, data, view=None, factors=None, features=None, samples=None, **tolerance):
    tolerance = {"rtol": 1e-9, "atol": 1e-12} | tolerance
    variance, residuals = fc.decompose(model, data), fc.inspect_residuals(model, data)
    tables = variance.views, variance.factors, residuals.features, residuals.samples
    for table, expected in zip(tables, (view, factors, features, samples), strict=True):
        assert_columns(table, expected or {}, **tolerance)
    return variance, residuals


def says(result, *words):
    return any(all(word in message for word in words) for message in result.notes["message"])


def column(values, ids):
    return pd.DataFrame(values, index=ids)


def test_two_overlapping_components():
    variance, _ = expect(
        fc.Model([[2, 1], [1, 0], [-1, 0], [-2, -1]], [[1, 1]]),
        [3, 1, -1, -3],
        {"total_ss": 20, "factor_cross": 0.4, "reconstruction_fraction": 1},
        {
            "energy_fraction": [0.5, 0.1],
            "share": [0.7, 0.3],
            "r2_alone": [0.9, 0.5],
            "sequential": [0.98, 0.02],
        },
    )
    assert_allclose(variance.cross_terms("data"), [[10, 4], [4, 2]])
    assert_allclose(
        variance.sequential(["Factor2", "Factor1"]).loc["data", ["Factor2", "Factor1"]], [0.9, 0.1]
    )


def test_shared_fits_pool_and_covary():
    data = {"one": [2, 0, -2], "two": [4, 0, -4]}
    model = fc.Model.from_fitted(shared={"one": [1, 0, -1], "two": [2, 1, -3]})
    variance, _ = expect(model, data, {"shared_fraction": [0.25, 0.4375]})
    assert_allclose(variance.pooled.loc[["energy", "equal"], "shared_fraction"], [0.4, 0.34375])
    assert_allclose(variance.cross_covariance("one", "two"), 2.5)
    uncentred = fc.Model.from_fitted(shared={"one": [3, 2, 1], "two": [7, 6, 2]})
    assert_allclose(fc.decompose(uncentred, data).cross_covariance("one", "two"), 2.5)


def test_a_shared_factor_can_covary_negatively():
    variance = fc.decompose(
        fc.Model([1, 0, -1], {"one": [2], "two": [-1]}), {"one": [2, 0, -2], "two": [-1, 0, 1]}
    )
    assert set(variance.factors["role"]) == {"shared"}
    assert_allclose(variance.cross_covariance("one", "two"), -2)


@storages
@pytest.mark.parametrize("scale", [1, -0.001])
def test_overlapping_factors(stored, scale):
    x = stored([[13, 7], [12, 5], [9, 5], [6, 3]] * np.ones(2))
    z, w = np.array([[2, 1], [1, 1], [-1, 0], [-2, -2]]) * [scale, 1], np.array([[1, 1], [1, 0]]) / [scale, 1]
    _, residuals = expect(
        fc.Model(z, w, intercepts=[10, 5]),
        x,
        {
            "total_ss": 38,
            "residual_ss": 2,
            "r2": 18 / 19,
            "reconstruction_fraction": 20 / 19,
            "offset": 0,
            "factor_cross": 7 / 19,
        },
        {"share": [23 / 38, 13 / 38], "energy_fraction": [10 / 19, 3 / 19], "r2_alone": [15 / 19, 10 / 19]},
        {"r2": [1, 3 / 4]},
    )
    assert_allclose(residuals.matrix("data"), [[0, 0], [0, -1], [0, 1], [0, 0]], atol=1e-12)
    alone, _ = expect(fc.Model(z[:, 0], w[:, 0], intercepts=[10, 5]), x, {"r2": 15 / 19}, {"share": 15 / 19})
    assert list(alone.factors.index) == [("data", "Factor1")]
    assert "non-additive" in alone._repr_html_()


def test_pooling_views():
    model = fc.Model([1, 0, -1], {"a": [2], "b": [5]})
    variance, _ = expect(
        model, {"a": [3, -1, -2], "b": [20, -30, 10]}, {"total_ss": [14, 1400], "r2": [6 / 7, 1 / 28]}
    )
    assert_allclose(variance.pooled.loc[["energy", "equal"], "r2"], [31 / 707, 25 / 56])
    assert_allclose(variance.pooled_factors["share"], [31 / 707, 25 / 56])


@pytest.mark.parametrize("intercepts", [[[2], [12]], [2, 12], pd.DataFrame([12, 2], index=["g2", "g1"])])
def test_pooling_groups(intercepts):
    model = fc.Model([-1, 1, -1, 1], [1], intercepts=intercepts, groups=["g1", "g1", "g2", "g2"])
    variance, _ = expect(model, [1, 3, 10, 14], {"r2": 4 / 5}, {"share": 4 / 5})
    assert_allclose(variance.groups["r2"], [1, 3 / 4])
    assert_allclose(variance.groups["group_mean_fraction"].sum(), 10 / 11)
    assert says(variance, "within each sample group")


@storages
def test_nmf_without_intercept(stored):
    x, z, w = (
        stored(np.array([[2, 1], [3, 4], [6, 3], [5, 4]])),
        [[1, 1], [2, 2], [3, 1], [2, 1]],
        [[2, 1], [0, 2]],
    )
    view = {
        "total_ss": 16,
        "residual_ss": 17,
        "r2": -1 / 16,
        "reconstruction_fraction": 47 / 64,
        "offset": -29 / 64,
    }
    expect(fc.Model(z, w), x, view, {"share": [1 / 2, -7 / 64]}, {"r2": [-1 / 10, 0]})
    view = {"deviance_explained": 0.00857354, "deviance_offset": -0.36933700}
    expect(fc.Model(z, w, loss="kl"), x, view, {"deviance_share": [0.43474404, -0.05683351]}, atol=5e-9)


@storages
def test_missing_entries(stored):
    _, residuals = expect(
        fc.Model([-3, -1, 0, 1, 3], [1, 1, 2], intercepts=[4, 6, 0]),
        stored(np.array([[1, 4, nan], [3, nan, nan], [nan, nan, nan], [5, 8, nan], [7, 9, nan]])),
        {
            "total_ss": 34,
            "residual_ss": 2,
            "r2": 16 / 17,
            "reconstruction_fraction": 58 / 51,
            "offset": -2 / 51,
        },
        {"share": 50 / 51},
        {"n_observed": [4, 3, 0], "rmse": [0, (2 / 3) ** 0.5, nan], "r2": [1, 6 / 7, nan]},
        {"n_observed": [2, 1, 0, 2, 2], "rmse": [0.5**0.5, 0, nan, 0.5**0.5, 0]},
    )
    assert says(residuals, "feature", "no observed entries")


def test_sample_order():
    model = fc.Model(column([-2, -1, 1, 2], ["s2", "s9", "s10", "s11"]), [2], intercepts=5)
    x = column([6, 1, 9, 4], ["s10", "s2", "s11", "s9"])
    _, residuals = expect(model, x, {"r2": 16 / 17})
    assert residuals.matrix("data")[0].to_dict() == {"s2": 0, "s9": 1, "s10": -1, "s11": 0}
    assert_allclose(fc.decompose(model, x, match="position").views["r2"], -12 / 17)
    for result in expect(
        model, x.drop("s9"), {"n_samples": 3, "total_ss": 98 / 3, "residual_ss": 1, "r2": 95 / 98}
    ):
        assert list(result.unmatched["id"]) == ["s9"]
        assert says(result, "s9", "absent")


def with_ids(model_ids, data_ids):
    return fc.Model(column([-1, 0, 1], model_ids), [4], intercepts=6), column([2, 5, 11], data_ids)[::-1]


@pytest.mark.parametrize(
    ("model_ids", "data_ids"),
    [
        (["PT-A1-01", "PT-A1-02", "PT-B2-01"], ["PT.A1.01", "PT.A1.02", "PT.B2.01"]),
        ([101, 102, 103], ["X101", "X102", "X103"]),
        (["X1.a", "if.", "c"], ["1-a", "if", "c"]),
        (["ab", "cd", "EF"], ["AB", " cd ", "ef"]),
    ],
)
def test_rewritten_ids_match_with_a_note(model_ids, data_ids):
    variance, _ = expect(*with_ids(model_ids, data_ids), {"r2": 20 / 21})
    assert says(variance, str(model_ids[0]), data_ids[0], "make.names")


@pytest.mark.parametrize(
    ("model_ids", "data_ids", "message"),
    [
        (["001", "002", "010"], [1, 2, 10], "no sample ids in common.*leading zeros"),
        (["a", "b", "c"], ["a", "b", "b"], "repeated: 'b'"),
        (["A-1", "A+1", "B"], ["A.1", "A.1.1", "B"], r"'A-1', 'A\+1' and 'A.1' collide"),
        (["ab", "c", "d"], ["AB", "Ab", "d"], "collide"),
    ],
)
def test_ids_that_cannot_be_paired(model_ids, data_ids, message):
    with pytest.raises(fc.InputError, match=message):
        fc.decompose(*with_ids(model_ids, data_ids))


def test_ids_in_a_file_stay_text(tmp_path):
    (tmp_path / "x.csv").write_text("sample,g\n001,11\n1,2\n01,5\n")
    expect(with_ids(["1", "01", "001"], list("abc"))[0], tmp_path / "x.csv", {"n_samples": 3, "r2": 20 / 21})


def test_same_feature_name_in_two_views():
    loadings = {"rna": column([2, -2], ["G1", "G2"]), "protein": column([-1], ["G1"])}
    model = fc.Model([-1, 0, 1], loadings, intercepts={"rna": [3, 4], "protein": [4]})
    rna, protein = pd.DataFrame({"G1": [1, 2, 6], "G2": [6, 4, 2]}), pd.DataFrame({"G1": [5, 5, 2]})
    variance, residuals = expect(
        model, {"rna": rna, "protein": protein}, {"r2": [10 / 11, 2 / 3]}, features={"r2": [6 / 7, 1, 2 / 3]}
    )
    assert list(residuals.features.index) == [("rna", "G1"), ("rna", "G2"), ("protein", "G1")]
    assert_allclose(variance.pooled.loc["energy", "r2"], 6 / 7)
    assert_frame_equal(
        fc.inspect_residuals(model, {"protein": protein, "rna": rna[["G2", "G1"]]}).features,
        residuals.features,
    )
    with pytest.raises(fc.InputError, match=r"'rna'.*'G1'"):
        fc.decompose(model, {"rna": rna.set_axis(["G1", "G1"], axis=1), "protein": protein})


@storages
def test_zeros_constants_and_a_dead_factor(stored):
    variance, residuals = expect(
        fc.Model([[0, 0], [1, 0], [2, 0], [3, 0]], [[1, 4], [0, 1], [2, 3]]),
        stored(np.array([[0, 0, 0], [1, 0, 2], [2, 0, 5], [3, 0, 5]])),
        {"total_ss": 23, "residual_ss": 2, "r2": 21 / 23},
        {"share": [21 / 23, 0], "active": [True, False]},
        {"r2": [1, nan, 8 / 9], "rmse": [0, 0, 0.5**0.5]},
    )
    assert list(variance.factors["role"]) == ["specific", "inactive"]
    assert np.isnan(variance.score_correlation.loc["Factor1", "Factor2"])
    assert says(variance, "Factor2", "constant scores") and says(residuals, "no variance")


@storages
@pytest.mark.parametrize("x", [[0.1, 0.1, 0.1], [0.3, 0.1 + 0.2, 0.3], [1e-20] * 3, [0.0] * 3])
def test_a_view_without_variance_spreads_no_nan(stored, x):
    data = {"flat": stored(np.array(x)[:, None]), "other": [1, 2, 4]}
    variance, _ = expect(fc.Model([1, 2, 3], {"flat": [0.05], "other": [1]}), data, {"r2": [nan, 11 / 14]})
    assert variance.factors.loc["flat", ["share", "energy_fraction"]].isna().all(axis=None)
    assert_allclose(variance.pooled.loc["equal", "r2"], 11 / 14)
    assert says(variance, "no variance")


@storages
@pytest.mark.parametrize("block_rows", [1, 3, 4])
def test_narrow_dtypes(stored, block_rows):
    with fc.options(block_rows=block_rows):
        for dtype in (np.int32, np.uint16):
            x = stored(np.array([[0], [50000], [60000], [10000]], dtype))
            expect(fc.Model([0, 5, 5, 1], [10000]), x, {"total_ss": 2.6e9, "residual_ss": 1e8, "r2": 25 / 26})
        for dtype, base in ((np.float32, 1e6), (np.float64, 1e9)):
            x = stored((base + np.array([[1], [2], [4], [5]])).astype(dtype))
            view = {"total_ss": 10, "residual_ss": 2, "r2": 4 / 5, "reconstruction_fraction": 3 / 5}
            expect(
                fc.Model([-2, 0, 1, 1], [1], intercepts=base + 3), x, view, {"share": 4 / 5}, {"r2": 4 / 5}
            )


def test_untidy_sparse():
    arrays = (
        np.array([1, 2, 0, 4, nan, 2, 6]),
        np.array([0, 0, 1, 1, 0, 1, 0], np.int32),
        np.array([0, 3, 4, 6, 7], np.int32),
    )
    x = sparse.csr_matrix(tuple(array.copy() for array in arrays), shape=(4, 2))
    expect(
        fc.Model([[1, 0], [0, 2], [1, 1], [2, 0]], [[3, 0], [1, 2]]),
        x,
        {"total_ss": 29, "residual_ss": 6, "r2": 23 / 29, "offset": -4 / 29},
        {"share": [12 / 29, 15 / 29]},
        {"n_observed": [3, 4]},
    )
    for kept, given in zip((x.data, x.indices, x.indptr), arrays, strict=True):
        np.testing.assert_array_equal(kept, given)


def test_duplicate_entries_add_beyond_their_dtype():
    x = sparse.coo_array((np.array([200, 200, 7], np.uint8), ([0, 0, 1], [0, 0, 0])), shape=(2, 1))
    expect(fc.Model([400, 7], [1]), x, {"r2": 1})


def one_entry_a_row(n, p):
    x = sparse.csr_array((np.full(n, 2.0), np.arange(n) % p, np.arange(n + 1)), shape=(n, p))
    return fc.Model(np.ones(n), np.full(p, 1 / p)), x


def test_large_sparse():
    view = {
        "total_ss": 144,
        "residual_ss": 148,
        "r2": -1 / 36,
        "reconstruction_fraction": 0,
        "offset": -1 / 36,
    }
    expect(*one_entry_a_row(40, 10), view, {"share": 0})
    view = {"total_ss": 799984, "residual_ss": 799988, "r2": -1 / 199996}
    variance, residuals = expect(*one_entry_a_row(200_000, 50_000), view, samples={"residual_ss": 3.99994})
    for request in (
        residuals.matrix,
        residuals.cosine,
        residuals.sample_cosine,
        variance.study.data.to_frame,
    ):
        with pytest.raises(fc.InputError, match=r"too large.*(Choose|instead)"):
            request("data")
    with pytest.raises(fc.InputError, match="top_covariances"):
        variance.cross_covariance("data", "data")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_large_sparse_stays_under_a_gigabyte(pytestconfig):
    script = (
        "from tests.results.test_known_answers import *; fc.check(*one_entry_a_row(200_000, 50_000));"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    kilobytes = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    assert int(kilobytes) < 1e6


def test_wrong_scale():
    counts, model = np.array([[1, 3], [4, 12], [10, 30], [20, 60]]), fc.Model([1, 4, 10, 20], [1, 3])
    expect(model, counts, {"r2": 1, "residual_ss": 0})
    expect(model, np.log1p(counts), {"r2": -588.598, "reconstruction_fraction": 290.861}, atol=5e-4)
    assert not fc.check(model, counts).has_warnings
    for result in (fc.decompose(model, np.log1p(counts)), fc.check(model, np.log1p(counts))):
        assert "scale" in str(result) and "Warning" in str(result)


def test_a_binary_view():
    model = fc.Model([-2, 1, -1, 2, 3], [1], loss="bernoulli")
    assert_allclose(model.fitted("data")[0], [0.119203, 0.731059, 0.268941, 0.880797, 0.952574], atol=5e-7)
    expect(model, [0, 0, 1, 1, 1], {"r2": 0.083699}, {"share": nan}, {"divergence": 5.857933 / 2}, atol=5e-7)
    view = {"deviance_explained": 0.12959406, "deviance_offset": -0.00034670}
    variance, _ = expect(model, [0, 0, 1, 1, 1], view, {"deviance_share": 0.12994077}, atol=5e-9)
    assert says(variance, "nonlinear link") and "deviance" in str(variance)


DEPTHS = np.array([[8, 1, 3], [2, 2, 0], [1, 9, 6], [5, 14, 5]])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_depth_is_not_biology(convert):
    model = fc.Model([[10, 2], [2, 2], [1, 15], [6, 18]], [[0.7, 0.05], [0.1, 0.6], [0.2, 0.35]], loss="kl")
    variance = fc.decompose(model, convert(DEPTHS))
    columns = ["deviance_explained", "depth_explained", "explained_beyond_depth", "offset_beyond_depth"]
    assert_allclose(variance.views[columns], [[0.853122, 0.459145, 0.728433, -0.032266]], atol=1e-6)
    for column in ("share_beyond_depth", "headline_share"):
        assert_allclose(variance.factors[column], [0.462156, 0.298544], atol=1e-6)
    assert variance.known.empty
    assert "deviance beyond depth      72.8%" in str(variance)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_negative_binomial_with_size_factors_and_a_covariate(convert):
    model = fc.Model(
        [1.5, 0.5, -1.5, -0.5], [0.8, -0.5, 0], intercepts=[0.7, 1.2, 0.5], loss="nb", link="log",
        dispersion=[0.5, 0.1, 0.25], size_factors=[1, 0.5, 1.5, 2], covariates=[0, 0, 1, 1],
        coefficients=[0.2, 0.3, 0.6],
    )  # fmt: skip
    variance = fc.decompose(model, convert(DEPTHS))
    view, factor, known = variance.views.iloc[0], variance.factors.iloc[0], variance.known.loc["data"]
    whole = [view["deviance_explained"], *known["share"], factor["deviance_share"], view["deviance_offset"]]
    assert_allclose(whole, [0.786306, 0.485312, 0.035209, 0.278610, -0.012825], atol=1e-6)
    beyond = variance.headline.loc["data", ["explained", "known", "specific", "offset"]].astype(float)
    assert_allclose(beyond, [0.584809, 0.068408, 0.541319, -0.024918], atol=1e-6)
    assert list(known.index) == ["depth", "covariate1"]
