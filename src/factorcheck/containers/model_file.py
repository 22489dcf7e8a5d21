"""The file that `Model.save` writes. docs/model-file.md gives its layout."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.containers.data import Data, View
from factorcheck.containers.model import FITTED_PARTS, Model
from factorcheck.containers.model_parts import feature_values
from factorcheck.containers.records import FitRecord, Origin
from factorcheck.containers.store import Store
from factorcheck.core.atomic import atomic_path
from factorcheck.core.errors import InputError
from factorcheck.core.notes import Note, notes_from, notes_table
from factorcheck.storage.matrix import InMemory

FORMAT, VERSION = b"factorcheck model", 1
#: What h5py and the constructors raise at damaged or foreign content.
_DAMAGE = (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError)


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether `path` is a file that says it holds a factorcheck model."""
    try:
        with h5py.File(path, "r") as file:
            return bool(np.array_equal(file.attrs.get("format"), FORMAT))
    except _DAMAGE:
        return False


def write_model(model: Model, path: str | PathLike[str]) -> None:
    """Write atomically. Only an earlier model, or an empty file, is replaced."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not (target.is_file() and (not target.stat().st_size or is_model_file(target))):
        raise InputError(
            f"{str(path)!r} exists and is not a factorcheck model, so it was not replaced. "
            "Choose another file name, or remove it first."
        )
    # From HDF5 1.10 on, the file's own structure carries checksums.
    with atomic_path(target) as draft, h5py.File(draft, "w", libver=("v110", "v110")) as file:
        file.attrs["format"], file.attrs["version"] = np.bytes_(FORMAT), VERSION
        _write(model, Store(file))


def read_model_file(path: str | PathLike[str]) -> Model:
    """The model as it was saved, or an InputError if any of it is damaged."""
    try:
        with h5py.File(Path(path).expanduser(), "r") as file:
            version = int(file.attrs["version"])
            if version <= VERSION:
                return _read(Store(file))
    except _DAMAGE as error:
        raise InputError(
            f"{str(path)!r} is damaged, or is not a factorcheck model ({error}). Copy it or save it again."
        ) from error
    raise InputError(
        f"{str(path)!r} is a model file of version {version}, but this factorcheck reads up to version "
        f"{VERSION}. Upgrade factorcheck."
    )


def _write(model: Model, store: Store) -> None:
    description = {
        "views": model.views,
        "factors": model.factors,
        "loss": model.loss,
        "link": model.link,
        "nonnegative": model.nonnegative,
        "shared": model.shared,
        "groups": None if model.groups is None else list(model.groups.cat.categories),
        "notes": notes_from(model.notes),
        "fit": model.fit and asdict(model.fit),
        "origin": model.origin and asdict(model.origin),
        "data": None if model.data is None else _write_data(model.data, store.below("data")),
    }
    store.put_text("description", json.dumps(description, default=lambda number: number.tolist()))
    if model.has_common_scores:
        _write_scores(model.scores, store)
    if model.groups is not None:
        store.put("groups", model.group_codes())
    for number, view in enumerate(model.views):
        own, loadings = store.below(f"views/{number}"), model.loadings[view]
        if not model.has_common_scores:
            _write_scores(model.scores[view], own)
        own.put_ids("features", loadings.index)
        own.put("loadings", loadings.to_numpy(float))
        own.put("intercepts", model.intercepts[view].to_numpy(float))
        for part, fitted in model.parts.get(view, {}).items():
            own.put(part, fitted.to_numpy(float))
        if view in model.weights:
            own.put("weights", feature_values(model.weights[view], loadings.index, "Weights").to_numpy())
        if view in model.outliers:
            term = model.outliers[view]
            own.put_matrix("outliers", InMemory(term.to_numpy() if isinstance(term, pd.DataFrame) else term))


def _write_scores(scores: pd.DataFrame, store: Store) -> None:
    store.put_ids("samples", scores.index)
    store.put("scores", scores.to_numpy(float))


def _write_data(data: Data, store: Store) -> dict[str, Any]:
    for number, name in enumerate(data.views):
        own, view = store.below(f"views/{number}"), data[name]
        own.put_matrix("values", view.matrix)
        own.put_ids("samples", view.samples)
        own.put_ids("features", view.features)
        if view.feature_metadata is not None:
            own.put_annotation("feature_metadata", view.feature_metadata)
    if len(data.metadata.columns):
        store.put_annotation("metadata", data.metadata)
    # The metadata are saved as matched, so what the matching had to say cannot be found again.
    matching = [note for note in notes_from(data.notes) if note.topic == "metadata"]
    return {"views": data.views, "notes": [*data.reading_notes, *matching]}


def _read(store: Store) -> Model:
    described = json.loads(store.text("description"))
    views = {name: store.below(f"views/{number}") for number, name in enumerate(described["views"])}
    features = {name: own.ids("features", len(own.get("loadings"))) for name, own in views.items()}
    groups, group_names = None, described["groups"]
    intercepts = {name: own.get("intercepts") for name, own in views.items()}
    if group_names is not None:
        groups = pd.Categorical.from_codes(store.get("groups"), group_names)
        intercepts = {name: pd.DataFrame(own, index=group_names) for name, own in intercepts.items()}

    if FITTED_PARTS[0] in next(iter(views.values())):
        parts = (
            {name: _by_sample(own, part, features[name]) for name, own in views.items()}
            for part in FITTED_PARTS
        )
        model = Model.from_fitted(*parts, intercepts=intercepts, groups=groups)
    else:
        factors = described["factors"]
        model = Model(
            _by_sample(store, "scores", factors)
            if "scores" in store
            else {name: _by_sample(own, "scores", factors) for name, own in views.items()},
            {name: pd.DataFrame(own.get("loadings"), features[name], factors) for name, own in views.items()},
            intercepts=intercepts,
            loss=described["loss"],
            link=described["link"],
            nonnegative=described["nonnegative"],
            shared=described["shared"],
            groups=groups,
            outliers={name: own.matrix("outliers") for name, own in views.items() if "outliers" in own},
        )
    model.weights = {
        name: pd.Series(own.get("weights"), features[name]) for name, own in views.items() if "weights" in own
    }
    model.notes = notes_table(Note(*note) for note in described["notes"])
    if fit := described["fit"]:
        model.fit = FitRecord(**fit | {"trace": tuple(fit["trace"])})
    if origin := described["origin"]:
        model.origin = Origin(**origin | {"centred_views": tuple(origin["centred_views"])})
    if described["data"]:
        model.data = _read_data(described["data"], store.below("data"))
    return model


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
        views[name] = View(matrix, samples, features, annotation)
    data = Data(views, notes=[Note(*note) for note in described["notes"]])
    return data.with_metadata(store.annotation("metadata", data.samples)) if "metadata" in store else data
