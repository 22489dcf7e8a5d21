"""How factor scores, per-sample error and leftover components follow what is known about the samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.types import Array
from factorcheck.results.covariates import (
    LEAST_SAMPLES,
    Covariate,
    censored_time,
    metadata_covariates,
    sample_metadata,
    technical_covariates,
)
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.units import find_units, named_subject, unit_codes
from factorcheck.results.variance.result import Variance
from factorcheck.stats.association import (
    SplitPlot,
    cox,
    eta_squared,
    f_test,
    level_means,
    q_by_family,
    ranks_of,
    spearman,
)
from factorcheck.study.aligned import Study
from factorcheck.study.subsample import subsample

COLUMNS = ["tested", "name", "view", "covariate", "source", "statistic", "effect", "direction", "high"]
COLUMNS += ["n", "unit", "n_units", "contrast", "p", "q"]
#: A correlation over this many samples is known to about 0.007.
MOST_SAMPLES = 20_000
#: With more categories, a design's columns would take more time and memory than the rest of a check.
MOST_CLUSTERED_LEVELS = 200


def associate(
    variance: Variance, residuals: Residuals, subject: Any = None, survival: Any = None
) -> pd.DataFrame:
    """One row for each pair of a result and a covariate, the smallest `p` first. See docs/covariates.md."""
    study = variance.study
    kept = subsample(residuals.source.priority, np.arange(len(study.samples)), 1, MOST_SAMPLES)
    metadata = sample_metadata(study).iloc[kept]
    given = named_subject(metadata, subject)
    censored = [] if survival is None else [censored_time(metadata, survival)]
    covariates, skipped = metadata_covariates(metadata.drop(columns=list(survival or ())))
    covariates += censored + technical_covariates(study, kept)
    labels, columns = zip(*_results(study, residuals), strict=True)
    results = np.stack([column[kept] for column in columns], axis=1)
    patterns: dict[bytes, list[int]] = {}
    for number, column in enumerate(results.T):
        patterns.setdefault(np.isnan(column).tobytes(), []).append(number)
    centred_ranks = np.nan_to_num(ranks_of(results) - (np.isfinite(results).sum(axis=0) + 1) / 2)
    units = find_units(covariates, centred_ranks, given)

    records = []
    for numbers in patterns.values():
        block = results[:, numbers]
        present = ~np.isnan(block[:, 0])
        all_ranks = ranks_of(block[present])
        for covariate, unit in zip(covariates, units, strict=True):
            rows = np.flatnonzero(present & ~np.isnan(covariate.values))
            if len(rows) < LEAST_SAMPLES:
                continue
            ranks = all_ranks if len(rows) == len(all_ranks) else ranks_of(block[rows])
            codes = np.arange(len(rows)) if unit is None else unit_codes(unit, rows)
            sizes = len(rows), "" if unit is None else unit.name, codes.max() + 1
            tested = _TESTS[covariate.statistic](covariate, rows, block[rows], ranks, codes)
            records += [
                (
                    *labels[number],
                    *covariate[:3],
                    effect,
                    _direction(covariate, effect),
                    high,
                    *sizes,
                    contrast,
                    p,
                    np.nan,
                )
                for number, effect, high, contrast, p in zip(numbers, *tested, strict=True)
                if not np.isnan(effect + p)
            ]
    table = pd.DataFrame(records, columns=COLUMNS).astype(
        {"effect": float, "n": int, "n_units": int, "p": float}
    )
    table = table.iloc[np.lexsort((-table["effect"].abs(), table["p"]))].reset_index(drop=True)
    families = table.groupby(["covariate", "source"]).ngroup().to_numpy()
    table["q"] = q_by_family(table["p"].to_numpy(float), families)
    table.attrs.update(skipped=skipped, is_subsample=len(kept) < len(study.samples))
    return table


#: For each result: the effect, the category in which it is highest, the contrast, and the p-value.
Tested = tuple[Array, list[str], list[str], Array]


def _of_numbers(covariate: Covariate, rows: Array, values: Array, ranks: Array, units: Array) -> Tested:
    other, blank = ranks_of(covariate.values[rows, None]), [""] * ranks.shape[1]
    if _repeat(units):
        test = SplitPlot(ranks, other, units, False)
        return test.correlation(), blank, _contrasts(test), test.p
    rho = spearman(ranks, other[:, 0])
    return rho, blank, blank, f_test(np.square(rho), 1, len(rows) - 2)


def _of_categories(covariate: Covariate, rows: Array, values: Array, ranks: Array, units: Array) -> Tested:
    """The test and the highest category go by ranks: by values, one outlier in a small category would do."""
    levels, codes, sizes = np.unique(covariate.values[rows], return_inverse=True, return_counts=True)
    if _repeat(units) and len(levels) <= MOST_CLUSTERED_LEVELS:
        test = SplitPlot(ranks, codes, units, True)
        effect, standings, contrasts, p = test.eta_squared(values), test.standings(), _contrasts(test), test.p
    else:
        effect, standings = eta_squared(values, codes), level_means(ranks, codes)
        contrasts = [""] * len(effect)
        p = f_test(eta_squared(ranks, codes), len(levels) - 1, len(rows) - len(levels))
    # A category of one says nothing of a group, and may be a remark about that sample.
    counts = (sizes[:, None] > 1) & ~np.isnan(standings)
    highest = levels[np.where(counts, standings, -np.inf).argmax(axis=0)]
    rivals = zip(highest, counts.sum(axis=0) > 1, strict=True)
    return (
        effect,
        [covariate.levels[int(own)] if has_rival else "" for own, has_rival in rivals],
        contrasts,
        p,
    )


def _repeat(units: Array) -> bool:
    return bool(units.max() + 1 < len(units))


def _contrasts(test: SplitPlot) -> list[str]:
    return ["within" if is_within else "between" for is_within in test.is_within]


def _of_censored_time(covariate: Covariate, rows: Array, values: Array, ranks: Array, units: Array) -> Tested:
    """A unit counts once, by its samples with the longest follow-up: those taken first."""
    assert covariate.events is not None
    times = covariate.values[rows]
    is_first = times == pd.Series(times).groupby(units).transform("max").to_numpy()
    follow_up = level_means(np.column_stack([times, covariate.events[rows]])[is_first], units[is_first])
    effect = p = np.full(values.shape[1], np.nan)
    if (events := follow_up[:, 1] > 0).any():
        effect, p = cox(level_means(values[is_first], units[is_first]), follow_up[:, 0], events)
    return effect, [""] * len(effect), ["between" if _repeat(units) else ""] * len(effect), p


_TESTS = {"spearman": _of_numbers, "eta2": _of_categories, "cox": _of_censored_time}


def _direction(covariate: Covariate, effect: float) -> str:
    return "" if covariate.levels else "up" if effect > 0 else "down"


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
    for name, view in study.views.items():
        # Under any other loss the RMSE follows depth, whether or not the model holds.
        measure = "rmse" if view.family.is_quadratic else "excess"
        yield ("error", measure, name), residuals.samples.loc[name, measure].to_numpy()
    structure = residuals.structure
    for name, vectors in structure.sample_vectors.items():
        placed = vectors.reindex(study.samples)
        for component in vectors.columns:
            yield ("residual_component", str(component), name), placed[component].to_numpy(float)
