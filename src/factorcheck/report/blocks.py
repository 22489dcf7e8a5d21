"""What a page is made of: sections hold groups, and groups hold charts, tables and lists."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import call
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.quantities import QUANTITIES
from factorcheck.core.text import number, percent, printable
from factorcheck.plot.figure import Figure

#: The letters of an id, and of a message, that the page keeps.
MOST_ID, MOST_MESSAGE = 80, 900


def script_json(value: Any) -> str:
    """JSON that is safe inside a script element."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.replace("<", r"\u003c")


def packed(values: pd.Series, digits: int) -> Any:
    """A column in few bytes: rounded numbers, or text as codes into its distinct values."""
    if values.dtype.kind in "biu":
        return values.tolist()
    if values.dtype.kind == "f":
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
        """Its specification and data, by column."""
        columns = {name: packed(values, 6) for name, values in self.figure.table.items()}
        return script_json(
            {"spec": self.figure.spec(), "columns": columns, "leastWidth": self.figure.least_width}
        )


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

    @property
    def json(self) -> str:
        """Its cells, by column."""
        return script_json([packed(values, 4) for _, values in self.frame.items()])


@dataclass(frozen=True)
class Remarks:
    """A list of sentences, each with where it applies."""

    kind: ClassVar[str] = "remarks"
    anchor: str
    title: str
    lines: list[tuple[str, str]]
    note: str = ""


Block = Chart | TableBlock | Remarks


@dataclass(frozen=True)
class Group:
    """Blocks under one heading. That of a view has its colour."""

    blocks: Sequence[Block]
    heading: str = ""
    colour: str = ""


@dataclass(frozen=True)
class Section:
    """One part of the page. Its "how to read this" is in the template `help.html`, under its anchor."""

    anchor: str
    title: str
    lead: str
    groups: list[Group] = field(default_factory=list)
