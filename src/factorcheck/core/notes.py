"""What a result has to say about how it was made."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import pandas as pd


class Note(NamedTuple):
    """One remark. `view` is empty when it concerns all views; `topic` is a column name or a short tag."""

    view: str
    topic: str
    message: str
    level: Literal["note", "warning"] = "note"


def notes_table(notes: Iterable[Note]) -> pd.DataFrame:
    """The notes as a table, each once, warnings first."""
    ordered = sorted(dict.fromkeys(notes), key=lambda note: note.level != "warning")
    return pd.DataFrame(ordered, columns=list(Note._fields))


def notes_from(table: pd.DataFrame) -> list[Note]:
    """The inverse of `notes_table`."""
    return [Note(*row) for row in table.itertuples(index=False)]
