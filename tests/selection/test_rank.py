import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.fit.nmf import NmfFitter
from factorcheck.fit.ranks.folds import make_folds
from factorcheck.fit.ranks.thinning import Thinner
from factorcheck.selection.rank import RankChoice
from tests.selection.planted import FITTERS, planted


def small(kind, rank=3):
    # Overdispersed counts say less each, so the same factors take more samples.
    return planted(kind, 100 if kind == "overdispersed" else 50, (40, 20), rank)


@pytest.mark.parametrize("kind", FITTERS)
def test_a_planted_rank_is_found_by_the_stated_rule(kind):
    choice = fc.choose_rank(small(kind), **FITTERS[kind])
    pooled = choice.table.xs("pooled", level="view")
    least = pooled.loc[pooled["heldout_error"].idxmin()]
    assert choice.best == 3
    assert (
        choice.best
        == (pooled["heldout_error"] <= least["heldout_error"] + 1.5 * pooled["difference_error"]).idxmax()
    )
    assert not choice.still_falling
    assert (pooled["training_error"] < pooled["heldout_error"]).iloc[1:].all()
    assert "Best rank: 3" in repr(choice)
    assert "<table" in choice._repr_html_()


@pytest.mark.parametrize("kind", FITTERS)
def test_noise_has_no_structure(kind):
    choice = fc.choose_rank(small(kind, 0), [1, 2], **FITTERS[kind])
    assert (choice.best, choice.still_falling) == (0, False)
    assert "No structure" in repr(choice)


def test_a_curve_that_still_falls_says_so():
    choice = fc.choose_rank(small("signed", 5), np.array([2, 1]), method="factors")
    assert (choice.best, choice.still_falling) == (2, True)
    assert "still falling" in repr(choice)


def test_the_search_closes_the_gaps_in_its_ladder():
    assert fc.choose_rank(planted("signed", 100, (200,), 7), method="factors").best == 7


def test_errors_match_a_plain_fit_with_the_same_entries_hidden():
    x = planted("positive", 300, (400,), 2)["v0"]
    (fold,) = make_folds(NmfFitter, fc.read_data(x), {}, {}, 0)
    mask = fold.fitter.inputs.views["data"].mask.toarray()
    squares = ((x - fc.fit_nmf(x, 2, holdout=mask).fitted()) ** 2).to_numpy()
    null = ((x - x.mask(mask).mean()) ** 2).to_numpy()
    row = fc.choose_rank(x, [2]).table.loc[2, "data"]
    assert row["heldout_error"] == pytest.approx(squares[mask].sum() / null[mask].sum(), rel=1e-3)
    assert row["training_error"] == pytest.approx(squares[~mask].sum() / null[~mask].sum(), rel=1e-3)
    assert mask.mean() == pytest.approx(0.1, abs=0.01)


def test_the_standard_error_is_the_spread_between_masks():
    x = planted("signed", 200, (500,), 1)["v0"]
    rows = pd.DataFrame(
        [fc.choose_rank(x, [1], method="factors", seed=s).table.loc[1, "pooled"] for s in range(8)]
    )
    assert 0.4 < rows["standard_error"].mean() / rows["heldout_error"].std() < 2.5


def test_storage_units_and_row_order_of_other_views_do_not_matter():
    x = small("counts")["v0"].to_numpy()
    for pair in ((x, sparse.csr_array(x)), (x * 0.3, sparse.csr_array(x * 1e-9))):
        pd.testing.assert_frame_equal(*(fc.choose_rank(own, [2], loss="kl").table for own in pair), rtol=0.02)
    views = small("signed")
    views["v1"] = views["v1"].iloc[:5:-1].mask(lambda own: own > 4)
    assert fc.choose_rank(views, range(2, 5), method="factors").best == 3


def test_the_callers_holdout_is_never_seen():
    x = small("positive")["v0"]
    mask = np.random.default_rng(0).random(x.shape) < 0.1
    tables = [fc.choose_rank(own, [2], holdout=mask).table for own in (x, x.mask(mask, 999.0))]
    pd.testing.assert_frame_equal(*tables)


def test_group_means_are_not_structure():
    x = small("signed", 0)["v0"]
    groups = pd.Series(np.arange(50) % 2, index=x.index)
    x = x + np.outer(groups, np.linspace(-5, 5, 40))
    assert fc.choose_rank(x, [1], method="factors").best == 1
    assert fc.choose_rank(x, [1], method="factors", groups=groups).best == 0


@pytest.mark.parametrize(("fit", "kind"), [(fc.fit_nmf, "positive"), (fc.fit_factors, "signed")])
def test_rank_auto_carries_its_curve_through_a_file(fit, kind, tmp_path):
    views = small(kind, 2)
    model = fit(views, "auto")
    pd.testing.assert_frame_equal(model.scores, fit(views, 2).scores)
    json.dumps(model.fit.settings, allow_nan=False)
    model.save(tmp_path / "model.h5")
    pd.testing.assert_frame_equal(
        RankChoice.of_model(fc.read_model(tmp_path / "model.h5")).table, RankChoice.of_model(model).table
    )
    assert RankChoice.of_model(fit(views, 2)) is None


def test_rank_auto_warns_about_noise():
    model = fc.fit_nmf(small("positive", 0), "auto")
    assert len(model.factors) == 1
    assert model.notes.query("level == 'warning'")["message"].str.contains("No structure").any()


def test_a_constant_view_is_left_out_of_the_pooled_error():
    views = small("signed") | {"flat": pd.DataFrame(1.0, small("signed")["v0"].index, ["a", "b"])}
    choice = fc.choose_rank(views, [2, 3], method="factors")
    assert choice.best == 3
    assert np.isnan(choice.table.loc[(3, "flat"), "heldout_error"])
    assert "flat" in set(choice.notes["view"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ranks": 5}, "range"),
        ({"ranks": []}, "no rank"),
        ({"ranks": [1.5]}, "whole number"),
        ({"ranks": [900]}, "at most 50"),
        ({"method": "pca"}, "Unknown method"),
        ({"method": "factors", "loss": "kl"}, "needs non-negative factors"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(fc.InputError, match=words):
        fc.choose_rank(small("positive"), **arguments)


def test_too_little_data():
    with pytest.raises(fc.InputError, match="too few"):
        fc.choose_rank(np.arange(6.0).reshape(3, 2))


def test_the_tumours_curve_is_still_falling(shared_data):
    files = {
        name: shared_data / "real" / "breast_tcga" / f"{name}.csv.gz" for name in ("mrna", "mirna", "protein")
    }
    assert fc.choose_rank(files, [20, 40], method="factors").still_falling


@pytest.mark.parametrize("dispersion", [1e-8, 0.5])
def test_the_parts_of_a_count_are_independent(dispersion):
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.gamma(1 / dispersion, 8 * dispersion, (200, 100))).astype(float)
    x[0, 0] = np.nan
    parts = Thinner(sparse.csr_array(x), np.full(100, round(dispersion, 3))).split(rng)
    training, held_out = (part.read(0, 200).toarray() for part in parts)
    np.testing.assert_array_equal(training + held_out, x)
    assert np.isnan(training[0, 0]) and np.isnan(held_out[0, 0])
    assert training[1:].mean() == pytest.approx(0.8 * 8, rel=0.02)
    assert abs(np.corrcoef(training[1:].ravel(), held_out[1:].ravel())[0, 1]) < 0.02


def test_the_callers_holdout_is_never_seen_in_counts():
    x = small("counts")["v0"]
    mask = np.random.default_rng(0).random(x.shape) < 0.1
    tables = [fc.choose_rank(own, [2], loss="kl", holdout=mask).table for own in (x, x.mask(mask, 999))]
    pd.testing.assert_frame_equal(*tables)


def test_breast_tumours_have_four_to_six_signatures(shared_data):
    catalogue = fc.read_data(shared_data / "real/breast_signatures/catalogue.txt", samples_in="columns")
    assert 4 <= fc.choose_rank(catalogue, loss="kl").best <= 6


def test_a_layer_is_read_as_the_fitters_read_it():
    import anndata

    x = small("counts")["v0"]
    cells = anndata.AnnData(np.log1p(x), layers={"counts": x})
    chosen, direct = fc.choose_rank(cells, [2, 3], layer="counts"), fc.choose_rank(x, [2, 3])
    np.testing.assert_allclose(chosen.table, direct.table)


def test_the_rank_of_real_cells_keeps_their_types_apart(shared_data):
    path = shared_data / "real" / "kang" / "counts.h5ad"
    assert fc.choose_rank(path, [6, 9, 12, 15], seed=3).best >= 12


def test_bursts_in_two_cells_do_not_decide_the_rank(shared_data):
    """This split leaves two cells with much haemoglobin wildly predicted from rank 8 on."""
    choice = fc.choose_rank(shared_data / "real" / "kang" / "counts.h5ad", [8, 12], seed=60)
    assert choice.best == 12
    assert choice.table.loc[(8, "pooled"), "difference_error"] < 5e-4


def test_bursts_of_rare_microbes_do_not_hide_the_structure(shared_data):
    counts = pd.read_csv(shared_data / "real/infant_gut/genera.csv.gz", index_col=0)
    assert [fc.choose_rank(counts, [1], method="factors", seed=seed).best for seed in range(3)] == [1] * 3
    shuffled = np.random.default_rng(0).permuted(counts.to_numpy(), axis=0)
    assert fc.choose_rank(shuffled, [1], method="factors").best == 0


def test_depth_alone_is_not_a_factor():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(rng.lognormal(0, 1, 150), rng.gamma(2, 5, 40)))
    assert fc.choose_rank(counts, [1, 2], method="factors").best == 0
