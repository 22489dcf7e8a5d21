"""A methods paragraph, ready for a paper."""

import platform
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import scipy

import factorcheck
from factorcheck.core.errors import counted
from factorcheck.core.quantities import QUANTITIES
from factorcheck.core.text import printable
from factorcheck.fit.ranks.search import WORSE
from factorcheck.report.content import Content
from factorcheck.report.verdict import joined, model_in_words

_FITTERS = {
    "nmf": "non-negative matrix factorisation",
    "factors": "variational Bayesian group factor analysis",
}


def methods_paragraph(result: Content, rank: Any = None, stability: Any = None) -> str:
    """What was done, in the past tense."""
    parts = [*_model(result), *_variation(result), *_meaning(result), *_residuals(result)]
    if rank is not None:
        falling = " (which was still falling at the largest rank tried)" if rank.still_falling else ""
        parts.append(
            f"Held-out data gave a rank of {rank.best}, the smallest whose error exceeded the lowest by "
            f"at most {WORSE:g} standard errors of that difference{falling}."
        )
    if stability is not None:
        parts.append(
            "A factor's reproducibility was the least correlation of its scores among the model and fits "
            f"to two disjoint halves of the samples, averaged over {counted(len(stability.refits), 'split')}."
        )
    return " ".join(parts)


def _model(result: Content) -> Iterator[str]:
    study, totals = result.variance.study, result.variance.views
    model = study.model
    sizes = [
        f"{printable(view, 24)} ({counted(samples, 'sample')}, {counted(features, 'feature')})"
        for view, samples, features in totals[["n_samples", "n_features"]].itertuples()
    ]
    what = model_in_words(model)
    if model.origin is not None:
        what += f", fitted with {printable(model.origin.tool, 60)},"
    elif model.fit is not None:
        seed = f"seed {model.fit.settings['seed']}; " if "seed" in model.fit.settings else ""
        ending = "converged" if model.fit.converged else "not converged"
        ending += f" after {counted(len(model.fit.trace), 'iteration')}"
        method = _FITTERS.get(model.fit.method, printable(model.fit.method, 60))
        method = f"joint {method}" if model.fit.method == "nmf" and len(sizes) > 1 else method
        what += f", fitted by {method} ({seed}{ending}),"
    versions = (
        f"Python {platform.python_version()}, NumPy {np.__version__}, SciPy {scipy.__version__}, "
        f"pandas {pd.__version__}"
    )
    yield (
        f"{what} was assessed with factorcheck {factorcheck.__version__} ({versions}; seed {result.seed}) on "
        f"{counted(len(sizes), 'view')}: {joined(sizes, 8)}."
    )
    by_loss: dict[str, list[str]] = {}
    for name, view in study.views.items():
        by_loss.setdefault(view.family.description, []).append(name)
    losses = [
        label + (f" for {joined(views)}" if len(by_loss) > 1 else "") for label, views in by_loss.items()
    ]
    yield f"The loss was {'; '.join([*losses[:8], 'and others'] if len(losses) > 8 else losses)}."
    if result.is_of_new_samples:
        yield "These were new samples: their scores were fitted with the model's loadings held fixed."
    if model.fit is not None:
        yield from _settings(model.fit.settings, result.is_of_new_samples)
    yield from _known_terms(result)
    yield "Missing entries were not imputed: all sums ran over observed entries, in data and fit alike."
    for note in result.notes.loc[result.notes["topic"] == "samples"].query("view == ''")["message"]:
        yield printable(note, 300)


def _settings(settings: Mapping[str, Any], is_of_new_samples: bool) -> Iterator[str]:
    if starts := settings.get("consensus"):
        yield f"The factors were the consensus of {counted(starts, 'start')}."
    if penalties := [f"{name.upper()} {settings[name]:g}" for name in ("l1", "l2") if settings.get(name)]:
        yield f"Scores and loadings were penalised ({', '.join(penalties)})."
    if (hidden := sum(settings.get("hidden_entries", {}).values())) and not is_of_new_samples:
        yield f"The fit did not see {counted(hidden, 'held-out entry', 'held-out entries')}."


def _known_terms(result: Content) -> Iterator[str]:
    model = result.variance.study.model
    for view, transform in islice(model.transform.items(), 8):
        if transform.changes_values:
            yield f"The values of {printable(view, 24)} were taken as {transform.description}."
        if transform.positions and len(transform.positions) < transform.source_width:
            kept = f"{len(transform.positions):,} of {counted(transform.source_width, 'feature')}"
            by = "deviance beyond depth" if model.losses[view].describes_counts else "variance"
            yield f"In {printable(view, 24)}, the {kept} with the most {by} were fitted."
    if model.size_factors:
        yield f"Each sample's fitted mean in {joined(model.size_factors)} was scaled by a size factor."
    if model.scales and model.groups is not None:
        yield f"In {joined(model.scales)}, the fit scaled each feature separately in each sample group."
    if model.covariate_columns:
        yield f"The model included {joined(model.covariate_columns, 8)} as covariates."


def _meaning(result: Content) -> Iterator[str]:
    kinds = {own.is_additive for own in result.meaning.effects.values()}
    if False in kinds:
        yield "Markers were ranked by their loading per SD of the score, over the feature's whole SD."
    if True in kinds:
        yield "Markers of non-negative factors were ranked by their fold increase over the other factors."
    if len(result.enrichment):
        yield (
            "Gene sets were compared with the other fitted features by a t test on normal scores, with the "
            "variance inflated for the set's residual correlation as in camera (Wu and Smyth, 2012), and "
            "Benjamini-Hochberg adjustment."
        )


def _variation(result: Content) -> Iterator[str]:
    variance = result.variance
    losses = [view.family for view in variance.study.views.values()]
    groups = variance.study.groups
    within = f", within each of {counted(len(groups), 'sample group')}" if groups else ""
    yield (
        f"With X the data, Xhat the fit, R = X - Xhat and H centring each feature{within}, R² was "
        f"{QUANTITIES['r2'].formula}, where {QUANTITIES['total_ss'].formula}; values were not clipped."
    )
    if any(loss.is_quadratic for loss in losses):
        yield (
            f"Under squared error, the share of factor k was its Shapley value, "
            f"{QUANTITIES['share'].formula}, "
            "where A_k is the factor's fitted component and G_jk = ⟨HA_j, HA_k⟩; the shares and an offset "
            "for wrong feature means add up to R²."
        )
    if not all(loss.is_quadratic for loss in losses):
        yield (
            f"Where the loss was not squared error, the deviance explained, "
            f"{QUANTITIES['deviance_explained'].formula}, "
            "with D0 the deviance of the feature means, was divided among the factors and an offset by "
            "Aumann-Shapley attribution."
        )
    if counts := [view for view, whole in variance.headline["of"].items() if whole.endswith("depth")]:
        yield (
            f"Shares in {joined(counts)} were parts of the deviance beyond depth, D1: that of each sample's "
            f"depth times each feature's rate{' in its group' if groups else ''}."
        )
    if variance.headline["known"].any():
        yield "Each covariate had a share like a factor."
    if len(losses) > 1:
        yield variance.sharing_rule
        yield "Views were pooled both by their total variation and with equal weights."


def _residuals(result: Content) -> Iterator[str]:
    residuals = result.residuals
    if residuals.study.model.outliers:
        yield f"Residuals were taken {residuals.outliers} correction by the model's outlier term."
    is_subsample = residuals.structure.table["is_subsample"].any()
    part = " (of a seeded subsample in large views)" if is_subsample else ""
    yield (
        f"Leading singular values of the noise-scaled residuals{part} were compared with those of randomly "
        "sign-flipped copies."
    )
    yield "Samples and features were ranked by their loss over its expectation under the model."
    if len(result.covariates):
        yield (
            "Scores and errors were related to covariates by η² (categories) or Spearman's correlation "
            "(numbers), with Benjamini-Bogomolov adjustment over covariates and within each."
        )
    if units := list(filter(None, result.covariates["unit"].unique())):
        yield f"Repeated samples were allowed for, with {joined(units)} as the independent unit."
    if (result.covariates["statistic"] == "cox").any():
        yield "The censored time was tested by Cox regression on each score alone."
    estimated = "scores" if result.is_of_new_samples else "factors"
    yield f"Residual diagnostics are descriptive, since the {estimated} were estimated from the same data."
