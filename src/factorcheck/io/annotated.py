"""AnnData and MuData, as objects and as stores. Neither library is imported to recognise an object."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids
from factorcheck.core.types import Array
from factorcheck.io.cohorts import are_cohorts, stacked_cohorts
from factorcheck.io.parsed import Choice, Expected, ParsedView
from factorcheck.io.stores import AnnDataStore, StoredMatrix
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.borrowed import held
from factorcheck.matrix.cluster import DaskMatrix, is_dask_array
from factorcheck.matrix.disk import Place, open_matrix
from factorcheck.model.data import View
from factorcheck.model.tables import labelled

#: Where `write_back` lists the columns that it added to `obs`.
WRITTEN = "obs_columns"


def is_mudata(source: Any) -> bool:
    """Whether `source` is a MuData object, or the store of one."""
    if isinstance(source, AnnDataStore):
        return bool(source.mod)
    return "mudata" in sys.modules and isinstance(source, sys.modules["mudata"].MuData)


def is_annotated(source: Any) -> bool:
    """Whether `source` is an AnnData or MuData object."""
    return is_mudata(source) or (
        "anndata" in sys.modules and isinstance(source, sys.modules["anndata"].AnnData)
    )


def modalities(container: Any, name: str) -> dict[str, Any]:
    """The AnnData objects in a container by view; a lone one is called `name`."""
    return dict(container.mod) if is_mudata(container) else {name: container}


def feature_places(container: Any, modality: str) -> Array:
    """For each feature of a modality, its position among a MuData's own features."""
    numbers = np.asarray(container.varmap[modality]).ravel()
    places = np.flatnonzero(numbers)
    if len(places) != len(container.mod[modality].var):
        raise InputError(
            f"View {modality!r} has other features than when the MuData was built. Call `update()`."
        )
    return places[np.argsort(numbers[places])]


def written_columns(container: Any, key: str) -> list[str]:
    """The columns of `obs` that `write_back` wrote under this key."""
    record = container.uns.get(key)
    return list(record.get(WRITTEN, ())) if isinstance(record, Mapping) else []


def annotated_views(container: Any, name: str, layer: Choice) -> dict[str, ParsedView]:
    """One view for each modality, or only the modality called `name`. `obs` becomes metadata."""
    parts = modalities(container, name)
    # A model's own scores and errors are no annotation: its factors would "follow" them.
    keys = [
        key
        for key in container.uns
        if any(f"{key}_n_observed" in part.obs.columns for part in parts.values())
    ]
    results = [column for key in keys for column in written_columns(container, key)]
    common = []
    if is_mudata(container):
        # MuData repeats the modalities' columns as 'modality:column'.
        copies = [f"{own}:{column}" for own, part in parts.items() for column in part.obs.columns]
        common = [_frame(container.obs).drop(columns=[*copies, *results], errors="ignore")]
    found = {}
    for own, part in ({name: parts[name]} if name in parts else parts).items():
        chosen = layer.for_view(own)
        remarks = [] if chosen is None else [f"Read from the layer {chosen!r}."]
        view = replace(annotated_view(part, own, chosen), embeddings=_embeddings(container, own, part))
        annotation = _frame(part.obs).drop(columns=results, errors="ignore")
        if annotation.shape[1] < len(part.obs.columns):
            remarks.append("The columns of `obs` that write_back wrote are not read as metadata.")
        found[own] = ParsedView(view, [*common, annotation], remarks)
    return found


def container_views(container: Any, name: str, layer: Choice, expected: Expected) -> dict[str, ParsedView]:
    """As `annotated_views`, but cohorts are one view, unless the model has them as its views."""
    found = annotated_views(container, name, layer)
    if not set(found) & set(expected.features) and are_cohorts(found, getattr(container, "axis", 0) == 1):
        return {name: stacked_cohorts(found)}
    return found


def _embeddings(container: Any, name: str, part: Any) -> dict[str, Array]:
    """Along the rows of one modality. Its own are called 'modality:key', as muon calls them."""
    if part is container:
        return _maps(part)
    found = {f"{name}:{key}": places for key, places in _maps(part).items()}
    if (joint := _maps(container)) and container.obs.index.is_unique:
        rows = container.obs.index.get_indexer(part.obs.index)
        found = {key: np.where(rows[:, None] < 0, np.nan, own[rows]) for key, own in joint.items()} | found
    return found


def _maps(holder: Any) -> dict[str, Array]:
    """The entries of `obsm` that place the samples in a plane, or in a tissue's three dimensions."""
    obsm, found = holder.obsm, {}
    for key in obsm:
        shape = obsm.shape(key) if isinstance(holder, AnnDataStore) else obsm[key].shape
        if shape[1:] == (2,) or (shape[1:] == (3,) and "spatial" in key.lower()):
            places = np.asarray(obsm[key])
            if places.dtype.kind in "iuf" and places.shape == (len(holder.obs), shape[1]):
                found[key] = places.astype(float)
    return found


def annotated_view(part: Any, name: str, layer: str | None) -> View:
    """One AnnData as a view. Besides its layers, `layer` may be "X" or "raw"."""
    layers = [key for key in part.layers if key is not None]
    holder = part.raw if layer == "raw" and layer not in layers else part
    if layer in layers:
        values = part.layers[layer]
    else:
        values = holder.X if layer in (None, "X", "raw") and holder is not None else None
    choices = [key for key in ("X", *layers, "raw") if key in layers or getattr(part, key) is not None]
    if values is None:
        raise InputError(
            f"View {name!r} has no matrix {layer or 'X'!r}; it has {listing(choices, 20) or 'none'}. "
            "Choose one with `layer` (--layer), by view if they differ."
        )
    samples = as_ids(part.obs.index, f"View {name!r}: sample ids")
    features = as_ids(holder.var.index, f"View {name!r}: feature ids")
    if tuple(values.shape) != (len(samples), len(features)):
        raise InputError(
            f"View {name!r}: the matrix does not have the shape of `obs` and `var`. Save it again."
        )
    unread = tuple(choices[1:]) if layer is None else ()
    return View(as_matrix(values, name), samples, features, _frame(holder.var).copy(), unread_layers=unread)


def as_matrix(values: Any, name: str) -> Matrix:
    """The storage behind `X` or a layer. What a backed or lazy object has left on disk stays there."""
    if is_dask_array(values):
        return DaskMatrix(values, f"View {name!r}")
    if isinstance(values, StoredMatrix):
        if (on_disk := values.left_on_disk(name)) is not None:
            return on_disk
        values = values.loaded()
    element = getattr(values, "group", values)
    if type(element).__module__.startswith("h5py"):
        if not element:
            raise InputError(f"View {name!r}: the file behind this object is closed. Open it again.")
        if (path := Path(element.file.filename)).is_file():
            return open_matrix(Place(path.resolve(), element.name.lstrip("/")))
    if type(element).__module__.startswith("zarr") and element.path and hasattr(element.store, "root"):
        return open_matrix(Place(Path(element.store.root).resolve(), element.path))
    loaded = values.to_memory() if hasattr(values, "to_memory") else values
    return held(labelled(loaded, f"View {name!r}").values, f"View {name!r}")


def _frame(annotation: Any) -> pd.DataFrame:
    return annotation if isinstance(annotation, pd.DataFrame) else annotation.to_memory()
