"""factorcheck's own models, in memory or saved."""

from pathlib import Path

from factorcheck.io.models import ModelSource, model_reader
from factorcheck.model.model import Model
from factorcheck.model.reading import read_model_file
from factorcheck.model.writing import is_model_file


def _is_own(source: ModelSource) -> bool:
    return isinstance(source.value, Model) or (bool(source.hdf5_keys) and is_model_file(source.value))


@model_reader(_is_own)
def read_own(source: Model | Path) -> Model:
    """The model as it is."""
    return source if isinstance(source, Model) else read_model_file(source)
