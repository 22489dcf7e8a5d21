import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import factorcheck as fc
from factorcheck.results.residuals import cosines as search
from tests.results.twin import LOSSES, WITH_KNOWN, assert_columns, cosines, energy, random_study, stored


def residuals_equal_to(noise, **views):
    """The residuals of a model that fits nothing."""
    data = {"a": noise, **views}
    loadings = {view: np.zeros(x.shape[1]) for view, x in data.items()}
    return fc.inspect_residuals(fc.Model(np.zeros(len(noise)), loadings), data)


@pytest.mark.parametrize(
    ("loss", "link", "known"), [*((*own, ()) for own in LOSSES), *WITH_KNOWN[::2], *WITH_KNOWN[3:8:4]]
)
@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("missing", "grouped", "outliers"), [(0, False, "before"), (0.3, True, "before"), (0.2, True, "after")]
)
def test_tables_and_matrices_equal_their_twins(loss, link, known, storage, missing, grouped, outliers):
    model, frames, twins = random_study(
        2, loss, link, missing=missing, grouped=grouped, own_scores=grouped, outliers=True, known=known
    )
    with fc.options(block_rows=5):
        residuals = fc.inspect_residuals(model, stored(frames, storage), outliers=outliers)
    after = outliers == "after"
    assert residuals.features.attrs["outliers"] == outliers
    assert f"{outliers} outlier correction" in str(residuals)
    for view, twin in twins.items():
        assert_columns(residuals.features.loc[view], twin.margin(0, after))
        assert_columns(residuals.samples.loc[view], twin.margin(1, after))
        r = twin.residuals(after)
        fit = twin.x - r
        with np.errstate(all="ignore"):
            divergence = twin.divergence(fit)
            kinds = {
                "signed": r, "absolute": np.abs(r), "squared": r**2, "divergence": divergence,
                "relative": np.where(twin.x == 0, np.nan, r / twin.x),
                "pearson": r / np.sqrt(twin.variance_function(fit)),
                "deviance": np.sign(r) * np.sqrt(2 * divergence),
            }  # fmt: skip
        for kind, expected in kinds.items():
            assert_allclose(
                residuals.matrix(view, kind, samples=model.samples), expected, atol=1e-9, err_msg=kind
            )
        totals = {
            "residual_ss": energy(r),
            "rmse": np.sqrt(np.nanmean(r**2)),
            "divergence": np.nansum(divergence),
            "relative_error": np.sqrt(energy(r) / energy(twin.x)),
            "centred_relative_error": np.sqrt(energy(r) / energy(twin.centred(twin.x))),
        }
        assert_columns(residuals.views.loc[view], totals)
    additive = ["n_observed", "residual_ss", "divergence"]
    for table in (residuals.features, residuals.samples, residuals.views):
        assert_allclose(table[additive].sum(), residuals.pooled[additive])


def test_a_signed_fit_of_sparse_data_equals_the_dense_one():
    model, frames, _ = random_study(3, signed=True)
    dense, sparse = (fc.inspect_residuals(model, stored(frames, storage)) for storage in ("dense", "sparse"))
    assert_frame_equal(dense.features, sparse.features)
    assert_frame_equal(dense.samples, sparse.samples)


def test_a_matrix_has_the_rows_and_columns_asked_for():
    model, frames, _ = random_study(3)
    residuals = fc.inspect_residuals(model, frames)
    whole = residuals.matrix("b")
    assert list(whole.index) == [f"s{i}" for i in range(3, 26)]
    some = residuals.matrix("b", samples=["s9", "s4", "s9"], features=["b3", "b0"])
    assert_frame_equal(some, whole.loc[["s9", "s4", "s9"], ["b3", "b0"]])


@pytest.mark.parametrize("missing", [0, 0.25])
def test_cosines_equal_their_twins(missing, monkeypatch):
    monkeypatch.setattr(search, "SUBSAMPLE_CELLS", 100)
    model, frames, twins = random_study(4, missing=missing)
    residuals = fc.inspect_residuals(model, frames)
    a, b = (twin.residuals() for twin in twins.values())
    assert_allclose(residuals.cosine("a"), cosines(a, a))
    assert_allclose(residuals.cosine("a", "b", features=["a3", "a0"]), cosines(a[:, [3, 0]], b))
    assert_allclose(residuals.sample_cosine("b"), cosines(b[3:].T, b[3:].T))
    for other, values in ((None, cosines(a, a)[np.triu_indices(9, 1)]), ("b", cosines(a, b).ravel())):
        top = residuals.top_pairs("a", other, n=6)
        assert_allclose(top["cosine"], sorted(values, key=abs, reverse=True)[:6])
        first = top.iloc[0]
        pair = (
            residuals.matrix("a")[first["feature"]] + residuals.matrix(other or "a")[first["other_feature"]]
        )
        assert first["n_samples"] == pair.count()
        assert top.attrs["exhaustive"]


@pytest.mark.parametrize("work", [1e12, 0])
def test_planted_pairs_are_found_among_many_features(work, monkeypatch):
    monkeypatch.setattr(search, "EXHAUSTIVE_WORK", work)
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 60, 2500))
    a[:, 2400], b[:, 1500] = -a[:, 7] + 0.3 * b[:, 0], a[:, 30] + 0.3 * b[:, 1]
    residuals = residuals_equal_to(a, b=b)
    within, across = residuals.top_pairs("a", n=3), residuals.top_pairs("a", "b", n=3)
    assert tuple(within.iloc[0, :2]) == (7, 2400) and within["cosine"][0] < -0.9
    assert tuple(across.iloc[0, :2]) == (30, 1500)
    assert within.attrs["exhaustive"] == bool(work)


@pytest.mark.parametrize("shape", [(50, 300), (300, 20), (260, 240)])
def test_structure_is_the_svd_of_scaled_residuals_and_noise_stays_near_chance(shape):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(shape) * rng.lognormal(size=shape[1])
    first = residuals_equal_to(noise).structure.table.loc["a"].iloc[0]
    assert first["singular_value"] == pytest.approx(first["chance"], rel=0.1)
    pattern = rng.standard_normal(shape[0])
    noise[:, :10] += 2 * np.outer(pattern, noise[:, :10].std(axis=0))
    structure = residuals_equal_to(noise).structure
    expected = np.linalg.svd((noise - noise.mean(axis=0)) / noise.std(axis=0), compute_uv=False)
    table = structure.table.loc["a"]
    assert_allclose(table["singular_value"][:5], expected[:5], rtol=1e-3)
    assert table["singular_value"][1] > table["chance"][1]
    assert abs(np.corrcoef(structure.sample_vectors["a"][1], pattern)[0, 1]) > 0.9
    assert set(structure.feature_vectors["a"][1].abs().nlargest(10).index) == set(range(10))


@pytest.mark.parametrize("n", [15, 60])
def test_view_similarity_is_the_rv_coefficient_beside_its_permutation_mean(n):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((n, 30)) + 1, rng.standard_normal((n, 20))
    b[:, :10] += a[:, :10]

    def rv(left, right):
        left, right = left - left.mean(axis=0), right - right.mean(axis=0)
        return energy(left.T @ right) / np.sqrt(energy(left.T @ left) * energy(right.T @ right))

    row = residuals_equal_to(a, b=b).view_similarity.loc["a", "b"]
    assert row["rv"] == pytest.approx(rv(a, b))
    assert row["chance"] == pytest.approx(np.mean([rv(a, rng.permutation(b)) for _ in range(300)]), rel=0.02)


def test_along_finds_a_region_by_position_and_none_in_noise():
    rng = np.random.default_rng(0)
    features = [f"f{j}" for j in range(400)]
    noise = pd.DataFrame(rng.standard_normal((100, 400)), columns=features)
    positions = pd.DataFrame(
        {"Feature": features, "Chr": np.repeat(["chr2", "chr10"], 200), "Start": np.tile(np.arange(200), 2)}
    )
    quiet = residuals_equal_to(noise).along("a", positions)
    assert quiet.regions.empty and quiet.repeats.empty
    assert quiet.runs["ratio"] == pytest.approx(1, abs=0.02)
    noise.iloc[:20, 250:270] += 1.5
    found = residuals_equal_to(noise.sample(frac=1, axis=1, random_state=0)).along(
        "a", positions[::-1].reset_index(drop=True)
    )
    assert list(found.track.index) == features
    (region,) = found.regions.itertuples()
    assert (region.chromosome, region.start, region.end) == ("chr10", 50, 69)
    assert set(region.samples[:15]) <= set(range(20))


def test_a_peak_of_error_stays_within_its_chromosome():
    noise = np.random.default_rng(0).standard_normal((50, 200))
    positions = pd.DataFrame({"chromosome": np.repeat([1, 2], 100), "position": np.arange(200)})
    assert residuals_equal_to(noise).along("a", positions).peaks.empty
    noise[:, 92:102] *= 3
    noise[:, 30] *= 10
    (peak,) = residuals_equal_to(noise).along("a", positions).peaks.itertuples()
    assert (peak.chromosome, peak.start, peak.end) == ("1", 92, 99)
    assert peak.height == pytest.approx(3, rel=0.15)


def test_along_equals_its_twin_and_finds_a_repeat():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((30, 207))
    noise = noise[:, 7:] + 0.6 * noise[:, :-7]
    found = residuals_equal_to(noise).along("a")
    scaled = noise / np.sqrt(np.mean(noise**2, axis=0))
    expected = [np.mean(scaled[:, lag:] * scaled[:, :-lag]) for lag in range(1, 51)]
    assert_allclose(found.autocorrelation["autocorrelation"], expected, atol=1e-6)
    assert found.runs["observed"] == 30 + np.count_nonzero(np.diff(np.sign(noise), axis=1))
    assert list(found.repeats.index) == [7]


def test_bins_of_the_fit_equal_their_twin():
    model, frames, twins = random_study(5, "poisson", "log")
    table = fc.inspect_residuals(model, frames).by_fitted("a", bins=4)
    seen = ~np.isnan(twins["a"].x)
    fit, residual = twins["a"].fit[seen], pd.Series(twins["a"].residuals()[seen])
    bins = residual.groupby(np.searchsorted(table["lower"][1:] * (1 - 1e-12), fit))
    assert_columns(table, {"count": bins.count(), "mean": bins.mean(), "sd": bins.std(ddof=0)})
    assert_allclose([table["lower"].iloc[0], table["upper"].iloc[-1]], [fit.min(), fit.max()])


@pytest.mark.parametrize(
    "x",
    [
        np.zeros((6, 3)),
        np.full((6, 3), np.nan),
        np.full((6, 3), 0.1),
        np.ones((1, 1)),
        np.arange(2.0)[:, None],
    ],
)
def test_every_member_copes_with_a_degenerate_view(x):
    other = np.random.default_rng(0).standard_normal((len(x), 4))
    residuals = residuals_equal_to(x, b=other)
    assert residuals.cosine("a", "b").shape == (x.shape[1], 4)
    assert residuals.sample_cosine("a").shape == (len(x), len(x))
    assert residuals.by_fitted("a")["count"].sum() == np.isfinite(x).sum()
    assert (
        residuals.top_pairs("a", "b")["cosine"].notna().all()
        and residuals.top_pairs("a")["cosine"].notna().all()
    )
    assert residuals.along("a").regions.empty
    assert len(residuals.view_similarity) == 1
    assert residuals.structure.table["singular_value"].gt(0).all()
    assert "Residuals" in str(residuals)
