"""Tells from the data that a tool stored whether it centred and scaled them, where it does not say."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.model.model import Model
from factorcheck.model.records import UNSAVED, Unsaved

#: How closely stored float32 data show a mean of 0 or a standard deviation of 1.
PRECISION = 1e-4


def with_processing_inferred(model: Model, processed: Mapping[str, tuple[Array, Array | None]]) -> Model:
    """Add the saved means back to the reader's arrays, in place, unless they or the scale are lost."""
    data, origin = model.data, model.origin
    assert data is not None and origin is not None
    groups = None if model.groups is None else model.groups.cat.categories
    intercepts, unsaved, centred, notes = {}, {}, [], []
    for name, (values, means) in processed.items():
        codes = model.group_codes()[model.samples.get_indexer(data[name].samples)]
        edges = np.searchsorted(codes, np.arange(1, 1 if groups is None else len(groups)))
        parts = np.split(values, edges)
        count, total, squares = np.transpose([_column_sums(part) for part in parts], (1, 0, 2))
        is_centred = bool((np.abs(total) <= PRECISION * np.sqrt(count * squares.max())).all())
        scaling = _scaling(count.sum(axis=1), total.sum(axis=1), squares.sum(axis=1))
        if scaling == "none" and not is_centred:
            continue
        if scaling == "none" and means is not None:
            intercepts[name] = means[0] if groups is None else pd.DataFrame(means, groups)
            for part, own in zip(parts, means, strict=True):
                part += own
            continue
        centring = "none" if not is_centred else "means" if means is None else "stored"
        stored = means.tolist() if means is not None and is_centred else None
        unsaved[name] = Unsaved((centring,), (scaling,), stored, holds_processed=True)
        if is_centred:
            centred.append(name)
        lost = "means" if scaling == "none" else f"{scaling} scale"
        message = (
            f"{origin.tool} did not save the {lost} that it removed, so the stored data and the model are in "
            "its own units. Fractions are unaffected; pass the original tables for results in theirs."
        )
        notes.append(Note(name, UNSAVED, message))
    origin = replace(origin, centred_views=tuple(centred), unsaved={**origin.unsaved, **unsaved})
    return model.with_terms(intercepts=model.intercepts | intercepts).with_details(origin=origin, notes=notes)


def _column_sums(part: Array) -> tuple[Array, Array, Array]:
    observed = ~np.isnan(part)
    filled = part if observed.all() else np.where(observed, part, 0.0)
    return observed.sum(axis=0), filled.sum(axis=0), np.einsum("ij,ij->j", filled, filled)


def _scaling(count: Array, total: Array, squares: Array) -> str:
    """A variance of exactly 1, in the view or in every group, is the only trace that scaling leaves."""

    def is_unit(n: Array, first: Array, second: Array) -> bool:
        return bool(np.allclose(ratio(second, n) - ratio(first, n) ** 2, 1.0, rtol=PRECISION))

    seen = count > 0
    if seen.sum() > 1 and is_unit(count[seen], total[seen], squares[seen]):
        return "group"
    return "view" if is_unit(count.sum(), total.sum(), squares.sum()) else "none"
