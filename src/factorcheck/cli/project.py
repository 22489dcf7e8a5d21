"""`factorcheck project`."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

import factorcheck as fc
from factorcheck.cli.common import CheckOptions, RunOptions
from factorcheck.cli.inputs import DataOptions, ModelOptions, Repeated, values_by_view

SHOWN_SAMPLES = 10


def project(
    model: Path,
    /,
    *data: str,
    groups: str | None = None,
    covariates: Repeated = (),
    size_factors: Repeated = (),
    impute: bool = False,
    match: Literal["id", "position"] = "id",
    checking: CheckOptions | None = None,
    reading: DataOptions | None = None,
    importing: ModelOptions | None = None,
    running: RunOptions | None = None,
) -> int:
    """Give new samples their scores under a model, and check how well it fits them.

    Args:
        model: A model file or folder, as for `check`.
        data: The new samples, as VIEW=FILE or FILE. Features and views may be missing.
        groups: For a model with sample groups, the metadata column of the new samples'. A group may be new.
        covariates: For a model that was given its covariates as numbers, each metadata column on their scale.
        size_factors: For a model that was given its size factors, the metadata column of the new ones.
        impute: Also write each view with its missing entries filled in, as tables/imputed_VIEW.csv.
        match: Pair features by id, or by position whatever their ids.
    """
    from factorcheck.fit.projection.api import Projection

    checking, reading = checking or CheckOptions(), reading or DataOptions()
    importing = importing or ModelOptions()
    if not data:
        raise fc.InputError("No new samples were given. Add VIEW=FILE or FILE after the model.")
    if impute and checking.output is None:
        raise fc.InputError("--impute writes tables, so it needs a folder. Add -o FOLDER.")
    if impute and checking.anonymise:
        raise fc.InputError("--impute writes each sample's values, so it cannot go with --anonymise.")
    inputs = [*importing.paths(model), *reading.paths(data)]
    checking.require_writable("project", inputs)
    with (running or RunOptions()).applied():
        fitted = importing.read(model, reading.lazy)
        known = list(covariates) or None, values_by_view(size_factors)
        views = reading.read(data, fitted)
        checking.require_poolable(views, fitted)
        projection = Projection.of(fitted, views, groups, match, None, *known)
        scores = projection.score_table()
        tables = {"scores": scores}
        if impute:
            filled = projection.imputed().items()
            tables |= {
                f"imputed_{quote(view, safe=' ')}": table.rename_axis("sample") for view, table in filled
            }
        result = fc.check(projection.as_model(), **checking.keywords())
        shown = scores.to_string(max_rows=SHOWN_SAMPLES, max_cols=8, float_format="{:.4g}".format)
        if checking.output is None:
            shown += "\nAdd -o FOLDER to write all scores to tables/scores.csv."
        return checking.finish(result, inputs, tables, preface=shown)
