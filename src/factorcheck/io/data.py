"""`read_data`: any source of measurements as `Data`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.ids import has_ids
from factorcheck.core.notes import Note
from factorcheck.io import annotated, files, sparse_files, stores
from factorcheck.io.metadata import METADATA, SampleSheet, with_annotation
from factorcheck.io.narrowing import Names, Reading, SampleIds, narrowed, with_cut_ids
from factorcheck.io.orientation import orient
from factorcheck.io.parsed import SAME_IDS, Choice, Expected, ParsedView, overlap
from factorcheck.io.tables.read import read_views
from factorcheck.io.tables.table import ParsedTable
from factorcheck.model.data import UNNAMED, Data, View
from factorcheck.model.frames import as_pandas, is_data_array
from factorcheck.model.model import Model
from factorcheck.model.tables import labelled


def read_data(
    source: Any,
    *,
    samples_in: str | Mapping[str, str] | None = None,
    layer: str | Mapping[str, str] | None = None,
    metadata: Any = None,
    lazy: bool | None = False,
    sheet: str | Mapping[str, str] | None = None,
    keep: Any = None,
    drop: Any = None,
    id_column: str | Mapping[str, str] | None = None,
    sample_id: Any = None,
) -> Data:
    """Read one or more views of the same samples.

    Args:
        source: A path, DataFrame, array, sparse matrix, AnnData or MuData; a dict of them by view; or a
            list of paths, whose views are named after the files. Objects have samples in rows.
        samples_in: "rows" or "columns", for tables whose format and ids do not settle it. Beside files, a
            DataFrame or array is turned only if a dict names its view.
        layer: The layer of an AnnData or MuData ("raw" for `.raw`), the quantity of a table that has
            several for each sample, or the level of a MetaPhlAn or HUMAnN table.
        metadata: Sample annotation: a DataFrame or the path of a table.
        lazy: Leave h5ad, h5mu and zarr matrices on disk. None chooses by size.
        sheet: The sheet of a workbook. Like `samples_in`, `layer` and all that follow, one value or a dict
            by view, in which "metadata" stands for the sample sheet.
        keep: Columns or rows that are measurements: a list of names, or one name or, if no view has such a
            name, a pattern. Those that would be questioned or set aside join the rest. Naming two or more
            others keeps only these.
        drop: Columns or rows that are not, given likewise.
        id_column: The column with the ids of a table's rows.
        sample_id: A pattern whose first group is the id, for the samples of the views and the metadata.
    """
    return load_data(
        source,
        samples_in=samples_in,
        layer=layer,
        metadata=metadata,
        lazy=lazy,
        sheet=sheet,
        keep=keep,
        drop=drop,
        id_column=id_column,
        sample_id=sample_id,
    )


def load_data(
    source: Any,
    *,
    model: Model | Expected | None = None,
    samples_in: Any = None,
    layer: Any = None,
    metadata: Any = None,
    lazy: bool | None = None,
    sheet: Any = None,
    keep: Any = None,
    drop: Any = None,
    id_column: Any = None,
    sample_id: Any = None,
) -> Data:
    """As `read_data`, for data that go with `model`: its ids settle orientation and unnamed views.

    A `source` of None stands for the model's own data. A list may hold (name or None, path) pairs.
    """
    if source is None and isinstance(model, Model):
        if model.data is None:
            raise InputError("This model does not hold its data. Pass the data that it was fitted to.")
        source = model.data
    if source is None:
        raise InputError("No data were given. Pass at least one table.")
    for value in samples_in.values() if isinstance(samples_in, Mapping) else [samples_in]:
        require_choice("samples_in", "rows" if value is None else value, ("rows", "columns"))
    layers, sheets = Choice("layer", layer), Choice("sheet", sheet)
    if isinstance(source, Data) and all(own is None for own in (keep, drop, id_column, sample_id, sheet)):
        _require_layers_read(source, layer)
        return source if metadata is None else with_annotation(source, [source.metadata], metadata)
    expected = model if isinstance(model, Expected) else Expected.of(model)
    fitted = Choice("layer", model.layer) if isinstance(model, Model) and layer is None else layers
    names = Names("keep", keep), Names("drop", drop), Names("id_column", id_column)
    reading = Reading(fitted, sheets, *names, SampleIds(sample_id))
    sources = _samples_in_rows(named_sources(source), samples_in)
    opened, unnamed = _open_all(sources, expected, reading, lazy)
    if any(own.was_misread for own in names):  # drop="S1" must not take 'S10' from a view that lacks 'S1'.
        opened, unnamed = _open_all(sources, expected, reading, lazy)
    metadata = _sample_sheet(metadata, reading)
    _refuse_unused(sheets)
    found = orient(opened, expected, Choice("samples_in", samples_in), reading, metadata)
    _refuse_unused(layers)
    found = {name: with_cut_ids(item, name, reading.sample_id) for name, item in found.items()}
    found = {name: _with_expected_ids(item, expected.features_of(name)) for name, item in found.items()}
    found = _named_as_expected(found, unnamed, expected)
    notes = [Note(name, "reading", remark) for name, item in found.items() for remark in item.remarks]
    data = Data(
        {name: item.view for name, item in found.items()}, notes=notes, layer=_layer_read(sources, layer)
    )
    data = with_annotation(data, [table for item in found.values() for table in item.metadata], metadata)
    reading.require_used()
    return data


def _require_layers_read(data: Data, layer: Any) -> None:
    """A `Data` holds one matrix for each view, so `layer` can only name that one."""
    asked, read = Choice("layer", layer), Choice("layer", data.layer)
    for view in data.views:
        if asked.for_view(view) not in (None, read.for_view(view)):
            raise InputError(
                f"View {view!r} was read already, and not from the layer {asked.for_view(view)!r}. Pass "
                "`layer` to read_data."
            )
    _refuse_unused(asked)


def _layer_read(sources: list[tuple[str, bool, Any]], layer: Any) -> Any:
    """The layer that was asked for now, or when a `Data` among the sources was read."""
    by_view: dict[str, Any] = {}
    for name, is_named, item in sources:
        if isinstance(item, Data) and item.layer is not None:
            if len(sources) == 1 and not is_named:
                return item.layer
            own = Choice("layer", item.layer)
            is_renamed = is_named and len(item.views) == 1
            by_view |= {name if is_renamed else view: own.for_view(view) for view in item.views}
    if isinstance(layer, str):
        return layer
    return {view: own for view, own in (by_view | dict(layer or {})).items() if own is not None} or None


def _sample_sheet(metadata: Any, reading: Reading) -> SampleSheet | None:
    """One `sheet` is the sample sheet's if no view took it."""
    if metadata is None:
        return None
    is_workbook = files.is_path(metadata) and files.suffix(Path(metadata)) in files.WORKBOOK_SUFFIXES
    is_meant = reading.sheet.unused and is_workbook
    return SampleSheet(metadata, reading, reading.sheet.for_view(METADATA) if is_meant else None)


def named_sources(source: Any) -> list[tuple[str, bool, Any]]:
    """Each source with its view's name, and whether the caller gave that name."""
    if isinstance(source, Mapping) and not sparse.issparse(source):
        return [(str(name), True, item) for name, item in source.items()]
    if isinstance(source, list | tuple) and source:
        pairs = [item if isinstance(item, tuple) else (None, item) for item in source]
        if all(len(pair) == 2 and files.is_path(pair[1]) for pair in pairs):
            return [(name or files.stem(Path(path)), name is not None, path) for name, path in pairs]
    return [(UNNAMED, False, source)]


def _samples_in_rows(sources: list[tuple[str, bool, Any]], samples_in: Any) -> list[tuple[str, bool, Any]]:
    """Turn the tables in memory that `samples_in` speaks of. Beside files, one value is for the files."""
    has_files = any(files.is_path(item) for _, _, item in sources)
    asked = Choice("samples_in", None if has_files and isinstance(samples_in, str) else samples_in)
    turned = []
    for name, is_named, item in sources:
        is_table = not (files.is_path(item) or annotated.is_annotated(item))
        if asked.for_view(name) == "columns" and is_table:
            table = item if is_data_array(item) else as_pandas(item)
            table = labelled(table, f"View {name!r}").values if isinstance(table, list | tuple) else table
            item = getattr(table, "T", table)
        turned.append((name, is_named, item))
    return turned


def _open_all(
    sources: list[tuple[str, bool, Any]], expected: Expected, reading: Reading, lazy: bool | None
) -> tuple[dict[str, ParsedView | ParsedTable], set[str]]:
    """Every view of every source, and the names that the caller did not choose."""
    opened: dict[str, ParsedView | ParsedTable] = {}
    unnamed = set()
    for name, is_named, item in sources:
        try:
            views = _open(item, name, expected, reading, lazy)
        except InputError as error:
            if not is_named or f"View {name!r}" in str(error):
                raise
            raise InputError(f"View {name!r}: {error}") from error
        if is_named and (name in views or len(views) == 1):
            views = {name: views.get(name) or next(iter(views.values()))}
        else:
            views = {f"{name}:{own}" if is_named else own: view for own, view in views.items()}
            unnamed |= set(views)
        if repeated := set(views) & set(opened):
            raise InputError(
                f"Two sources give a view called {listing(repeated)}. Name each: a dict by view, or "
                "VIEW=FILE on the command line."
            )
        opened |= {
            own: narrowed(view, own, reading) if isinstance(view, ParsedView) else view
            for own, view in views.items()
        }
    return opened, unnamed


def _open(
    source: Any, name: str, expected: Expected, reading: Reading, lazy: bool | None
) -> Mapping[str, ParsedView | ParsedTable]:
    if isinstance(source, Data):
        return {own: ParsedView(source[own], [source.metadata]) for own in source.views}
    if annotated.is_annotated(source):
        return annotated.container_views(source, name, reading.layer, expected)
    if not files.is_path(source):
        if (
            isinstance(source, pd.DataFrame)
            and (ids := reading.id_column.find(name, source.columns, ())[0]).any()
        ):
            source = source.set_index(source.columns[ids][0])
        return {name: ParsedView(View.of(source, name))}
    path = files.existing(source)
    with files.reading(path, "a table"):
        if stores.is_store(path):
            with stores.open_store(path, lazy) as store:
                return annotated.container_views(store, name, reading.layer, expected)
        if sparse_files.holds(path):
            return sparse_files.read_views(path, name)
        return read_views(path, name, expected, reading)


def _refuse_unused(*choices: Choice) -> None:
    for choice in choices:
        if choice.unused:
            raise InputError(
                f"The {choice.name} {listing(choice.unused)} was asked for, but no such view is being read "
                f"from a source with {choice.name}s. Check the view's name, or leave `{choice.name}` out."
            )


def _with_expected_ids(found: ParsedView, candidates: list[pd.Index]) -> ParsedView:
    """Where the model knows the features by another of the file's columns (symbols, say), use that one."""
    annotation = found.view.feature_metadata

    def fit(ids: pd.Index) -> float:
        return max((float(known.isin(ids).mean()) for known in candidates if has_ids(known)), default=1.0)

    if annotation is None or fit(found.view.features) > 0:
        return found
    for column, values in annotation.items():
        if (
            values.dtype.kind == "O"
            and fit(ids := pd.Index(values.astype(str).fillna("")).rename(None)) > SAME_IDS
        ):
            view = replace(found.view, features=ids, feature_metadata=annotation.set_axis(ids))
            remark = f"Features are named by the column {column!r}, as in the model."
            return replace(found, view=view, remarks=[*found.remarks, remark])
    return found


def _named_as_expected(
    found: dict[str, ParsedView], unnamed: set[str], expected: Expected
) -> dict[str, ParsedView]:
    """Give a view that is only named after its file the name of the one model view with its features."""
    taken = {name.casefold() for name in found}
    free = {view: ids for view, ids in expected.features.items() if view.casefold() not in taken}
    known = {view.casefold() for view in expected.features}
    partners = {
        name: [view for view, ids in free.items() if overlap(found[name].view.features, ids) > SAME_IDS]
        for name in unnamed
        if name.casefold() not in known
    }
    claimed = [view for views in partners.values() for view in views]
    names = {name: views[0] for name, views in partners.items() if len(views) == 1 == claimed.count(views[0])}
    return {names.get(name, name): item for name, item in found.items()}
