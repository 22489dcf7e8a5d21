"""`factorcheck check`."""

from pathlib import Path
from typing import Literal

import factorcheck as fc
from factorcheck.cli.common import CheckOptions, RunOptions
from factorcheck.cli.inputs import DataOptions, ModelOptions


def check(
    model: Path,
    /,
    *data: str,
    stability: bool = False,
    match: Literal["id", "position"] = "id",
    checking: CheckOptions | None = None,
    reading: DataOptions | None = None,
    importing: ModelOptions | None = None,
    running: RunOptions | None = None,
) -> int:
    """Say what a model explains and where it fails.

    Args:
        model: A model file or folder from MOFA, muon, scanpy, cNMF, R or factorcheck; or a table of scores.
        data: VIEW=FILE or FILE. Leave it out if the model's file holds the data.
        stability: Also refit on resampled samples, and say how well each factor reproduces.
        match: Pair samples and features by id, or by position whatever their ids.
    """
    checking, reading = checking or CheckOptions(), reading or DataOptions()
    importing = importing or ModelOptions()
    inputs = [*importing.paths(model), *reading.paths(data)]
    checking.require_writable("check", inputs)
    with (running or RunOptions()).applied():
        fitted = importing.read(model, reading.lazy)
        views = reading.read(data, fitted)
        checking.require_poolable(views, fitted)
        result, refits = fc.check(fitted, views, match=match, **checking.keywords()), None
        if stability:
            refits = fc.stability(fitted, views, match=match, **checking.stability_keywords())
        return checking.finish(result, inputs, stability=refits)
