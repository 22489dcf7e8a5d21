"""Where a view's features lie along a genome, a spectrum or any other axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_ids, has_ids, may_be_row_numbers, pair_features
from factorcheck.model.frames import as_pandas
from factorcheck.study.aligned import AlignedView, Study

_CHROMOSOME = ("chromosome", "chrom", "chr", "seqname", "seqnames", "contig", "chromosome_name")
_GENOMIC = ("position", "pos", "start", "chromstart", "start_position", "bp")
_POSITION = (*_GENOMIC, "wavelength", "mz", "m/z", "ppm")


def feature_order(study: Study, view: AlignedView, positions: Any) -> pd.DataFrame:
    """The features that have a position, in order: `column` (in the view), `chromosome` and `position`."""
    where = f"View {view.name!r}, positions"
    if positions is None:
        table = pd.DataFrame({"chromosome": "", "position": view.data_columns})
    else:
        given = _as_table(as_pandas(positions, first_column_holds_ids=False), view, where)
        table = given.reset_index(drop=True).reindex(_rows_of_features(study, view, given.index, where))
    table = table.assign(column=np.arange(len(view.features))).dropna()
    if table.empty:
        raise InputError(
            f"{where}: none of the features ({listing(view.features, 3)}) has one. "
            "Index the positions by the view's feature names."
        )
    codes, distinct = pd.factorize(table["chromosome"].to_numpy(dtype=object))
    names = as_ids(pd.Index(distinct), where).str.strip()
    numbers = pd.to_numeric(names.str.extract(r"(\d+)", expand=False)).to_numpy(dtype=float)
    table = table.assign(chromosome=names[codes], number=numbers[codes])
    return table.sort_values(["number", "chromosome", "position"], ignore_index=True).drop(columns="number")


def _as_table(positions: Any, view: AlignedView, where: str) -> pd.DataFrame:
    if isinstance(positions, pd.DataFrame):
        frame = positions
        names = {str(name).strip().lstrip("#").casefold(): name for name in frame.columns}
        if may_be_row_numbers(frame.index) and has_ids(view.features):
            half = min(len(view.features), len(frame)) / 2
            others = [name for own, name in names.items() if own not in (*_CHROMOSOME, *_POSITION, "end")]
            naming = [name for name in others if view.features.isin(frame[name].astype(str)).sum() > half]
            frame = frame.set_index(naming[0], drop=False) if naming else frame
        chromosome = next((names[name] for name in _CHROMOSOME if name in names), None)
        position = next((names[name] for name in _POSITION if name in names), None)
        if position is None and frame.shape[1] == 1 and chromosome is None:
            position = frame.columns[0]
        if position is None:
            raise InputError(
                f"{where}: the columns are {listing(frame.columns)}. "
                "Name one of them 'position' or 'start', and one 'chromosome' if there are several."
            )
        chromosomes = "" if chromosome is None else frame[chromosome]
        table = pd.DataFrame({"chromosome": chromosomes, "position": frame[position]})
    elif isinstance(positions, Mapping) or np.ndim(positions) == 1:
        table = pd.DataFrame({"chromosome": "", "position": pd.Series(positions)})
    else:
        raise InputError(f"{where}: pass one number per feature, or a table of chromosome and position.")
    try:
        return table.assign(position=pd.to_numeric(table["position"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}: they must be numbers ({error}).") from error


def _rows_of_features(study: Study, view: AlignedView, index: pd.Index, where: str) -> Any:
    own = study.data[view.name].features
    ids = as_ids(index, f"{where}: feature names")
    if has_ids(ids) and not ids.equals(own):
        return pair_features(view.features.astype(str), ids, where)
    if len(ids) != len(own):
        raise InputError(
            f"{where}: there are {len(ids):,}, but the data have {len(own):,} features. "
            "Give one for each, or index them by feature name."
        )
    return view.data_columns
