"""What an anonymised page, summary and folder may hold. Whatever is not listed here is left out."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from factorcheck.checks.finding import Evidence, Finding
from factorcheck.core.errors import counted
from factorcheck.core.types import Array
from factorcheck.plot.sources import is_hidden
from factorcheck.report.content import Content
from factorcheck.study.redaction import HIDDEN, Redactor

Result = TypeVar("Result", bound=Content)

#: The charts and tables of the page, and the tables of the folder, that sum over samples. Loadings are not
#: among them: a factor that one sample has to itself is that sample's profile.
POOLED_BLOCKS = {
    "convergence", "views", "notes", "explained", "factor_shares", "totals", "known", "reconciliation",
    "sequential", "score_correlation", "pooled", "sharing_threshold", "agreement", "cross_covariances",
    "feature_errors", "feature_table", "by_fitted", "quantiles", "structure", "divergence", "cosine_pairs",
    "track", "autocorrelation", "error_track", "regions", "peaks", "residual_totals", "joint_structure",
    "view_similarity", "covariates", "covariate_table", "skipped", "rank_curve", "stability", "support",
    "energies", "sharing_against_chance", "rank_notes", "stability_notes", "enrichment", "set_table",
    "marker_table",
}  # fmt: skip
POOLED_TABLES = {
    "findings", "checks", "covariates", "markers", "enrichment", "variance_views", "variance_factors",
    "variance_known", "variance_pooled", "variance_pooled_factors", "cross_terms", "score_correlation",
    "sharing_sensitivity", "agreement", "residual_views", "residual_pooled", "residual_features", "notes",
    "variance_headline", "rank", "stability", "stability_sharing",
}  # fmt: skip


def anonymised(result: Result) -> Result:
    """The result with texts that name no sample, category or rare feature. Its tables stay whole."""
    if result.redact is not None:
        return result
    redact = Redactor(
        result.variance.study, [own.table.columns for own in result.meaning.annotations.values()]
    )
    meaning = replace(result.meaning, hidden=redact.hidden_features)
    return replace(
        result,
        redact=redact,
        meaning=meaning,
        enrichment=meaning.enrichment(result.residuals.structure),
        findings=[_finding(finding, redact) for finding in result.findings],
        checks=result.checks.assign(detail=result.checks["detail"].map(redact)),
        covariates=result.covariates.assign(high=""),
    )


def _finding(finding: Finding, redact: Redactor) -> Finding:
    """Where the numbers are those of single samples, only the advice is kept."""
    own, message = finding.evidence, finding.message
    if own is not None and own.of != "sample":
        labels = own.labels if own.of else tuple(map(redact, own.labels))
        own = own._replace(measure=redact(own.measure), labels=labels, limit_label=redact(own.limit_label))
        own = _of_shown_features(own, redact.shown_features) if own.of == "feature" else own
    elif own is not None or finding.samples:
        count = counted(len(finding.samples), "sample")
        own, message = None, f"This concerns {count}, not named here. {finding.advice}"
    return replace(
        finding,
        samples=(),
        features=tuple(name for name in finding.features if name in redact.shown_features),
        message=redact(message),
        advice=redact(finding.advice),
        evidence=own,
    )


def _of_shown_features(evidence: Evidence, shown: set[str]) -> Evidence | None:
    """Without the bars of hidden features. A stretch, "a to b", keeps its bar and loses a hidden end."""
    labels = [
        label
        if label in shown
        else " to ".join(end if end in shown else HIDDEN for end in label.split(" to "))
        for label in evidence.labels
    ]
    kept = [place for place, label in enumerate(labels) if label.replace(" to ", "").strip(HIDDEN)]
    if not (marked := sum(place < evidence.marked for place in kept)):
        return None
    values = tuple(evidence.values[place] for place in kept)
    return evidence._replace(labels=tuple(labels[place] for place in kept), values=values, marked=marked)


def pooled_tables(result: Content, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Those of an output folder that sum over enough samples."""
    kept = {name: table for name, table in tables.items() if name in POOLED_TABLES}
    features = kept["residual_features"]
    return kept | {"residual_features": features[is_listed(result, features)]}


def is_listed(result: Content, features: pd.DataFrame) -> Array:
    """Which rows of a table by view and feature have values that the result may show."""
    listed = features["n_observed"].to_numpy() > 0
    views, ids = map(features.index.get_level_values, (0, 1))
    for view in result.hidden_features:
        rows = np.flatnonzero(views == view)
        listed[rows] &= ~is_hidden(result, view, ids[rows])
    return np.asarray(listed)
