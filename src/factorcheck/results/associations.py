"""How factor scores, per-sample error and leftover components follow what is known about the samples."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse
from scipy.special import betainc

from factorcheck.core.numerics import ratio, variation
from factorcheck.core.types import Array
from factorcheck.model.data import match_metadata
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.result import Variance
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import subsample

COLUMNS = ["tested", "name", "view", "covariate", "source", "statistic", "effect", "n", "p", "q"]
LEAST_SAMPLES = 5
#: A correlation over this many samples is known to about 0.007.
MOST_SAMPLES = 20_000
#: Whole numbers with this few distinct values are tested as categories too, since they may be codes.
MOST_CODES = 12
#: Text with more distinct values than this for each sample is an id.
ID_LIKE = 0.8
#: Rows that were normalised to one total, or centred, differ in depth by this much of the entries' size.
DEPTH_ROUNDING = 1e-6
#: Numbers that repeat are only categories in a column whose name ends in one of these words.
CODE_NAME = re.compile(
    r"(?<![a-z])(batch|plate|run|lane|donor|patient|subject|site|center|centre|group|type|subtype|cluster"
    r"|leiden|louvain|code|id)s?[\W_]*(id|no|number)?$",
    re.IGNORECASE,
)
#: How R and spreadsheets write a missing value.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")


class Covariate(NamedTuple):
    """Numbers, or the codes of categories, for each sample; NaN where unknown."""

    name: str
    source: str
    statistic: str
    values: Array


def associate(variance: Variance, residuals: Residuals) -> pd.DataFrame:
    """One row for each pair of a result and a covariate, the smallest `p` first.

    `effect` is eta² for categories and Spearman's correlation for numbers; `q` is the Benjamini-Hochberg
    adjustment over the whole table. `attrs["skipped"]` says why a column of the metadata was not tested, and
    `attrs["is_subsample"]` whether the samples were thinned.
    """
    study = variance.study
    kept = subsample(residuals.source.priority, np.arange(len(study.samples)), 1, MOST_SAMPLES)
    covariates, skipped = metadata_covariates(study, kept)
    covariates += technical_covariates(study, kept)
    labels, columns = zip(*_results(study, residuals), strict=True)
    results = np.stack([column[kept] for column in columns], axis=1)
    patterns: dict[bytes, list[int]] = {}
    for number, column in enumerate(results.T):
        patterns.setdefault(np.isnan(column).tobytes(), []).append(number)

    records = []
    for numbers in patterns.values():
        block = results[:, numbers]
        present = ~np.isnan(block[:, 0])
        all_ranks = _ranks(block[present])
        for covariate in covariates:
            rows = present & ~np.isnan(covariate.values)
            if (n := int(rows.sum())) < LEAST_SAMPLES:
                continue
            ranks = all_ranks if n == len(all_ranks) else _ranks(block[rows])
            if covariate.statistic == "eta2":
                effects, ps = eta_squared(block[rows], ranks, covariate.values[rows])
            else:
                effects, ps = spearman(ranks, _ranks(covariate.values[rows, None])[:, 0])
            records += [
                (*labels[number], *covariate[:3], effect, n, p, np.nan)
                for number, effect, p in zip(numbers, effects, ps, strict=True)
                if not np.isnan(effect + p)
            ]
    table = pd.DataFrame(records, columns=COLUMNS).astype({"effect": float, "n": int, "p": float})
    table = table.iloc[np.lexsort((-table["effect"].abs(), table["p"]))].reset_index(drop=True)
    table["q"] = scipy.stats.false_discovery_control(table["p"].to_numpy(float))
    table.attrs.update(skipped=skipped, is_subsample=len(kept) < len(study.samples))
    return table


def _results(study: Study, residuals: Residuals) -> Iterator[tuple[tuple[str, str, str], Array]]:
    """What is tested, each with a value for every sample."""
    scores: dict[str, Array] = {}
    for name, view in study.views.items():
        owner = "" if study.model.has_common_scores else name
        own = scores.setdefault(owner, np.full((len(study.samples), view.scores.shape[1]), np.nan))
        observed = view.summary.row_count > 0
        own[view.rows[observed]] = view.scores[observed]
    for owner, own in scores.items():
        for factor, column in zip(study.factors, own.T, strict=False):
            yield ("factor", factor, owner), column
    errors = residuals.samples["rmse"].to_numpy().reshape(len(study.views), -1)
    for name, column in zip(study.views, errors, strict=True):
        yield ("error", "rmse", name), column
    structure = residuals.structure
    for name, vectors in structure.sample_vectors.items():
        placed = vectors.reindex(study.samples)
        for component in vectors.columns:
            yield ("residual_component", str(component), name), placed[component].to_numpy(float)


def technical_covariates(study: Study, kept: Array) -> list[Covariate]:
    """Each view's depth (the mean of a sample's observed entries) and missingness, where they vary."""
    found = []
    for name, view in study.views.items():
        summary = view.summary
        depth = study.by_sample(view, ratio(summary.row_total, summary.row_count))
        missing = study.by_sample(view, 1 - summary.row_count / len(view.features), 1.0)
        size = np.sqrt(summary.overall.raw_ss.sum() / max(summary.row_count.sum(), 1))
        for source, values, least in (("depth", depth, DEPTH_ROUNDING * size), ("missingness", missing, 0)):
            known = values[~np.isnan(values)]
            if len(known) and np.ptp(known) > least:
                found.append(Covariate(f"{source} ({name})", source, "spearman", values[kept]))
    return found


def metadata_covariates(study: Study, kept: Array) -> tuple[list[Covariate], dict[str, str]]:
    """The usable columns of the metadata, and why each of the others is not."""
    metadata = study.data.metadata
    if not metadata.shape[1]:
        return [], {}
    if not metadata.index.equals(study.samples):
        metadata = match_metadata(metadata, study.samples)[0]
    found, skipped = [], {}
    for label, given in metadata.iloc[kept].items():
        name, column = str(label), _typed(given)
        known, distinct = column.count(), column.nunique()
        is_number, repeats = column.dtype.kind == "f", distinct <= known / 2
        if known < LEAST_SAMPLES:
            skipped[name] = f"fewer than {LEAST_SAMPLES} samples have a value"
        elif distinct < 2:
            skipped[name] = "every sample has the same value"
        elif not is_number and distinct > ID_LIKE * known:
            skipped[name] = "nearly every sample has its own value, as with an id"
        else:
            only_codes = not is_number or distinct == 2 or (repeats and bool(CODE_NAME.search(name)))
            if not only_codes:
                found.append(Covariate(name, "metadata", "spearman", column.to_numpy()))
            if only_codes or (repeats and distinct <= MOST_CODES and (column.dropna() % 1 == 0).all()):
                codes = pd.factorize(column)[0]
                found.append(Covariate(name, "metadata", "eta2", np.where(codes < 0, np.nan, codes)))
    return found, skipped


def _typed(column: pd.Series) -> pd.Series:
    """Floats for numbers and times, text for anything else."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds().astype(float)
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
        return numbers.where(np.isfinite(numbers))
    text = column.astype(object).map(str, na_action="ignore").astype("string").str.strip()
    text = text.mask(text.str.lower().isin(MISSING_WORDS))
    if isinstance(column.dtype, pd.CategoricalDtype) or not text.count():
        return text
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        read = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    else:
        read = pd.to_numeric(text, errors="coerce")
    return _typed(read) if read.count() == text.count() else text


def _ranks(values: Array) -> Array:
    return np.asarray(pd.DataFrame(values).rank())


def spearman(ranks: Array, other_ranks: Array) -> tuple[Array, Array]:
    """The correlation of each column of ranks with other ranks, and its two-sided p-value."""
    left, right = ranks - ranks.mean(axis=0), other_ranks - other_ranks.mean()
    rho = np.clip(ratio(right @ left, np.linalg.norm(left, axis=0) * np.linalg.norm(right)), -1, 1)
    return rho, betainc((len(right) - 2) / 2, 0.5, 1 - np.square(rho))


def eta_squared(values: Array, ranks: Array, categories: Array) -> tuple[Array, Array]:
    """The fraction of each column's variance that lies between categories, and a p-value.

    The p-value is that of the F test on ranks: on the values, one outlier in a small category would pass.
    """
    _, codes, sizes = np.unique(categories, return_inverse=True, return_counts=True)
    n, k = len(codes), len(sizes)
    if not 1 < k < n:
        return np.full(values.shape[1], np.nan), np.full(values.shape[1], np.nan)
    members = sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(k, n))

    def between(columns: Array) -> Array:
        centred = columns - columns[0]
        centred -= centred.mean(axis=0)
        total = variation(np.square(centred).sum(axis=0), np.square(columns).sum(axis=0))
        return np.asarray(np.minimum(ratio((1 / sizes) @ np.square(members @ centred), total), 1))

    return between(values), betainc((n - k) / 2, (k - 1) / 2, 1 - between(ranks))
