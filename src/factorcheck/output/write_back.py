"""Puts a model and its diagnostics into an AnnData or MuData, matched by id."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids, has_ids, pair_features, pair_samples, require_unique
from factorcheck.core.types import Array
from factorcheck.io.annotated import WRITTEN, feature_places, is_annotated, is_mudata, written_columns
from factorcheck.io.parsed import SAME_IDS, overlap
from factorcheck.model.model import Model
from factorcheck.output.result import Check
from factorcheck.output.summary import findings_table
from factorcheck.results.residuals.build import residuals_of
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.build import variance_of
from factorcheck.study.aligned import Study
from factorcheck.study.prepare import prepare

#: What to write into, its slot, the name and the value.
Entry = tuple[Any, str, str, Any]


def write_back(result: Check | Residuals | Model, target: Any, *, key: str = "factorcheck") -> None:
    """Write scores, loadings and diagnostics into `target`, the one call that changes what it is given.

    Rows and columns are matched by id; those that were not fitted get NaN. An earlier write under the same
    `key` is replaced. `scanpy.pl.umap(adata, color="factorcheck_Factor1")` then shows a factor.

    | Where | What |
    |---|---|
    | `obsm["X_<key>"]` | The scores |
    | `obs["<key>_<factor>"]` | Each factor's scores |
    | `obs["<key>_usage_<factor>"]` | Each factor's usages, in a non-negative model |
    | `varm["<key>_loadings"]` | The loadings |
    | `obs["<key>_<column>"]` | The table by sample. A MuData's own `obs` has `<key>_<view>_<column>` |
    | `var["<key>_<column>"]` | The table by feature |
    | `uns["<key>"]` | The names of factors and `obs` columns, the pooled tables, findings and notes |

    Args:
        result: From `check` or `inspect_residuals`; or a model, which is inspected on its own data or, if it
            holds none, on `target`.
        target: An AnnData, which gets the one view with its features, or a MuData.
        key: The prefix of everything that is written.
    """
    if not is_annotated(target):
        raise InputError(f"write_back fills an AnnData or MuData object, not a {type(target).__name__}.")
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"`key` must be a name without '/', not {key!r}.")
    residuals, record = _results(result, target)
    study = residuals.study
    parts = _parts_by_view(study, target)
    # Everything is matched before anything is written, so that an error leaves `target` as it was.
    entries: list[Entry] = []
    for view, part in parts.items():
        by_sample, by_feature = residuals.samples.loc[view], residuals.features.loc[view]
        rows = _rows(study.samples, part, view, "sample")
        columns = _columns(study, view, part)
        entries += [(part, "obs", f"{key}_{name}", _take(own, rows)) for name, own in by_sample.items()]
        entries += [(part, "var", f"{key}_{name}", _take(own, columns)) for name, own in by_feature.items()]
        if not study.model.parts:
            entries.append((part, "obsm", f"X_{key}", _take(study.scores(view), rows)))
            entries.append((part, "varm", f"{key}_loadings", _take(study.view(view).loadings, columns)))
            entries += _factor_columns(study, view, part, rows, key)
        if part is not target:
            rows = _rows(study.samples, target, view, "sample")
            entries += [
                (target, "obs", f"{key}_{view}_{name}", _take(own, rows)) for name, own in by_sample.items()
            ]
    if is_mudata(target) and study.model.has_common_scores:
        entries.append((target, "obsm", f"X_{key}", _take(study.scores(view), rows)))
        entries.append((target, "varm", f"{key}_loadings", _stacked_loadings(study, target, parts)))
        entries += _factor_columns(study, view, target, rows, key)
    written = list(dict.fromkeys(name for _, slot, name, _ in entries if slot == "obs"))
    entries.append((target, "uns", key, record | {WRITTEN: written}))
    outdated = written_columns(target, key)
    for holder in (target, *parts.values()):
        holder.obs = holder.obs.drop(columns=outdated, errors="ignore")
    for holder, slot, name, value in entries:
        getattr(holder, slot)[name] = value


def _factor_columns(study: Study, view: str, holder: Any, rows: Array, key: str) -> list[Entry]:
    """Scores and usages as columns of `obs`, where scanpy's plots find them by name."""
    tables = {key: study.scores(view)}
    if (usages := getattr(study.model, "usages", None)) is not None:
        own = study.with_sample_ids(usages[view] if isinstance(usages, dict) else usages, view)
        tables[f"{key}_usage"] = own.set_axis(own.index.astype(str)).reindex(study.samples.astype(str))
    return [
        (holder, "obs", _column_name(prefix, factor), column)
        for prefix, table in tables.items()
        for factor, column in zip(study.factors, _take(table, rows).T, strict=True)
    ]


def _column_name(prefix: str, factor: str) -> str:
    return f"{prefix}_{factor}".replace("/", "_")  # HDF5 would read a slash as a path.


def _results(result: Any, target: Any) -> tuple[Residuals, dict[str, Any]]:
    """The residual tables, and what goes into `uns`."""
    tables = {}
    if isinstance(result, Model):
        result = residuals_of(prepare(result, target if result.data is None else None), "before", 0)
    if isinstance(result, Check):
        residuals, variance, notes = result.residuals, result.variance, result.notes
        tables["findings"] = findings_table(result.findings)[["level", "kind", "message"]]
    elif isinstance(result, Residuals):
        residuals, variance, notes = result, variance_of(result.study), result.notes
    else:
        raise InputError(f"Pass a Check, Residuals or Model first, not a {type(result).__name__}.")
    tables |= {
        "views": variance.views.reset_index(),
        "shares": variance.factors.reset_index(),
        "residuals": residuals.views.reset_index(),
        "notes": notes,
    }
    record = {name: _storable(table) for name, table in tables.items() if len(table)}
    return residuals, {"factors": list(variance.study.model.factors), "outliers": residuals.outliers} | record


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with text as categories, which every version of anndata can write."""
    columns = {
        name: column.to_numpy()
        if column.dtype.kind in "biuf"
        else pd.Categorical(column.astype(object).map(str))
        for name, column in table.items()
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _parts_by_view(study: Study, target: Any) -> dict[str, Any]:
    """The AnnData that holds each view: by name, or else by its features."""
    parts = dict(target.mod) if is_mudata(target) else {"": target}
    found = {view: parts[view] for view in study.views if view in parts}
    for name, part in parts.items():
        free = {view: own.features for view, own in study.views.items() if view not in found}
        alike = [
            view for view, features in free.items() if overlap(features, pd.Index(part.var_names)) > SAME_IDS
        ]
        if len(parts) == len(study.views) == 1:
            alike = list(free)
        if name not in found and len(alike) == 1:
            found[alike[0]] = part
    if not found:
        raise InputError(
            f"None of the views {listing(study.views)} is clearly the one in this object. Pass a MuData "
            "whose modalities have those names, or an AnnData with the features of one view."
        )
    return found


def _columns(study: Study, view: str, holder: Any) -> Array:
    """For each of the holder's features, its position among the result's, or -1."""
    own, transform = study.view(view), study.model.transform.get(view)
    if transform is None or not transform.was_chosen_from(as_ids(holder.var_names, "var_names")):
        return _rows(own.features, holder, view, "feature")
    columns = np.full(transform.source_width, -1)
    columns[np.array(transform.positions)[own.model_columns]] = np.arange(len(own.features))
    return columns


def _rows(known: pd.Index, holder: Any, view: str, kind: Literal["sample", "feature"]) -> Array:
    """For each of the holder's samples or features, its position among the result's, or -1."""
    axis = "obs_names" if kind == "sample" else "var_names"
    ids = as_ids(getattr(holder, axis), axis)
    if kind == "sample":
        require_unique(ids, axis)
    where = f"View {view!r}"
    # AnnData numbers the rows of a plain array '0', '1', ..., which are the result's row numbers too.
    if not has_ids(known) and list(ids) != list(known.astype(str)):
        raise InputError(
            f"{where}: the result has no {kind} ids. Check the model against this object itself."
        )
    known = known.astype(str)
    rows = pair_samples(ids, known, where).positions if kind == "sample" else pair_features(ids, known, where)
    if (rows < 0).all():
        raise InputError(
            f"{where}: the result ({listing(known, 3)}) and the object ({listing(ids, 3)}) have no {kind} "
            "ids in common. Pass the object that holds the fitted data."
        )
    return rows


def _take(values: Any, rows: Array) -> Array:
    """The rows of `values`, and NaN for -1."""
    taken = np.asarray(values, dtype=float)[rows]
    taken[rows < 0] = np.nan
    return taken


def _stacked_loadings(study: Study, target: Any, parts: dict[str, Any]) -> Array:
    """All views' loadings along a MuData's own features."""
    stacked = np.full((target.n_vars, len(study.model.factors)), np.nan)
    for view, part in parts.items():
        name = next(name for name, own in target.mod.items() if own is part)
        stacked[feature_places(target, name)] = _take(study.view(view).loadings, _columns(study, view, part))
    return stacked
