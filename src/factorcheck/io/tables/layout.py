"""Finds the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile

from factorcheck.core.errors import InputError
from factorcheck.core.memory import require_room
from factorcheck.io.tables.cells import MISSING, is_number, key, stem_of
from factorcheck.io.tables.formats import TRIMMING_IDS
from factorcheck.io.tables.vocabulary import DIRECTIVES, ID_NAMES

#: In order of preference, where several read the lines equally well.
SEPARATORS = "\t;,| "
#: Lines are sampled up to both limits, but never fewer than the least, however long they are.
SAMPLE_LINES, SAMPLE_BYTES, LEAST_LINES = 60, 2**20, 4
#: The table starts within so many lines.
MOST_LINES = 100_000
#: What splitting the sampled lines takes for each of their bytes, if every other byte is a separator.
SPLIT_BYTES = 32
#: So many cells of a row tell a header from data.
TELLING_CELLS = 200
#: Footnotes are sought in so many last bytes, which hold pages of them.
FOOTNOTE_BYTES = 2**14
#: What a remark has and a plain id lacks.
_PROSE = re.compile(r"[\s:*†]")
#: A line break inside quotes does not end a record.
_RECORD = re.compile(
    rb'((?:(?<![^\t;,| \r\n])"[^"]*+(?:""[^"]*+)*+"(?![^\t;,| \r\n])|[^\r\n"]++|")*+)(?:\r\n|\r|\n|\Z)'
)
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Layout:
    """How a text table is laid out."""

    separator: str
    #: One name for each cell of a row; None if the table starts with numbers.
    header: list[str] | None
    #: The first rows of the body, and the offset at which it starts.
    rows: list[list[str]]
    start: int
    #: The lines above the header.
    preamble: list[str]


@dataclass(frozen=True)
class _Line:
    text: str
    start: int
    end: int


def split(line: str, separator: str) -> list[str]:
    """The cells of one line, without quotes and outer spaces."""
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip() for cell in cells]


def trims_rows(header: list[str]) -> bool:
    """Whether this is the header of a format whose rows may stop early."""
    return len(header) > 1 and not TRIMMING_IDS.isdisjoint(map(key, header[:2]))


def find_layout(text: bytes, separators: str = SEPARATORS) -> Layout:
    """The reading that explains most of the first lines."""
    lines = _first_lines(text)
    if not lines:
        raise InputError("The table is empty. Save or download it again.")
    if any("\0" in line.text for line in lines):
        raise InputError("The file is not UTF-8 text. Save it again as UTF-8 ('CSV UTF-8' in Excel).")
    present = [mark for mark in separators if any(mark in line.text for line in lines)]
    readings = [reading for mark in present if (reading := _read_with(lines, mark))]
    if readings:
        return max(readings, key=lambda reading: reading[0])[1]
    if len(lines) > 1 and all(is_number(line.text.strip()) for line in lines[1:]):
        at = 0 if is_number(lines[0].text.strip()) else 1
        rows = [[line.text.strip()] for line in lines[at:]]
        return Layout("\t", split(lines[0].text, "\t") if at else None, rows, lines[at].start, [])
    raise InputError(
        f"No table with a header and rows of equal length starts here ({lines[0].text[:60]!r}). The file may "
        "be cut short. Separate cells by commas, tabs or semicolons."
    )


def layout_under_header(text: bytes) -> Layout:
    """For a tab-separated table whose first filled line is known to be its header."""
    lines = _first_lines(text)
    if len(lines) < 2:
        raise InputError("The table holds no values. If it is cut short, download it again.")
    header, *rows = (split(line.text, "\t") for line in lines)
    return Layout("\t", header, rows, lines[0].end, [])


def without_footnotes(text: bytes, layout: Layout) -> tuple[bytes, list[str]]:
    """The text less its last lines, if they follow an empty row and hold one remark each; and the remarks."""
    start = max(layout.start, len(text) - FOOTNOTE_BYTES)
    lines, blank = text[start:].splitlines(keepends=True), layout.separator + " "
    ids = [row[0] for row in layout.rows if any(row[1:])]
    if not ids:
        return text, []
    end, stem = len(text), stem_of(ids[0])
    cells: list[str] = []
    found: tuple[int, list[str]] = end, []
    for raw in reversed(lines[1:]):  # The first may be cut, and a table has at least one row.
        end -= len(raw)
        line = raw.decode().strip("\r\n").strip(blank)
        unquoted = _QUOTED.sub("", line)
        if layout.separator in unquoted or '"' in unquoted:
            break
        cell = line.strip('"').strip()
        # A sample without values is named like the others.
        if is_number(cell) or (stem and stem_of(cell) == stem):
            break
        if cell:
            cells.insert(0, cell)
        elif cells and _PROSE.search("".join(cells[: len(cells) - len(found[1])])):
            found = end, list(cells)
    return text[: found[0]], found[1]


def line_of(text: bytes, *parts: str) -> str:
    """' on line 12', for the first line that holds all the parts as whole cells; empty if none does."""
    first, *others = (re.compile(rb"(?<![\w.])" + re.escape(part.encode()) + rb"(?![\w.])") for part in parts)
    for number, line in enumerate(text.splitlines(), 1):
        if parts[0].encode() in line and first.search(line) and all(own.search(line) for own in others):
            return f" on line {number:,}"
    return ""


def _first_lines(text: bytes) -> list[_Line]:
    lines: list[_Line] = []
    counted = 0
    for record in islice(_RECORD.finditer(text), MOST_LINES):
        require_room("Splitting the first lines", SPLIT_BYTES * record.end())
        line = record[1].decode()
        if line.strip(SEPARATORS + '"'):
            lines.append(_Line(line, record.start(), record.end()))
            counted += not line.startswith("#")
        if counted >= (LEAST_LINES if record.end() > SAMPLE_BYTES else SAMPLE_LINES):
            break
    return lines


def _read_with(lines: list[_Line], separator: str) -> tuple[tuple[int, int], Layout] | None:
    """The layout under one separator, and how well it fits: lines explained, then numbers found."""
    try:
        rows = [split(line.text, separator) for line in lines]
    except csv.Error:
        return None
    if trims_rows(rows[0]):
        rows = [row + [""] * (len(rows[0]) - len(row)) for row in rows]
    widths = Counter(len(row) for row in rows[1:] if len(row) > 1 and not row[0].startswith("# "))
    if not widths:
        return None
    width = max(widths, key=lambda count: (widths[count], count))
    at = _header_position(rows, width)
    if at is None:
        return None
    header, body = rows[at], [row for row in rows[at + 1 :] if len(row) == width]
    unquoted = _QUOTED.sub("", lines[at].text)
    if not body or ((separator == " " or len(header) == 1) and any(mark in unquoted for mark in "\t;,")):
        return None
    fit = len(body), _numbers(body[-1])
    preamble = [line.text for line in lines[:at]]
    if len(header) == width and _is_data(header, body[0], unquoted != lines[at].text):
        return fit, Layout(separator, None, [header, *body], lines[at].start, preamble)
    if len(header) < width:
        # R's write.table names no id column; other programs end each row with a separator.
        header = ["", *header] if any(row[-1] for row in body) else [*header, ""]
    return fit, Layout(separator, header[:width], body, lines[at].end, preamble)


def _header_position(rows: list[list[str]], width: int) -> int | None:
    """The first row that is as wide as the body, and neither a title nor a comment."""
    filled = [sum(map(bool, row[1:])) for row in rows]
    fullest = max(count for count, row in zip(filled, rows, strict=True) if len(row) == width)
    full = [
        at
        for at, row in enumerate(rows)
        if (len(row) in (width - 1, width) or (len(row) > width and not any(row[width:])))
        and (2 * filled[at] >= fullest > 0 or len(row) == 1 or _names_ids(row))
        and not row[0].startswith(DIRECTIVES)
    ]
    if not full:
        return None
    has_numbers = _numbers(rows[full[-1]][1:]) > 0

    def is_header(row: list[str]) -> bool:
        words = not any(is_number(cell) or cell in MISSING for cell in row[1:TELLING_CELLS])
        return _names_ids(row) or (words and (has_numbers or not row[0]))

    comments = list(takewhile(lambda at: rows[at][0].startswith("#"), full))
    others = full[len(comments) :]
    if comments and not (others and is_header(rows[others[0]])):
        # QIIME's header starts with '#', and so may the ids beneath it.
        return next((at for at in reversed(comments) if not _numbers(rows[at][1:])), comments[0])
    at = others[0]
    for below in others[1:]:
        if _names_ids(rows[at]) or filled[at] >= filled[below] or not is_header(rows[below]):
            break
        at = below
    return None if _follows_a_header(rows, at, width) else at


def _names_ids(row: list[str]) -> bool:
    return key(row[0]) != "" and key(row[0]) in ID_NAMES


def _follows_a_header(rows: list[list[str]], at: int, width: int) -> bool:
    """Whether the supposed header is a row of data, under a real header of another width."""
    above = [row for row in rows[:at] if not row[0].startswith("#") and 2 * len(row) > max(width, 4)]
    return bool(above) and all(above[-1][1:]) and _numbers(rows[at][1:]) > 0 and not _names_ids(rows[at])


def _numbers(row: list[str]) -> int:
    return sum(map(is_number, row[:TELLING_CELLS]))


def _is_data(first: list[str], second: list[str], quoted: bool) -> bool:
    """Whether the first row is already data. Numbers may well be names: masses, or numbered samples."""
    cells = first[1:TELLING_CELLS]
    if quoted or key(first[0]) in ID_NAMES or not any(map(is_number, cells)):
        return False
    if not all(is_number(cell) or cell in MISSING for cell in cells):
        return False
    if is_number(first[0]):
        return first not in ([str(start + step) for step in range(len(first))] for start in (0, 1))
    same_stem = stem_of(first[0]) is not None and stem_of(first[0]) == stem_of(second[0])
    if same_stem or len(set(cells)) < len(cells) or not all(cell.isdigit() for cell in cells):
        raise InputError(
            f"The first full row ({', '.join(first[:3])}, ...) looks like data, so the header is missing or "
            "has another length. Add one; if these numbers are names, call the first column 'id'."
        )
    return False
