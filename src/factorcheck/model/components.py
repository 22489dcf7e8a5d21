"""The components of a model, laid out by view: scores and loadings, or fitted matrices in their place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.ids import has_ids
from factorcheck.model import arguments
from factorcheck.model.data import UNNAMED
from factorcheck.model.tables import finite_frame, float_frame

#: The components of a model that is known only by its fitted matrices.
FITTED_PARTS = ("shared", "specific")
#: By view, those matrices.
Parts = dict[str, dict[str, pd.DataFrame]]


def of_factors(scores: Any, loadings: Any) -> tuple[Any, dict[str, pd.DataFrame]]:
    """The arguments of `Model` over one list of factors. A view that lacks a factor gets zeros for it."""
    tables = _named_views(loadings, "loadings")
    frames = {view: finite_frame(table, f"View {view!r}, loadings") for view, table in tables.items()}
    if scores is None:
        first = next(iter(frames.values())).columns
        named_columns = [table.columns for table in frames.values() if has_ids(table.columns)]
        factors = (
            pd.Index([name for own in named_columns for name in own]).unique() if named_columns else first
        )
        common, named = arguments.name_factors(pd.DataFrame(columns=factors), frames)
        return None, _padded(named, common.columns)
    if not isinstance(scores, Mapping):
        common, named = arguments.name_factors(finite_frame(scores, "Scores"), frames)
        return common, _padded(named, common.columns)
    own_scores, named = {}, {}
    for view, given in arguments.by_view(scores, frames, "scores").items():
        if given is None:
            raise InputError(f"View {view!r} has loadings but no scores. Add them to the `scores` dict.")
        frame = finite_frame(given, f"View {view!r}, scores")
        own_scores[view], paired = arguments.name_factors(frame, {view: frames[view]})
        named |= paired
    factors = pd.Index([name for table in own_scores.values() for name in table.columns]).unique()
    return _padded(own_scores, factors), _padded(named, factors)


def _padded(tables: dict[str, pd.DataFrame], factors: pd.Index) -> dict[str, pd.DataFrame]:
    return {view: table.reindex(columns=factors, fill_value=0.0) for view, table in tables.items()}


def of_parts(parts: Parts) -> tuple[Any, dict[str, pd.DataFrame]]:
    """Scores and loadings without columns, which carry the ids of the fitted matrices."""
    scores, loadings = (
        {view: pd.DataFrame(index=own["shared"].axes[axis]) for view, own in parts.items()} for axis in (0, 1)
    )
    return scores, loadings


def read_parts(shared: Any, specific: Any) -> Parts:
    """From the arguments of `Model.from_fitted`."""
    parts: Parts = {}
    for part, given in zip(FITTED_PARTS, (shared, specific), strict=True):
        for view, table in ({} if given is None else _named_views(given, part)).items():
            parts.setdefault(view, {})[part] = float_frame(table, f"View {view!r}, {part} fit")
    if not parts:
        raise InputError("No fitted matrices were given. Pass `shared`, `specific` or both.")
    return {view: _complete_parts(given, view) for view, given in parts.items()}


def _named_views(tables: Any, what: str) -> dict[str, Any]:
    if not isinstance(tables, Mapping):
        return {UNNAMED: tables}
    if not tables and what == "loadings":
        raise InputError("`loadings` is empty. Pass the loadings of at least one view.")
    return {str(view): table for view, table in tables.items()}


def _complete_parts(given: dict[str, pd.DataFrame], view: str) -> dict[str, pd.DataFrame]:
    """Both fitted matrices of a view, on the same rows and columns."""
    samples, features = (
        next((table.axes[axis] for table in given.values() if has_ids(table.axes[axis])), first)
        for axis, first in enumerate(next(iter(given.values())).axes)
    )
    parts = {}
    for part in FITTED_PARTS:
        values, what = np.zeros((len(samples), len(features))), f"View {view!r}, {part} fit"
        if part in given:
            table = given[part]
            if table.shape != values.shape:
                raise InputError(
                    f"{what}: the shape is {table.shape}, but the other part's is {values.shape}."
                )
            rows = arguments.order_like(table.index, samples, what, "sample")
            columns = arguments.order_like(table.columns, features, what, "feature")
            values = table.to_numpy()[np.ix_(rows, columns)]
        parts[part] = pd.DataFrame(values, index=samples, columns=features, copy=False)
    return parts
