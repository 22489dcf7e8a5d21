"""The output folder of `compare`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from factorcheck.output.files import write_page
from factorcheck.output.folder import write_folder
from factorcheck.selection.comparison import Comparison

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="generator" content="factorcheck">'
    "<title>Models compared</title>"
    "<style>body{font-family:sans-serif;margin:2em}td,th{padding:.2em .8em;text-align:right}</style>"
)


def save_comparison(result: Comparison, folder: Path, inputs: Iterable[Path]) -> None:
    """Write `report.html`, `summary.json` and `tables/*.csv`."""
    listed = {"views": result.views.reset_index(), "matches": result.matches, "notes": result.notes}
    summary = {name: table.to_dict("records") for name, table in listed.items()}
    files = {"report.html": partial(write_page, f"{_HEAD}{result._repr_html_()}</html>")}
    write_folder(folder, "compare", summary, listed | {"factors": result.factors}, files, inputs)
