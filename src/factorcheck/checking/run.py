"""`check`: everything about one model and its data."""

from collections.abc import Mapping
from typing import Any

from factorcheck.checking.result import Check
from factorcheck.containers.model import Model
from factorcheck.io.prepare import prepare
from factorcheck.passes.tables import second_pass
from factorcheck.residuals.build import require_residual_options, residuals_of
from factorcheck.variance.build import require_threshold, restrict, variance_of


def check(
    model: Model,
    data: Any = None,
    *,
    metadata: Any = None,
    positions: Mapping[str, Any] | None = None,
    seed: int = 0,
    active_share: float = 0.01,
    samples: str = "all",
    outliers: str = "before",
    match: str = "id",
) -> Check:
    """Decompose a model's variation, inspect its residuals, and name the few things that matter.

    Args:
        model: From `Model`, `read_model` or a fitter.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        metadata: A table of sample annotation, or its path, to relate to scores and errors.
        positions: By view, where its features lie: one number each, or a table of chromosome and position.
        seed: For subsamples and chance levels.
        active_share: See `decompose`.
        samples: See `decompose`.
        outliers: See `inspect_residuals`.
        match: See `decompose`.
    """
    require_threshold(active_share)
    require_residual_options(outliers, seed)
    study = restrict(prepare(model, data, match=match, metadata=metadata), samples)
    for view in study.views.values():
        second_pass(view, "components", outliers)
    return Check(variance_of(study, active_share), residuals_of(study, outliers, seed), seed)
