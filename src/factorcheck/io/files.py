"""Opening files, and turning whatever goes wrong with them into an `InputError`."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import h5py
import pyarrow as pa

from factorcheck.core.errors import InputError, listing
from factorcheck.core.memory import require_room

HDF5_SUFFIXES = (".h5", ".hdf5", ".h5ad", ".h5mu")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".gct", ".mtx", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
#: Past this size, a file may unpack to at most so many times its own. Sparse counts reach about 100.
SMALL_UNPACKED, MOST_EXPANSION = 2**28, 300
CHUNK_BYTES = 2**24
#: What a name takes in Python, besides its letters.
NAME_BYTES = 64


def is_path(source: Any) -> bool:
    """Whether `source` names a file or folder."""
    return isinstance(source, str | PathLike)


def existing(source: Any) -> Path:
    """The path of a folder, or of a file that holds something."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Save or download it again.")
    return path


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in any failure. Parsers raise nearly every kind of exception on a damaged file."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except ImportError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in the available memory. Use a part of it.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 text: line {line:,} has the byte 0x{error.object[error.start]:02X}. Save "
            "it again as UTF-8 ('CSV UTF-8' in Excel)."
        ) from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be opened ({error}). Check its permissions.") from error
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({type(error).__name__}: {str(error)[:200]}). It may be cut "
            "short, damaged or of another format: save or download it again."
        ) from error


def _unzip(packed: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(packed)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"The archive holds {listing(names) or 'nothing'}. Unpack it and name one file.")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzip,
    ".zst": lambda packed: pa.input_stream(packed, "zstd"),
}


def contents(path: Path) -> bytes:
    """The bytes of a file, unpacked if its name says that it is compressed."""
    if path.suffix.lower() not in _UNPACKERS:
        require_room("The file", path.stat().st_size)
        return path.read_bytes()
    chunks: list[bytes] = []
    with path.open("rb") as packed, _UNPACKERS[path.suffix.lower()](packed) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            chunks.append(chunk)
            require_unpackable(packed.tell(), sum(map(len, chunks)))
    return b"".join(chunks)


def require_unpackable(packed: int, unpacked: int) -> None:
    """Refuse what unpacks to more than any table does, or than memory holds."""
    if unpacked > max(SMALL_UNPACKED, MOST_EXPANSION * packed):
        raise InputError(
            f"{packed / 1e6:,.1f} MB of the file unpack to {unpacked / 1e6:,.0f} MB. Past "
            f"{SMALL_UNPACKED / 1e6:.0f} MB, the limit is {MOST_EXPANSION} times the packed size. If the "
            "table is really so large, save it without compression, or as h5ad."
        )
    require_room("The unpacked file", unpacked)


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path


def suffix(path: Path) -> str:
    """The extension that tells the format: '.csv' for 'rna.CSV.gz'."""
    return _uncompressed(path).suffix.lower()


def stem(path: Path) -> str:
    """The name without format and compression: 'rna' for 'rna.csv.gz'."""
    return _uncompressed(path.absolute()).stem


def is_table(path: Path) -> bool:
    """Whether a file is named as a table is."""
    return suffix(path) in _TABLE_SUFFIXES and not path.is_dir()


def is_hdf5(path: Path) -> bool:
    """Whether a file is HDF5, or is named as if it were."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in HDF5_SUFFIXES or file.read(4) == b"\x89HDF"


def hdf5_keys(path: Path) -> set[str]:
    """The names at the top of an HDF5 file, which tell what wrote it."""
    with reading(path, "HDF5"), h5py.File(path, "r") as file:
        return set(file)


def hdf5_array(dataset: Any, extra_bytes: int = 0) -> Any:
    """An HDF5 dataset, if memory holds it with `extra_bytes` for each entry."""
    what = f"The array {dataset.name} of {dataset.size:,} entries"
    require_room(what, dataset.size * (dataset.dtype.itemsize + extra_bytes))
    if dataset.size and not dataset.is_virtual and not dataset.id.get_storage_size():
        raise InputError(f"{what} was never written, so the file is damaged. Save or download it again.")
    return dataset[()]


def hdf5_text(dataset: Any) -> list[str]:
    """An HDF5 dataset of names, of fixed or variable length."""
    names = hdf5_array(dataset, NAME_BYTES).ravel()
    return [name.decode(errors="ignore") if isinstance(name, bytes) else str(name) for name in names]
