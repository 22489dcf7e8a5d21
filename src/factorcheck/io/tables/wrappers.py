"""Files that announce their format and wrap a table in other lines. Each gives up its plain table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.io.tables.cells import key
from factorcheck.io.tables.formats import words
from factorcheck.io.tables.layout import split

_GEO_START, _GEO_END = b"!series_matrix_table_begin", b"!series_matrix_table_end"
_GCT = re.compile(rb"#1\.[23][^\r\n]*[\r\n]+(\d[^\r\n]*)[\r\n]+")
_WORKBENCH_START = re.compile(rb"^((?:MS|NMR)_(?:METABOLITE|BINNED)_DATA)_START[^\n]*", re.MULTILINE)
_OLINK_IDS = re.compile(rb'^"?Olink ?ID"?([\t;,])"?OID\d', re.MULTILINE)
#: The rows under the samples, which describe the assays.
_OLINK_FOOTER = words(
    "lod maxlod platelod missingdatafreq normalization assaywarning lloq uloq lowestquantifiablelevel"
)
OLINK_CONTROL = re.compile(r"(inc|det|ext|amp)[a-z]* (ctrl|control)", re.IGNORECASE)
#: What Olink calls the controls on every plate. A study's own 'Control_1' is a sample.
OLINK_PLATE_CONTROL = re.compile(r"CONTROL_SAMPLE|NEG_CTRL|PLATE_CTRL|IPC(?![A-Za-z])")
#: A format announces itself within so many bytes.
HEAD_BYTES = 2**20


class Unwrapped(NamedTuple):
    """A tab-separated table with its header first. Blank lines stand in for what was above it."""

    format: str
    text: bytes
    #: Which columns are measurements.
    measured: slice
    samples_in: str = "columns"
    metadata: pd.DataFrame | None = None
    #: The number of rows that the file announces.
    n_rows: int | None = None
    remarks: tuple[str, ...] = ()


def unwrap(text: bytes) -> Unwrapped | None:
    """The table inside a file of one of these formats; None for any other."""
    if text.startswith(b"N_unmapped\t") and text.partition(b"\n")[0].count(b"\t") == 3:
        raise InputError(
            "This is STAR's output for one sample, with a column for each strandedness. Join the right "
            "column of each sample's file into one table with a header."
        )
    readers: list[tuple[object, Callable[[bytes], Unwrapped]]] = [
        (text.startswith((b"!Series", b'"!Series', _GEO_START)), _geo),
        (_GCT.match(text), _gct),
        (text[:100].lstrip(b'\r\n"').startswith(b"#METABOLOMICS WORKBENCH"), _workbench),
        (_OLINK_IDS.search(text, 0, HEAD_BYTES), _olink),
    ]
    return next((read(text) for fits, read in readers if fits), None)


def _in_place(above: bytes, table: bytes) -> bytes:
    return b"\n" * above.count(b"\n") + table


def _lines(free_text: bytes) -> list[str]:
    # Submitters' free text is not always UTF-8, and is no reason to refuse the numbers.
    return free_text.decode(errors="replace").splitlines()


def _geo(text: bytes) -> Unwrapped:
    above, _, rest = text.partition(_GEO_START)
    body, end, _ = rest.partition(_GEO_END)
    if not end:
        raise InputError(
            f"The series matrix lacks {_GEO_END.decode()}, so it is cut short. Download it again."
        )
    header, _, values = body.strip().partition(b"\n")
    if not values:
        raise InputError("The series matrix holds no values. Use the series' supplementary files instead.")
    samples = split(_lines(header)[0], "\t")[1:]
    columns: dict[str, dict[str, str]] = {}
    for line in _lines(above):
        if line.startswith(("!Sample_title", "!Sample_source_name", "!Sample_characteristics")):
            label, *cells = split(line, "\t")
            for sample, cell in zip(samples, cells, strict=False):
                name, colon, value = cell.partition(": ")
                if not (colon and "characteristics" in label):
                    name, value = label.removeprefix("!Sample_"), cell
                if value:
                    columns.setdefault(name, {})[sample] = value
    return Unwrapped("GEO", _in_place(above, body), slice(1, None), metadata=pd.DataFrame(columns))


def _gct(text: bytes) -> Unwrapped:
    """Version 1.2 has one column of descriptions; 1.3 counts its columns and rows of annotation."""
    above = _GCT.match(text)
    assert above is not None
    sizes = list(map(int, re.findall(rb"\d+", above[1])))
    if len(sizes) not in (2, 4):
        raise InputError("The second line of a GCT file must hold two sizes, or four in version 1.3.")
    n_features, n_samples, n_leading, n_described = [*sizes, 1, 0][:4]
    head, *described, body = text[above.end() :].split(b"\n", 1 + n_described)
    header, *rows = (split(line, "\t") for line in _lines(b"\n".join([head, *described])))
    if (found := sum(map(bool, header[1 + n_leading :]))) != n_samples:
        raise InputError(
            f"The GCT file announces {n_samples:,} samples, but holds {found:,}. Correct its second line."
        )
    samples = slice(1 + n_leading, 1 + n_leading + n_samples)
    metadata = pd.DataFrame({row[0]: row[samples] for row in rows}, index=header[samples])
    table = _in_place(above[0], head + b"\n" * (1 + n_described) + body)
    return Unwrapped("GCT", table, samples, metadata=metadata, n_rows=n_features)


def _workbench(text: bytes) -> Unwrapped:
    """mwTab. Its row of factors repeats the lines about the samples, and its rows may stop early."""
    start = _WORKBENCH_START.search(text)
    if start is None:
        raise InputError(
            "This Metabolomics Workbench file holds no table of values. Untargeted studies keep theirs in a "
            "results file of its own: read that."
        )
    above = text[: start.end()]
    body, end, _ = text[start.end() :].partition(start[1] + b"_END")
    if not end:
        raise InputError(f"The file lacks {start[1].decode()}_END, so it is cut short. Download it again.")
    lines = [b"" if line.startswith(b"Factors\t") else line.rstrip() for line in body.split(b"\n")]
    n_tabs = next((line.count(b"\t") for line in lines if line), 0)
    table = b"\n".join(line + b"\t" * (n_tabs - line.count(b"\t")) if line else b"" for line in lines)
    described = {}
    for line in _lines(above):
        label, subject, sample, factors, more, *_ = [*map(str.strip, line.split("\t")), "", "", "", ""]
        if label == "SUBJECT_SAMPLE_FACTORS":
            pairs = [part.partition(":") for part in factors.split("|")]
            pairs += [part.partition("=") for part in more.split(";")]
            pairs.append(("subject", ":", subject))
            described[sample] = {
                name.strip(): value.strip() for name, _, value in pairs if value.strip() not in ("", "-")
            }
    metadata = pd.DataFrame.from_dict(described, orient="index")
    return Unwrapped("Metabolomics Workbench", _in_place(above, table), slice(1, None), metadata=metadata)


def _olink(text: bytes) -> Unwrapped:
    """The wide export: rows that describe the assays, the samples, and more rows about the assays."""
    found = _OLINK_IDS.search(text)
    assert found is not None
    rows = [row or [""] for row in csv.reader(text.decode().splitlines(), delimiter=found[1].decode())]
    labels = [key(row[0]) for row in rows]
    last = labels.index("olinkid")
    stop = next((at for at in range(last, len(rows)) if labels[at] in _OLINK_FOOTER), len(rows))
    measured, others, names = _olink_columns(dict(zip(labels[: last + 1], rows, strict=False)))
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t")
    writer.writerow(["sample", *names])
    for label, row in zip(labels[last + 1 : stop], rows[last + 1 : stop], strict=True):
        is_sample = label not in ("unit", "lod") and any(row) and not OLINK_PLATE_CONTROL.match(row[0])
        writer.writerow([row[at] for at in (0, *measured, *others) if is_sample and at < len(row)])
    controls = [row[0] for row in rows[last:stop] if OLINK_PLATE_CONTROL.match(row[0])]
    aside = dict.fromkeys([*controls, *(row[0] for row in rows[stop:] if row[0])])
    remarks = (f"Set aside the rows {listing(aside, 8)}, which are no samples.",) if aside else ()
    plain = b"\n" * last + table.getvalue().encode()
    return Unwrapped("Olink", plain, slice(1, 1 + len(measured)), "rows", remarks=remarks)


def _olink_columns(head: dict[str, list[str]]) -> tuple[list[int], list[int], list[str]]:
    """The columns of assays, those that describe the samples, and the names of both."""
    ids = head["olinkid"]
    assays, details = head.get("assay", ids), head.get("uniprotid", [""] * len(ids))
    measured = [at for at in range(1, len(ids)) if ids[at] and not OLINK_CONTROL.match(assays[at])]
    others = [at for at in range(1, len(ids)) if at not in measured and assays[at]]
    names = assay_names([assays[at] for at in measured], [ids[at] for at in measured])
    # Each panel has its own plate and warning.
    seen: Counter[str] = Counter()
    for at in others:
        seen[name := f"{assays[at]} {details[at]}".strip()] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return measured, others, names


def assay_names(assays: list[str], ids: list[str]) -> list[str]:
    """Each assay's name, with its id where several panels measure the same protein."""
    counts = Counter(assays)
    return [name if counts[name] == 1 else f"{name}_{own}" for name, own in zip(assays, ids, strict=True)]
