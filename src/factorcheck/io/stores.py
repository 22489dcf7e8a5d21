"""h5ad, h5mu and zarr stores, read element by element, so that unused layers and graphs stay on disk."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from factorcheck.io.files import hdf5_keys, is_hdf5, reading


def is_store(path: Path) -> bool:
    """Whether `path` is an h5ad or h5mu file or a zarr store."""
    if path.is_dir():
        return path.suffix.lower() == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists()
    return is_hdf5(path) and {"obs", "var"} <= hdf5_keys(path)


@contextmanager
def open_store(path: Path, lazy: bool | None = False) -> Iterator["AnnDataStore"]:
    """The store, readable inside the `with` block."""
    with reading(path, "AnnData or MuData"):
        if path.is_dir():
            import zarr

            yield AnnDataStore(zarr.open_group(path, mode="r"), path, lazy)
        else:
            with h5py.File(path, "r") as file:
                yield AnnDataStore(file, path, lazy)


def read_element(element: Any) -> Any:
    """Any one element, in memory."""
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


class _Elements(Mapping[str, Any]):
    def __init__(self, group: Any, read: Callable[[Any], Any]) -> None:
        self._group, self._read = {} if group is None else group, read

    def __getitem__(self, key: str) -> Any:
        return self._read(self._group[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._group

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._group.keys()))

    def __len__(self) -> int:
        return len(list(self._group.keys()))


class AnnDataStore:
    """The attributes of AnnData and MuData that the readers use. `mod` is empty for an AnnData."""

    def __init__(self, group: Any, path: Path, lazy: bool | None) -> None:
        self._group = group
        self.obsm, self.varm, self.varmap, self.uns = (
            _Elements(group.get(slot), read_element) for slot in ("obsm", "varm", "varmap", "uns")
        )
        self.layers = _Elements(group.get("layers"), lambda element: StoredMatrix(element, path, lazy))
        self.X = StoredMatrix(group["X"], path, lazy) if _holds_values(group.get("X")) else None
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

    @property
    def obs_names(self) -> pd.Index:
        """The sample ids."""
        return self.obs.index

    @property
    def var_names(self) -> pd.Index:
        """The feature ids."""
        return self.var.index

    def _annotation(self, slot: str) -> pd.DataFrame:
        table = read_element(self._group[slot])
        if isinstance(table, pd.DataFrame):
            return table
        # Before anndata 0.7, a record array whose first field holds the ids.
        return pd.DataFrame(table).set_index(table.dtype.names[0])


def _holds_values(element: Any) -> bool:
    return element is not None and element.attrs.get("encoding-type") != "null"
