"""`read_model`: another tool's file, folder or object as a `Model`."""

from typing import Any

from factorcheck.containers.model import Model
from factorcheck.io import files
from factorcheck.io.prepare import paired
from factorcheck.io.tools.mofa import read_mofa


def read_model(source: Any, *, data: Any = None, **options: Any) -> Model:
    """Read a model."""
    path = files.existing(source)
    with files.reading(path, "a model"):
        if "expectations" not in files.hdf5_keys(path):
            from factorcheck.containers.model_file import read_model_file

            return read_model_file(path)
        model = read_mofa(path)
    return model if data is None and model.data is None else paired(model, data).model
