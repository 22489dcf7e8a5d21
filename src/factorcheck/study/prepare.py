"""From what the caller passed to a model and its data, paired."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.io.models import needs_data
from factorcheck.model.frames import as_pandas
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study
from factorcheck.study.reading import paired, read_model
from factorcheck.study.stored_fit import stored_fit_notes


def prepare(
    model: Model, data: Any = None, *, match: str = "id", metadata: Any = None, sums: tuple[str, ...] = ()
) -> Study:
    """Read the data, pair them with the model, and recover and verify what its tool left behind.

    `sums` are those of `FitSums.make` that the caller will need. Verifying makes them in its own pass.
    """
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not a {type(model).__name__}. Open it with read_model first.")
    study = paired(model, data, match, metadata)
    return replace(study, notes=(*study.notes, *stored_fit_notes(study, sums)))


def as_model(source: Any, data: Any = None) -> Model:
    """A model, or whatever `read_model` opens without options. Only scikit-learn's objects need `data`."""
    if isinstance(source, Model):
        return source
    return read_model(source, data if needs_data(source) else None, lazy=None)


def as_reference(source: Any) -> Model:
    """As `as_model`, but a table or array in place of a model holds its loadings."""
    tables = list(source.values()) if isinstance(source, Mapping) else [source]
    are_loadings = all(isinstance(as_pandas(own), pd.DataFrame | np.ndarray) for own in tables)
    return Model(None, source) if are_loadings else as_model(source)


def require_recovered(model: Model) -> None:
    """Refuse a model that is not in the units of the user's tables, or that projection cannot solve."""
    if model.origin is not None:
        for view in model.views:
            model.origin.require_units(view)
    for view, family in model.losses.items():
        if not family.link.is_invertible:
            others = [own for own in model.views if own != view]
            raise InputError(
                f"View {view!r}: under the {family.link.name} link, a count can be fitted as 0, so "
                "scores cannot be solved for. Refit with non-negative factors and weights"
                + (f", or project on the other views: model.with_terms({others})." if others else ".")
            )
