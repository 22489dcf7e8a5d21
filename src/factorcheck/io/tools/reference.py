"""A table of loadings alone, such as reference signatures."""

from pathlib import Path
from typing import Any

from factorcheck.io import files
from factorcheck.io.models import ModelSource, model_reader
from factorcheck.io.tools.factor_tables import read_numbers
from factorcheck.model.model import Model


def _is_lone_table(source: ModelSource) -> bool:
    return source.path is not None and files.is_table(source.path) and "loadings" not in source.options


@model_reader(_is_lone_table, is_general=True)
def read_reference(path: Path, *, loss: Any = "squared", link: Any = None) -> Model:
    """Its longer side holds the features."""
    table = read_numbers(path)
    return Model(None, table if len(table) >= table.shape[1] else table.T, loss=loss, link=link)
