"""Size factors, transforms, chosen features, layers and covariates, as both fitters get them."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.cli.app import main
from factorcheck.fit.factors import FactorFitter
from factorcheck.fit.holdout import masked_entries, read_masks
from factorcheck.matrix.blocks import gather
from factorcheck.report.methods import methods_paragraph

N, WIDTH = 80, 40
STORAGES = [np.asarray, sparse.csr_array]


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    logs = rng.normal(1, 1, WIDTH) + rng.normal(size=(N, 2)) @ rng.normal(0, 0.5, (2, WIDTH))
    x = rng.poisson(rng.lognormal(0, 0.5, (N, 1)) * np.exp(logs))
    return pd.DataFrame(x, [f"s{i}" for i in range(N)], [f"g{j}" for j in range(WIDTH)], float)


@pytest.fixture(scope="module")
def metadata(counts):
    columns = {"site": np.resize(["b", "a", "c"], N), "age": np.arange(N) % 7, "ill": np.arange(N) % 5 == 0}
    return pd.DataFrame(columns, counts.index)


def prepared(source, holdout=None, metadata=None, **keywords):
    data = fc.read_data(source, metadata=metadata)
    return FactorFitter.prepare(data, read_masks(holdout, data), keywords)[0]


def test_size_factors_are_totals_over_the_median_and_1_where_absent(counts):
    views = prepared({"all": counts, "some": counts[10:]}, loss={"all": "squared", "some": "poisson"}).views
    totals = counts[10:].sum(axis=1)
    np.testing.assert_allclose(views["some"].size_factors, [*[1] * 10, *totals / totals.median()])
    assert views["all"].size_factors is None
    assert prepared(counts, loss="poisson", size_factors=False).views["data"].size_factors is None


@pytest.mark.parametrize("storage", STORAGES)
def test_size_factors_allow_for_gaps(storage):
    rng = np.random.default_rng(1)
    sizes, rates = rng.lognormal(size=41), rng.lognormal(0, 2, 30)
    x = np.where(rng.random((41, 30)) < 0.4, np.nan, np.outer(sizes, rates))
    found = prepared(storage(x), loss="poisson").views["data"].size_factors
    np.testing.assert_allclose(found, sizes / np.median(sizes), rtol=1e-3)


def test_given_size_factors_pair_by_id_or_come_from_the_metadata(counts, metadata):
    sizes = metadata["age"] + 1.0
    for given in (sizes[::-1], "depth", {"data": sizes.to_numpy()}):
        inputs = prepared(counts, None, metadata.assign(depth=sizes), loss="poisson", size_factors=given)
        np.testing.assert_array_equal(inputs.views["data"].size_factors, sizes)


def by_hand(name, x):
    totals = x.sum(axis=1, keepdims=True)
    logs = np.log1p(x / totals * np.median(totals) if name == "lognorm" else x)
    return logs - logs.mean(axis=1, keepdims=True) if name == "clr" else logs


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", ["log", "lognorm", "clr"])
def test_transforms_see_all_features_and_keep_those_that_vary_most(counts, name, storage):
    expected = by_hand(name, counts.to_numpy())
    view = prepared(storage(counts.to_numpy()), transform=name, top_features=12).views["data"]
    np.testing.assert_allclose(
        gather(view.matrix), expected[:, np.sort(np.argsort(-expected.var(axis=0))[:12])]
    )
    assert view.matrix.is_sparse == (storage is sparse.csr_array and name != "clr")
    assert view.family.is_quadratic


@pytest.mark.parametrize("storage", STORAGES)
def test_counts_are_ranked_by_deviance_beyond_depth_within_groups(counts, metadata, storage):
    x, codes = counts.to_numpy(), pd.factorize(metadata["site"])[0]
    sizes, deviance = x.sum(axis=1), np.zeros(WIDTH)
    for rows in (codes == code for code in range(3)):
        means = np.outer(sizes[rows], x[rows].sum(axis=0) / sizes[rows].sum())
        deviance += (x[rows] * np.log(np.where(x[rows] > 0, x[rows] / means, 1))).sum(axis=0)
    view = prepared(storage(x), loss="poisson", top_features=9, groups=codes).views["data"]
    assert view.transform.positions == sorted(np.argsort(-deviance / (1 + x.mean(axis=0) / 100))[:9])
    np.testing.assert_allclose(view.size_factors, sizes / np.median(sizes))


@pytest.mark.parametrize("keywords", [{"loss": "poisson"}, {"transform": "lognorm"}, {"transform": "clr"}])
def test_hidden_entries_change_nothing(counts, keywords):
    hidden = np.random.default_rng(2).random(counts.shape) < 0.2
    one, other = (
        prepared(own, hidden, top_features=15, **keywords).views["data"]
        for own in (counts, counts.mask(hidden, 1e5 + 0.5))
    )
    np.testing.assert_array_equal(gather(one.matrix), gather(other.matrix))
    np.testing.assert_array_equal(one.size_factors, other.size_factors)
    assert one.transform == other.transform


def test_hidden_entries_are_scored_on_the_scale_of_the_fit(counts):
    hidden = np.random.default_rng(2).random(counts.shape) < 0.2
    view = prepared(counts, hidden, transform="log", top_features=15).views["data"]
    entries = view.on_own_scale(masked_entries(fc.read_data(counts)["data"].matrix, sparse.csr_array(hidden)))
    kept = view.transform.positions
    np.testing.assert_allclose(entries.values, np.log1p(counts.to_numpy()[:, kept][hidden[:, kept]]))
    assert len(fc.fit_factors(counts, "auto", transform="clr", top_features=30).factors) == 2


def test_not_detected_lies_just_below_the_least_intensity_in_any_column_order(counts):
    intensities = 1e5 * counts * np.random.default_rng(3).lognormal(0, 2, WIDTH)
    model = fc.fit_factors(intensities, 3)
    logs = fc.decompose(model, intensities).study.data.to_frame()
    censored = logs.loc[:, (intensities == 0).any()]
    np.testing.assert_allclose(censored[censored > 0].min(), np.log(3))
    np.testing.assert_allclose(fc.project(model, intensities.iloc[:, ::-1]), model.scores, atol=1e-3)
    assert "intensities" in model.notes.set_index("topic").loc["loss", "message"]
    assert not fc.fit_factors(intensities, 3, loss="squared").transform


def test_the_log_of_fractions_is_no_straight_line(counts):
    view = prepared(counts.div(counts.sum(axis=1), axis=0), transform="log").views["data"]
    assert view.summary.highest > 4


@pytest.mark.parametrize("fit", [fc.fit_factors, fc.fit_nmf])
def test_the_layer_is_read_again_from_new_data(counts, fit, tmp_path):
    cells = anndata.AnnData(-counts)
    cells.layers["counts"] = sparse.csr_matrix(counts)
    fit(cells, 2, layer="counts", transform="lognorm", top_features=25).save(tmp_path / "model.h5")
    model = fc.read_model(tmp_path / "model.h5")
    np.testing.assert_allclose(fc.project(model, cells[:5]), model.scores[:5], atol=1e-3)
    assert fc.decompose(model, cells).views["r2"].item() > 0.4


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"rna": data}])
def test_the_layer_of_data_that_were_read_first_is_remembered(counts, wrap):
    cells = anndata.AnnData(-counts, layers={"counts": counts.to_numpy()})
    model = fc.fit_factors(wrap(fc.read_data(cells, layer="counts")), 2, transform="lognorm")
    np.testing.assert_allclose(fc.project(model, wrap(cells[:5])), model.scores[:5], atol=1e-2)
    assert "not of the raw values, but of counts at the median depth" in str(fc.decompose(model, wrap(cells)))


def test_covariates_are_coded_and_centred(counts, metadata):
    expected = pd.get_dummies(metadata, columns=["site"], drop_first=True).astype(float)
    expected = (expected - expected.mean())[["site_b", "site_c", "age", "ill"]]
    for given in (["site", "age", "ill"], metadata[::-1]):
        model = fc.fit_factors(fc.read_data(counts, metadata=metadata), 2, loss="squared", covariates=given)
        np.testing.assert_allclose(model.covariates, expected)
        assert model.covariate_columns == {
            "site": ["site[b]", "site[c]"],
            "age": ["age"],
            "ill": ["ill[True]"],
        }


def test_numbered_batches_are_pointed_out(counts, metadata):
    assert [note.topic for note in prepared(counts, covariates=metadata[["age"]]).notes()] == ["covariates"]
    assert not prepared(counts, covariates=metadata[["age"]] ** 2).notes()


def test_another_model_s_transformed_data_take_no_second_transform(counts):
    logs = fc.project_model(fc.fit_factors(counts, 2, transform="log"), counts).data
    with pytest.raises(fc.InputError, match="another model's data"):
        fc.fit_factors(logs, 2, transform="clr")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"covariates": ["sex"]}, "'sex' are needed, but the metadata has 'site'"),
        ({"covariates": ["gappy"]}, "'gappy' is missing for 12 samples"),
        ({"covariates": ["age", "flat"]}, "'flat' is constant"),
        ({"covariates": ["age", "ill", "months"]}, "'months' is collinear with the covariates 'age':"),
        ({"covariates": ["north"], "groups": "site"}, "'north' is collinear with `groups`"),
        ({"covariates": ["site", "north"]}, "'north' is collinear with the covariates 'site'"),
        ({"covariates": "name"}, "80 levels"),
        ({"transform": "sqrt"}, "lognorm"),
        ({"transform": "log", "loss": "poisson"}, "takes the data as they are"),
        ({"top_features": 0}, "top_features"),
        ({"loss": "squared", "size_factors": np.ones(N)}, "count loss"),
        ({"loss": "poisson", "size_factors": np.zeros(N)}, "are 0"),
        ({"loss": "kl"}, "non-negative factors"),
    ],
)
def test_refusals_name_their_cause(counts, metadata, keywords, message):
    age, north = metadata["age"], metadata["site"] == "a"
    more = metadata.assign(
        gappy=age.where(age > 0), flat=0.1, months=12 * age + 3, north=north, name=counts.index
    )
    with pytest.raises(fc.InputError, match=message):
        prepared(counts, None, more, **keywords)


def test_the_command_passes_each_option_on_and_says_what_it_did(counts, metadata, tmp_path, capsys):
    for name, table in {"a": counts, "b": counts * 1e5, "samples": metadata}.items():
        table.to_csv(tmp_path / f"{name}.csv")
    given = [
        f"{tmp_path}/a.csv",
        f"{tmp_path}/b.csv",
        "--metadata",
        f"{tmp_path}/samples.csv",
        "--samples-in",
        "rows",
    ]
    options = "--loss a=poisson --top-features a=20 --covariates site --covariates age --size-factors none"
    assert main(["fit", *given, *options.split(), "--rank", "2", "-o", str(tmp_path / "out")]) == 0
    assert "b: The values look like raw intensities" in capsys.readouterr().out
    model = fc.read_model(tmp_path / "out/model.h5")
    assert (model.loss["a"], len(model.loadings["a"]), model.size_factors) == ("poisson", 20, {})
    assert list(model.covariate_columns) == ["site", "age"]
    assert main(["project", str(tmp_path / "out/model.h5"), *given]) == 0


def test_chosen_features_with_repeated_names_are_compared_and_written_back(counts):
    table = counts.set_axis([f"g{number // 2}" for number in range(WIDTH)], axis=1)
    few, whole = (fc.fit_nmf(table, 2, loss="kl", top_features=count) for count in (15, None))
    views = fc.compare({"few": few, "whole": whole}, table).views.loc["data"]
    kept = few.transform["data"].positions
    values = table.to_numpy()[:, kept]
    for name, fit in {"few": few.fitted().to_numpy(), "whole": whole.fitted().to_numpy()[:, kept]}.items():
        expected = 1 - np.sum((values - fit) ** 2) / np.sum((values - values.mean(axis=0)) ** 2)
        assert views.loc[name, "r2"] == pytest.approx(expected)
    with pytest.warns(UserWarning, match="not unique"):
        target = anndata.AnnData(table)
    fc.write_back(few, target)
    written = target.varm["factorcheck_loadings"]
    np.testing.assert_array_equal(written[kept], few.loadings["data"])
    assert np.isnan(np.delete(written, kept, axis=0)).all()


def test_a_quantity_stored_as_text_gets_a_note(counts):
    ages = pd.Series([">89", *(str(40 + number % 20) for number in range(N - 1))], counts.index)
    for name, n_notes in {"age": 1, "plate": 0}.items():
        notes = fc.fit_factors(np.log1p(counts), 1, covariates=ages.rename(name)).notes
        assert notes["message"].str.contains("taken as 21 categories").sum() == n_notes


@pytest.mark.parametrize("fit", [fc.fit_factors, fc.fit_nmf])
def test_the_methods_name_held_out_entries(counts, fit):
    model = fit(counts, 2, holdout=np.eye(N, WIDTH, dtype=bool))
    assert f"did not see {WIDTH} held-out entries" in methods_paragraph(fc.check(model, counts))


@pytest.mark.filterwarnings("error")
def test_negative_counts_are_refused_before_their_depths_are_taken(counts):
    with pytest.raises(fc.InputError, match="negative"):
        fc.fit_factors(counts - counts.mean(), 2, loss="poisson")


@pytest.mark.parametrize("argument", ["groups", "covariates", "coordinates"])
def test_values_without_ids_need_views_in_one_order(counts, metadata, argument):
    logs = np.log1p(counts)

    def call(views, values):
        if argument == "coordinates":
            return fc.check(fc.fit_factors(views, 1), views, coordinates=values).coordinates
        return getattr(fc.fit_factors(views, 1, **{argument: values}), argument)

    for first in (logs[::-1], logs[10:]):
        with pytest.raises(fc.InputError, match=f"`{argument}` has no sample ids.*could follow either"):
            call({"first": first, "second": logs}, metadata["age"].to_numpy())
    by_order = call({"first": logs, "second": logs[10:]}, metadata["age"].to_numpy())
    by_id = call({"first": logs[::-1], "second": logs}, metadata["age"])
    assert by_order.to_numpy().ravel().tolist() == pytest.approx(by_id.loc[counts.index].to_numpy().ravel())


def test_column_numbers_of_chosen_features_are_not_taken_for_numeric_ids(counts):
    entrez = counts.set_axis(np.arange(WIDTH) * 2 + 1, axis=1)
    model = fc.fit_nmf(entrez.to_numpy(), 2, loss="kl", top_features=20)
    with pytest.raises(fc.InputError, match="only by their columns in a table without ids"):
        fc.project(model, entrez)


@pytest.mark.parametrize("fit", [fc.fit_factors, fc.fit_nmf])
def test_a_quantity_is_refused_as_groups_but_pairs_are_not(counts, fit):
    with pytest.raises(fc.InputError, match="hardly anything varies within a group"):
        fit(counts, 2, groups=np.arange(N) % (N - 3))
    assert fit(np.log1p(counts), 1, groups=np.arange(N) // 2).groups.nunique() == N // 2


def test_nmf_blames_negative_values_on_the_transform_that_makes_them(counts):
    with pytest.raises(fc.InputError, match='transform="clr" gives negative values'):
        fc.fit_nmf(counts, 2, transform="clr")
