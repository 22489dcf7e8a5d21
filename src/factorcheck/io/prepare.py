"""From what the caller passed to a model and its data, paired."""

from dataclasses import replace
from typing import Any

from factorcheck.align.match import align
from factorcheck.align.study import Study
from factorcheck.containers.model import Model
from factorcheck.core.errors import InputError
from factorcheck.io.data import load_data
from factorcheck.io.recovery import recover
from factorcheck.io.stored_fit import stored_fit_notes


def prepare(model: Model, data: Any = None, *, match: str = "id", metadata: Any = None) -> Study:
    """Read the data, pair them with the model, and recover and verify what its tool left behind."""
    study = paired(model, data, match, metadata)
    return replace(study, notes=(*study.notes, *stored_fit_notes(study)))


def paired(model: Model, data: Any = None, match: str = "id", metadata: Any = None) -> Study:
    """As `prepare`, without recomputing the tool's own R²."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not a {type(model).__name__}. Open it with read_model first.")
    return recover(align(model, load_data(data, model=model, metadata=metadata), match))


def require_recovered(model: Model) -> None:
    """Refuse a model that is not in the units of the user's tables, as projection needs it to be."""
    if model.origin is not None:
        for view in model.views:
            model.origin.require_units(view)
