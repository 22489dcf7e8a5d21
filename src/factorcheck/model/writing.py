"""Writes the file of `Model.save`. docs/model-file.md gives its layout."""

from __future__ import annotations

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.atomic import atomic_path
from factorcheck.core.errors import InputError
from factorcheck.core.notes import notes_from
from factorcheck.matrix.base import InMemory
from factorcheck.model.arguments import feature_values
from factorcheck.model.data import Data
from factorcheck.model.hdf5 import Store, new_file

if TYPE_CHECKING:
    from factorcheck.model.model import Model

FORMAT, VERSION = b"factorcheck model", 2
#: What h5py and the constructors raise at damaged or foreign content.
DAMAGE = (OSError, KeyError, IndexError, ValueError, TypeError, RuntimeError)
#: Arguments of `Model` that hold one array for a view, in the order of its samples, features and groups.
VIEW_TERMS = ("intercepts", "dispersion", "size_factors", "depths", "coefficients", "scales")


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether `path` is a file that says it holds a factorcheck model."""
    try:
        with h5py.File(path, "r") as file:
            return bool(np.array_equal(file.attrs.get("format"), FORMAT))
    except DAMAGE:
        return False


def write_model(model: Model, path: str | PathLike[str]) -> None:
    """Write atomically. Only an earlier model, or an empty file, is replaced."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not (target.is_file() and (not target.stat().st_size or is_model_file(target))):
        raise InputError(
            f"{str(path)!r} exists and is not a factorcheck model, so it was not replaced. "
            "Choose another file name, or remove it first."
        )
    with atomic_path(target) as draft, new_file(draft) as file:
        file.attrs["format"], file.attrs["version"] = np.bytes_(FORMAT), VERSION
        _write(model, Store(file))


def _write(model: Model, store: Store) -> None:
    description = {
        "views": model.views,
        "factors": model.factors,
        "has_scores": model.scores is not None,
        "loss": model.loss,
        "link": model.link,
        "nonnegative": model.nonnegative,
        "shared": model.shared,
        "groups": None if model.groups is None else list(model.groups.cat.categories),
        "covariates": None if model.covariates is None else list(model.covariates.columns),
        "notes": model._details.notes,
        "fit": model.fit and asdict(model.fit),
        "objective": asdict(model.objective),
        "transform": {view: asdict(own) for view, own in model.transform.items()},
        "size_rules": {view: asdict(own) for view, own in model.size_rules.items()},
        "codings": [asdict(own) for own in model.codings],
        "support": None if model.support is None else model.support[model.factors].tolist(),
        "layer": model._details.layer,
        "unmeasured": model.unmeasured,
        "implied_ids": model.implied_ids,
        "origin": model.origin and asdict(model.origin),
        "projection": model.projection and asdict(model.projection),
        "data": None if model.data is None else _write_data(model.data, store.below("data")),
    }
    store.put_text("description", json.dumps(description, default=lambda number: number.tolist()))
    if model.has_common_scores and model.scores is not None:
        _write_scores(model.scores, store)
    if model.groups is not None:
        store.put("groups", model.group_codes())
    if model.covariates is not None:
        store.put("covariates", model.covariates.to_numpy(float))
    for number, view in enumerate(model.views):
        own, loadings = store.below(f"views/{number}"), model.loadings[view]
        if not model.has_common_scores:
            _write_scores(model.scores[view], own)
        own.put_ids("features", loadings.index)
        own.put("loadings", loadings.to_numpy(float))
        for term in VIEW_TERMS:
            if view in (held := getattr(model, term)):
                own.put(term, held[view].to_numpy(float))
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
        if view.embeddings:
            own.put_text("embedding_keys", json.dumps(list(view.embeddings)))
        for position, places in enumerate(view.embeddings.values()):
            own.put(f"embeddings/{position}", places)
    if len(data.metadata.columns):
        store.put_annotation("metadata", data.metadata)
    # The metadata are saved as matched, so what the matching had to say cannot be found again.
    matching = [note for note in notes_from(data.notes) if note.topic == "metadata"]
    return {
        "views": data.views,
        "transformed": [name for name in data.views if data[name].is_transformed],
        "processed": [name for name in data.views if data[name].is_processed],
        "unread_layers": {name: data[name].unread_layers for name in data.views},
        "notes": [*data.reading_notes, *matching],
    }
