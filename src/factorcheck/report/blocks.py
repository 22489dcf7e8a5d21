"""What a page is made of: sections hold groups, and groups hold charts, tables and lists."""

import base64
import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import call
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from factorcheck.core.quantities import QUANTITIES
from factorcheck.core.text import number, percent, printable
from factorcheck.plot.figure import Figure

#: The letters of an id, and of a message, that the page keeps.
MOST_ID, MOST_MESSAGE = 80, 900
#: Longer JSON is compressed.
MOST_PLAIN = 100_000


def script_json(value: Any) -> str:
    """JSON that is safe inside a script element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.replace("<", r"\u003c")


def bulky_json(value: Any) -> str:
    """As `script_json` or, if that is long, a string that holds the base64 of its gzip."""
    text = script_json(value)
    if len(text) <= MOST_PLAIN:
        return text
    return json.dumps(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())


def packed(values: pd.Series, digits: int, whole: bool = False) -> Any:
    """A column in few bytes: rounded numbers, or text as codes into its distinct values.

    With `whole`, large numbers keep every digit before the point.
    """
    if values.dtype.kind in "biu":
        return values.tolist()
    if values.dtype.kind == "f":
        values = values.where(values.abs() < 10**digits, values.round()) if whole else values
        return [_rounded(value, digits) for value in values.tolist()]
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    texts = [printable(level, MOST_ID) for level in levels]
    return texts if len(texts) == len(values) else {"levels": texts, "codes": codes.tolist()}


def _rounded(value: float, digits: int) -> float | None:
    if value.is_integer() and abs(value) < 1e10:
        return int(value)
    return float(f"{value:.{digits}g}") if np.isfinite(value) else None


@dataclass(frozen=True)
class Chart:
    """A figure on the page."""

    kind: ClassVar[str] = "chart"
    anchor: str
    figure: Figure

    @cached_property
    def json(self) -> str:
        """Its specification, and the columns of its data that it draws."""
        spec = self.figure.spec()
        used = set(re.findall(r'(?:"field": "|datum\.)(\w+)', json.dumps(spec)))
        columns = {name: packed(values, 5) for name, values in self.figure.table.items() if name in used}
        return script_json({"spec": spec, "columns": columns, "leastWidth": self.figure.least_width})


class Column(NamedTuple):
    """A column's heading, its explanation, and its form: "text", "count", "percent" or "number"."""

    label: str
    meaning: str
    form: str


@dataclass(frozen=True)
class TableBlock:
    """A table. One that is `searchable` is drawn in the browser, and can be sorted too."""

    kind: ClassVar[str] = "table"
    anchor: str
    title: str
    frame: pd.DataFrame
    note: str = ""
    searchable: bool = False
    #: Columns of fractions, besides the known quantities.
    fractions: Sequence[str] = ()
    #: Of a searchable one: the rows that come first, and the column by which the others then descend.
    first: Sequence[int] = ()
    then: str | None = None
    #: Whether rows were left out, so that a search may miss what the study has.
    is_cut: bool = False

    @cached_property
    def columns(self) -> list[Column]:
        """Known quantities get their labels and formulas."""
        columns = []
        for name, values in self.frame.items():
            known = QUANTITIES.get(name)
            is_fraction = name in self.fractions or (known is not None and known.is_fraction)
            forms = {"f": "percent" if is_fraction else "number", "i": "count", "u": "count"}
            label, meaning = (known.label, f"{known.formula}. {known.meaning}") if known else (name, "")
            columns.append(Column(label, meaning, forms.get(values.dtype.kind, "text")))
        return columns

    @property
    def rows(self) -> list[list[str]]:
        """The cells as text."""
        writers: dict[str, Any] = {"count": "{:,}".format, "percent": percent, "number": number}
        write = [writers.get(column.form, partial(printable, most=MOST_ID)) for column in self.columns]
        return [list(map(call, write, row)) for row in self.frame.itertuples(index=False)]

    @cached_property
    def json(self) -> str:
        """Its cells, by column, with the digits that are shown."""
        decimals = 5 if self.frame.size < MOST_PLAIN else 3  # More than are shown settle ties in sorting.
        columns = [
            packed(values.round(decimals), 7)
            if column.form == "percent"
            else packed(values, 3, whole=column.form == "number")
            for column, (_, values) in zip(self.columns, self.frame.items(), strict=True)
        ]
        then = None if self.then is None else list(self.frame).index(self.then)
        return bulky_json({"columns": columns, "first": list(self.first), "then": then, "isCut": self.is_cut})


@dataclass(frozen=True)
class Remarks:
    """A list of sentences, each with where it applies."""

    kind: ClassVar[str] = "remarks"
    anchor: str
    title: str
    lines: Sequence[tuple[str, str]]
    note: str = ""


class Block(Protocol):
    """Anything that a macro of `blocks.html` draws."""

    kind: ClassVar[str]

    @property
    def anchor(self) -> str:
        """Its id on the page."""


@dataclass(frozen=True)
class Group:
    """Blocks under one heading. That of a view has its colour."""

    blocks: Sequence[Block]
    heading: str = ""
    colour: str = ""
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    """One part of the page. Its "how to read this" is in the template `help.html`, under its anchor."""

    anchor: str
    title: str
    lead: str
    groups: list[Group] = field(default_factory=list)
    is_open: bool = False
