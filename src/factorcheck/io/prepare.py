"""From what the caller passed to a model and its data, paired."""

from typing import Any

from factorcheck.align.match import align
from factorcheck.align.study import Study
from factorcheck.containers.model import Model
from factorcheck.core.errors import InputError
from factorcheck.io.data import load_data


def prepare(model: Model, data: Any = None, *, match: str = "id", metadata: Any = None) -> Study:
    """Read the data and pair them with the model."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not a {type(model).__name__}. Open it with read_model first.")
    if data is None and model.data is None:
        raise InputError("This model does not hold its data. Pass the data that it was fitted to.")
    return align(
        model, load_data(model.data if data is None else data, model=model, metadata=metadata), match
    )
