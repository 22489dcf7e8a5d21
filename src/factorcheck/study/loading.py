"""Reads the data of a model, and brings the two into the same order and units."""

from itertools import product
from typing import Any

from factorcheck.core.errors import InputError, listing
from factorcheck.io.data import load_data
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study
from factorcheck.study.pairing import align
from factorcheck.study.recovery import recover
from factorcheck.study.transforms import transformed


def paired(model: Model, data: Any = None, match: str = "id", metadata: Any = None) -> Study:
    """As `prepare`, without recomputing the tool's own R²."""
    loaded = transformed(model, load_data(data, model=model, metadata=metadata))
    if match == "id":
        _refuse_renumbered(model, loaded)
    return recover(align(model, loaded, match))


def _refuse_renumbered(model: Model, data: Data) -> None:
    """Numbers that were dropped as a tool's own row numbers are ids after all, if the data reorder them."""
    for (kind, prefix, start), name in product(model.origin.numbering if model.origin else (), data.views):
        ids = getattr(data[name], kind)
        numbered = [f"{prefix}{start + step}" for step in range(len(ids))]
        if list(ids) != numbered and set(ids) == set(numbered):
            raise InputError(
                f"View {name!r}: the model's {kind} are numbered {listing(numbered, 2)}, and the "
                f"data have those numbers in another order ({listing(ids, 3)}). They could be ids "
                'or row numbers. Sort the data by them, or pass match="position".'
            )
