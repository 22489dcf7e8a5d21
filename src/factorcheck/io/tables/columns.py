"""The body of a table, parsed by Arrow into columns of text and one matrix of numbers."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from factorcheck.core.errors import InputError, counted
from factorcheck.core.memory import require_room
from factorcheck.core.options import current_options
from factorcheck.core.types import Array
from factorcheck.io.tables.cells import MISSING, decimal_mark, is_number
from factorcheck.io.tables.layout import SEPARATORS, Layout, split, trims_rows
from factorcheck.io.tables.thousands import may_be_counts, may_hide_thousands, shows_decimals
from factorcheck.matrix.threads import in_order

#: A number is held by Arrow, and again in the matrix.
CELL_BYTES = 16
#: Arrow pays for each column of each block, so blocks hold at least this many rows.
BLOCK_ROWS = 256
#: From this many columns on, it is faster to parse each row as one long column.
WIDE = 3000
#: So many cells of the first rows show which columns are numbers.
SAMPLE_CELLS = 2**14
#: Marks are counted in pieces that fit the cache.
SCAN_BYTES = 2**18
_UNTIDY_SPACES = re.compile(rb"  | [\r\n]|\n |\A | \Z")


@dataclass(frozen=True)
class Columns:
    """Columns by position. One that was left as text may still hold numbers."""

    text: dict[int, Any]
    #: The positions of the others, ascending, and their values.
    numeric: list[int]
    numbers: Array

    @classmethod
    def of(cls, columns: list[Any]) -> "Columns":
        """From Arrow columns of text or float64."""
        text = {at: column for at, column in enumerate(columns) if pa.types.is_string(column.type)}
        numeric = [at for at in range(len(columns)) if at not in text]
        by_column = np.empty((len(numeric), len(columns[0])))
        for values, at in zip(by_column, numeric, strict=True):
            values[:] = columns[at].to_numpy()
        return cls(text, numeric, by_column.T)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self.numbers), len(self.text) + len(self.numeric)

    def cells(self, at: int) -> Array:
        """One column: numbers, or text without outer spaces."""
        if at in self.text:
            return np.asarray(trimmed(self.text[at]).to_numpy(zero_copy_only=False), dtype=object)
        return self.numbers[:, self.numeric.index(at)]

    def rows(self, kept: Array) -> "Columns":
        """The rows where `kept` is true."""
        mask = pa.array(kept)
        text = {at: column.filter(mask) for at, column in self.text.items()}
        return replace(self, text=text, numbers=self.numbers[kept])


def trimmed(column: Any) -> Any:
    """Arrow text without outer spaces, and without the quotes that Arrow keeps after a space."""
    cells = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(cells, '"')).as_py():
        return pc.replace_substring_regex(cells, '^"(.*)"$', r"\1")
    return cells


def parse_body(text: bytes, layout: Layout, keep_text: set[int]) -> tuple[Columns, list[str]]:
    """The columns, and any comment lines among the rows.

    What the first rows show to be numbers is parsed as such. If a later cell objects, or a mark may
    separate thousands, all is left as text.
    """
    width, n_lines = len(layout.header or layout.rows[0]), text.count(b"\n") or text.count(b"\r")
    require_room(f"A table of {n_lines:,} x {width:,}", CELL_BYTES * n_lines * width)
    as_text, missing, marked = set(keep_text), set(MISSING), []
    for row in layout.rows[: max(SAMPLE_CELLS // width, 1)]:
        for at, cell in enumerate(row):
            if at in as_text or cell in missing or cell.isdecimal():
                continue
            if not is_number(cell):
                as_text.add(at)
            elif "." in cell or "," in cell:
                marked.append((at, cell))
    text, layout = _squared_off(text, layout, width)
    row_bytes = max(sum(map(len, row)) + width for row in layout.rows)
    try:
        mark = decimal_mark((cell for _, cell in marked), layout.separator)
        wide = _parse_wide(text, layout, width, as_text, mark) if width >= WIDE else None
        columns, comments = (wide, []) if wide else _parse(text, layout, width, row_bytes, as_text, mark)
        if shows_decimals(marked) or not may_hide_thousands(
            columns.numbers,
            _n_marks(text, layout, columns, comments, mark),
            lambda place: may_be_counts(layout.header, columns.numeric[place]),
        ):
            return columns, comments
    except (pa.ArrowInvalid, InputError):
        pass
    return _parse(text, layout, width, row_bytes, set(range(width)), ".")


def _n_marks(text: bytes, layout: Layout, columns: Columns, comments: list[str], mark: str) -> int:
    """How many of the cells that were parsed as numbers have a mark."""
    first = text.find(mark.encode(), layout.start)
    if first < 0 or mark == layout.separator:
        return 0
    body = np.frombuffer(text, np.uint8)
    found = sum(
        int(np.count_nonzero(body[at : at + SCAN_BYTES] == ord(mark)))
        for at in range(first, len(body), SCAN_BYTES)
    )
    in_text = sum(pc.sum(pc.count_substring(own, mark)).as_py() or 0 for own in columns.text.values())
    return found - in_text - sum(line.count(mark) for line in comments)


def _squared_off(text: bytes, layout: Layout, width: int) -> tuple[bytes, Layout]:
    """The text with one separator between cells and, where the format trims them, with all cells."""
    above = b"\n" * text.count(b"\n", 0, layout.start)
    if layout.separator == " " and _UNTIDY_SPACES.search(text):
        lines = ("\t".join(split(line, " ")) for line in text[layout.start :].decode().splitlines())
        return above + "\n".join(lines).encode(), replace(layout, separator="\t", start=0)
    if trims_rows(layout.header or []):
        # A last line without its line break may be cut short, and is left to be refused if it is.
        *whole, last = text[layout.start :].replace(b"\r\n", b"\n").split(b"\n")
        mark = layout.separator.encode()
        padded = [line + mark * (width - 1 - line.count(mark)) for line in whole]
        return above + b"\n".join([*padded, last]), replace(layout, start=0)
    return text, layout


def _parse(
    text: bytes, layout: Layout, width: int, row_bytes: int, as_text: set[int], mark: str
) -> tuple[Columns, list[str]]:
    comments: list[str] = []
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        if row.text.startswith("#"):
            comments.append(row.text)
        elif row.text.strip(SEPARATORS + '"'):
            ragged.append(row)
            return "error"
        return "skip"

    names = [str(at) for at in range(width)]
    string, number = pa.string(), pa.float64()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)[layout.start :]),
            arrow_csv.ReadOptions(
                column_names=names,
                block_size=min(max(2**22, BLOCK_ROWS * row_bytes), 2**30),
                use_threads=current_options().threads > 1,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=len(as_text) > 1, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(
                column_types={name: string if at in as_text else number for at, name in enumerate(names)},
                null_values=MISSING,
                decimal_point=mark,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"The row {ragged[0].text[:60]!r}{_line_of_row(text, ragged[0].text)} has "
            f"{counted(ragged[0].actual_columns, 'cell')}, but the table has {width:,} columns. The file may "
            "be cut short; otherwise complete or remove that row."
        ) from None
    return Columns.of(table.columns), comments


def _line_of_row(text: bytes, row: str) -> str:
    lines, first = text.splitlines(), row.encode().splitlines()[0]
    return f" on line {lines.index(first) + 1:,}" if first in lines else ""


def _parse_wide(text: bytes, layout: Layout, width: int, as_text: set[int], mark: str) -> Columns | None:
    """For a tidy table whose text columns come first. None leaves anything else to the general parser."""
    n_text, separator = len(as_text), layout.separator.encode()
    if as_text != set(range(n_text)):
        return None
    spans, start = [], layout.start
    while start < len(text):
        stop = text.find(b"\n", start) + 1 or len(text)
        spans += [(start, stop)] if stop - start > 2 else []
        start = stop
    if len(spans) * width > len(text):
        return None
    numbers = np.empty((len(spans), width - n_text))
    to_lines = bytes.maketrans(separator, b"\n")
    options = (
        arrow_csv.ReadOptions(column_names=["cell"], use_threads=False),
        arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types={"cell": pa.float64()}, null_values=MISSING, decimal_point=mark
        ),
    )

    def parse_row(row: int) -> bytes:
        *head, rest = text[slice(*spans[row])].rstrip(b"\r\n").split(separator, n_text)
        cells = arrow_csv.read_csv(pa.BufferReader(rest.translate(to_lines) + b"\n"), *options)["cell"]
        if len(cells) != numbers.shape[1]:
            raise pa.ArrowInvalid("A row has another length.")
        numbers[row] = cells.to_numpy()
        return separator.join([*head, b"0"])

    try:
        heads = b"\n".join(in_order(parse_row, range(len(spans))))
        leading, _ = _parse(heads, replace(layout, start=0), n_text + 1, 0, as_text, mark)
    except (pa.ArrowInvalid, InputError):
        return None
    return (
        Columns(leading.text, list(range(n_text, width)), numbers) if leading.shape[0] == len(spans) else None
    )
