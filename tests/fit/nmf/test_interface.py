import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.cli.app import main
from factorcheck.fit.holdout import masked_entries, random_mask
from factorcheck.fit.nmf import NmfFitter
from factorcheck.fit.nmf.solver import NmfSolver


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rank": 0}, "rank must be a whole number of 1"),
        ({"rank": 2.5}, "rank must be"),
        ({"rank": 41}, "view 'rna' has 60 samples and 40 features.*at most 40"),
        ({"specific_rank": 39}, "View 'rna'.*specific_rank of at most 38"),
        ({"specific_rank": {"RNA": 1}}, "names the views 'RNA'"),
        ({"loss": "is"}, "View 'rna' has zeros.*kl"),
        ({"loss": "poisson"}, "View 'rna'.*\"kl\" for counts"),
        ({"loss": "huber"}, "View 'rna': unknown loss"),
        ({"view_weights": "same"}, "Unknown view_weights"),
        ({"view_weights": {"rna": 0}}, "weight of 0"),
        ({"outliers": "yes"}, "outliers"),
        ({"l1": -1}, "l1 must be"),
        ({"seed": None}, "seed must be"),
        ({"n_starts": 0}, "n_starts must be"),
        ({"tolerance": np.nan}, "tolerance must be"),
        ({"holdout": 0.1}, "View 'rna', holdout.*mask"),
        ({"holdout": np.zeros((40, 60), bool)}, "View 'rna', holdout: expected 60 samples"),
        ({"holdout": np.full((60, 40), 0.5)}, "only True"),
        ({"holdout": np.ones((60, 40), bool)}, "View 'rna': every entry is missing or hidden"),
    ],
)
def test_bad_arguments(counts, keywords, message):
    with pytest.raises(fc.InputError, match=message):
        fc.fit_nmf({"rna": counts}, **{"rank": 2} | keywords)


def test_bad_data(planted):
    a, b = planted[1].values()
    for other, message in (
        (b - 1, "View 'b' has negative values.*fit_factors"),
        (b * 0, "View 'b' holds only zeros"),
        (b * np.nan, "View 'b': every entry is missing"),
        (b * np.inf, "View 'b' has infinite values"),
        (b.add_prefix("other", axis=0), "no sample in common"),
    ):
        with pytest.raises(fc.InputError, match=message):
            fc.fit_nmf({"a": a, "b": other}, 2)
    with pytest.raises(fc.InputError, match="dict of masks"):
        fc.fit_nmf(planted[1], 2, holdout=a > 1)


def test_a_mask_is_matched_by_id_and_the_data_are_left_alone(random, planted):
    views = planted[1]
    mask = pd.DataFrame(random.random(views["b"].shape) < 0.2, views["b"].index)
    before = views["b"].copy()
    expected = fc.fit_nmf({**views, "b": views["b"].mask(mask)}, 3).scores
    for given in (mask.iloc[::-1], mask.to_numpy(), sparse.coo_array(mask.to_numpy(int))):
        assert fc.fit_nmf(views, 3, holdout={"b": given}).scores.equals(expected)
    assert views["b"].equals(before)


def test_random_masks_reach_zeros_too(random, counts):
    mask = random_mask(counts.shape, 600, random)
    assert 520 < mask.nnz < 680
    entries = masked_entries(fc.read_data(sparse.csr_array(counts))["data"].matrix, mask)
    np.testing.assert_array_equal(entries.values, counts[mask.toarray()])


def test_rows_and_features_without_observations_are_kept_and_named(counts):
    counts[4], counts[:, 7] = np.nan, np.nan
    model = fc.fit_nmf(counts, 2, loss="kl")
    fitted = model.fitted().to_numpy()
    assert fitted.shape == counts.shape
    assert not fitted[4].any()
    assert not fitted[:, 7].any()
    assert model.notes["topic"].tolist() == ["unobserved", "unobserved"]


def test_an_unconverged_fit_says_so(counts):
    model = fc.fit_nmf(counts, 3, loss="kl", max_iterations=3)
    assert (model.fit.converged, len(model.fit.trace)) == (False, 3)
    assert "warning: The fit had not converged after 3 iterations" in repr(model)
    assert json.loads(json.dumps(model.fit.settings))["max_iterations"] == 3


@pytest.mark.parametrize("rank", [2, 5])
def test_a_warm_start_from_another_rank(counts, rank):
    fitter = NmfFitter(fc.read_data(counts), {})
    warm = fitter.fit(rank, warm=fitter.fit(3), final=False)
    assert len(warm.factors) == rank
    assert warm.fit.trace[-1] < 1.03 * fitter.fit(rank).fit.trace[-1]


def test_data_that_stay_on_disk_give_the_same_fit(random, counts, tmp_path):
    import anndata

    anndata.AnnData(sparse.csr_matrix(counts)).write_h5ad(tmp_path / "counts.h5ad")
    keywords = {"loss": "kl", "holdout": random.random(counts.shape) < 0.1, "max_iterations": 10}
    with fc.options(block_rows=25):
        lazy = fc.fit_nmf(fc.read_data(tmp_path / "counts.h5ad", lazy=True), 3, **keywords)
    np.testing.assert_allclose(lazy.scores, fc.fit_nmf(counts, 3, **keywords).scores, atol=1e-6)


@pytest.fixture
def files(planted, tmp_path):
    for name, view in planted[1].items():
        view.add_prefix(name).to_csv(tmp_path / f"{name}.csv")
    return [f"{name}={tmp_path / name}.csv" for name in planted[1]]


def test_the_command_saves_the_model_that_the_library_fits(files, planted, tmp_path):
    options = "--method nmf --rank 3 --specific-rank b=2 --loss a=kl --seed 4 --outlier-term --n-starts 2"
    assert main(["fit", *files, *options.split(), "-o", str(tmp_path / "out")]) == 0
    expected = fc.fit_nmf(
        planted[1], 3, specific_rank={"b": 2}, loss={"a": "kl"}, seed=4, outliers=True, n_starts=2
    )
    np.testing.assert_allclose(fc.read_model(tmp_path / "out/model.h5").scores, expected.scores, atol=1e-4)
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--loss kl", "needs non-negative factors"),
        ("--method nmf --covariates batch", "--covariates is no option of the NMF"),
        ("--method nmf --rank many", "rank must be a whole number"),
        ("--method nmf --rank 500", "at most 90"),
    ],
)
def test_the_command_refuses_bad_options(files, capsys, options, message):
    assert main(["fit", *files, *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_an_interrupted_fit_writes_nothing(files, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(NmfSolver, "step", interrupt)
    assert main(["fit", *files, "--method", "nmf", "--rank", "2", "-o", str(tmp_path / "out")]) == 130
    assert not (tmp_path / "out").exists()
