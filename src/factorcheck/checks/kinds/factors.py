"""Factors that are empty, repeat another, or rest on a few samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from factorcheck.checks.checkup import CheckedView, Checkup, ScoreSet
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, as_names, level_of
from factorcheck.checks.kind import Kind, each_score_set, enough_samples, usable_scores, whole_study
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.text import percent
from factorcheck.core.types import Array
from factorcheck.linalg.svd import orthonormal
from factorcheck.matrix.blocks import gather

#: With fewer, any factor rests on a few samples, and a sample's step on a few features.
LEAST_SAMPLES, LEAST_FEATURES = 20, 5
#: The correlation of scores, and the cosine of loadings, from which two factors are one.
SAME_SCORES, SAME_LOADINGS = 0.93, 0.997
#: Those from which they are alike, as a spare factor often is to a real one. Alike in both is one.
ALIKE_SCORES, ALIKE_LOADINGS = 0.8, 0.97
MOST_RANKED = 5000
#: A factor's own samples are outliers if it moves their typical feature by this many residual SDs.
OUTLIER_REACH = 1.6
#: The factor must also hold this many times what so many ordinary samples do. Among rare features, whose
#: residual SDs are tiny, any sample moves some by many.
OUTLIER_WORTH = 2
LEVERAGE = 0.75


@Kind(
    "Factor activity",
    "Inactive factors",
    order=180,
    scope=whole_study,
    chart="factor_shares",
    needs=[usable_scores],
    advice="Look at the scores before you interpret such a factor. The rank may be higher than the data "
    "need{option}.",
)
def inactive_factor(checkup: Checkup) -> Verdict:
    """Factors with a negligible share and energy in every view."""
    if checkup.blocked:  # Every share in such a view is wrong, so its factors may only seem empty.
        return next(own.obstacle for own in checkup.views if own.name in checkup.blocked)
    if checkup.is_projected:
        return Unable("New samples may lack a factor that the fitted ones had.")
    variance = checkup.variance
    table = variance.factors[variance.factors["role"] == "inactive"]
    if table.empty:
        return None
    shares = variance.factors["headline_share"].abs().groupby(level="factor", sort=False).max().fillna(0.0)
    named = worst_first(shares.to_numpy(), shares.index.isin(table.index.unique("factor")))
    factors = as_names(table.index.unique("factor"))
    evidence = Evidence.of_named(
        "Largest share of a view", "factor", shares.index, shares, named
    ).as_fractions()
    message = (
        f"{counted(len(factors), 'factor')} of {len(shares)} had no more of any view than noise would, "
        f"with shares of {evidence.text()} or less: {listing(factors)}."
    )
    words = {"option": checkup.rank_option(-len(factors))}
    return Observation("note", evidence.values[0], message, factors=factors, words=words, evidence=evidence)


class Narrow(NamedTuple):
    """A factor, the few samples that it rests on, and the fraction of its variance that they hold."""

    factor: int
    samples: tuple[str, ...]
    held: float
    is_outlier: bool
    #: Whether that goes for a combination of factors, of which this one is the largest part.
    is_blend: bool = False


SAMPLES_PER_OUTLIER, MOST_OUTLIERS = 30, 5  # A handful is one sample in so many, up to this number.
HELD_BY_ONE = [40, 100], [0.85, 0.5]  # At these numbers of samples, heavy tails give one less of a factor,
HELD_BY_FEW = [60, 100], [0.9, 0.8]  # and a handful less than this.
NAMED_WITHIN = 10  # Samples this many times below the first are bystanders.
LEVERAGE_SAMPLES, SAMPLES_PER_FACTOR = 100, 10  # With fewer of either, leverage is high by chance.
CAPPED = 0.85  # Larger effects are cut to this quantile, so that a few decide nothing.
CAPPED_MEAN = 0.73  # What that leaves of standard normal sizes.
EFFECT_ERRORS = 1.5  # Over the root of the number of features: a lower bound, as few tell little.


@Kind(
    "Outlier factors",
    "Factor of a few samples",
    order=100,
    scope=each_score_set,
    chart="scores",
    needs=[enough_samples(LEAST_SAMPLES)],
    advice={
        "warning": "Such a factor describes outliers or a rare type, not a pattern of the study. Look at "
        "their raw data, and refit without them.",
        "note": "Such a factor fits a few extreme values, or marks a rare type. Look at those samples before "
        "you interpret it.",
    },
)
def outlier_factor(scores: ScoreSet) -> Verdict:
    """Factors whose variance lies in a handful of samples."""
    found = sorted(_narrow_factors(scores), key=lambda own: -own.held)
    by_level = ([own for own in found if own.is_outlier == is_outlier] for is_outlier in (True, False))
    return [_describe_narrow(scores, narrow) for narrow in by_level if narrow]


def _narrow_factors(scores: ScoreSet) -> Iterator[Narrow]:
    n, live = scores.n_samples, scores.live
    most = int(np.clip(n // SAMPLES_PER_OUTLIER, 1, MOST_OUTLIERS))
    needed = np.append(np.interp(n, *HELD_BY_ONE), np.full(most - 1, np.interp(n, *HELD_BY_FEW)))
    axes, named = np.eye(len(scores.study.factors)), np.zeros(n, dtype=bool)
    for k in live:
        squares = np.square(scores.centred[:, k])
        top = np.argpartition(-squares, most)[:most]
        top = top[np.argsort(-squares[top])]
        held = ratio(np.cumsum(squares[top]), squares.sum())
        if (held > needed).any():
            top = top[squares[top] > squares[top[0]] / NAMED_WITHIN]
            named[top] = True
            own = axes[k] * scores.centred[top[0], k]
            narrow = _narrow(scores, int(k), top, held[len(top) - 1], own, np.delete(axes, k, axis=1))
            is_large = scores.size[:, k].max() * n > OUTLIER_WORTH * len(top)
            yield narrow._replace(is_outlier=narrow.is_outlier and bool(is_large))
    # A rotation can spread such a factor over several, but leaves the sample's leverage as it was.
    if n >= max(LEVERAGE_SAMPLES, SAMPLES_PER_FACTOR * len(live)) and len(live) > 1:
        basis = orthonormal(scores.centred[:, live])
        leverage = np.einsum("ik,ik->i", basis, basis)
        for row in np.flatnonzero((leverage > LEVERAGE) & ~named):
            mixing, direction = scores.centred.T @ basis, basis[row] / np.sqrt(leverage[row])
            others = mixing - np.outer(mixing @ direction, direction)
            in_sds = np.nan_to_num(ratio(np.abs(scores.centred[row]), scores.centred.std(axis=0)))
            k = live[in_sds[live].argmax()]
            narrow = _narrow(scores, int(k), np.array([row]), leverage[row], mixing @ basis[row], others)
            if narrow.is_outlier:
                yield narrow._replace(is_blend=True)


def _narrow(scores: ScoreSet, factor: int, rows: Array, held: float, own: Array, others: Array) -> Narrow:
    """`own` is the first sample's step along the factor; the columns of `others` span the other factors."""
    # A spare factor settles on the largest entry or the noisiest sample. A real outlier is far off in many
    # features, by more than noise.
    reach = max(_typical_effect(view, scores.places[rows[0]], own, others) for view in scores.views)
    samples = as_names(scores.study.samples[scores.places[rows]])
    return Narrow(factor, samples, float(held), reach > OUTLIER_REACH)


def _describe_narrow(scores: ScoreSet, narrow: list[Narrow]) -> Observation:
    first, numbers = narrow[0], [own.factor for own in narrow]
    factors = as_names(scores.study.factors[numbers].unique())
    samples = tuple(dict.fromkeys(name for own in narrow for name in own.samples))
    subject = f"a combination of factors led by {factors[0]!r}" if first.is_blend else repr(factors[0])
    message = f"{percent(first.held)} of the variance of {subject} lies in {listing(first.samples)}."
    if len(factors) > 1:
        message += (
            f" The like holds for {listing(factors[1:])}, with {counted(len(samples), 'sample')} in all."
        )
    level, views = level_of(first.is_outlier), scores.views_of(numbers)
    held = {scores.study.factors[own.factor]: own.held for own in reversed(narrow)}
    held = {name: held[name] for name in factors}
    evidence = Evidence.of_values("Variance that lies in these samples", held, "factor", len(held))
    return Observation(
        level, first.held, message, views, samples, factors=factors, evidence=evidence.as_fractions()
    )


def _typical_effect(checked: CheckedView, place: int, own: Array, others: Array) -> float:
    """What a step does to a sample's observed features that the other factors could not, in residual SDs."""
    view, summary = checked.view, checked.summary
    row, used = np.flatnonzero(view.rows == place), summary.total_ss > 0
    if len(row) and summary.row_count[row[0]] < len(used):
        used &= ~np.isnan(gather(view.matrix, row)[0])
    if not len(row) or used.sum() < checked.rank + LEAST_FEATURES:
        return 0.0
    loadings = checked.scaled_loadings[used]
    effect, basis = loadings @ own, orthonormal(loadings @ others)
    sizes = np.abs(effect - basis @ (basis.T @ effect))
    if checked.noise_follows_size:
        sizes /= max(float(ratio(summary.row_total[row[0]], summary.overall.mean[used].sum())), 1) ** 0.5
    typical = np.minimum(sizes, np.quantile(sizes, CAPPED)).mean() / CAPPED_MEAN
    return float(typical * (1 - EFFECT_ERRORS / np.sqrt(len(sizes))))


BEYOND_LEVEL = 0.9  # The cosine that must remain without the features' levels.
BULK, BULK_COSINE = 0.9, 0.7  # Values are clipped at this quantile, and must still agree this well.


@Kind(
    "Redundancy",
    "Redundant factors",
    order=110,
    scope=each_score_set,
    chart="score_correlation",
    needs=[enough_samples(LEAST_SAMPLES)],
    advice="They act as one factor, and how its share divides among them means little. Read them together, "
    "or lower the rank{option}.",
)
def redundant_factors(scores: ScoreSet) -> Verdict:
    """Sets of factors with nearly the same scores, or nearly the same loadings."""
    outlying = [found for own in scores.views for found in own.found("outlier_factor")]
    names = {name for found in outlying for name in found.factors}
    live = scores.live[~scores.study.factors[scores.live].isin(names)]
    if len(live) < 2:
        return None
    by_scores = _robust_cosine(scores.centred[:: scores.n_samples // MOST_RANKED + 1, live])
    # Non-negative scores that trade off, as proportions do, are the two ends of a gradient and no repeat.
    if any(own.view.scores.min() < 0 for own in scores.views):
        by_scores = np.abs(by_scores)
    by_loadings = _loading_cosine(scores, live)
    _, labels = connected_components((by_scores > ALIKE_SCORES) | (by_loadings > ALIKE_LOADINGS))
    found = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        pairs = np.ix_(members, members)
        on_scores, on_loadings = (np.triu(own[pairs], 1).max() for own in (by_scores, by_loadings))
        is_loadings_alone = on_loadings > SAME_LOADINGS and on_scores < SAME_SCORES
        if on_scores > ALIKE_SCORES and not is_loadings_alone:
            what, effect, enough = "scores (correlation", on_scores, ALIKE_LOADINGS
        else:
            what, effect, enough = "loadings (cosine", on_loadings, SAME_LOADINGS
        is_same = on_scores > SAME_SCORES or on_loadings > enough
        factors = as_names(scores.study.factors[live[members]])
        evidence = Evidence.of_values("Likeness", {"Scores": on_scores, "Loadings": on_loadings})
        if what.startswith("loadings"):
            evidence = Evidence.of_values("Likeness", {"Loadings": on_loadings, "Scores": on_scores})
        message = f"{listing(factors)} have nearly the same {what} {evidence.text()} in size)."
        views, words = (
            scores.views_of(live[members]),
            {"option": scores.checkup.rank_option(1 - len(members))},
        )
        found.append(
            Observation(
                level_of(is_same), effect, message, views, factors=factors, words=words, evidence=evidence
            )
        )
    return found


def _loading_cosine(scores: ScoreSet, live: Array) -> Array:
    """In feature SDs. Non-negative loadings all follow the features' levels, which is no repeat."""
    loadings, beyond_level = [], []
    for own in scores.views:
        spread = np.sqrt(own.data_variance)
        varies = spread > 0
        scaled = own.scaled_loadings[varies][:, live] * (own.residual_sd[varies] / spread[varies])[:, None]
        level = orthonormal((own.summary.overall.mean[varies] / spread[varies])[:, None])
        loadings.append(scaled)
        beyond_level.append(scaled - level @ (level.T @ scaled))
    # Two factors can be alike in some views and differ in one that is not being checked.
    is_partial = scores.study.model.has_common_scores and len(scores.views) < len(scores.study.views)
    if is_partial or sum(map(len, loadings)) < LEAST_SAMPLES:
        return np.zeros((len(live), len(live)))
    plain, beyond = (_robust_cosine(np.concatenate(own)) for own in (loadings, beyond_level))
    return np.asarray(np.abs(plain) * (beyond * np.sign(plain) > BEYOND_LEVEL))


def _robust_cosine(values: Array) -> Array:
    """Between columns; 0 where it rests on the largest tenth of the values alone."""
    limit = np.quantile(np.abs(values), BULK, axis=0)
    plain, clipped = (
        np.nan_to_num(ratio(own, np.linalg.norm(own, axis=0))) for own in (values, values.clip(-limit, limit))
    )
    return np.asarray(plain.T @ plain * (np.abs(clipped.T @ clipped) > BULK_COSINE))
