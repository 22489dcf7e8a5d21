"""Opens the file of `Model.save`, of any version. docs/model-file.md gives its layout."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.notes import Note
from factorcheck.matrix.base import InMemory
from factorcheck.model.arguments import ImpliedIds
from factorcheck.model.coding import Coding
from factorcheck.model.components import FITTED_PARTS
from factorcheck.model.data import Data, View
from factorcheck.model.hdf5 import Store
from factorcheck.model.model import Model
from factorcheck.model.objective import Objective
from factorcheck.model.records import FitRecord, Origin, ProjectionRecord
from factorcheck.model.size_rule import SizeRule
from factorcheck.model.transform import MILLION, Transform
from factorcheck.model.writing import DAMAGE, VERSION, VIEW_TERMS

#: Version 1 kept the fields of the objective among the fit's settings, under these keys.
_OBJECTIVE_IN_VERSION_1 = {
    "l1": "score_l1",
    "l2": "score_l2",
    "l2_per_feature": "score_l2_per_feature",
    "outlier_thresholds": "outlier_thresholds",
    "absent_priors": "absent_views",
    "unobserved_features": "unobserved_features",
}


def read_model_file(path: str | PathLike[str]) -> Model:
    """The model as it was saved, or an InputError if any of it is damaged."""
    try:
        with h5py.File(Path(path).expanduser(), "r") as file:
            version = int(file.attrs["version"])
            if version <= VERSION:
                store = Store(file)
                described = json.loads(store.text("description"))
                return _read(store, _from_version_1(store, described) if version == 1 else described)
    except DAMAGE as error:
        raise InputError(
            f"{str(path)!r} is damaged, or is not a factorcheck model ({error}). Copy it or save it again."
        ) from error
    raise InputError(
        f"{str(path)!r} is a model file of version {version}, but this factorcheck reads up to version "
        f"{VERSION}. Upgrade factorcheck."
    )


def _from_version_1(store: Store, described: dict[str, Any]) -> dict[str, Any]:
    """The description, as the current version writes it."""
    settings = (described["fit"] or {}).get("settings", {})
    moved = {name: settings.pop(key) for name, key in _OBJECTIVE_IN_VERSION_1.items() if key in settings}
    transform = {}
    if origin := described["origin"]:
        details = origin["details"]
        numbering = [(kind, *own) for kind, found in details.pop("numbering", {}).items() for own in found]
        origin |= {
            "layer": details.pop("layer", None),
            "trace": details.pop("trace", ()),
            "numbering": numbering,
        }
        if recipe := details.pop("normalisation", None):  # Only cNMF's models, of one view, have it.
            genes = store.ids("views/0/features", 0).tolist()
            total = MILLION if recipe["per_million"] else None
            own = Transform(
                total, genes, unit_variance=True, deviations=recipe["deviations"], counts_only=True
            )
            transform[described["views"][0]] = asdict(own)
    if described["data"]:
        described["data"]["transformed"] = list(transform)
    added: dict[str, Any] = {"implied_ids": [], "size_rules": {}, "codings": [], "unmeasured": {}}
    added |= {"covariates": None, "support": None, "layer": None, "has_scores": True}
    return described | added | {"objective": moved, "transform": transform}


def _read(store: Store, described: dict[str, Any]) -> Model:
    views = {name: store.below(f"views/{number}") for number, name in enumerate(described["views"])}
    features = {name: own.ids("features", len(own.get("loadings"))) for name, own in views.items()}
    groups, group_names = None, described["groups"]
    terms = {term: {name: own.get(term) for name, own in views.items() if term in own} for term in VIEW_TERMS}
    if group_names is not None:
        groups = pd.Categorical.from_codes(store.get("groups"), group_names)
        for term in ("intercepts", "scales"):
            terms[term] = {name: pd.DataFrame(own, index=group_names) for name, own in terms[term].items()}

    if FITTED_PARTS[0] in next(iter(views.values())):
        parts = (
            {name: _by_sample(own, part, features[name]) for name, own in views.items()}
            for part in FITTED_PARTS
        )
        model = Model.from_fitted(*parts, intercepts=terms["intercepts"], groups=groups)
    else:
        factors, covariates = described["factors"], described["covariates"]
        given: dict[str, Any] = {term: held for term, held in terms.items() if held}
        if covariates:  # A table's default index would not pair with sample ids such as '2', '0', '1'.
            given["covariates"] = store.get("covariates")
            given["coefficients"] = {
                name: pd.DataFrame(own, features[name], covariates)
                for name, own in terms["coefficients"].items()
            }
        model = Model(
            _scores(store, views, described),
            {name: pd.DataFrame(own.get("loadings"), features[name], factors) for name, own in views.items()},
            loss=described["loss"],
            link=described["link"],
            nonnegative=described["nonnegative"],
            shared=described["shared"],
            groups=groups,
            outliers={name: own.matrix("outliers") for name, own in views.items() if "outliers" in own},
            transform={name: Transform.of_record(own) for name, own in described["transform"].items()},
            **given,
        )
    fit, origin, data = (described[key] for key in ("fit", "origin", "data"))
    return model.with_details(
        data=_read_data(data, store.below("data")) if data else None,
        weights={
            name: pd.Series(own.get("weights"), features[name])
            for name, own in views.items()
            if "weights" in own
        },
        objective=Objective.of_record(described["objective"]),
        fit=FitRecord(**fit | {"trace": tuple(fit["trace"])}) if fit else None,
        origin=Origin.of_record(origin) if origin else None,
        projection=ProjectionRecord(**projection) if (projection := described.get("projection")) else None,
        notes=[Note(*note) for note in described["notes"]],
        implied_ids=tuple(ImpliedIds(*own) for own in described["implied_ids"]),
        size_rules={name: SizeRule(**own) for name, own in described["size_rules"].items()},
        layer=described["layer"],
        unmeasured=described["unmeasured"],
        codings=tuple(Coding(**own) for own in described["codings"]),
        support=described["support"] and pd.Series(described["support"], model.factors, name="support"),
    )


def _scores(store: Store, views: dict[str, Store], described: dict[str, Any]) -> Any:
    if not described["has_scores"]:
        return None
    if "scores" in store:
        return _by_sample(store, "scores", described["factors"])
    return {name: _by_sample(own, "scores", described["factors"]) for name, own in views.items()}


def _by_sample(store: Store, name: str, columns: Any) -> pd.DataFrame:
    values = store.get(name)
    return pd.DataFrame(values, store.ids("samples", len(values)), columns, copy=False)


def _read_data(described: dict[str, Any], store: Store) -> Data:
    views = {}
    for number, name in enumerate(described["views"]):
        own = store.below(f"views/{number}")
        matrix = InMemory(own.matrix("values"))
        samples, features = own.ids("samples", matrix.shape[0]), own.ids("features", matrix.shape[1])
        annotation = own.annotation("feature_metadata", features) if "feature_metadata" in own else None
        keys = json.loads(own.text("embedding_keys")) if "embedding_keys" in own else []
        places = {key: own.get(f"embeddings/{position}") for position, key in enumerate(keys)}
        views[name] = View(
            matrix,
            samples,
            features,
            annotation,
            is_transformed=name in described["transformed"],
            embeddings=places,
            unread_layers=tuple(described.get("unread_layers", {}).get(name, ())),
            is_processed=name in described.get("processed", ()),
        )
    data = Data(views, notes=[Note(*note) for note in described["notes"]])
    return data.with_metadata(store.annotation("metadata", data.samples)) if "metadata" in store else data
