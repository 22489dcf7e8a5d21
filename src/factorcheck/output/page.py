"""Writes the report, and only over an earlier one."""

from pathlib import Path

from factorcheck.core.atomic import atomic_path
from factorcheck.core.errors import InputError

_MARK = b'<meta name="generator" content="factorcheck'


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
