"""What a cell of text means: a number, a missing value or a name."""

import re
from collections.abc import Iterable

from factorcheck.core.errors import InputError

MISSING = (
    *("", ".", "NA", "na", "Na", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "-nan"),
    *("NULL", "null", "Null", "None", "none", "\\N", "[Not Available]", "[Not Applicable]", "Filtered"),
    "No Data",
)
#: A number with either decimal mark, in syntax that both `re` and Arrow take.
NUMBER = r"^[-+]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?|[iI]nf(inity)?|INF)$"
#: Meant as a measurement, though it cannot be read as one: '<0.5', '12%', '1 234', '#DIV/0!', 'n.d.'.
ALMOST_NUMBER = (
    r"(?i)^([<>≤≥~($€£]*\s*[-+]?[0-9][0-9.,'\x{2019}\x{a0}\x{202f} ]*[-%)€*]?|#[a-z/0]+[!?]"
    r"|[<>]?\s*(n\.?d\.?|bdl|[bl]?lo[dq]))$"
)
DOTTED_DATE = r"^[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}$"
#: A number whose mark may as well separate thousands.
GROUPED = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_NUMBER, _GROUPED = re.compile(NUMBER), re.compile(GROUPED)
_PUNCTUATION = re.compile(r"[^\w\0]+|_")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return _NUMBER.match(cell) is not None


def is_grouped(cell: str) -> bool:
    """Whether a cell is a number such as 2.792 or 2,792."""
    return _GROUPED.match(cell) is not None


def key(name: str) -> str:
    """A column name without case and punctuation: 'Entrez_Gene_Id' and 'entrez.gene.id' are the same."""
    return _PUNCTUATION.sub("", name).lower()


def keys_of(names: list[str]) -> list[str]:
    """`key` of each name, in one step for a wide header."""
    keys = key("\0".join(names)).split("\0")
    return keys if len(keys) == len(names) else [key(name) for name in names]


def stem_of(name: str) -> str | None:
    """'gene' for 'gene12'; None for a name that does not end in a number."""
    stem = name.rstrip("0123456789")
    return stem if stem and stem != name else None


def decimal_mark(numbers: Iterable[str], separator: str) -> str:
    """The mark that most of these numbers use. Refuses a mark that may as well separate thousands."""
    marked = [cell for cell in numbers if "." in cell or "," in cell]
    commas = [cell for cell in marked if "," in cell]
    mark, cells = (",", commas) if 2 * len(commas) > len(marked) else (".", marked)
    is_usual = (mark == ",") == (separator == ";")
    if cells and not is_usual and all(map(_GROUPED.fullmatch, cells)):
        raise InputError(
            f"In values such as {cells[0]!r}, the {mark!r} could mark decimals or thousands. Save the table "
            "with commas between cells, decimal points and no thousands separators."
        )
    return mark
