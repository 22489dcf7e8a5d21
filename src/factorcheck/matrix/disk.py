"""Matrices that stay in an HDF5 file or a zarr store, laid out as AnnData writes them."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from factorcheck.core.errors import InputError
from factorcheck.core.memory import require_room
from factorcheck.core.options import current_options
from factorcheck.core.progress import progress
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix, require_sound, stack_rows, tidy_sparse
from factorcheck.matrix.tiles import BLOCK_ENTRIES, budget_entries, edges_by_entries

#: Rows this far apart, on average, are read one by one; closer ones with everything between them.
SCATTERED = 64
#: Each block on disk also pays for opening the file.
SPARSE_BLOCK_ENTRIES = 2 * BLOCK_ENTRIES

#: The memory allowed for an entry: of a dense chunk, with several in work at once; and of a sparse slab
#: that is being rewritten by rows, with its indices and a copy.
CHUNK_BYTES_PER_ENTRY, SLAB_BYTES_PER_ENTRY = 64, 32


@dataclass(frozen=True)
class Place:
    """Where a matrix is. Each read opens the file anew, so a place can be sent to another process."""

    path: Path
    key: str
    #: The size and time of what must not change while it is in use.
    stamp: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.key or '/'!r} in {str(self.path)!r}"

    def stamped(self) -> "Place":
        """This place, tied to the file as it is now."""
        # A zarr store's own folder keeps its time when the files in it are rewritten.
        files = (self.path / self.key).rglob("*") if self.path.is_dir() else [self.path]
        statuses = [file.stat() for file in files if file.is_file()]
        return replace(
            self, stamp=(sum(own.st_size for own in statuses), sum(own.st_mtime_ns for own in statuses))
        )

    def require_unchanged(self) -> None:
        """Refuse a file or store that has been written to, or removed, since it was stamped."""
        if self.stamp is not None and self.stamped() != self:
            raise InputError(f"{str(self.path)!r} has changed since it was opened. Read it again.")

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The array or group."""
        try:
            if self.path.is_dir():
                import zarr

                root = zarr.open_group(self.path, mode="r")
                yield root[self.key] if self.key else root
            else:
                import h5py

                self.require_unchanged()  # One file is checked at each read, a store at each pass.
                with h5py.File(self.path, "r") as file:
                    yield file[self.key or "/"]
        except InputError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot read {self} ({error}). The file may be "
                "truncated or damaged; on a cluster, every worker must see it under this path."
            ) from error


def open_matrix(place: Place) -> Matrix:
    """The matrix at a place: dense, or sparse by rows or by columns."""
    place = place.stamped()
    with place.opened() as node:
        is_dense = hasattr(node, "dtype")
        encoding = "array" if is_dense else node.attrs.get("encoding-type")
        if encoding not in ("array", "csr_matrix", "csc_matrix"):
            raise InputError(f"{place} is not a matrix that can be read lazily. Save it again with anndata.")
        values = node if is_dense else node["data"]
        shape = tuple(int(size) for size in (node.shape if is_dense else node.attrs["shape"]))
        if len(shape) != 2 or 0 in shape or values.dtype.kind not in "biuf":
            raise InputError(f"{place} is empty or is not a matrix of numbers.")
        if is_dense:
            return DenseOnDisk(place, (shape[0], shape[1]), (node.chunks or (1,))[0])
        require_room(f"The row pointers of {place}", 16 * node["indptr"].shape[0])
        pointers = node["indptr"][:].astype(np.int64)
        by_rows = encoding == "csr_matrix"
        held = min(values.shape[0], node["indices"].shape[0])
        is_whole = len(pointers) == shape[not by_rows] + 1 and pointers[0] == 0 and pointers[-1] <= held
        if not is_whole or (np.diff(pointers) < 0).any():
            raise InputError(f"{place} is truncated or damaged. Save it again.")
    rows = RowsOnDisk(place, pointers, shape[by_rows])
    return rows if by_rows else ColumnsOnDisk(rows)


class DenseOnDisk(Matrix):
    """A two-dimensional dataset."""

    is_sparse, in_memory = False, False

    def __init__(self, place: Place, shape: tuple[int, int], chunk_rows: int) -> None:
        self.place, self.shape, self.stored, self.chunk_rows = place, shape, shape[0] * shape[1], chunk_rows

    def require_unchanged(self) -> None:
        self.place.require_unchanged()

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        return partial(_read_dense, self.place, start, stop)

    def natural_edges(self) -> Array | None:
        # A compressed chunk is unpacked whole, so cutting through it would read it several times.
        most_rows = max(current_options().memory // CHUNK_BYTES_PER_ENTRY // self.shape[1], 1)
        pieces = -(-self.chunk_rows // most_rows)
        height = -(-self.chunk_rows // pieces)
        if height * self.shape[1] <= min(BLOCK_ENTRIES, budget_entries()) // 4:
            return None
        return np.append(np.arange(0, self.shape[0], height), self.shape[0])


def _read_dense(place: Place, start: int, stop: int) -> Block:
    with place.opened() as dataset:
        values = dataset[start:stop]
    return values.astype(float) if values.dtype == np.float16 or not values.dtype.isnative else values


class RowsOnDisk(Matrix):
    """A CSR matrix, of which only the row pointers are held."""

    is_sparse, in_memory = True, False

    def __init__(self, place: Place, pointers: Array, width: int) -> None:
        self.place, self.pointers = place, pointers
        self.shape, self.stored = (len(pointers) - 1, width), int(pointers[-1])

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        pointers = self.pointers[start : stop + 1]
        return partial(_read_runs, self.place, pointers[[0, -1]][None], pointers - pointers[0], self.shape[1])

    def require_unchanged(self) -> None:
        self.place.require_unchanged()

    def picker(self, rows: Array) -> Callable[[], Block]:
        if rows[-1] - rows[0] < SCATTERED * (len(rows) - 1):
            return super().picker(rows)
        runs = self.pointers[rows[:, None] + [0, 1]]
        return partial(_read_runs, self.place, runs, np.append(0, np.cumsum(np.diff(runs))), self.shape[1])

    def natural_edges(self) -> Array:
        return edges_by_entries(self.pointers, min(SPARSE_BLOCK_ENTRIES, budget_entries()))


def _read_runs(place: Place, runs: Array, pointers: Array, width: int) -> Block:
    with place.opened() as group:
        values, columns = (_joined(group[name], runs) for name in ("data", "indices"))
    require_sound(columns, pointers, width, str(place))
    narrow = np.int32 if max(len(columns), width) < 2**31 else np.int64
    arrays = values, columns.astype(narrow, copy=False), pointers.astype(narrow)
    block = sparse.csr_array(arrays, shape=(len(pointers) - 1, width))
    return block if block.has_canonical_format else tidy_sparse(block)


def _joined(dataset: Any, runs: Array) -> Array:
    return np.asarray(stack_rows([dataset[start:stop] for start, stop in runs.tolist()]))


class ColumnsOnDisk(Matrix):
    """A CSC matrix. Its first use rewrites it by rows, a slab of columns at a time, in a temporary file."""

    is_sparse, in_memory = True, False

    def __init__(self, transposed: RowsOnDisk) -> None:
        self.transposed, self.shape, self.stored = transposed, transposed.shape[::-1], transposed.stored

    @cached_property
    def _rewritten(self) -> tuple[Place, list[int], Array]:
        """The temporary file, the widths of its slabs, and the row pointers of the whole matrix."""
        import h5py

        folder = Path(tempfile.mkdtemp(prefix="factorcheck-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path, slab_entries = folder / "rows.h5", max(current_options().memory // SLAB_BYTES_PER_ENTRY, 1)
        edges = edges_by_entries(self.transposed.pointers, slab_entries)
        pointers = np.zeros(self.shape[0] + 1, np.int64)
        with h5py.File(path, "w") as file, progress("Rewriting by rows", len(edges) - 1) as advance:
            for number, (first, last) in enumerate(pairwise(edges.tolist())):
                slab = self.transposed.read(first, last).T.tocsr()
                group = file.create_group(str(number))
                group.update(data=slab.data, indices=slab.indices, indptr=slab.indptr)
                pointers += slab.indptr
                advance()
        return Place(path, ""), np.diff(edges).tolist(), pointers

    def require_unchanged(self) -> None:
        self.transposed.require_unchanged()

    def reader(self, start: int, stop: int) -> Callable[[], Block]:
        return partial(_read_slabs, *self._rewritten[:2], start, stop)

    def natural_edges(self) -> Array:
        return edges_by_entries(self._rewritten[2], min(SPARSE_BLOCK_ENTRIES, budget_entries()))


def _read_slabs(place: Place, widths: list[int], start: int, stop: int) -> Block:
    slabs = []
    with place.opened() as file:
        for number, width in enumerate(widths):
            group = file[str(number)]
            pointers = group["indptr"][start : stop + 1]
            entries = slice(pointers[0], pointers[-1])
            arrays = group["data"][entries], group["indices"][entries], pointers - pointers[0]
            slabs.append(sparse.csr_array(arrays, shape=(stop - start, width)))
    return sparse.hstack(slabs, format="csr")
