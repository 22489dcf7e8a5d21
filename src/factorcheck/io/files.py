"""Opening files, and turning whatever goes wrong with them into an `InputError`."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import pyarrow as pa

from factorcheck.core.errors import InputError, listing

HDF5_SUFFIXES = (".h5", ".hdf5", ".h5ad", ".h5mu")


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
    except (MemoryError, ImportError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it again as UTF-8 ('CSV UTF-8' in Excel)."
        ) from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be opened ({error}). Check its permissions.") from error
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({type(error).__name__}: {str(error)[:200]}). It may be cut "
            "short, damaged or of another format: save or download it again."
        ) from error


def _unzip(packed: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"The archive holds {listing(names) or 'nothing'}. Unpack it and name one file.")
        return archive.read(names[0])


_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zip": _unzip,
    ".zst": lambda packed: pa.input_stream(pa.py_buffer(packed), "zstd").read(),
}


def contents(path: Path) -> bytes:
    """The bytes of a file, unpacked if its name says that it is compressed."""
    return _UNPACKERS.get(path.suffix.lower(), bytes)(path.read_bytes())


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path


def suffix(path: Path) -> str:
    """The extension that tells the format: '.csv' for 'rna.CSV.gz'."""
    return _uncompressed(path).suffix.lower()


def stem(path: Path) -> str:
    """The name without format and compression: 'rna' for 'rna.csv.gz'."""
    return _uncompressed(path.absolute()).stem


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


def hdf5_text(dataset: Any) -> list[str]:
    """An HDF5 dataset of names, of fixed or variable length."""
    return [
        name.decode(errors="ignore") if isinstance(name, bytes) else str(name) for name in dataset[()].ravel()
    ]
