"""The sheets of a workbook as tab-separated text, so that they are read by the same rules as any table."""

import csv
import io
import re
import zipfile
from collections import Counter
from pathlib import Path

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text
from factorcheck.core.memory import require_room
from factorcheck.io import files

#: A sheet is held as a full rectangle: by calamine, as Python objects, and as text.
CELL_BYTES = 64
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>')
_SHARED_CELL = re.compile(rb'\bt="s"[^<>]*><(?:\w+:)?v>(\d+)')


def is_workbook(path: Path) -> bool:
    """Sequencing providers give tab-separated text the ending '.xls', so that Excel opens it."""
    if files.suffix(path) == ".xls":
        return files.contents(path).startswith((b"\xd0\xcf\x11\xe0", b"PK\x03\x04"))
    return files.suffix(path) in files.WORKBOOK_SUFFIXES


class Workbook:
    """An open workbook."""

    def __init__(self, path: Path) -> None:
        from python_calamine import CalamineWorkbook

        packed = files.contents(path)
        if packed.startswith(b"PK"):
            _require_room(packed)
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(packed))
        self.names: list[str] = self._book.sheet_names

    def filled(self) -> list[str]:
        """The sheets that hold something."""
        load = self._book.get_sheet_by_name
        return [
            name for name in self.names if len(self.names) == 1 or load(name, load_merged_cells=False).height
        ]

    def choose(self, sheet: str | None, candidates: list[str], *usual: str) -> str:
        """The sheet that was asked for, the only candidate, or the first with one of the usual names."""
        if sheet is None:
            named = [[name for name in candidates if name.casefold() == own.casefold()] for own in usual]
            sheet = next((found[0] for found in (candidates, *named) if len(found) == 1), None)
        if sheet is None or sheet not in self.names:
            raise InputError(
                f"The workbook has the sheets {listing(self.names, 20)}. Choose one with `sheet` (--sheet "
                f"NAME, or --sheet {usual[0]}=NAME)."
            )
        return sheet

    def text(self, sheet: str) -> bytes:
        """One sheet, with a line for each of its rows."""
        cells = self._book.get_sheet_by_name(sheet, load_merged_cells=False)
        text = io.StringIO()
        text.write("\n" * (cells.start or (0, 0))[0])
        csv.writer(text, delimiter="\t").writerows(map(as_text, row) for row in cells.to_python())
        return text.getvalue().encode()


def _require_room(packed: bytes) -> None:
    """One cell in the far corner makes a sheet huge, and so does a long text that many cells share."""
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        files.require_unpackable(len(packed), sum(part.file_size for part in archive.infolist()))
        shared = [archive.read(name) for name in archive.namelist() if name.endswith("sharedStrings.xml")]
        lengths = [len(text) for part in shared for text in re.split(rb"</(?:\w+:)?si>", part)]
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            sheet, letters, n_rows = archive.read(name), set(), 0
            for cell in _FILLED_CELL.finditer(sheet):
                letters.add(cell[1])
                n_rows = max(n_rows, int(cell[2]))
            n_columns = max(map(_column_number, letters), default=0)
            uses = Counter(_SHARED_CELL.findall(sheet))
            n_text = sum(lengths[int(at)] * count for at, count in uses.items() if int(at) < len(lengths))
            require_room(
                f"A sheet of {n_rows:,} x {n_columns:,}", CELL_BYTES * n_rows * n_columns + 4 * n_text
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))
