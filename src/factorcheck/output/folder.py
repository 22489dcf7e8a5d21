"""Writes an output folder whole, and only over what the same command wrote there."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import SoftFileLock, Timeout

from factorcheck import __version__
from factorcheck.core.errors import InputError, listing
from factorcheck.core.signals import uninterrupted
from factorcheck.model.model import Model
from factorcheck.model.reading import read_model_file
from factorcheck.output.files import write_csv, write_json

Writer = Callable[[Path], object]

SUMMARY, MODEL_FILE = "summary.json", "model.h5"
SCHEMA_VERSION = 1
_GENERATOR = "factorcheck"
_LOCK, _DRAFT = ".factorcheck-lock", ".factorcheck-draft"
#: Longer than a large output takes to write. The lock of a run that died on this machine is broken at once.
LOCK_SECONDS = 120
#: What `fit` wrote about its model, which a later check of that model does not write again.
_OF_THE_FIT = (MODEL_FILE, "tables/stability", "tables/rank")
#: A summary that does not name its command is known by these files.
_SIGNS = {MODEL_FILE: "fit", "tables/scores.csv": "project", "tables/matches.csv": "compare"}


class Output(NamedTuple):
    """The command behind a folder, and the checksums of its files that are still as they were written."""

    command: str
    files: dict[str, str]


def write_folder(
    folder: Path,
    command: str,
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    files: Mapping[str, Writer],
    inputs: Iterable[str | PathLike[str]] = (),
    model: Model | None = None,
) -> Path:
    """Write the tables, the other files and `summary.json`, which records the checksum of each."""
    writers: dict[str, Writer] = {f"tables/{name}.csv": partial(write_csv, tables[name]) for name in tables}
    writers |= files
    _require_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        kept = _kept_files(folder, command, writers, inputs, model)
        draft = folder / _DRAFT
        (draft / "tables").mkdir(parents=True)
        for name, write in writers.items():
            write(draft / name)
        header = {"generator": _GENERATOR, "version": __version__, "schema_version": SCHEMA_VERSION}
        header["command"] = "fit" if MODEL_FILE in kept else command
        checksums = kept | {name: _checksum(draft / name) for name in writers}
        write_json({**header, **summary, "files": checksums}, draft / SUMMARY)
    return folder


def require_writable(
    folder: Path, command: str, names: Iterable[str], inputs: Iterable[str | PathLike[str]] = ()
) -> None:
    """Before any long work, refuse a folder in which writing `names` would lose something."""
    _require_folder(folder)
    if folder.exists():
        with _locked(folder):
            _kept_files(folder, command, names, inputs, None)


def _require_folder(folder: Path) -> None:
    for path in (folder / "tables", folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(
                f"Cannot write to the folder {str(folder)!r}: {str(path)!r} is a file. Choose another."
            )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other writers out. A draft is settled on leaving; and on entering, if a killed run left one."""
    # A lock that is a file works on a cluster's shared disks too, and leaves nothing behind.
    lock = SoftFileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=LOCK_SECONDS)
    except Timeout as error:
        raise InputError(
            f"Another run is writing to {str(folder)!r}. Choose another folder or, if none is, delete "
            f"{_LOCK!r} in it."
        ) from error
    try:
        _settle_draft(folder)
        yield
    finally:
        with uninterrupted(), ExitStack() as stack:  # Half of each output is worse than either.
            stack.callback(lock.release)
            _settle_draft(folder)


def _settle_draft(folder: Path) -> None:
    """Move a draft in if it is whole, as it is once it has a summary. Otherwise discard it."""
    draft = folder / _DRAFT
    if (draft / SUMMARY).exists():
        wanted, earlier = json.loads((draft / SUMMARY).read_bytes())["files"], _earlier_output(folder)
        (folder / "tables").mkdir(exist_ok=True)
        for name in earlier.files.keys() - wanted.keys() if earlier else ():
            (folder / name).unlink()
        for name in [*_files_in(draft) - {SUMMARY}, SUMMARY]:
            (draft / name).replace(folder / name)
    shutil.rmtree(draft, ignore_errors=True)


def _kept_files(
    folder: Path,
    command: str,
    names: Iterable[str],
    inputs: Iterable[str | PathLike[str]],
    model: Model | None,
) -> dict[str, str]:
    """The earlier files that stay beside `names`. Refuses to lose a result, or to mix two models."""
    earlier, names = _earlier_output(folder), [*names]
    protected = {Path(path).resolve() for path in inputs}
    is_input = {
        name: (folder / name).resolve() in protected for name in (SUMMARY, *names, *_files_in(folder))
    }
    ours = () if earlier is None else (*earlier.files, SUMMARY)
    in_the_way = [
        name
        for name in (SUMMARY, *names)
        if (folder / name).exists() and (is_input[name] or name not in ours)
    ]
    if in_the_way:
        raise InputError(
            f"Writing to {str(folder)!r} would replace {listing(in_the_way)}: an input, or a file that "
            "factorcheck did not write or that has been edited since. Choose another folder, or move the "
            "file."
        )
    if earlier is None or not earlier.files:
        return {}
    left = {name: checksum for name, checksum in earlier.files.items() if name not in names}
    if command == "check" and MODEL_FILE in left:
        if model is not None and not _is_same(model, read_model_file(folder / MODEL_FILE)):
            raise InputError(
                f"The folder {str(folder)!r} holds the fit of another model. Choose another folder."
            )
        return {name: left[name] for name in left if is_input[name] or name.startswith(_OF_THE_FIT)}
    if command != earlier.command:
        raise InputError(
            f"The folder {str(folder)!r} holds the output of `{earlier.command}`, which `{command}` would "
            "overwrite or mix with its own. Choose another folder."
        )
    return {name: left[name] for name in left if is_input[name] or not name.endswith((".csv", ".html"))}


def _is_same(model: Model, other: Model) -> bool:
    return all(
        view in other.views
        and model.loadings[view].equals(other.loadings[view])
        and model.view_scores(view).equals(other.view_scores(view))
        for view in model.views
    )


def _earlier_output(folder: Path) -> Output | None:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["generator"] != _GENERATOR:
            return None
        recorded = dict(summary["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    command = summary.get("command") or next(
        (own for name, own in _SIGNS.items() if name in recorded), "check"
    )
    present = _files_in(folder)
    return Output(
        command,
        {name: own for name, own in recorded.items() if name in present and own == _checksum(folder / name)},
    )


def _files_in(folder: Path) -> set[str]:
    paths = (path for pattern in ("*", "tables/*") for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix() for path in paths}


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
