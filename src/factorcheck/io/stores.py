"""h5ad, h5mu and zarr stores, read element by element, so that unused layers and graphs stay on disk."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.memory import available_memory, require_room
from factorcheck.io.declared import require_room_for
from factorcheck.io.files import hdf5_keys, is_hdf5, reading
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.cluster import active_client
from factorcheck.matrix.disk import Place, open_matrix

#: Asked to choose, load a matrix that takes at most this share of the free memory: fitting makes copies.
COMFORTABLE_SHARE = 0.25
#: Refuse to load one that takes more than this.
LARGEST_SHARE = 0.8
SPARSE_ARRAYS = ("data", "indices", "indptr")


def is_store(path: Path) -> bool:
    """Whether `path` is an h5ad or h5mu file or a zarr store."""
    if path.is_dir():
        return path.suffix.lower() == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists()
    return is_hdf5(path) and {"obs", "var"} <= hdf5_keys(path)


@contextmanager
def open_store(path: Path, lazy: bool | None = False) -> Iterator[Any]:
    """The store, readable inside the `with` block; or an AnnData, for a file from before anndata 0.7."""
    with reading(path, "AnnData or MuData"):
        if path.is_dir():
            import zarr

            yield AnnDataStore(zarr.open_group(path, mode="r"), path, lazy)
        else:
            with h5py.File(path, "r") as file:
                is_old = isinstance(file.get("obs"), h5py.Dataset)
                yield _read_whole(file, path) if is_old else AnnDataStore(file, path, lazy)


def _read_whole(file: h5py.File, path: Path) -> Any:
    """Such a file keeps its categories and `.raw` in places that only anndata's own reader knows."""
    import anndata

    require_room_for(file)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the age of the file.
        return anndata.read_h5ad(path)


def read_element(element: Any) -> Any:
    """Any one element, in memory, if there is room for it."""
    require_room_for(element)
    if "shape" in element.attrs:  # A sparse matrix, which is made dense unless it is a view's.
        require_room(f"Reading {element.name!r}", 8 * np.prod(element.attrs["shape"], dtype=float))
    return _read(element)


def _read(element: Any) -> Any:
    from anndata.io import read_elem

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern the age of the file's encoding.
        return read_elem(element)


@dataclass(frozen=True)
class StoredMatrix:
    """`X` or a layer that has not been read yet: an array, or the group of a sparse matrix."""

    element: Any
    path: Path
    lazy: bool | None

    @property
    def shape(self) -> tuple[int, ...]:
        """As the file declares it."""
        element = self.element
        return tuple(map(int, element.shape if hasattr(element, "dtype") else element.attrs["shape"]))

    def loaded(self) -> Any:
        """The values, once `left_on_disk` has found room for them."""
        return _read(self.element)

    def left_on_disk(self, view: str) -> Matrix | None:
        """The matrix on disk, or None if it is to be loaded. `lazy=None` chooses."""
        element, lazy = self.element, self.lazy
        arrays = [element] if hasattr(element, "dtype") else [element[name] for name in SPARSE_ARRAYS]
        sizes = [math.prod(array.shape) for array in arrays]
        if len(arrays) > 1 and (max(sizes[:2]) > math.prod(self.shape) or sizes[2] > max(self.shape) + 1):
            raise InputError(
                f"View {view!r}: the file declares more entries than its matrix has. Save it again."
            )
        for array in arrays:
            require_room(f"One chunk of {array.name!r}", math.prod(array.chunks or ()) * array.dtype.itemsize)
        size = sum(own * array.dtype.itemsize for own, array in zip(sizes, arrays, strict=True))
        room = available_memory()
        if lazy or (lazy is None and (size > COMFORTABLE_SHARE * room or active_client() is not None)):
            return open_matrix(Place(self.path.resolve(), element.name.lstrip("/")))
        if size > LARGEST_SHARE * room:
            raise InputError(
                f"View {view!r} takes {size / 1e9:.3g} GB, and {room / 1e9:.3g} GB of memory are free. "
                "Pass lazy=True to leave it on disk and read it in blocks."
            )
        return None


class _Elements(Mapping[str, Any]):
    def __init__(self, group: Any, read: Callable[[Any], Any]) -> None:
        self._group, self._read = {} if group is None else group, read

    def __getitem__(self, key: str) -> Any:
        return self._read(self._group[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._group

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._group.keys()))

    def shape(self, key: str) -> tuple[int, ...]:
        """Of an array or a table, without reading it."""
        element = self._group[key]
        if hasattr(element, "shape"):
            return tuple(element.shape)
        index = element.get(element.attrs.get("_index", "_index"))
        if index is not None and not hasattr(index, "shape"):  # Text with a mask beside it.
            index = index.get("values")
        return (*getattr(index, "shape", ()), len(element.attrs.get("column-order", ())))

    def __len__(self) -> int:
        return len(list(self._group.keys()))


class AnnDataStore:
    """The attributes of AnnData and MuData that the readers use. `mod` is empty for an AnnData."""

    def __init__(self, group: Any, path: Path, lazy: bool | None) -> None:
        self._group = group
        #: 1 for a MuData whose modalities share features and not samples.
        self.axis = group.attrs.get("axis", 0)
        self.obsm, self.varm, self.varmap, self.uns = (
            _Elements(group.get(slot), read_element) for slot in ("obsm", "varm", "varmap", "uns")
        )
        self.layers = _Elements(group.get("layers"), lambda element: StoredMatrix(element, path, lazy))
        has_values = "X" in group and group["X"].attrs.get("encoding-type") != "null"
        self.X = StoredMatrix(group["X"], path, lazy) if has_values else None
        self.raw = AnnDataStore(group["raw"], path, lazy) if hasattr(group.get("raw"), "keys") else None
        parts = group.get("mod")
        order = [] if parts is None else [*parts.attrs.get("mod-order", []), *sorted(parts.keys())]
        self.mod = {
            str(name): AnnDataStore(parts[name], path, lazy) for name in dict.fromkeys(order) if name in parts
        }

    @cached_property
    def obs(self) -> pd.DataFrame:
        """The annotation of the samples."""
        return self._annotation("obs")

    @cached_property
    def var(self) -> pd.DataFrame:
        """The annotation of the features."""
        return self._annotation("var")

    def _annotation(self, slot: str) -> pd.DataFrame:
        table = read_element(self._group[slot])
        if isinstance(table, pd.DataFrame):
            return table
        # An early zarr store has a record array whose first field holds the ids.
        return pd.DataFrame(table).set_index(table.dtype.names[0])
