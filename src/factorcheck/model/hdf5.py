"""Arrays, ids and tables in an HDF5 file, each with a checksum.

Strings of variable length are avoided: HDF5 keeps them in a heap that no checksum covers.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO, FileIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from pyarrow import parquet
from scipy import sparse

from factorcheck.core.ids import has_ids
from factorcheck.core.memory import require_room
from factorcheck.core.signals import uninterrupted
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import Blocks


class _DeferringFile(FileIO):
    """Keeps the first failure to write from HDF5, which crashes as it closes a file after one."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        with self._deferred():
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        return size

    def truncate(self, size: int | None = None) -> int:
        with self._deferred():
            return super().truncate(size)
        return 0

    @contextmanager
    def _deferred(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


@contextmanager
def new_file(path: Path) -> Iterator[Any]:
    """An HDF5 file to fill. A full disk is an OSError once the file is closed."""
    with _DeferringFile(path, "w+") as stream:
        try:
            # From HDF5 1.10 on, the file's own structure carries checksums. An interrupt that was raised
            # inside one of HDF5's writes would be a failed write too.
            with uninterrupted(), h5py.File(stream, "w", libver=("v110", "v110")) as file:
                yield file
        finally:
            if stream.failure is not None:
                raise stream.failure


@dataclass(frozen=True)
class Store:
    """One group of an open file."""

    file: Any
    prefix: str = ""

    def below(self, name: str) -> "Store":
        """A group inside this one."""
        return Store(self.file, f"{self.prefix}{name}/")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.file

    def put(self, name: str, values: Array) -> None:
        """Write an array."""
        values = np.ascontiguousarray(values)
        self.file.create_dataset(self.prefix + name, data=values).attrs["crc32"] = _checksum(values)

    def append(self, name: str, rows: Array) -> None:
        """Write an array a few rows at a time."""
        if name not in self:
            rest = rows.shape[1:]
            growing = self.file.create_dataset(
                self.prefix + name, (0, *rest), rows.dtype, maxshape=(None, *rest)
            )
            growing.attrs["crc32"] = 0
        dataset = self.file[self.prefix + name]
        rows, start = np.ascontiguousarray(rows, dataset.dtype), len(dataset)
        dataset.resize(start + len(rows), axis=0)
        dataset[start:] = rows
        dataset.attrs.modify("crc32", _checksum(rows, int(dataset.attrs["crc32"])))

    def get(self, name: str) -> Array:
        """Read an array."""
        dataset = self.file[self.prefix + name]
        if dataset.id.get_storage_size() < dataset.nbytes or dataset.nbytes > self.file.id.get_filesize():
            raise ValueError(f"{self.prefix + name} declares more values than the file holds")
        require_room(f"The model's {name}", dataset.nbytes)
        values: Array = dataset[...]
        if _checksum(values) != dataset.attrs["crc32"]:
            raise ValueError(f"{self.prefix + name} does not match its checksum")
        return values

    def put_text(self, name: str, text: str) -> None:
        """Write one string."""
        self._put_strings(name, [text])

    def text(self, name: str) -> str:
        """Read one string."""
        return str(self.get(name)[0].decode())

    def put_ids(self, name: str, ids: pd.Index) -> None:
        """Write ids, if the axis has any."""
        if has_ids(ids):
            self._put_strings(name, ids.tolist())

    def ids(self, name: str, size: int) -> pd.Index:
        """Read the ids of an axis of this size."""
        if name not in self:
            return pd.RangeIndex(size)
        return pd.Index([one.decode() for one in self.get(name).tolist()])

    def put_matrix(self, name: str, matrix: Matrix) -> None:
        """Write a matrix block by block: as one array or, if it is sparse, as CSR."""
        parts, stored = self.below(name), 0
        if matrix.is_sparse:
            parts.put("shape", np.array(matrix.shape))
            parts.append("indptr", np.zeros(1, np.int64))
        for read in Blocks.of(matrix).readers:
            block = read()
            if matrix.is_sparse:
                parts.append("data", block.data)
                parts.append("indices", block.indices)
                parts.append("indptr", block.indptr[1:].astype(np.int64) + stored)
                stored += block.nnz
            else:
                self.append(name, block)

    def matrix(self, name: str) -> Block:
        """Read a dense or sparse matrix."""
        parts = self.below(name)
        if isinstance(self.file[self.prefix + name], h5py.Dataset):
            return self.get(name)
        arrays = tuple(parts.get(part) for part in ("data", "indices", "indptr"))
        values = sparse.csr_array(arrays, tuple(parts.get("shape").tolist()))
        values.check_format()
        return values

    def put_annotation(self, name: str, table: pd.DataFrame) -> None:
        """Write columns of any type, without their index, as Parquet. Mixed types become text."""
        columns = {str(at): _of_one_type(column).array for at, (_, column) in enumerate(table.items())}
        content = pd.DataFrame(columns).to_parquet()
        self.below(name).put("parquet", np.frombuffer(content, np.uint8))
        self.below(name).put_text("columns", json.dumps(table.columns.tolist(), default=str))

    def annotation(self, name: str, index: pd.Index) -> pd.DataFrame:
        """Read such columns."""
        content = self.below(name).get("parquet").tobytes()
        layout = parquet.read_metadata(BytesIO(content))
        if layout.num_rows > len(index):
            raise ValueError(f"{self.prefix + name} has more rows than there are ids")
        unpacked = sum(layout.row_group(part).total_byte_size for part in range(layout.num_row_groups))
        require_room(f"The model's {name}", unpacked)
        table = pd.read_parquet(BytesIO(content))
        names = json.loads(self.below(name).text("columns"))
        return table.set_axis(names, axis=1).set_axis(index) if names else pd.DataFrame(index=index)

    def _put_strings(self, name: str, strings: list[str]) -> None:
        encoded = np.array([one.encode() for one in strings])
        self.put(name, encoded.astype(h5py.string_dtype("utf-8", encoded.itemsize)))


def _checksum(values: Array, so_far: int = 0) -> int:
    return zlib.crc32(values.reshape(-1).view(np.uint8).data, so_far)


def _of_one_type(column: pd.Series) -> pd.Series:
    mixed = ("mixed", "mixed-integer")
    if isinstance(column.dtype, pd.CategoricalDtype):
        needs_text = column.cat.categories.inferred_type in (*mixed, "interval")
        return column.cat.rename_categories(str) if needs_text else column
    return column.map(str, na_action="ignore") if pd.api.types.infer_dtype(column) in mixed else column
