"""Inputs on which checks cannot run say so, and none of them stops the others."""

import numpy as np
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.checks.kinds import KINDS
from tests.checks.studies import centred, outcome, svd, the, warned

nan = np.nan
COUNTS = np.array([[1, 3], [4, 12], [10, 30], [20, 60]])
TINY = {
    "overlapping": (
        [[13, 7], [12, 5], [9, 5], [6, 3]],
        [[2, 1], [1, 1], [-1, 0], [-2, -2]],
        [[1, 1], [1, 0]],
        {"intercepts": [10, 5]},
    ),
    "gaps": (
        [[1, 4, nan], [3, nan, nan], [nan] * 3, [5, 8, nan], [7, 9, nan]],
        [-3, -1, 0, 1, 3],
        [1, 1, 2],
        {"intercepts": [4, 6, 0]},
    ),
    "dead factor": (
        [[0, 0, 0], [1, 0, 2], [2, 0, 5], [3, 0, 5]],
        [[0, 0], [1, 0], [2, 0], [3, 0]],
        [[1, 4], [0, 1], [2, 3]],
        {},
    ),
    "constant": ([[0.1]] * 3, [1, 0, -1], [1], {}),
    "one sample": ([[1, 2]], [1], [1, 2], {}),
    "binary": ([[0], [0], [1], [1], [1]], [-2, 1, -1, 2, 3], [1], {"loss": "bernoulli"}),
    "exact": (COUNTS, [1, 4, 10, 20], [1, 3], {}),
}


@pytest.mark.parametrize("case", TINY)
def test_tiny_inputs_get_no_warning(case):
    values, scores, loadings, options = TINY[case]
    result = fc.check(fc.Model(scores, loadings, **options), np.array(values))
    assert warned(result) == []
    assert set(result.checks["kind"]) == set(KINDS)
    assert (result.checks.loc[result.checks["status"] == "not run", "detail"] != "").all()


def test_logs_against_counts_show_even_in_four_samples():
    result = fc.check(fc.Model([1, 4, 10, 20], [1, 3]), np.log1p(COUNTS))
    assert warned(result) == [("scale_mismatch", "data")]


@pytest.mark.parametrize("value", [nan, 0.0, 7.0])
def test_a_view_without_variance_leaves_the_others_checked(value):
    scores, loadings, data = centred()
    data["a"][5] *= 4
    result = fc.check(fc.Model(scores, loadings), data | {"b": np.full((120, 50), value)})
    assert the(result, "sample_concentration").samples == ("5",)
    assert outcome(result, "feature_bias", "b")["detail"] == "Nothing varies in this view."


def test_rounding_error_is_no_pattern():
    scores, loadings, _ = centred()
    data = {view: (scores @ own.T).astype(np.float32) for view, own in loadings.items()}
    result = fc.check(fc.Model(scores, loadings), data)
    assert result.findings == []
    assert "exact" in outcome(result, "residual_structure")["detail"]


@pytest.mark.parametrize("form", ["fitted matrices", "scores by view"])
def test_other_forms_of_model(form):
    scores, loadings, data = centred()
    if form == "fitted matrices":
        model = fc.Model.from_fitted(shared={view: scores @ own.T for view, own in loadings.items()})
    else:
        model = fc.Model(dict.fromkeys(loadings, scores), loadings)
    assert warned(fc.check(model, data)) == []
    assert warned(fc.check(model, data | {"b": data["b"][::-1]})) == [("row_order", "b")]
    hidden = np.outer(*(np.random.default_rng(1).standard_normal(size) for size in (120, 80)))
    assert warned(fc.check(model, data | {"a": data["a"] + hidden / 2})) == [("residual_structure", "a")]


@pytest.mark.parametrize("link", ["log", "softplus"])
def test_counts_under_a_link(link):
    scores, loadings, _ = centred(widths=(80,))
    options = {"loss": "poisson", "link": link}
    model = fc.Model(scores, loadings["a"] / 2, intercepts=np.full(80, 2.0), **options)
    counts = np.random.default_rng(0).poisson(model.fitted())
    assert warned(fc.check(model, counts)) == []
    assert warned(fc.check(model, counts[::-1])) == [("row_order", "data")]
    assert warned(fc.check(fc.Model(scores, loadings["a"] / 2, **options), counts)) == [
        ("missing_intercept", "data")
    ]


def test_an_infinite_loss():
    study = fc.simulate(100, 60, 3, types="counts")
    scores = study.model.scores.copy()
    scores.iloc[4] = 0
    result = fc.check(fc.Model(scores, study.model.loadings, loss="kl"), study.data)
    assert np.isnan(result.variance.views["deviance_explained"].iloc[0])
    assert the(result, "sample_concentration").samples == ("S005",)


def test_one_entry_in_each_row_and_a_constant_fit():
    n, p = 400, 100
    values = sparse.csr_array((np.full(n, 2.0), (np.arange(n), np.arange(n) % p)))
    assert warned(fc.check(fc.Model(np.ones(n), np.full(p, 1 / p)), values)) == [("noise_fit", "data")]


def test_real_models_get_few_warnings(shared_data):
    plain = fc.check(fc.read_model(shared_data / "models/mofapy2_a_plain/model.hdf5"))
    assert set(the(plain, "residual_structure").views) == {"mrna", "mirna", "protein"}
    assert {kind for kind, *_ in warned(plain)} <= {"residual_structure", "sample_swap"}
    # Its nearly dead last factor points along what the fit missed, which is no fault of any feature.
    with_dead_factor = fc.check(fc.read_model(shared_data / "models/muon_mofa/mofa.h5mu"))
    expected = {"residual_structure", "sample_swap", "sample_concentration"}
    assert {kind for kind, *_ in warned(with_dead_factor)} <= expected
    # A damaged cell: few counts, led by MALAT1 and mitochondrial genes.
    assert the(with_dead_factor, "sample_concentration").samples == ("CTGCGGATCCATGAAC",)


def test_very_sparse_noise_has_no_patterns():
    values = sparse.random_array((3000, 2000), density=5e-4, rng=0, format="csr").ceil()
    result = fc.check(fc.Model(np.ones(3000), values.mean(axis=0)), values)
    assert warned(result) == [("noise_fit", "data")]


def test_one_wild_sample_does_not_hide_the_signal():
    _, _, data = centred(widths=(300,))
    data["a"][3] += 30 * np.random.default_rng(1).standard_normal(300)
    result = fc.check(svd(fc.read_data(data), 4), data, match="position")
    assert warned(result) == [("outlier_factor", "a")]


def test_a_view_on_disk_gives_the_same_findings(tmp_path):
    import anndata

    study = fc.simulate(1300, 40, 3, faults=["sample_concentration", "feature_bias"])
    frame = study.data.to_frame()
    anndata.AnnData(frame).write_h5ad(tmp_path / "view.h5ad")
    lazy = fc.read_data({"view1": tmp_path / "view.h5ad"}, lazy=True)
    held, read = ([own.message for own in fc.check(study.model, data).findings] for data in (frame, lazy))
    assert "large residuals" in held[0]
    assert "too high or too low" in held[1]
    assert read == held
