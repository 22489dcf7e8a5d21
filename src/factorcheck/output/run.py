"""`check` and `check_new`: everything about one model and its data, or samples that it has not seen."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from factorcheck.checks.coordinates import sample_coordinates
from factorcheck.checks.diagnosis import diagnose
from factorcheck.core.errors import InputError
from factorcheck.fit.projection.api import Projection
from factorcheck.io.feature_tables import read_gene_sets
from factorcheck.io.metadata import read_metadata
from factorcheck.matrix.borrowed import one_call
from factorcheck.model.arguments import by_view
from factorcheck.output.result import Check
from factorcheck.results.associations import associate
from factorcheck.results.meaning.build import Meaning
from factorcheck.results.residuals.build import require_residual_options, residuals_of
from factorcheck.results.residuals.positions import feature_order
from factorcheck.results.variance.build import require_threshold, restrict, variance_of
from factorcheck.study.aligned import Study
from factorcheck.study.prepare import as_model, prepare


@one_call()
def check(
    model: Any,
    data: Any = None,
    *,
    metadata: Any = None,
    subject: str | None = None,
    survival: tuple[str, str] | None = None,
    positions: Mapping[str, Any] | None = None,
    coordinates: Any = None,
    gene_sets: Any = None,
    feature_metadata: Any = None,
    seed: int = 0,
    active_share: float | None = None,
    samples: str = "all",
    outliers: str = "before",
    match: str = "id",
) -> Check:
    """Decompose a model's variation, inspect its residuals, and name the few things that matter.

    Args:
        model: A `Model`, or a path or fitted object that `read_model` opens.
        data: Anything that `read_data` takes. It may be left out if the model holds its data.
        metadata: A table of sample annotation, or its path, to relate to scores and errors.
        subject: The metadata column of the independent unit, where samples repeat. By default it is sought.
        survival: The metadata columns of a time and of its event, to test as a censored time.
        positions: By view, where its features lie: one number each, or a table of chromosome and position, or
            its path.
        coordinates: The samples' place in space, time or run order: a table by sample or its path, metadata
            column names, or an `obsm` key. The residuals are searched for patterns along it.
        gene_sets: As for `enrich`. They are tested on the factors and on the leftover components.
        feature_metadata: A table with a column of feature ids, or its path; or a dict of them by view. It
            gives the features readable names, and the spelling that the gene sets use.
        seed: For subsamples and chance levels.
        active_share: See `decompose`.
        samples: See `decompose`.
        outliers: See `inspect_residuals`.
        match: See `decompose`.
    """
    require_threshold(active_share)
    require_residual_options(outliers, seed)
    sets = None if gene_sets is None else read_gene_sets(gene_sets)
    sums = (outliers,) if samples == "all" else ()
    study = restrict(prepare(as_model(model, data), data, match=match, metadata=metadata, sums=sums), samples)
    placed, places = _positions_by_view(study, positions), sample_coordinates(study, coordinates)
    for view in study.views.values():
        view.sums.make("components", outliers)
    variance, residuals = variance_of(study, active_share), residuals_of(study, outliers, seed)
    covariates = associate(variance, residuals, subject, survival)
    meaning = Meaning.of(residuals.source, feature_metadata, sets)
    enrichment = meaning.enrichment(residuals.structure)
    diagnosis = diagnose(variance, residuals, covariates, placed, seed, places)
    return Check(meaning=meaning, enrichment=enrichment, **vars(diagnosis))


def _positions_by_view(study: Study, positions: Any) -> dict[str, Any]:
    if positions is None:
        return {}
    if not isinstance(positions, Mapping) and len(study.views) > 1:
        raise InputError("`positions` must be a dict that names each view whose features are ordered.")
    given = by_view(positions, study.model.views, "positions")
    placed = {
        view: read_metadata(own, study.view(view).features) if isinstance(own, str | PathLike) else own
        for view, own in given.items()
        if own is not None and view in study.views
    }
    for view, own in placed.items():  # Refuse bad positions before the long work.
        feature_order(study, study.view(view), own)
    return placed


@one_call()
def check_new(
    model: Any,
    data: Any,
    *,
    groups: Any = None,
    covariates: Any = None,
    size_factors: Any = None,
    metadata: Any = None,
    match: str = "id",
    **options: Any,
) -> Check:
    """Project new samples, then give their R², residual tables and findings as `check` does.

    The loadings and intercepts stay fixed, but the scores are fitted to these samples: the figures say how
    well the model's factors can describe them, not how well hidden values would be predicted.

    Args:
        model: A `Model`, or a path or object that `read_model` opens.
        data: The new samples, as anything that `read_data` takes.
        groups: See `project`, as for the next two.
        covariates: A table by sample, if not the metadata's columns.
        size_factors: Those of these samples, if the model was given its own.
        metadata: See `check`.
        match: See `project`.
        options: The other arguments of `check`.
    """
    return check(
        Projection.of(model, data, groups, match, metadata, covariates, size_factors).as_model(), **options
    )
