"""Samples of the fitted cohort get no warning, and faults in them are still found."""

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.checks.new_samples import _degrees_of_freedom
from tests.checks.studies import the


def warnings_of(model, data):
    return [own.kind for own in fc.check_new(model, data).findings if own.level == "warning"]


def split(frame, seed):
    is_new = np.random.default_rng(seed).permutation(len(frame)) < 0.3 * len(frame)
    return frame[~is_new], frame[is_new]


@pytest.fixture
def read(shared_data):
    def table(name):
        return pd.read_csv(shared_data / "real" / name, sep="," if ".csv" in name else "\t", index_col=0)

    return table


def test_degrees_of_freedom_count_the_independent_features():
    rng = np.random.default_rng(0)
    found = [_degrees_of_freedom(np.tile(rng.normal(3, size=(20, 30)), 4)) for _ in range(200)]
    assert 1 / np.mean(1 / np.array(found)) == pytest.approx(30, rel=0.05)


@pytest.mark.parametrize("name", ["infant_gut/genera.csv.gz", "kostic/genera.counts.tsv.gz"])
def test_skewed_counts_of_the_same_cohort_are_known(read, name):
    for seed in range(2):
        known, new = split(read(name), seed)
        assert warnings_of(fc.fit_nmf(known, 5, loss="kl"), new) == []


def test_a_new_type_stands_out_among_skewed_counts(read):
    known, new = split(read("infant_gut/genera.csv.gz"), 1)
    rng, values = np.random.default_rng(1), new.to_numpy(copy=True)
    columns = rng.choice(np.flatnonzero((known > 0).sum() >= 5), 25, replace=False)
    values[:16, columns] += rng.poisson(np.outer(values[:16].sum(axis=1) / 50, rng.gamma(2, 0.5, 25)))
    result = fc.check_new(fc.fit_nmf(known, 5, loss="kl"), pd.DataFrame(values, new.index, new.columns))
    is_named = new.index.isin(the(result, "novel_samples").samples)
    assert is_named[:16].mean() > 0.8
    assert is_named[16:].mean() < 0.1


@pytest.mark.parametrize("n_unused", [25, 80])
def test_unused_signatures_make_no_sample_novel(read, n_unused):
    rng, fit = np.random.default_rng(0), fc.fit_nmf(read("breast_signatures/catalogue.txt").T, 5, loss="kl")
    used, means = fit.loadings["data"].to_numpy(), fit.fitted().to_numpy()
    lacking, *unused = rng.dirichlet(np.full(96, 0.3), 1 + n_unused)
    model = fc.Model(None, np.column_stack([used / used.sum(axis=0), *unused]), loss="kl")
    # One tumour is hypermutated.
    assert warnings_of(model, rng.poisson(means)) == ["outlier_factor"]
    assert set(warnings_of(model, rng.poisson(means + 2000 * lacking))) - {"outlier_factor"}


@pytest.mark.parametrize("fitter", [fc.fit_factors, fc.fit_nmf])
def test_features_never_seen_above_zero_do_not_decide_the_headline(read, fitter):
    known, new = split(read("kostic/genera.counts.tsv.gz"), 5)
    model, is_unseen = fitter(known, 2, loss="negative_binomial"), known.sum() == 0
    result = fc.check_new(model, new)
    without = fc.check_new(model, new * ~is_unseen)
    pd.testing.assert_frame_equal(result.variance.headline, without.variance.headline, atol=0.005)
    assert "view_error" not in [own.kind for own in result.findings]
    (note,) = result.notes.query("topic == 'unseen'").itertuples()
    assert note.level == "note"
    assert f"never saw {(new.loc[:, is_unseen].sum() > 0).sum()} features" in note.message


def test_unseen_features_warn_only_if_they_mark_a_type():
    rng = np.random.default_rng(0)
    depths = rng.lognormal(0, 1, (400, 1))
    counts = rng.poisson(depths * np.append(rng.gamma(2, 5, 50), np.full(200, 0.05)))
    counts[:300, 50:] = 0
    model, new = fc.fit_nmf(counts[:300], 1, loss="kl"), counts[300:]
    # Deep samples have more of them, and so more gaps.
    assert warnings_of(model, new) == []
    new[:, 50:] = 0
    for n_marked, level in ((2, "note"), (20, "warning")):
        new[:n_marked, 50] = 0.05 * new[:n_marked, :50].sum(axis=1) + 1
        assert fc.check_new(model, new).notes.query("topic == 'unseen'")["level"].tolist() == [level]


def test_a_headline_far_below_zero_is_quoted_with_the_features_at_fault():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 1, (130, 1)) * np.append(0.02, rng.gamma(2, 5, 40)))
    counts[100:103, 0] = 3 * counts[100:103].sum(axis=1)
    result = fc.check_new(fc.fit_factors(counts[:100], 1, loss="poisson"), counts[100:])
    finding, headline = the(result, "view_error"), result.variance.headline["explained"].item()
    assert headline < -1
    assert finding.evidence.values[0] == pytest.approx(headline)
    assert (finding.level, finding.features[0]) == ("warning", "0")


def test_a_feature_without_values_leaves_the_stated_power_as_it_was():
    data = fc.simulate(150, 60, 2).data.to_frame()
    model, new = fc.fit_factors(data[:100], 2), data[100:].copy()
    new.iloc[:, 0] = np.nan
    assert fc.check_new(model, new).checks.set_index("kind").loc["feature_misfit", "power"] > 0.9


def test_a_few_tumours_have_no_wrong_means(read):
    known, new = split(read("breast_signatures/catalogue.txt").T.sort_index(), 3)
    assert warnings_of(fc.fit_nmf(known, 4), new) == []


@pytest.mark.parametrize("view", ["copy_number", "mrna"])
def test_features_are_judged_by_the_noise_that_the_fit_found(read, view):
    for seed in range(3):
        known, new = split(read(f"gbm/{view}.csv.gz").sort_index(), seed)
        model = fc.fit_factors(known, n_starts=1)
        assert not {"feature_bias", "feature_misfit"} & set(warnings_of(model, new))
    new.iloc[:, :3] += 4 * known.std().iloc[:3]
    assert set(new.columns[:3]) <= set(the(fc.check_new(model, new), "feature_bias").features)


def test_a_count_fit_is_on_the_scale_of_its_own_data(read):
    rna = read("citeseq/rna.csv.gz")
    rna = rna.loc[:, (rna > 0).sum() >= 40]
    data = {"rna": rna[(rna.var() / rna.mean()).nlargest(400).index], "adt": read("citeseq/adt.csv.gz")}
    model = fc.fit_nmf(data, 5, groups=read("citeseq/samples.csv")["top_hashtag"])
    assert "scale_mismatch" not in [own.kind for own in fc.check(model, data).findings]
    assert the(fc.check(model, data | {"adt": 3 * data["adt"]}), "scale_mismatch").views == ("adt",)


def test_new_counts_are_on_the_scale_of_their_cohort(read):
    rna, adt = (read(f"citeseq/{view}.csv.gz").sort_index() for view in ("rna", "adt"))
    rna, adt = rna[(rna > 0).sum().nlargest(1000).index], adt.loc[:, (adt > 0).sum() >= 5]
    known, new = ({"rna": split(rna, 6)[at], "adt": split(adt, 6)[at]} for at in (0, 1))
    model = fc.fit_nmf(known, 5)
    assert "scale_mismatch" not in warnings_of(model, new)
    assert "scale_mismatch" in warnings_of(model, new | {"adt": np.log1p(new["adt"])})
