import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import factorcheck as fc
from factorcheck.results.residuals.positions import feature_order

SAMPLES, FEATURES = list("abcde"), ["g1", "g2", "g3"]
X = pd.DataFrame(np.arange(15.0).reshape(5, 3) ** 1.5, SAMPLES, FEATURES)
Z = pd.DataFrame(np.arange(10.0).reshape(5, 2) ** 0.5, SAMPLES, ["F1", "F2"])
W = pd.DataFrame(np.arange(6.0).reshape(3, 2) + 1, FEATURES, ["F1", "F2"])


def model(scores=Z, loadings=W, **settings):
    return fc.Model(scores, {"rna": loadings}, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loadings": W.T}, "'rna'.*transposed"),
        ({"loadings": W.to_numpy().T}, "'rna'.*transposed"),
        ({"loadings": W[:2].T}, "'rna'.*transposed"),
        ({"loadings": W[["F1"]]}, "'F2' have scores but no loadings"),
        ({"loadings": W.set_axis(["F2", "F3"], axis=1)}, "'rna'.*pairing is unclear"),
        ({"loadings": W.set_axis(["PC2", "PC1"], axis=1)}, "'rna'.*pairing is unclear"),
        ({"loadings": W.replace(1, np.inf)}, "'rna'.*'g1'.*infinite"),
        ({"scores": Z.replace(0, np.nan)}, "Scores.*'a'.*NaN"),
        ({"scores": Z.set_axis(list("aabcd"))}, "repeated: 'a'"),
        ({"scores": {"protein": Z}}, "'protein'.*'rna'"),
        ({"scores": np.zeros((5, 2, 1))}, "expected rows and columns"),
        ({"intercepts": [1, 2]}, "'rna'.*expected 3 features"),
        ({"intercepts": pd.Series({"g1": 1, "g2": 2})}, "'rna'.*'g3'"),
        ({"intercepts": np.ones((2, 3))}, "pass `groups`"),
        ({"intercepts": np.ones((2, 3)), "groups": list("yyxxx")}, "as they appear.*or sorted"),
        ({"groups": list("xy")}, "expected 5 samples"),
        ({"groups": ["x", None, "y", "y", "y"]}, "blank"),
        ({"loss": "huber"}, "'rna'.*unknown loss"),
        ({"loss": "poisson"}, "'rna'.*needs link"),
        ({"loss": "kl", "link": "log"}, "'rna'.*identity link"),
        ({"shared": ["F9"]}, "'F9'"),
        ({"outliers": np.zeros((3, 5))}, "'rna', outliers"),
    ],
)
def test_bad_models(settings, message):
    with pytest.raises(fc.InputError, match=message):
        model(**settings)


@pytest.mark.parametrize("call", [fc.decompose, fc.inspect_residuals, fc.check])
@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, X.T, "'rna'.*transposed"),
        ({}, X.to_numpy(), "'rna'.*match=\"position\""),
        ({}, X.reset_index(drop=True), "'rna'.*match=\"position\""),
        ({}, X.set_axis(list("vwxyz")), "'rna'.*no sample ids in common"),
        ({}, X.set_axis(list("xyz"), axis=1), "'rna'.*no feature ids in common"),
        ({}, X.replace(1, -np.inf), "'rna'.*infinite.*'g2'"),
        ({}, X.replace(1, np.inf).astype(pd.SparseDtype(float, 0)), "'rna'.*infinite.*'g2'"),
        ({}, X * 1e200, "'rna'.*Rescale"),
        ({}, X.assign(g2="high"), "'rna'.*'g2'.*text"),
        ({}, X[:0], "'rna'.*empty"),
        ({}, np.array([["a", "b"]]), "'rna'.*text"),
        ({}, X.to_numpy() * 1j, "'rna'.*real numbers"),
        ({"loss": "kl"}, X - 1, "'rna'.*negative"),
        ({"loss": "is"}, X, "'rna'.*zeros"),
        ({"loss": "bernoulli"}, X, "'rna'.*0 and 1"),
        ({"loss": "poisson", "link": "log", "loadings": W * 1e3}, X, "'rna'.*overflow"),
        ({"scores": Z.to_numpy()}, X[:4], "'rna'.*5 samples.*4"),
        ({"scores": Z.to_numpy(), "loadings": W.to_numpy()}, sparse.csr_array(X.T), "'rna'.*transposed"),
        ({"scores": Z.set_axis(list("12345"))}, X.set_axis(list("01234")), "numbered from 0"),
    ],
)
def test_bad_data(call, settings, x, message):
    with pytest.raises(fc.InputError, match=message):
        call(model(**settings), {"rna": x})


@pytest.mark.parametrize(
    "option", [{"active_share": 5}, {"samples": "some"}, {"match": "name"}, {"outliers": True}, {"seed": -1}]
)
def test_bad_options(option):
    with pytest.raises(fc.InputError, match=next(iter(option))):
        fc.check(model(), X, **option)


def test_scores_without_ids_need_one_order_of_samples():
    unnamed = fc.Model(Z.to_numpy(), {"rna": W, "protein": W})
    with pytest.raises(fc.InputError, match="could follow either"):
        fc.decompose(unnamed, {"rna": X, "protein": X[::-1]})
    data = {"rna": X.drop("b"), "protein": X}
    assert_frame_equal(
        fc.decompose(unnamed, data).views, fc.decompose(fc.Model(Z, unnamed.loadings), data).views
    )


def test_factors_and_intercepts_are_paired_by_name():
    intercepts = pd.Series([1.0, 2, 3], FEATURES)
    expected = model(intercepts=intercepts).fitted("rna")
    assert_frame_equal(model(loadings=W[["F2", "F1"]], intercepts=intercepts[::-1]).fitted("rna"), expected)


def test_every_id_without_a_partner_is_listed():
    data = {"rna": X.rename(index={"a": "new"}, columns={"g1": "extra"}), "lipid": X}
    unmatched = fc.decompose(fc.Model(Z, {"rna": W, "protein": W}), data).unmatched
    assert set(unmatched.itertuples(index=False, name=None)) == {
        ("protein", "view", "protein", "model"), ("lipid", "view", "lipid", "data"),
        ("rna", "sample", "a", "model"), ("rna", "sample", "new", "data"),
        ("rna", "feature", "g1", "model"), ("rna", "feature", "extra", "data"),
    }  # fmt: skip


def test_fitted_matrices_must_cover_the_observed_entries():
    gappy = X.mask(X == 1)
    assert fc.decompose(fc.Model.from_fitted(shared=gappy), gappy).views["r2"].iloc[0] == 1
    with pytest.raises(fc.InputError, match="'g2'"):
        fc.inspect_residuals(fc.Model.from_fitted(shared=gappy), X)


def test_the_callers_objects_are_left_alone():
    x, z, w, outliers = X.mask(X == 1), Z.copy(), W.copy(), X.mask(X == 1)
    fitted = fc.Model(z, w, outliers=outliers)
    residuals = fc.check(fitted, x, outliers="after").residuals
    matrix = residuals.matrix("data")
    matrix.iloc[:] = 0
    for used, original in ((x, X.mask(X == 1)), (outliers, X.mask(X == 1)), (z, Z), (w, W)):
        assert_frame_equal(used, original)
    z.iloc[:] = 0
    assert_frame_equal(fitted.scores, Z)


@pytest.mark.parametrize("seed", range(40))
def test_any_spelling_of_ids_gives_the_right_pairs_or_an_error(seed):
    rng = np.random.default_rng(seed)
    ids = pd.unique(np.array(["".join(rng.choice(list("aAbc12-._X"), 3)) for _ in range(12)]))
    rewrites = [str, str.upper, str.lower, lambda name: f" {name} ", lambda name: name.replace("-", ".")]
    rewrite = rewrites[seed % 5]
    z = pd.DataFrame(rng.standard_normal(len(ids)), ids)
    try:
        views = fc.decompose(
            fc.Model(z, [1]), z.rename(index=rewrite).sample(frac=1, random_state=seed)
        ).views
    except fc.InputError:
        assert len({name.casefold().replace("-", ".") for name in ids}) < len(ids)
    else:
        assert views["r2"].iloc[0] == pytest.approx(1)
        assert views["n_samples"].iloc[0] >= len(ids) - sum(rewrite(name) != name for name in ids) * (
            seed % 5 == 4
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model(shared=True), "List factors by name"),
        (lambda: model(groups="batch"), "one label for each sample"),
        (lambda: model(groups=X), "one label for each sample"),
        (lambda: fc.Model(Z, [W, W]), "dict that names each view"),
        (lambda: fc.Model("scores.csv", W), "not 'scores.csv'"),
        (lambda: fc.Model(Z, {"a": W, "b": W}).fitted(), "Name one of the views"),
        (lambda: fc.inspect_residuals(model(), X).matrix("rna", samples=slice(2)), "by name"),
        (lambda: fc.inspect_residuals(model(), X).matrix("rna", samples=np.ones(5, bool)), "by name"),
    ],
)
def test_arguments_of_the_wrong_kind(call, message):
    with pytest.raises(fc.InputError, match=message):
        call()


def test_groups_from_a_table_of_one_column():
    assert list(model(groups=pd.DataFrame({"batch": list("xxyyy")}, SAMPLES)[::-1]).groups) == list("xxyyy")


def test_a_labelled_mask_selects_by_id():
    mask = (X["g1"] > 20)[::-1]
    assert list(fc.inspect_residuals(model(), X).matrix("rna", samples=mask).index) == ["e", "d"]


def test_an_id_column_that_counts_from_zero_holds_ids():
    scores, data = (table.assign(id=range(5)).set_index("id") for table in (Z, X))
    assert_frame_equal(fc.decompose(model(scores), data[::-1]).views, fc.decompose(model(), X).views)


def test_positions_from_a_sorted_table():
    positions = pd.DataFrame({"gene": [1, 2, 3], "start": [30, 10, 20]}).sort_values("start")
    residuals = fc.inspect_residuals(model(loadings=W.set_axis([1, 2, 3])), X.set_axis([1, 2, 3], axis=1))
    order = feature_order(residuals.study, residuals.study.view("rna"), positions)
    assert list(order["column"]) == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "given"),
    [("groups", pd.Series(list("xxyyy"), SAMPLES)), ("intercepts", X.mean()), ("outliers", X)],
)
def test_labelled_arguments_of_a_model_without_ids_must_follow_the_data(name, given):
    arrays = Z.to_numpy(), W.to_numpy()
    expected = fc.decompose(model(**{name: given}), X).views
    assert_frame_equal(fc.decompose(model(*arrays, **{name: given}), X).views, expected)
    with pytest.raises(fc.InputError, match=f"`{name}` lists the .* in another order"):
        fc.decompose(model(*arrays, **{name: given[::-1]}), X)


def test_numbered_factors_reordered_on_one_side():
    scores, loadings = (table.set_axis(range(2), axis=1) for table in (Z, W))
    with pytest.raises(fc.InputError, match="by number or by position"):
        model(scores[[1, 0]], loadings)
    np.testing.assert_allclose(model(scores[[1, 0]], loadings[[1, 0]]).fitted(), model().fitted())
