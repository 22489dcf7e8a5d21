"""AnnData and MuData, as objects and as h5ad, h5mu and zarr. Neither library is imported until needed."""

import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from factorcheck.containers.data import View
from factorcheck.containers.tables import labelled
from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids
from factorcheck.io.files import hdf5_keys, is_hdf5, reading
from factorcheck.io.found import Choice, Found
from factorcheck.storage.matrix import InMemory, Matrix


def is_mudata(source: Any) -> bool:
    """Whether `source` is a MuData object."""
    return "mudata" in sys.modules and isinstance(source, sys.modules["mudata"].MuData)


def is_annotated(source: Any) -> bool:
    """Whether `source` is an AnnData or MuData object."""
    return is_mudata(source) or (
        "anndata" in sys.modules and isinstance(source, sys.modules["anndata"].AnnData)
    )


def is_annotated_path(path: Path) -> bool:
    """Whether `path` is an h5ad or h5mu file or a zarr store."""
    if path.is_dir():
        return path.suffix.lower() == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists()
    return is_hdf5(path) and {"obs", "var"} <= hdf5_keys(path)


def open_annotated(path: Path, lazy: bool = False) -> Any:
    """The AnnData or MuData object in a file or zarr store."""
    import anndata

    with reading(path, "AnnData or MuData"), warnings.catch_warnings():
        # Their remarks concern their own API, or repeated names, which are checked here.
        warnings.simplefilter("ignore")
        if not ((path / "mod").is_dir() if path.is_dir() else "mod" in hdf5_keys(path)):
            return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        import mudata

        return mudata.read_zarr(path) if path.is_dir() else mudata.read_h5mu(path)


def modalities(container: Any, name: str) -> dict[str, Any]:
    """The AnnData objects in a container by view; a lone one is called `name`."""
    return dict(container.mod) if is_mudata(container) else {name: container}


def annotated_views(container: Any, name: str, layer: Choice) -> dict[str, Found]:
    """One view for each modality, or only the modality called `name`. `obs` becomes metadata."""
    parts = modalities(container, name)
    common = [container.obs] if is_mudata(container) else []
    found = {}
    for own, part in ({name: parts[name]} if name in parts else parts).items():
        chosen = layer.for_view(own)
        remarks = [] if chosen is None else [f"Read from the layer {chosen!r}."]
        found[own] = Found(annotated_view(part, own, chosen), [*common, _frame(part.obs)], remarks)
    if common:
        # MuData repeats the modalities' columns as 'modality:column'.
        copies = [f"{own}:{column}" for own, part in parts.items() for column in part.obs.columns]
        for item in found.values():
            item.metadata[0] = _frame(container.obs).drop(columns=copies, errors="ignore")
    return found


def annotated_view(part: Any, name: str, layer: str | None) -> View:
    """One AnnData as a view. Besides its layers, `layer` may be "X" or "raw"."""
    layers = [key for key in part.layers if key is not None]
    holder = part.raw if layer == "raw" and layer not in layers else part
    if layer in layers:
        values = part.layers[layer]
    else:
        values = holder.X if layer in (None, "X", "raw") and holder is not None else None
    if values is None:
        choices = ["X"] * (part.X is not None) + layers + ["raw"] * (part.raw is not None)
        raise InputError(
            f"View {name!r} has no matrix {layer or 'X'!r}; it has {listing(choices, 20) or 'none'}. "
            "Choose one with `layer` (--layer), by view if they differ."
        )
    samples = as_ids(part.obs_names, f"View {name!r}: sample ids")
    features = as_ids(holder.var_names, f"View {name!r}: feature ids")
    matrix = as_matrix(values, name)
    if matrix.shape != (len(samples), len(features)):
        raise InputError(
            f"View {name!r}: the matrix does not have the shape of `obs` and `var`. Save it again."
        )
    return View(matrix, samples, features, _frame(holder.var).copy())


def as_matrix(values: Any, name: str) -> Matrix:
    """The storage behind `X` or a layer."""
    if hasattr(values, "to_memory"):
        values = values.to_memory()
    return InMemory(labelled(values, f"View {name!r}").values)


def _frame(annotation: Any) -> pd.DataFrame:
    return annotation if isinstance(annotation, pd.DataFrame) else annotation.to_memory()
