"""`factorcheck compare`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import factorcheck as fc
from factorcheck.cli.common import RunOptions
from factorcheck.cli.console import say
from factorcheck.cli.inputs import DataOptions, named_paths


def compare(
    *models: str,
    data: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    anonymise: bool = False,
    match: Literal["id", "position"] = "id",
    reading: DataOptions | None = None,
    running: RunOptions | None = None,
) -> int:
    """Set several models of the same data side by side.

    Args:
        models: NAME=FILE or FILE, for two models or more. Tables among them (CSV and such) are the data.
        data: VIEW=FILE or FILE, for each view. Leave it out if a model's file holds the data.
        output: A folder for report.html, summary.json and tables/*.csv.
        anonymise: Leave the samples' ids and annotation out of the notes. The tables hold none.
        match: Pair samples and features by id, or by position whatever their ids.
    """
    from factorcheck.io.files import is_table
    from factorcheck.output.comparison import save_comparison
    from factorcheck.output.folder import require_writable
    from factorcheck.selection.comparison import comparison_of

    reading = reading or DataOptions()
    tables = [item for item in models if is_table(Path(item))]
    paths, views = _by_name([item for item in models if item not in tables]), [*tables, *data]
    inputs = [*paths.values(), *reading.paths(views)]
    if output is not None:
        require_writable(output, "compare", ["report.html"], inputs)
    with (running or RunOptions()).applied():
        fitted = {name: fc.read_model(path, lazy=reading.lazy) for name, path in paths.items()}
        result = comparison_of(fitted, partial(reading.read, views), bool(views), match, anonymise)
    if output is not None:
        save_comparison(result, output, inputs)
    say(result)
    if output is not None:
        say(f"\nWrote {output / 'report.html'}, with summary.json and tables/ beside it.")
    return 0


def _by_name(arguments: Sequence[str]) -> dict[str, Path]:
    """Unnamed models take their files' names, or their folders' if that tells them apart, or their paths."""
    pairs = named_paths(arguments)
    if len(pairs) < 2:
        raise fc.InputError("Give two models or more, each as NAME=FILE or FILE.")
    candidates = [(name or path.stem, name or path.parent.name, name or str(path)) for name, path in pairs]
    for names in zip(*candidates, strict=True):
        if all(names) and len(set(names)) == len(pairs):
            return dict(zip(names, (path for _, path in pairs), strict=True))
    raise fc.InputError("Two models have the same name. Give each its own, as NAME=FILE.")
