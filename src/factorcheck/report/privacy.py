"""What an anonymised page, summary and folder may hold. Whatever is not listed here is left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from factorcheck.checks.finding import Finding
from factorcheck.core.errors import counted
from factorcheck.report.content import Content
from factorcheck.study.redaction import Redactor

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
#: The statistics of a feature that fewer samples have would give their values away.
LEAST_OBSERVED = 5


def anonymised(result: Result) -> Result:
    """The result with texts that name no sample or category. It still has its tables by sample."""
    if result.redact is not None:
        return result
    redact = Redactor(
        result.variance.study, [own.table.columns for own in result.meaning.annotations.values()]
    )
    result = replace(result, redact=redact, least_observed=LEAST_OBSERVED)
    return replace(
        result,
        enrichment=_without_hidden(result.enrichment, result),
        findings=[_finding(finding, redact) for finding in result.findings],
        checks=result.checks.assign(detail=result.checks["detail"].map(redact)),
        covariates=result.covariates.assign(high=""),
    )


def _without_hidden(enrichment: pd.DataFrame, result: Content) -> pd.DataFrame:
    """The tests of gene sets, less the rare features among their leading ones."""
    leading = enrichment["leading_features"]
    for view, ids in result.hidden_features.items():
        for name in result.meaning.annotations[view].names_of(list(ids)) if len(enrichment) else ():
            leading = (", " + leading + ", ").str.replace(f", {name}, ", ", ", regex=False).str[2:-2]
    return enrichment.assign(leading_features=leading)


def _finding(finding: Finding, redact: Callable[[str], str]) -> Finding:
    """Where the numbers are those of single samples, only the advice is kept."""
    own, message = finding.evidence, finding.message
    if own is not None and own.of != "sample":
        labels = own.labels if own.of else tuple(map(redact, own.labels))
        own = own._replace(measure=redact(own.measure), labels=labels, limit_label=redact(own.limit_label))
    elif own is not None or finding.samples:
        count = counted(len(finding.samples), "sample")
        own, message = None, f"This concerns {count}, not named here. {finding.advice}"
    return replace(finding, samples=(), message=redact(message), advice=redact(finding.advice), evidence=own)


def pooled_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Those of an output folder that sum over enough samples."""
    kept = {name: table for name, table in tables.items() if name in POOLED_TABLES}
    return kept | {"residual_features": shareable(kept["residual_features"])}


def shareable(features: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table by feature that sum over enough samples."""
    return features[features["n_observed"] >= LEAST_OBSERVED]
