"""Scores and loadings saved as tables: named one by one, or in a folder from R's NMF or RcppML."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids
from factorcheck.core.notes import Note
from factorcheck.io import files, stores
from factorcheck.io.data import load_data, named_sources
from factorcheck.io.models import ModelSource, model_reader
from factorcheck.io.tables.cells import keys_of
from factorcheck.io.tables.read import read_table
from factorcheck.model.data import UNNAMED
from factorcheck.model.model import Model
from factorcheck.model.records import FEATURE_DEVIATIONS, Numbering, Origin, Unsaved

#: Scores whose means are this small beside their spread cannot hold the features' means.
CENTRED = 0.05
#: The rounded loadings of a PCA are this close to orthonormal.
ORTHONORMAL = 0.01
#: The first of the names that R and pandas make up for an axis that has none.
_INVENTED = re.compile(r"(V|X|)(0|1)")
_BRUNET = (
    'The method is not recorded, so the default is assumed: "brunet", which minimises KL. For "lee" or '
    '"snmf", pass loss="squared" (--loss squared).'
)


def read_numbers(path: Path) -> pd.DataFrame:
    """The numbers in a table, as they stand in the file."""
    path = files.existing(path)
    with files.reading(path, "a table"):
        table = read_table(path)
    if len(table.columns) == 1 and "factor" in keys_of(list(table.annotation.columns)):
        raise InputError(
            f"{path} is in long form, with a row for each factor's value. Pivot it so that each factor has a "
            "column, or, from MOFA, read the model's HDF5 file."
        )
    return pd.DataFrame(table.values, table.rows, table.columns)


def table_names(folder: Path) -> set[str]:
    """Of the tables in a folder, in lower case and without their endings."""
    return {files.stem(own).lower() for own in folder.iterdir() if files.is_table(own)}


def named_table(folder: Path, name: str) -> Path:
    """The file of one of `table_names`."""
    tables = (own for own in sorted(folder.iterdir()) if files.is_table(own))
    named = [own.name for own in tables if files.stem(own).lower() == name]
    if len(named) > 1:
        raise InputError(f"The folder has {listing(named)}. Keep one of them.")
    return folder / named[0]


def plain_model(
    scores: pd.DataFrame,
    loadings: Mapping[str, pd.DataFrame],
    tool: str,
    *,
    intercepts: Any = None,
    center: bool | None = None,
    loss: Any = None,
    link: Any = None,
) -> Model:
    """A model of which nothing is known but its tables."""
    nonnegative = all((table.to_numpy() >= 0).all() for table in (scores, *loadings.values()))
    family = "squared" if loss is None else loss
    model = Model(scores, loadings, intercepts=intercepts, loss=family, link=link, nonnegative=nonnegative)
    if center is None:
        center = not nonnegative and bool((scores.mean().abs() <= CENTRED * scores.std()).all())
    unknown = Unsaved(("best",), (FEATURE_DEVIATIONS,) if _may_be_pca(model) else ("none",))
    unsaved = {view: unknown for view in model.views if center and view not in (intercepts or ())}
    notes = []
    if loss is None and nonnegative:
        message = 'The loss is not recorded, so squared error is assumed. For KL, pass loss="kl" (--loss kl).'
        notes.append(Note("", "loss", message))
    return model.with_details(origin=Origin(tool, unsaved=unsaved), notes=notes)


def _may_be_pca(model: Model) -> bool:
    (name, loadings), *others = model.loadings.items()
    gram = loadings.to_numpy().T @ loadings.to_numpy()
    return (
        not others
        and model.losses[name].is_quadratic
        and np.allclose(gram, np.eye(len(gram)), atol=ORTHONORMAL)
    )


def _is_table_of_scores(source: ModelSource) -> bool:
    path = source.path
    return "loadings" in source.options and path is not None and not (path.is_dir() or files.is_hdf5(path))


def _is_folder(source: ModelSource) -> bool:
    return source.path is not None and source.path.is_dir() and not stores.is_store(source.path)


@model_reader(_is_table_of_scores, is_general=True)
def read_named_tables(
    scores: Path,
    *,
    loadings: Any,
    intercepts: Any = None,
    center: bool | None = None,
    loss: Any = None,
    link: Any = None,
) -> Model:
    """A table of scores and one of loadings for each view, each either way round."""
    named = _named_paths(loadings, "loadings")
    scored = read_numbers(scores)
    given = {name: read_numbers(path) for name, _, path in named}
    used = {name: _scored_factors(table, scored) for name, table in given.items()}
    oriented, by_view = _factors_in_columns(scored, used)
    means = {}
    for name, is_named, path in [] if intercepts is None else _named_paths(intercepts, "intercepts"):
        view, table = name if is_named or len(named) > 1 else named[0][0], read_numbers(path)
        means[view] = without_numbering(table.T if len(table) == 1 else table)
    notes = [
        Note(
            name,
            "reading",
            f"The factors {listing(whole.difference(kept))} have no scores, and are left out.",
        )
        for name in given
        for whole, kept in zip(given[name].axes, used[name].axes, strict=True)
        if len(kept) < len(whole)
    ]
    return _from_tables(
        oriented, by_view, "The tool", intercepts=means or None, center=center, loss=loss, link=link
    ).with_details(notes=notes)


def _scored_factors(loadings: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """A reference often has more signatures than were found. Their names say which those are."""
    names = [ids for ids in scores.axes if has_ids(_without_invented(ids))]
    if any(set(ids) == set(own) for ids in names for own in loadings.axes):
        return loadings
    within = [(axis, ids) for axis in (0, 1) for ids in names if ids.isin(loadings.axes[axis]).mean() > 0.5]
    if len(within) != 1 or len(within[0][1]) >= loadings.shape[within[0][0]]:
        return loadings
    axis, ids = within[0]
    if len(lacking := ids.difference(loadings.axes[axis], sort=False)):
        raise InputError(
            f"The factors {listing(lacking)} have scores, but are not among the loadings' "
            f"{listing(loadings.axes[axis], 3)}. Use the reference that the scores were fitted with."
        )
    return loadings.drop(loadings.axes[axis].difference(ids), axis=axis)


@model_reader(_is_folder, is_general=True)
def read_r_folder(folder: Path, *, data: Any = None, loss: Any = None, link: Any = None) -> Model:
    """`basis` and `coef`, or `w`, `d` and `h`, with features in rows; and `data`, if present."""
    found, path = table_names(folder), partial(named_table, folder)
    if {"basis", "coef"} <= found:
        tool, loadings, scores = "R's NMF", read_numbers(path("basis")), read_numbers(path("coef")).T
    elif {"w", "d", "h"} <= found:
        tool, loadings, scores = "RcppML", read_numbers(path("w")), read_numbers(path("h")).T
        diagonal = read_numbers(path("d")).to_numpy().ravel()
        if len(diagonal) != loadings.shape[1]:
            raise InputError(
                f"d has {len(diagonal)} values, but w has {loadings.shape[1]} columns. Use one fit."
            )
        loadings = loadings * diagonal
    elif {"w", "h"} <= found:
        raise InputError(
            "The folder has w and h but no d. Add it if they come from RcppML. Other tools differ on "
            "which holds the samples: read the scores, and name the other with `loadings` (--loadings)."
        )
    else:
        raise InputError(
            "The folder holds no cNMF, GLM-PCA or LIGER run, no basis and coef tables, and no w, d and h "
            "tables. Name the model's own file; for other tables, read the scores and name the loadings "
            "with `loadings` (--loadings)."
        )
    is_brunet = (
        tool == "R's NMF" and loss is None and min(scores.min(axis=None), loadings.min(axis=None)) >= 0
    )
    model = _from_tables(scores, {UNNAMED: loadings}, tool, loss="kl" if is_brunet else loss, link=link)
    model = model.with_details(notes=[Note("", "loss", _BRUNET)] if is_brunet else [])
    if data is None and "data" in found:
        return model.with_details(data=load_data(path("data"), model=model, samples_in="columns"))
    return model


def _named_paths(source: Any, what: str) -> list[tuple[str, bool, Any]]:
    named = named_sources(source)
    if not all(files.is_path(path) for _, _, path in named):
        raise InputError(f"`{what}` takes paths. For tables in memory, call Model(scores, loadings).")
    if len({name for name, _, _ in named}) < len(named):
        raise InputError(f"Two tables of {what} have the same name. Name each by its view: VIEW=FILE.")
    is_lone_unnamed = len(named) == 1 and not named[0][1]
    return [(UNNAMED, False, named[0][2])] if is_lone_unnamed else named


def _factors_in_columns(
    scores: pd.DataFrame, loadings: dict[str, pd.DataFrame]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The factors are the axis that all tables share: by name, or else the shortest of equal length."""
    sizes = set(scores.shape).intersection(*(table.shape for table in loadings.values()))
    if not sizes:
        shapes = ", ".join(f"{name!r} {table.shape}" for name, table in loadings.items())
        raise InputError(
            f"The scores {scores.shape} and the loadings ({shapes}) do not agree on the number of factors. "
            "Use the tables of one fit, without further numeric columns."
        )
    tables = [scores, *loadings.values()]
    named = [set(axis) for axis in scores.axes if has_ids(_without_invented(axis))]
    common = [names for names in named if all(names in map(set, table.axes) for table in tables)]
    rank = min(map(len, common)) if common else min(sizes)
    oblong = [table for table in tables if len(set(table.shape)) == 2]
    names = [set(axis) for table in oblong for axis in table.axes if len(axis) == rank]

    def turned(table: pd.DataFrame) -> pd.DataFrame:
        fitting = [own for own in (table, table.T) if own.shape[1] == rank]
        if len(fitting) == 2 and rank > 1:
            fitting = [own for own in fitting if set(own.columns) in (common or names)]
            if len(fitting) != 1:
                raise InputError(
                    f"A table is square ({rank} x {rank}), so its factors could be its rows or its columns. "
                    "Give the factors the same names in all tables."
                )
        return fitting[0]

    return turned(scores), {name: turned(table) for name, table in loadings.items()}


def _numbering(ids: pd.Index) -> tuple[str, int] | None:
    """The prefix and first number of 'V1, V2, ...' or '1, 2, ...'; None for real ids."""
    match = _INVENTED.fullmatch(ids[0]) if has_ids(ids) else None
    if match is None or list(ids) != [f"{match[1]}{int(match[2]) + step}" for step in range(len(ids))]:
        return None
    return match[1], int(match[2])


def _without_invented(ids: pd.Index) -> pd.Index:
    return ids if _numbering(ids) is None else pd.RangeIndex(len(ids))


def without_numbering(table: pd.DataFrame) -> pd.DataFrame:
    """The table without the ids that R or pandas made up."""
    return table.set_axis(_without_invented(table.index)).set_axis(_without_invented(table.columns), axis=1)


def _from_tables(scores: pd.DataFrame, loadings: dict[str, pd.DataFrame], tool: str, **options: Any) -> Model:
    tables = [scores, *loadings.values()]
    if len({frozenset(table.columns) for table in tables}) == 1:
        loadings = {
            name: table[scores.columns] if table.columns.is_unique else table
            for name, table in loadings.items()
        }
    model = plain_model(
        without_numbering(scores),
        {name: without_numbering(table) for name, table in loadings.items()},
        tool,
        **options,
    )
    assert model.origin is not None
    axes = {"samples": tables[:1], "features": tables[1:]}
    numbering = tuple(
        Numbering(kind, *own)
        for kind, side in axes.items()
        for table in side
        if (own := _numbering(table.index))
    )
    notes = [
        Note("", "ids", f"The model's {kind} are only numbered, so they take the order and ids of the data.")
        for kind in dict.fromkeys(own.kind for own in numbering)
    ]
    return model.with_details(origin=replace(model.origin, numbering=numbering), notes=notes)
