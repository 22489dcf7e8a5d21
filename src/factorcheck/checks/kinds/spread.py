"""Whether the noise is as the loss expects: in how it follows the fit, its size and its tails.

Features differ in noise for many reasons, so entries are compared only within a feature.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from factorcheck.checks.chance import chance_of
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import CLIP, column_products
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of
from factorcheck.checks.kind import Kind, each_view, enough_samples, inexact_fit
from factorcheck.core.numerics import SD_PER_MAD, ratio
from factorcheck.core.text import number
from factorcheck.core.types import Array
from factorcheck.study.draws import Draws, dispersion_of
from factorcheck.study.subsample import Subsample

#: Also the fewest low, middling or high entries that give a steady spread.
LEAST_SAMPLES = 30
#: Entries are low, middling or high in their feature, split at this many SDs of its fit.
SPLIT = 0.7
PLACES = "low", "middling", "high"
#: The ratios of spreads that get a warning, and a note.
SERIOUS, NOTABLE = 1.8, 1.4
FLAT_FIT = 1e-3  # In data SDs: such a fit has no low or high entries.
COUNT_POWER = 0.5  # Half of the Poisson's power marks counts,
NOTABLE_IN_COUNTS = 1.05  # in which any sure trend is the wrong loss.
STEEP_POWER, STEEP = 1.2, 2.5  # Steeper than Poisson noise, or wider than logs of counts leave it.
SPARSE = 0.7  # With fewer of the entries filled, the zeros shape the spread.
LIKE_SIZE = 1.5  # Mean square over squared mean: 1 for equal values, 2 for exponential ones.
OVERDISPERSED = 1.5  # Times the Poisson's variance, in a typical common feature.
HEAVY_TAILS = 0.01  # Of the residuals beyond `CLIP` robust SDs. Normal ones have a 150th of that.
UNEQUAL = 5  # The noise of the noisiest tenth of the features, over that of the quietest.
_ALLOWED_FOR = "The other checks allow for that."


class Trend(NamedTuple):
    """The spread at a low, a middling and a high fit, over that in draws; the narrowest is 1."""

    spreads: Array
    #: The power of the fitted value that the variance follows, beyond what the loss expects.
    power: float
    #: The high fit over the low one: the most by which logs can narrow the spreads' ratio.
    span: float


@Kind(
    "Noise",
    "Noise unlike the loss's",
    order=90,
    scope=each_view,
    chart="by_fitted",
    runs_at=115,  # The checks of factors take the noise as the loss describes it.
    needs=[inexact_fit, enough_samples(LEAST_SAMPLES)],
    advice={
        "binary": "Rare features then count for little. A Bernoulli loss suits such data{bernoulli}.",
        "flatter": "The noise grows less with the level than the loss expects. Try squared error{squared}.",
        "steeper": "Large values then steer the fit more than they should. Try squared error on logs{logs}.",
        "overdispersed": "That is usual in real counts, and the other checks allow for it. A negative "
        "binomial loss gives the noisiest features less weight{dispersed}.",
        "counts": "These look like counts, which squared error does not suit. Refit with a loss for "
        "counts{counts}; or, if the model was fitted with one, say so when you load it.",
        "count loss": "These look like counts. Try the negative binomial loss{dispersed}.",
        "sparse": "Data with many zeros keep this even as logs, and the other checks allow for it. A model "
        "of the raw counts avoids it.",
        "skewed": "The noisiest entries then steer the fit. Try taking logs{logs}.",
        "centred": "The noisiest entries then steer the fit. If these are centred amounts, take logs first.",
        "uneven": "The noisiest entries then weigh more in the fit than they should.",
        "tails": f"{_ALLOWED_FOR} A few extreme values can steer a fit, so look at the largest.",
        "unequal": f"{_ALLOWED_FOR} A fit that weighs all features alike follows the noisiest; scaling the "
        "features, or a fitter that learns their noise, avoids that.",
    },
)
def mean_variance(checked: CheckedView) -> Verdict:
    """One finding for a view at most: a trend of the spread, else overdispersion, tails or unequal noise."""
    family, checkup, name = checked.view.family, checked.checkup, checked.name
    if checked.is_binary and not family.is_quadratic:
        return Unable("The spread of 0/1 data is fixed by their mean.")
    subsample = checked.to_draw()
    if checked.is_binary:
        seen = f"View {name!r} holds only 0 and 1, but squared error expects the same spread everywhere."
        found: Observation | None = Observation("note", np.nan, seen, case="binary")
    else:
        found = _of_trend(checked, subsample) or _of_noise(checked, subsample)
    negative_binomial, logs = ("loss", "negative_binomial"), ("transform", "log")
    words = {
        "bernoulli": checkup.option(name, factors=("loss", "bernoulli")),
        "squared": checkup.option(name, factors=("loss", "squared"), nmf=("loss", "squared")),
        "logs": checkup.option(name, factors=logs, nmf=logs if family.is_quadratic else None),
        "dispersed": checkup.option(name, factors=negative_binomial, nmf=negative_binomial),
        "counts": checkup.option(name, factors=negative_binomial, nmf=("loss", "kl")),
    }
    return found and replace(found, words=words)


def _of_trend(checked: CheckedView, subsample: Subsample) -> Observation | None:
    family, summary = checked.view.family, checked.summary
    if checked.has_distribution:
        return None  # Whichever way the spread of counts departs from their loss, that is dispersion.
    if (trend := _trend(checked, subsample)) is None:
        return None
    times, rises = trend.spreads.max(), trend.spreads[2] > trend.spreads[0]
    transform = checked.checkup.model.transform.get(checked.name)
    logs_help = not (transform and transform.log1p) and times / trend.span < SERIOUS
    if not family.is_quadratic:
        least, is_serious = (SERIOUS, False) if rises else (NOTABLE, times > SERIOUS)
        case = "flatter" if not rises else "steeper" if logs_help else "uneven"
        case = "count loss" if summary.is_counts else case
    elif summary.is_counts and rises:
        least, is_serious, case = NOTABLE_IN_COUNTS if trend.power > COUNT_POWER else NOTABLE, True, "counts"
    elif _are_sparse_logs(subsample):
        least, is_serious, case = NOTABLE, False, "sparse"
    elif rises and logs_help and (trend.power > STEEP_POWER or times > STEEP):
        least, is_serious, case = NOTABLE, times > SERIOUS, "skewed" if summary.lowest >= 0 else "centred"
    else:
        least, is_serious, case = NOTABLE, False, "uneven"  # With nothing to advise, it is no warning.
    if times < least:
        return None
    order = np.argsort(-trend.spreads)
    spreads = {f"At a {PLACES[at]} fit": trend.spreads[at] for at in order}
    evidence = Evidence.of_values("Residual spread, as a multiple of the narrowest", spreads)
    message = (
        f"Within the features of view {checked.name!r}, residuals spread {evidence.text()} times as widely "
        f"at {PLACES[order[0]]} fitted values as at {PLACES[order[-1]]} ones, beyond what the "
        f"{family.description} loss expects."
    )
    return Observation(level_of(is_serious), times, message, case=case, evidence=evidence)


def _trend(checked: CheckedView, subsample: Subsample) -> Trend | None:
    """None if the fit hardly varies, or if the differences are within those of draws."""
    family, level, rng = subsample.predictor.family, subsample.fit(), checked.rng()
    expected = family.variance(level)
    used = subsample.observed & (expected > 0) & np.isfinite(expected)
    count = np.maximum(used.sum(axis=0), 1)
    level = np.where(used, level, 0.0)
    fit = (level - level.sum(axis=0) / count) * used
    spread = np.sqrt(column_products(fit, fit) / count)
    used &= spread > FLAT_FIT * np.sqrt(checked.data_variance[subsample.columns])
    is_low, is_high = fit < -SPLIT * spread, fit > SPLIT * spread
    if np.count_nonzero(used & is_low) < LEAST_SAMPLES:  # A skewed fit has nothing that far below its mean.
        is_low = fit < fit.min(axis=0) / 2
    classes = np.array([used & is_low, used & ~is_low & ~is_high, used & is_high], float).reshape(3, -1)
    if (sizes := classes.sum(axis=1)).min() < LEAST_SAMPLES:
        return None
    # In sparse counts the large values are the signal.
    most = np.inf if family.is_quadratic and checked.summary.is_counts else CLIP**2

    def squares_of(values: Array) -> Array:
        squares = np.divide(np.square(values - level), expected, out=np.zeros(level.shape), where=used)
        return np.asarray(np.minimum(squares * np.nan_to_num(ratio(count, squares.sum(axis=0))), most))

    def contrasts(squares: Array) -> Array:
        logs = np.log(np.maximum(classes @ squares.ravel() / sizes, 1e-12)) / 2
        return np.asarray(np.subtract.outer(logs, logs))

    squares = squares_of(subsample.data)
    if family.is_quadratic:  # It expects one spread, whatever zeros or bounds the data have.
        order = np.argsort(~used, axis=0, kind="stable")
        packed = np.take_along_axis(squares, order, axis=0)

        def drawn() -> Array:
            return contrasts(np.take_along_axis(packed, (rng.random(used.shape) * count).astype(int), axis=0))
    else:
        draws = Draws(subsample, alike="samples")  # Their own noise levels would bring the trend back.

        def drawn() -> Array:
            return contrasts(squares_of(draws.draw(rng)))

    observed = contrasts(squares)
    if observed.max() < np.log(NOTABLE_IN_COUNTS if most == np.inf else NOTABLE):
        return None
    wide, narrow = np.unravel_index(observed.argmax(), observed.shape)
    chance = chance_of(observed[:, narrow], lambda: drawn()[:, narrow], level.size, among=len(PLACES))
    if not chance.is_beyond[wide]:
        return None
    logs = chance.observed - chance.centre
    low, _, high = classes @ np.nan_to_num(ratio(level, np.abs(level).mean(axis=0))).ravel() / sizes
    power = 2 * (logs[2] - logs[0]) / np.log(high / low) if 0 < low < high else 2.0 * (logs[2] > logs[0])
    return Trend(np.exp(logs - logs.min()), float(power), float(high / low) if low > 0 else np.inf)


def _are_sparse_logs(subsample: Subsample) -> bool:
    """Many zeros, and other values of like size. No transform steadies the spread next to zero."""
    values = np.nan_to_num(subsample.data)
    values = values - np.where(subsample.observed, values, np.inf).min(axis=0)  # Scaling moves the zeros.
    values = np.where(subsample.observed, values, 0.0)
    filled, count = np.count_nonzero(values, axis=0), subsample.observed.sum(axis=0)
    unevenness = ratio(column_products(values, values) * filled, np.square(values.sum(axis=0)))
    is_sparse = filled < SPARSE * count
    has_zeros = is_sparse.mean() > 1 - SPARSE or subsample.view.summary.lowest == 0
    return bool(has_zeros and np.median(np.nan_to_num(unevenness)) < LIKE_SIZE and is_sparse.any())


def _of_noise(checked: CheckedView, subsample: Subsample) -> Observation | None:
    """What the draws take from the residuals, where that is far from what the loss assumes."""
    family, observed, where = subsample.predictor.family, subsample.observed, f"In view {checked.name!r}"
    data, fit = np.nan_to_num(subsample.data), np.where(observed, subsample.fit(), 0.0)
    if checked.has_distribution:
        if not family.is_equidispersed:
            return None
        multiples = 1 + dispersion_of(data, fit) * ratio(data.sum(axis=0), observed.sum(axis=0))
        times = float(np.median(np.nan_to_num(multiples, nan=1.0)))
        evidence = Evidence.of_values("Variance over the Poisson's", {"A typical common feature": times})
        seen = f"{where}, common features vary {number(times)} times as much as the loss expects of counts."
        found = Observation("note", times, seen, case="overdispersed", evidence=evidence.beside(1, "Poisson"))
        return found if times > OVERDISPERSED else None
    sizes = np.abs(np.nan_to_num(ratio(data - fit, np.sqrt(family.variance(fit))))) * observed
    is_dense = np.count_nonzero(data, axis=0) > SPARSE * len(data)
    if not is_dense.any():
        return None
    sizes, count = sizes[:, is_dense], observed[:, is_dense].sum(axis=0)
    noise = SD_PER_MAD * np.sort(sizes, axis=0)[len(sizes) - count // 2 - 1, np.arange(len(count))]
    if (far := np.count_nonzero(sizes > CLIP * noise) / count.sum()) > HEAVY_TAILS:
        evidence = Evidence.of_values(
            f"Residuals beyond {CLIP:g} robust SDs", {"The data": far}
        ).as_fractions()
        seen = (
            f"{where}, the noise has heavy tails: {evidence.text()} of the residuals lie far beyond the rest."
        )
        return Observation("note", far, seen, case="tails", evidence=evidence)
    model = checked.checkup.model
    is_weighted = checked.name in model.weights and model.weights[checked.name].nunique() > 1
    if not is_weighted and (times := float(ratio(*np.quantile(noise, [0.9, 0.1])))) > UNEQUAL:
        evidence = Evidence.of_values("Noise", {"Noisiest tenth of features": times, "Quietest tenth": 1})
        seen = f"{where}, the noisiest features have {evidence.text()} times the noise of the quietest."
        return Observation("note", times, seen, case="unequal", evidence=evidence)
    return None
