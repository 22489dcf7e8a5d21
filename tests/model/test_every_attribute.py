"""Whatever a model holds survives saving. A new attribute fails here until a model below makes use of it."""

import dataclasses
from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import factorcheck as fc
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import gather
from factorcheck.model.data import Data
from factorcheck.model.records import Origin

IMPORTED = {
    "mofapy2_a_plain/model.hdf5": {},
    "mofapy2_b_groups_scaled_missing/model.hdf5": {},
    "mofapy2_c_bernoulli/model.hdf5": {},
    "mofapy2_c_poisson/model.hdf5": {},
    "mofapy2_d_no_data/model.hdf5": {},
    "mefisto/model.hdf5": {},
    "muon_mofa/mofa.h5mu": {},
    "scanpy_pca/pca.h5ad": {},
    "cnmf/pbmc": {"solution": 4},
    "mofaflex/normal_nb/model.h5": {},
    "mofaflex/groups_sns_missing/model.h5": {},
    "glmpca/nb": {},
    "pyliger": {},
    "older/mofapy_v1.hdf5": {},
    "r_nmf": {},
    "rcppml": {},
}


def contents(value, path="model"):
    """Every leaf below `value`, by its path. Nothing is named here, so nothing can be forgotten."""
    if isinstance(value, Data):
        value = {"metadata": value.metadata, "notes": value.notes} | {own: value[own] for own in value.views}
    elif isinstance(value, Matrix):
        value = {"values": gather(value), "is_sparse": value.is_sparse}
    elif isinstance(value, pd.DataFrame | pd.Series):
        kinds = [str(own) for own in np.atleast_1d(value.dtypes) if isinstance(own, pd.CategoricalDtype)]
        value = {"axes": value.axes, "values": value.astype(object).to_numpy(), "categoricals": kinds}
    elif isinstance(value, pd.Index):
        value = {"ids": value.to_numpy(object), "is_numbered": isinstance(value, pd.RangeIndex)}
    elif sparse.issparse(value):
        value = {"sparse": value.toarray()}
    elif isinstance(value, fc.Model) or dataclasses.is_dataclass(value):
        value = {"class": type(value).__name__, **vars(value)}
    if isinstance(value, list | tuple) and not all(isinstance(own, float | int | str) for own in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        return {
            key: leaf for name, own in value.items() for key, leaf in contents(own, f"{path}.{name}").items()
        }
    values = np.array(value, object)
    return {path: (values.shape, np.where(pd.isna(values), None, values).tolist())}


def assert_survives(model, tmp_path):
    model.save(tmp_path / "model.h5")
    before, after = contents(model), contents(fc.read_model(tmp_path / "model.h5"))
    assert [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)] == []


@cache
def models(seed):
    rng = np.random.default_rng(seed)
    n, rank = int(rng.integers(30, 40)), int(rng.integers(1, 4))
    ids, genes = pd.Index([f"s{i}" for i in range(n)]), pd.Index([f"g{j}" for j in range(12)])
    scores = pd.DataFrame(rng.gamma(2, size=(n, rank)), ids)
    loadings = pd.DataFrame(rng.gamma(2, size=(12, rank)), genes)
    counts = pd.DataFrame(rng.poisson(scores @ loadings.T), ids, genes).mask(rng.random((n, 12)) < 0.05)
    metadata = pd.DataFrame({"batch": np.resize(["u", "v"], n), "age": rng.normal(size=n)}, ids)
    metadata["arm"] = rng.permutation(np.resize(["x", "y", "z"], n))
    counts.loc[metadata["batch"] == "v", "g0"] = np.nan
    views = {"a": counts, "b": np.exp(counts.iloc[3:] / 5), "c": (counts > 5).astype(float)}
    data = fc.read_data(views, metadata=metadata)
    factors = fc.fit_factors(
        data,
        2,
        loss={"a": "negative_binomial", "c": "bernoulli"},
        transform={"b": "clr"},
        top_features={"b": 8},
        covariates=["age", "arm"],
        groups="batch",
    )
    nmf = fc.fit_nmf(data, 2, loss="kl", transform={"b": "lognorm"}, outliers=True, specific_rank=1, l1=0.01)
    by_hand = fc.Model(
        scores, loadings, loss="kl", groups=metadata["batch"], scales=rng.gamma(9, size=12), nonnegative=True
    )
    return {
        "factors": factors.with_details(layer={"a": "counts"}),
        "projected": fc.project_model(factors, data, groups="batch"),
        "nmf": nmf.with_details(support=pd.Series(rng.random(len(nmf.factors)), nmf.factors)),
        "by hand": by_hand.with_details(origin=Origin("a tool", layer="raw")),
        "implied ids": fc.Model(scores.to_numpy(), loadings.to_numpy(), groups=metadata["batch"]),
        "own scores": fc.Model({"a": scores, "b": scores[2:]}, {"a": loadings, "b": loadings}),
        "fitted": fc.Model.from_fitted(scores @ loadings.T),
        "reference": fc.Model(None, loadings, loss="kl"),
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_model_survives_saving(seed, tmp_path):
    for model in models(seed).values():
        assert_survives(model, tmp_path)


@pytest.mark.parametrize("source", IMPORTED)
def test_imported_models_survive_saving(source, shared_data, tmp_path):
    assert_survives(fc.read_model(shared_data / "models" / source, **IMPORTED[source]), tmp_path)


def test_some_model_above_makes_use_of_each_attribute():
    def attributes(model):
        return {name: contents(own) for name, own in (vars(model) | vars(model._details)).items()}

    bare = attributes(fc.Model([1.0], [1.0]))
    used = {
        name for own in models(0).values() for name, held in attributes(own).items() if held != bare[name]
    }
    assert bare.keys() - used == set()


def test_a_forgotten_attribute_is_noticed(tmp_path):
    model = fc.Model([1.0], [1.0])
    model.novelty = 1
    with pytest.raises(AssertionError, match="novelty"):
        assert_survives(model, tmp_path)
