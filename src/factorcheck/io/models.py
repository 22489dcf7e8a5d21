"""`read_model`: another tool's file, folder or fitted object as a `Model`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from factorcheck.core.errors import InputError, listing
from factorcheck.io import annotated, files, stores
from factorcheck.io.tools import cnmf, estimators
from factorcheck.io.tools.embeddings import read_embedding
from factorcheck.io.tools.factor_tables import read_named_tables, read_r_folder
from factorcheck.io.tools.mofa import read_mofa
from factorcheck.model.model import Model
from factorcheck.model.reading import read_model_file
from factorcheck.model.writing import is_model_file
from factorcheck.study.prepare import paired


def read_model(
    source: Any,
    data: Any = None,
    *,
    solution: str | int | None = None,
    obsm: str | None = None,
    varm: str | None = None,
    layer: Any = None,
    loadings: Any = None,
    intercepts: Any = None,
    center: bool | None = None,
    loss: Any = None,
    link: Any = None,
    pairing: str | None = None,
    lazy: bool | None = False,
) -> Model:
    """Read a model that another tool fitted, or that `Model.save` wrote.

    Centring, scaling and intercepts that the tool did not save are recovered with the scores and loadings
    fixed, from `data`, from the data in the source, or later from those passed to `check`. `notes` say so.

    Args:
        source: A MOFA HDF5 file; an AnnData or MuData, or its file; a cNMF, R NMF or RcppML folder; a table
            of scores; a fitted scikit-learn decomposition; or a file from `Model.save`.
        data: The data that were fitted, as `read_data` takes them. scikit-learn objects need them.
        solution: Which of several models: a cNMF rank or name, or "mofa", "pca", "rna:pca".
        obsm: The key of any scores in an AnnData or MuData; "rna:key" looks inside a modality.
        varm: The key of their loadings.
        layer: The layer that such a model was fitted to, if the tool did not record it.
        loadings: With a table of scores, the path of the loadings, or a dict of paths by view.
        intercepts: Likewise, the path of their intercepts.
        center: Whether to estimate intercepts for tables and keys. By default, if the scores are centred.
        loss: The loss of tables and keys, as `Model` takes it. Squared error by default.
        link: Their link.
        pairing: For cNMF, "tpm" (the saved usages) or "counts" (usages refitted to the consensus spectra).
        lazy: Leave the matrices of h5ad, h5mu and zarr sources on disk. None chooses by size.
    """
    given = {
        "solution": solution,
        "obsm": obsm,
        "varm": varm,
        "layer": layer,
        "loadings": loadings,
        "intercepts": intercepts,
        "center": center,
        "loss": loss,
        "link": link,
        "pairing": pairing,
    }
    options = {name: value for name, value in given.items() if value is not None}
    if files.is_path(source):
        path = files.existing(source)
        with files.reading(path, "a model"):
            if stores.is_store(path):
                with stores.open_store(path, lazy) as store:
                    model = _call(read_embedding, store, options)
            else:
                model = _call(_reader_of_path(path, loadings), path, options, data=data, lazy=lazy)
    else:
        reader = _reader_of_object(source)
        model = _call(reader, source, options, data=data)
        if reader is estimators.read_estimator:
            return model
    if data is not None:
        study = paired(model, data)
        return study.model.with_details(data=study.data)
    if model.data is not None and model.origin is not None and model.origin.unsaved:
        return paired(model).model
    return model


def _reader_of_object(source: Any) -> Callable[..., Model]:
    if isinstance(source, Model):
        return lambda model: model
    if annotated.is_annotated(source):
        return read_embedding
    if estimators.estimator_kind(source):
        return estimators.read_estimator
    raise InputError(
        f"Cannot read a model from a {type(source).__name__}. Pass a path, an AnnData, a MuData or one of "
        f"scikit-learn's {listing(estimators.KINDS, 10)}; or build it with Model(scores, loadings). "
        "The model comes first, then the data."
    )


def _reader_of_path(path: Path, loadings: Any) -> Callable[..., Model]:
    if loadings is None and cnmf.solutions(path):
        return cnmf.read_cnmf
    if path.is_dir():
        return read_r_folder
    if not files.is_hdf5(path):
        if loadings is None:
            raise InputError(
                "This is not a model file that can be read; saved R and Python objects are never opened. "
                "The model comes first, then the data. "
                "If it is a table of scores, name the loadings too, with `loadings` (--loadings)."
            )
        return read_named_tables
    keys = files.hdf5_keys(path)
    if "expectations" in keys:
        return read_mofa
    if is_model_file(path):
        return read_model_file
    raise InputError(
        f"The file holds {listing(sorted(keys)) or 'nothing'}, which is not a model from MOFA, muon, "
        "scanpy or factorcheck. The model comes first, then the data."
    )


def _call(reader: Callable[..., Model], source: Any, options: dict[str, Any], **offered: Any) -> Model:
    """Call a reader. An option that it does not take is refused; what is only `offered` is left out."""
    accepted = inspect.signature(reader).parameters
    if useless := [name for name in options if name not in accepted]:
        raise InputError(f"This kind of model does not take the options {listing(useless)}. Leave them out.")
    return reader(source, **options, **{name: value for name, value in offered.items() if name in accepted})
