"""Sparse count matrices: 10x Genomics folders and h5 files, and BIOM."""

import io
import json
import re
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.memory import require_room
from factorcheck.io import files
from factorcheck.io.annotated import as_matrix
from factorcheck.io.parsed import ParsedView
from factorcheck.model.data import View

_FEATURE_COLUMNS = ("id", "name", "feature_type", "chromosome", "start", "end")
#: An entry of a sparse matrix, as read and again once sorted into rows.
ENTRY_BYTES = 28


def holds(path: Path) -> bool:
    """Whether `path` is for this module and not for the table reader."""
    return path.is_dir() or files.is_hdf5(path) or files.suffix(path) in (".mtx", ".biom")


def read_views(path: Path, name: str) -> dict[str, ParsedView]:
    """One view for each feature type; a file without types gives one view called `name`."""
    with files.reading(path, "a 10x or BIOM matrix"):
        if files.is_hdf5(path):
            counts, samples, features = _read_hdf5(path)
        elif files.suffix(path) == ".biom":
            counts, samples, features = _read_biom_json(path)
        else:
            counts, samples, features = _read_mtx(path)
        _require_named(counts.shape, len(samples), len(features))
        counts = sparse.csr_array(counts)
        types = features["feature_type"] if "feature_type" in features else pd.Series(name, features.index)
        views = {}
        for kind in types.unique():
            chosen = (types == kind).to_numpy()
            annotation = features[chosen].set_index("id").rename_axis(None)
            matrix = as_matrix(counts if chosen.all() else counts[:, chosen], kind)
            views[kind] = ParsedView(View(matrix, pd.Index(samples), annotation.index, annotation))
        return views


def _require_named(shape: tuple[int, ...], n_samples: int, n_features: int) -> None:
    if shape != (n_samples, n_features):
        raise InputError(
            f"The matrix has {shape[0]:,} samples and {shape[1]:,} features, but {n_samples:,} and "
            f"{n_features:,} are named. Use the files of one run, complete."
        )


def _read_hdf5(path: Path) -> tuple[Any, list[str], pd.DataFrame]:
    with h5py.File(path, "r") as file:
        if "observation" in file and "sample" in file:
            group, samples = file["sample/matrix"], files.hdf5_text(file["sample/ids"])
            features = {"id": files.hdf5_text(file["observation/ids"])}
        else:
            # Cell Ranger 3 and later call the group 'matrix'; version 2 has one for each genome.
            keys = [key for key, item in file.items() if isinstance(item, h5py.Group) and "barcodes" in item]
            if len(keys) != 1:
                fix = "It is a model: open it with read_model." if "expectations" in file else ""
                raise InputError(
                    f"The file holds {listing(file) or 'nothing'}, which is not AnnData, MuData, BIOM or the "
                    f"10x matrix of one genome. {fix or 'Save the data in one of those formats.'}"
                )
            group = file[keys[0]]
            samples = files.hdf5_text(group["barcodes"])
            places = (
                {key: f"features/{key}" for key in (*_FEATURE_COLUMNS[:3], "genome", "interval")}
                if "features" in group
                else {"id": "genes", "name": "gene_names"}
            )
            features = {key: files.hdf5_text(group[place]) for key, place in places.items() if place in group}
        if group["data"].size > len(samples) * len(features["id"]):
            raise InputError(
                f"The matrix declares {group['data'].size:,} entries, more than its {len(samples):,} samples "
                f"and {len(features['id']):,} features have room for. It is damaged: download it again."
            )
        arrays = tuple(files.hdf5_array(group[key]) for key in ("data", "indices", "indptr"))
    counts = sparse.csr_array(arrays, shape=(len(samples), len(features["id"])))
    counts.check_format(full_check=True)
    return counts, samples, pd.DataFrame(features)


def _read_biom_json(path: Path) -> tuple[Any, list[str], pd.DataFrame]:
    table = json.loads(files.contents(path))
    values = np.array(table["data"], dtype=float)
    if table["matrix_type"] == "sparse":
        rows, columns, entries = values.reshape(-1, 3).T
        values = sparse.coo_array((entries, (rows.astype(int), columns.astype(int))), shape=table["shape"])
    features = pd.DataFrame({"id": [str(row["id"]) for row in table["rows"]]})
    return values.T, [str(column["id"]) for column in table["columns"]], features


def _read_mtx(path: Path) -> tuple[Any, list[str], pd.DataFrame]:
    from scipy.io import mminfo, mmread

    matrices = (
        [item for item in sorted(path.iterdir()) if files.suffix(item) == ".mtx"] if path.is_dir() else [path]
    )
    if len(matrices) != 1:
        raise InputError(
            f"The folder holds {listing([item.name for item in matrices]) or 'no matrix.mtx'}. Name one "
            "file, or a 10x folder with one matrix."
        )
    # GEO puts the sample's name before each of the three file names.
    prefix = files.stem(matrices[0]).removesuffix("matrix")

    def beside(*names: str) -> tuple[str, pd.DataFrame]:
        for name, item in product(names, sorted(matrices[0].parent.iterdir())):
            if files.stem(item) == prefix + name:
                text = io.BytesIO(re.sub(rb"\A(#.*\n)+", b"", files.contents(item)))
                return name, pd.read_csv(text, sep="\t", header=None, dtype=str, keep_default_na=False)
        raise InputError(
            f"There is no {prefix}{names[0]}.tsv beside the matrix. Keep the three files together."
        )

    features = _feature_table(*beside("features", "genes", "peaks", "motifs"))
    barcodes = list(beside("barcodes")[1][0])
    text = files.contents(matrices[0])
    if not text.endswith(b"\n"):
        raise InputError("The matrix ends in the middle of a line, so it is cut short. Download it again.")
    n_features, n_samples, n_entries, *_ = mminfo(io.BytesIO(text))
    _require_named((n_samples, n_features), len(barcodes), len(features))
    if n_entries > len(text):
        raise InputError(
            f"The matrix declares {n_entries:,} entries, but has only {len(text):,} bytes. It is cut short "
            "or damaged: download it again."
        )
    require_room(f"A matrix of {n_entries:,} entries", ENTRY_BYTES * n_entries)
    return mmread(io.BytesIO(text), spmatrix=False).T, barcodes, features


def _feature_table(kind: str, table: pd.DataFrame) -> pd.DataFrame:
    if kind != "peaks" or table.shape[1] < 3:
        table = table.iloc[:, : len(_FEATURE_COLUMNS)]
        return table.set_axis(_FEATURE_COLUMNS[: table.shape[1]], axis=1)
    # Cell Ranger ATAC names a peak like this in its h5 file.
    ids = table[0] + ":" + table[1] + "-" + table[2]
    places = {"chromosome": table[0], "start": table[1].astype(int), "end": table[2].astype(int)}
    return pd.DataFrame({"id": ids, **places})
