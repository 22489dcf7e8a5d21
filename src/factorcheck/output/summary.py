"""What goes into `summary.json` and `tables/`. docs/command-line.md describes both."""

from dataclasses import fields
from typing import Any

import pandas as pd

from factorcheck.checks.finding import Finding
from factorcheck.core.ids import has_ids
from factorcheck.report.content import Content
from factorcheck.report.privacy import is_listed
from factorcheck.study.aligned import Study

WORST_LISTED = 10


def summary_of(result: Content) -> dict[str, Any]:
    """The figures that a program would look for."""
    variance, residuals = result.variance, result.residuals
    model = variance.study.model
    worst_features = residuals.worst_features(WORST_LISTED)
    worst_samples = residuals.worst_samples(WORST_LISTED)
    groups = variance.study.groups
    if result.redact is not None:
        ranked = residuals.worst_features(len(residuals.features))
        worst_features = ranked[is_listed(result, ranked)].groupby(level=0, observed=True).head(WORST_LISTED)
        worst_samples = worst_samples.iloc[:0]
        groups = [f"group {number}" for number in range(1, len(groups) + 1)]
    views = {
        name: {
            "loss": view.family.spec,
            "link": view.family.link.name,
            **variance.views.to_dict("index")[name],
            **residuals.views.to_dict("index")[name],
            "headline": variance.headline.loc[name].to_dict(),
            "known": {own.pop("term"): own for own in _records_of(variance.known, name)},
            "factors": variance.factors.loc[name].to_dict("index"),
            "worst_features": _records_of(worst_features, name),
            "worst_samples": _records_of(worst_samples, name),
        }
        for name, view in variance.study.views.items()
    }
    return {
        "settings": {
            "active_share": variance.active_share,
            "sharing_rule": variance.sharing_rule,
            "outliers": residuals.outliers,
            "seed": result.seed,
            "anonymised": result.redact is not None,
        },
        "model": {
            "factors": model.factors,
            "groups": groups,
            "source": model.origin.tool if model.origin else model.fit.method if model.fit else None,
            "support": None if model.support is None else model.support.to_dict(),
            "converged": model.fit.converged if model.fit else None,
        },
        "views": views,
        "pooled": variance.pooled.to_dict("index"),
        "pooled_headline": variance.pooled_headline.to_dict("index"),
        "findings": findings_table(result.findings).to_dict("records"),
        "checks": result.checks.to_dict("records"),
        "notes": result.notes.to_dict("records"),
    }


def _records_of(table: pd.DataFrame, view: str) -> Any:
    flat = table.reset_index()
    return flat[flat.pop("view") == view].to_dict("records")


def findings_table(findings: list[Finding]) -> pd.DataFrame:
    """One row for each finding."""
    return pd.DataFrame(map(vars, findings), columns=[item.name for item in fields(Finding) if item.repr])


def _factor_tables(study: Study) -> dict[str, pd.DataFrame]:
    """The model's scores and loadings, under the data's ids where it has none."""
    model = study.model
    if model.parts:
        return {}
    unnamed = [view for view in study.views if not has_ids(model.loadings[view].index)]
    named = {view: model.loadings[view].set_axis(study.views[view].features) for view in unnamed}
    loadings = pd.concat(model.loadings | named, names=["view", "feature"])
    if model.has_common_scores:
        scores = study.with_sample_ids(model.scores, next(iter(study.views))).rename_axis("sample")
    else:
        by_view = {view: study.with_sample_ids(own, view) for view, own in model.scores.items()}
        scores = pd.concat(by_view, names=["view", "sample"])
    return {"scores": scores, "loadings": loadings}


def tables_of(result: Content) -> dict[str, pd.DataFrame]:
    """The complete tables, by file name. Empty ones are left out."""
    variance, residuals = result.variance, result.residuals
    cross_terms = {view: variance.cross_terms(view) for view in variance.views.index}
    pooled = residuals.pooled.to_frame().T.astype({"n_observed": int})
    by_residual = {
        "residual_views": residuals.views,
        "residual_pooled": pooled.reset_index(drop=True),
        "residual_features": residuals.features,
        "residual_samples": residuals.samples,
    }
    if variance.study.model.outliers:
        by_residual = {name: table.assign(outliers=residuals.outliers) for name, table in by_residual.items()}
    tables = {
        "findings": findings_table(result.findings),
        "checks": result.checks,
        "covariates": result.covariates,
        **_factor_tables(variance.study),
        "markers": result.markers,
        "enrichment": result.enrichment,
        "variance_headline": variance.headline,
        "variance_known": variance.known,
        "variance_views": variance.views,
        "variance_factors": variance.factors,
        "variance_pooled": variance.pooled,
        "variance_pooled_factors": variance.pooled_factors,
        "variance_groups": variance.groups,
        "cross_terms": pd.concat(cross_terms, names=["view"]),
        "score_correlation": variance.score_correlation,
        "sharing_sensitivity": variance.sharing_sensitivity,
        "agreement": variance.agreement,
        **by_residual,
        "notes": result.notes,
        "unmatched": result.unmatched,
    }
    return {name: table for name, table in tables.items() if len(table)}
