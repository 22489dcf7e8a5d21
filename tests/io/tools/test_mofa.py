"""MOFA files: the real ones, and made-up ones for the options that those lack."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import factorcheck as fc
from factorcheck.study.prepare import prepare, require_recovered

TOTALS = {
    "mofapy2_a_plain": {"mrna": 45.625192, "mirna": 46.658471, "protein": 39.288847},
    "mofapy2_c_bernoulli": {"drugs": 54.761295},
    "mofapy2_c_poisson": {"rna": 20.454347},
    "mofapy2_d_no_data": {"gene": 61.110907, "lipid": 86.839873},
    "mofa2_r": {"view_0": 76.209733, "view_1": 76.977771},
    "muon_mofa": {"rna": 33.145767, "adt": 62.298473},
}
SCALED = "mofapy2_b_groups_scaled_missing"


@pytest.fixture
def load(shared_data):
    def model_and_tables(name):
        folder = shared_data / "models" / name
        tables = {path.name.split(".")[0]: pd.read_csv(path, index_col=0) for path in folder.glob("*.csv.gz")}
        return fc.read_model(folder / "model.hdf5"), tables

    return model_and_tables


def warned(result):
    notes = result.notes
    return set(notes["view"][(notes["topic"] == "stored_r2") & (notes["level"] == "warning")])


@pytest.mark.parametrize("name", TOTALS)
def test_stored_figures_are_reproduced(load, shared_data, name):
    model, tables = load(name)
    result = fc.decompose(model, tables if model.data is None else None)
    with h5py.File(shared_data / "models" / name / "model.hdf5") as file:
        (by_factor,) = (own[()] for own in file["variance_explained/r2_per_factor"].values())
    for view, total in TOTALS[name].items():
        assert 100 * result.views.loc[view, "r2"] == pytest.approx(total, abs=1e-5)
        alone = 100 * result.factors.loc[view, "r2_alone"]
        np.testing.assert_allclose(alone, by_factor[model.views.index(view)], atol=0.02)
    assert not warned(result)


@pytest.mark.parametrize("name", ["mofapy2_a_plain", SCALED, "mofapy2_c_bernoulli", "mofapy2_c_poisson"])
def test_the_file_alone_and_with_its_tables_agree(load, shared_data, name):
    model, _ = load(name)
    alone = fc.decompose(model)
    with_tables = fc.decompose(model, sorted((shared_data / "models" / name).glob("*.csv.gz")))
    columns = ["n_samples", "n_observed", "r2", "deviance_explained"]
    np.testing.assert_allclose(with_tables.views[columns], alone.views[columns], atol=1e-7)
    np.testing.assert_allclose(
        with_tables.factors["deviance_share"], alone.factors["deviance_share"], atol=1e-7
    )
    assert not warned(with_tables)


def test_draws_in_the_units_that_mofa_left_are_not_recovered_again(load):
    model, tables = load(SCALED)
    drawn, in_the_tables_units = (
        fc.decompose(own, fc.replicate(own)).views["r2"] for own in (model, fc.read_model(model, tables))
    )
    np.testing.assert_allclose(drawn, in_the_tables_units, atol=0.02)


def test_view_scales_are_recovered_from_any_part_of_the_tables(load):
    model, tables = load(SCALED)
    by_group = 100 * fc.decompose(model, tables).groups["r2"]
    assert by_group["mrna", "basal_her2"] == pytest.approx(35.127206, abs=1e-5)
    assert by_group["protein", "luminal"] == pytest.approx(19.724857, abs=1e-5)
    for given in (tables, {view: table.iloc[::-3, 5:] for view, table in tables.items()}):
        recovered = fc.read_model(model, given)
        for view, scale in {"mrna": 1.048802, "mirna": 1.043687, "protein": 0.555968}.items():
            np.testing.assert_allclose(recovered.loadings[view], model.loadings[view] * scale, rtol=2e-6)
        assert recovered.origin.centred_views == ()
        require_recovered(recovered)
    assert abs((tables["mrna"] - recovered.fitted("mrna")).mean().mean()) < 0.01
    assert model.origin.centred_views == ("mrna", "mirna", "protein")


def test_the_training_trace_is_kept(load):
    trace = np.array(load("mofa2_r")[0].origin.trace)
    assert len(trace) == 175
    assert trace[-1] > trace[0]


def test_the_stored_data_may_be_passed_back(load):
    model, _ = load(SCALED)
    copies = {view: model.data.to_frame(view) for view in model.views}
    pd.testing.assert_frame_equal(fc.decompose(model, copies).views, fc.decompose(model).views)


@pytest.mark.parametrize("name", [SCALED, "mofapy2_d_no_data"])
def test_an_unrecovered_model_is_not_projected(load, name):
    model, tables = load(name)
    with pytest.raises(fc.InputError, match="data="):
        fc.project(model, tables)


FAULTS = {
    "times 3": lambda table: table * 3,
    "unlogged": lambda table: 2**table,
    "shuffled": lambda table: table.sample(frac=1, random_state=0).set_axis(table.index),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("name", "view"), [("mofapy2_a_plain", "mrna"), (SCALED, "mrna"), ("mofapy2_d_no_data", "gene")]
)
def test_recovery_hides_no_fault(load, name, view, fault):
    model, tables = load(name)
    right = fc.decompose(model, tables).views.loc[view, "r2"]
    result = fc.decompose(model, tables | {view: FAULTS[fault](tables[view])})
    assert warned(result) == {view}
    assert result.views.loc[view, "r2"] < right - 0.1
    if fault == "times 3":
        kept = fc.read_model(model, tables).loadings[view]
        np.testing.assert_allclose(result.study.model.loadings[view], kept, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "view", "stored"),
    [("mofapy2_c_bernoulli", "mutations", "12.23%"), ("mofapy2_c_poisson", "adt", "99.99%")],
)
def test_non_gaussian_intercepts_minimise_the_deviance(load, name, view, stored):
    model, _ = load(name)
    assert model.link[view] == ("softplus" if view == "adt" else "logit")
    assert any(stored in message and "pseudo-data" in message for message in model.notes["message"])
    aligned, frame = prepare(model).views[view], model.data.to_frame(view)

    def deviance(intercept, x, eta):
        return np.nansum(aligned.family.divergence(x, eta + intercept))

    for column in range(0, frame.shape[1], 4):
        own, found = (
            (frame.iloc[:, column].to_numpy(), aligned.scores @ aligned.loadings[column]),
            aligned.intercepts[0, column],
        )
        best = minimize_scalar(deviance, bounds=(found - 50, found + 50), args=own)
        assert deviance(found, *own) <= best.fun + 1e-7


def write_mofa(path, tables, groups, *, center, scale, save_data):
    """What MOFA saves, with a truncated SVD in place of its fit."""
    names, processed = list(dict.fromkeys(groups.tolist())), {}
    for view, table in tables.items():
        values = table - table.groupby(groups).transform("mean") if center else table.copy()
        for rows in {"none": [], "view": [groups == groups], "group": [groups == own for own in names]}[
            scale
        ]:
            values[rows] /= values[rows].to_numpy().std()
        processed[view] = values.to_numpy()
    scores = np.linalg.svd(np.hstack(list(processed.values())), full_matrices=False)[0][:, :2]
    with h5py.File(path, "w") as file:
        file["views/views"], file["groups/groups"] = list(tables), names
        file["model_options/likelihoods"] = ["gaussian"] * len(tables)
        for view, values in processed.items():
            file[f"features/{view}"], file[f"expectations/W/{view}"] = list(tables[view]), scores.T @ values
        for group in names:
            rows, r2 = groups == group, []
            file[f"samples/{group}"], file[f"expectations/Z/{group}"] = (
                list(tables["x"].index[rows]),
                scores[rows].T,
            )
            for view, values in processed.items():
                residuals = (values - scores @ scores.T @ values)[rows]
                r2.append(100 * (1 - np.sum(residuals**2) / np.sum(values[rows] ** 2)))
                if save_data:
                    file[f"data/{view}/{group}"] = values[rows]
                    file[f"intercepts/{view}/{group}"] = tables[view][rows].mean().to_numpy()
            file[f"variance_explained/r2_total/{group}"] = r2
    return processed, scores


@pytest.mark.parametrize("save_data", [True, False])
@pytest.mark.parametrize("scale", ["none", "view", "group"])
@pytest.mark.parametrize("center", [True, False])
def test_every_combination_of_options(tmp_path, center, scale, save_data):
    rng, groups = np.random.default_rng(0), np.array(["late", "early"] * 15)
    spread = np.where(groups == "late", 2, 7)[:, None]
    tables = {
        view: pd.DataFrame(rng.normal(3, spread, (30, 6))).add_prefix(view).add_prefix("s", axis=0)
        for view in "yx"
    }
    path = tmp_path / "model.hdf5"
    processed, scores = write_mofa(path, tables, groups, center=center, scale=scale, save_data=save_data)
    model, values = fc.read_model(path), pd.DataFrame(processed["x"])
    total = ((values - values.groupby(groups).transform("mean")) ** 2).sum().sum()
    r2 = 1 - np.sum((values.to_numpy() - scores @ scores.T @ values.to_numpy()) ** 2) / total
    recovered = fc.read_model(path, tables)
    recovered.save(tmp_path / "recovered.h5")
    model.save(tmp_path / "unrecovered.h5")
    pairs = [(model, tables), (recovered, None), (recovered, tables)] + [(model, None)] * save_data
    pairs += [(fc.read_model(tmp_path / f"{name}.h5"), tables) for name in ("recovered", "unrecovered")]
    for pair in pairs:
        result = fc.decompose(*pair)
        assert result.views.loc["x", "r2"] == pytest.approx(r2, abs=1e-9)
        assert not warned(result)


def test_the_suffix_that_r_adds_to_shared_names_is_removed(tmp_path):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2))).add_prefix("s", axis=0)
    tables = {view: values.set_axis([f"TP53_{view}", f"own{view}_{view}"], axis=1) for view in "xy"}
    write_mofa(
        tmp_path / "model.hdf5", tables, np.array(["g"] * 9), center=True, scale="none", save_data=True
    )
    assert list(fc.read_model(tmp_path / "model.hdf5").loadings["y"].index) == ["TP53", "owny_y"]
