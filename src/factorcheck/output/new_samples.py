"""`check_new`: how well a model fits samples that it has not seen."""

from typing import Any

from factorcheck.fit.projection.api import Projection
from factorcheck.output.result import Check
from factorcheck.output.run import check


def check_new(
    model: Any, data: Any, *, groups: Any = None, metadata: Any = None, match: str = "id", **options: Any
) -> Check:
    """Project new samples, then give their R², residual tables and findings as `check` does.

    The loadings and intercepts stay fixed, but the scores are fitted to these samples: the figures say how
    well the model's factors can describe them, not how well hidden values would be predicted.

    Args:
        model: A `Model`, or a path or object that `read_model` opens.
        data: The new samples, as anything that `read_data` takes.
        groups: See `project`.
        metadata: See `check`.
        match: See `project`.
        options: The other arguments of `check`.
    """
    return check_projection(Projection.of(model, data, groups, match, metadata), **options)


def check_projection(projection: Projection, **options: Any) -> Check:
    """As `check_new`, for samples that are already projected."""
    return check(projection.as_model(), **options)
