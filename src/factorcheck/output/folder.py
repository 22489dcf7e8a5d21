"""Writes an output folder or a report whole, and only over what factorcheck itself wrote there."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from factorcheck import __version__
from factorcheck.core.atomic import atomic_path
from factorcheck.core.errors import InputError, listing

Writer = Callable[[Path], object]

SUMMARY = "summary.json"
SCHEMA_VERSION = 1
_GENERATOR = "factorcheck"
#: Text that a spreadsheet would run. A plain signed number is not.
_FORMULA = r"[\t\r]|\s*[=+\-@]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_MARK = b'<meta name="generator" content="factorcheck'


def write_folder(
    folder: Path,
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    files: Mapping[str, Writer],
    inputs: Iterable[str | PathLike[str]] = (),
) -> Path:
    """Write the tables, the other files and `summary.json`, which records the checksum of each."""
    writers: dict[str, Writer] = {f"tables/{name}.csv": partial(write_csv, tables[name]) for name in tables}
    writers |= files
    protected = {Path(path).resolve() for path in inputs}
    earlier = require_writable(folder, writers, protected)
    left_over = (name for name in earlier if name not in writers and name.endswith((".csv", ".html")))
    stale = [name for name in left_over if (folder / name).resolve() not in protected]
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".factorcheck-") as scratch:
        draft = Path(scratch)
        (draft / "tables").mkdir()
        for name, write in writers.items():
            write(draft / name)
        checksums = {name: checksum for name, checksum in earlier.items() if name not in stale}
        checksums |= {name: _checksum(draft / name) for name in writers}
        header = {"generator": _GENERATOR, "version": __version__, "schema_version": SCHEMA_VERSION}
        text = json.dumps(_plain({**header, **summary, "files": checksums}), indent=1, allow_nan=False)
        (draft / SUMMARY).write_text(text + "\n", encoding="utf-8")
        try:
            _move_in(draft, folder, [*writers, SUMMARY], stale)
        except KeyboardInterrupt:  # Half of each output is worse than either: finish, then stop.
            _move_in(draft, folder, [*writers, SUMMARY], stale)
            raise
    return folder


def require_writable(
    folder: Path, names: Iterable[str], inputs: Iterable[str | PathLike[str]] = ()
) -> dict[str, str]:
    """Refuse a folder in which writing `names` would lose something. Returns the earlier checksums."""
    for path in (folder / "tables", folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(
                f"Cannot write to the folder {str(folder)!r}: {str(path)!r} is a file. Choose another."
            )
    earlier = _earlier_output(folder)
    protected = {Path(path).resolve() for path in inputs}
    in_the_way = [
        name
        for name in (SUMMARY, *names)
        if (folder / name).exists()
        and ((folder / name).resolve() in protected or earlier is None or name not in (*earlier, SUMMARY))
    ]
    if in_the_way:
        raise InputError(
            f"Writing to {str(folder)!r} would replace {listing(in_the_way)}: an input, or a file that "
            "factorcheck did not write or that has been edited since. Choose another folder, or move the "
            "file."
        )
    return earlier or {}


def _earlier_output(folder: Path) -> dict[str, str] | None:
    """The files of an earlier output that are still as they were written; None if there was none."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["generator"] != _GENERATOR:
            return None
        recorded = dict(summary["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    present = (path for pattern in ("*", "tables/*") for path in folder.glob(pattern) if path.is_file())
    names = recorded.keys() & {path.relative_to(folder).as_posix() for path in present}
    return {name: own for name, own in recorded.items() if name in names and own == _checksum(folder / name)}


def _move_in(draft: Path, folder: Path, names: list[str], stale: list[str]) -> None:
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    for name in names:
        if (draft / name).exists():
            (draft / name).replace(folder / name)


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _plain(value: Any) -> Any:
    """A value that strict JSON can hold: NaN becomes null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table whose text stays text in a spreadsheet. Named index levels become its first columns."""
    named = any(name is not None for name in table.index.names)
    flat = table.reset_index(drop=not named, allow_duplicates=True)
    columns = [
        pa.array(column if column.dtype.kind in "biuf" else _as_text(column), from_pandas=True)
        for _, column in flat.items()
    ]
    names = list(_as_text(flat.columns.to_series()))
    csv.write_csv(pa.Table.from_arrays(columns, names=names), str(path))


def _as_text(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) != "string":
        column = column.map(
            lambda cell: "; ".join(map(str, cell)) if isinstance(cell, tuple | list) else cell
        )
    text = column.astype("string[pyarrow]")
    runs = text.str.contains(f"^(?:{_FORMULA})", na=False) & ~text.str.fullmatch(_NUMBER, na=False)
    return text.mask(runs, "'" + text) if runs.any() else text


def write_page(page: str, path: Path) -> None:
    """Write `page` whole, or not at all."""
    if path.exists() and not _is_report(path):
        raise InputError(f"{str(path)!r} exists, and factorcheck did not write it. Choose another file name.")
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1000)
    return not start or _MARK in start
