"""From what the caller passed to a model and its data, paired."""

from dataclasses import replace
from typing import Any

from factorcheck.core.errors import InputError, listing
from factorcheck.io.data import load_data
from factorcheck.model.data import Data
from factorcheck.model.model import Model
from factorcheck.study.aligned import Study
from factorcheck.study.pairing import align
from factorcheck.study.recovery import recover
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
    from factorcheck.io.models import read_model
    from factorcheck.io.tools.estimators import estimator_kind

    return read_model(source, data if estimator_kind(source) else None, lazy=None)


def paired(model: Model, data: Any = None, match: str = "id", metadata: Any = None) -> Study:
    """As `prepare`, without recomputing the tool's own R²."""
    loaded = load_data(data, model=model, metadata=metadata)
    if match == "id":
        _refuse_renumbered(model, loaded)
    return recover(align(model, loaded, match))


def _refuse_renumbered(model: Model, data: Data) -> None:
    """Numbers that were dropped as a tool's own row numbers are ids after all, if the data reorder them."""
    numbering = {} if model.origin is None else model.origin.details.get("numbering", {})
    for kind, starts in numbering.items():
        for name in data.views:
            ids = getattr(data[name], kind)
            for prefix, start in starts:
                numbered = [f"{prefix}{start + step}" for step in range(len(ids))]
                if list(ids) != numbered and set(ids) == set(numbered):
                    raise InputError(
                        f"View {name!r}: the model's {kind} are numbered {listing(numbered, 2)}, and the "
                        f"data have those numbers in another order ({listing(ids, 3)}). They could be ids "
                        'or row numbers. Sort the data by them, or pass match="position".'
                    )


def require_recovered(model: Model) -> None:
    """Refuse a model that is not in the units of the user's tables, as projection needs it to be."""
    if model.origin is not None:
        for view in model.views:
            model.origin.require_units(view)
