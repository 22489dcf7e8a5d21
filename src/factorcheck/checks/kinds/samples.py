"""Samples whose residuals are large across many features."""

import numpy as np

from factorcheck.checks.chance import NOTE_RATE, WARNING_RATE, against_draws, critical_value
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import CLIP
from factorcheck.checks.finding import Evidence, Observation, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.robust import above_a_gap, above_trend, spread_of, worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.study.draws import Draws

#: Fewer give no typical sample, and no steady size for one.
LEAST_SAMPLES, LEAST_FEATURES = 15, 8
#: The multiples of the typical sample's residual size that get a warning, and a note.
SERIOUS, NOTABLE = 1.55, 1.4
#: Real samples differ in noise. They seldom differ by the first multiple, so from there this rate will do.
DOUBLED, PEER_RATE = 2, 0.02
MOST_SUSPECTS = 100
ONE_APART_IN = 15  # More samples than one in so many are a group, however far from the rest.
STEADY_LOSS = 50  # With fewer entries, heavy tails alone make a sample's loss leap.
NO_NOISE = 1e-3  # Stands for the draws of a sample that is fitted as all 0.
ADDED_DEPTH = 0.01  # Of the mean total: keeps an empty sample's log finite.
OWN_PATTERN = 1 / 3  # A sample that holds more of a component shares it with nobody.


@Kind(
    "Error by sample",
    "Poorly fitted samples",
    order=120,
    scope=each_view,
    chart="sample_errors",
    needs=[inexact_fit],
    marks="samples",
    advice="Poor quality, a wrong label or a state that the factors lack can each do that. Look at the raw "
    "data, and see whether a fit without {them} differs.",
)
def sample_concentration(checked: CheckedView) -> Verdict:
    """The samples of highest excess, if many features make it, beyond both draws and their peers."""
    if checked.n_varying < LEAST_FEATURES:
        return too_few(LEAST_FEATURES, "features that vary")
    is_usable = checked.summary.row_count >= LEAST_FEATURES
    if (count := int(is_usable.sum())) < LEAST_SAMPLES:
        return too_few(LEAST_SAMPLES, f"samples with {LEAST_FEATURES} entries")
    excess = np.nan_to_num(checked.sample_excess, nan=np.inf, posinf=np.inf)
    typical = float(np.median(excess[is_usable]))
    is_suspect = is_usable & (excess > NOTABLE**2 * typical)
    is_suspect &= ~checked.rows_named("sample_swap", "outlier_factor", "novel_samples")
    if not len(suspects := worst_first(excess, is_suspect)[:MOST_SUSPECTS]):
        return None
    sizes, scores, broad = _beside_peers(checked, suspects, count)
    sizes[_follow_a_pattern(checked, suspects, sizes)] = 0
    # Among many zeros the typical residual says little. A leap in the loss itself then shows more.
    is_apart = above_a_gap(np.where(is_usable, excess, typical), count // ONE_APART_IN)[suspects]
    is_apart &= (excess[suspects] > DOUBLED**2 * typical) & (broad > np.log(NOTABLE))
    is_apart &= checked.has_many_zeros & (checked.summary.row_count[suspects] >= STEADY_LOSS)
    is_apart &= ~_follow_a_pattern(checked, suspects, broad)
    if_doubled, otherwise = (critical_value(count, rate, count) for rate in (PEER_RATE, WARNING_RATE))
    chosen = (sizes > np.log(SERIOUS)) & (scores > np.where(sizes > np.log(DOUBLED), if_doubled, otherwise))
    chosen |= is_apart
    # A few rare events are enough to make a 0/1 profile stand out.
    is_serious = chosen.any() and not checked.is_binary
    if not is_serious:
        chosen = (sizes > np.log(NOTABLE)) & (scores > critical_value(count, NOTE_RATE))
    if not chosen.any():
        return None
    rows, ids = suspects[chosen], checked.residuals.study.samples[checked.view.rows]
    evidence = Evidence.of_named(
        "Loss over what the model expects", "sample", ids, checked.sample_excess, rows
    )
    samples = checked.sample_names(rows)
    message = (
        f"In view {checked.name!r}, {counted(len(samples), 'sample')} of {count:,} had large residuals "
        f"across many features: {listing(samples)}. The worst has {evidence.text()} times the loss that the "
        f"model expects, and a typical sample {evidence.text(typical)}."
    )
    words, evidence = {"them": "it" if len(samples) == 1 else "them"}, evidence.beside(typical, "Typical")
    level = level_of(is_serious)
    return Observation(level, excess[rows[0]], message, samples=samples, words=words, evidence=evidence)


def _beside_peers(checked: CheckedView, suspects: Array, count: int) -> tuple[Array, Array, Array]:
    """The log size of each suspect's residuals over that of its like, and the same in their SDs.

    Both are 0 for one that lies within the draws. Third comes the log size by root mean square, whatever the
    draws. No entry counts for much in any of them, so many must be off.
    """
    subsample = checked.to_draw(rows=suspects)
    family, eta, observed = subsample.predictor.family, subsample.predictor.eta(), subsample.observed
    places = np.searchsorted(subsample.rows, suspects)

    def deviances(values: Array) -> Array:
        return np.asarray(np.sqrt(np.fmax(2 * family.divergence(values, eta), 0)))

    unit = np.ones(len(subsample.columns))
    if not checked.has_distribution:
        squares = np.nan_to_num(np.square(deviances(subsample.data)), posinf=0.0)
        unit = np.sqrt(ratio(squares.sum(axis=0), observed.sum(axis=0)))
    gain, seen = np.nan_to_num(ratio(1.0, unit)), np.maximum(observed.sum(axis=1), 1)

    def clipped(values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmin(deviances(values) * gain, CLIP))

    def sizes(values: Array) -> Array:
        return np.asarray(np.sqrt(clipped(values).sum(axis=1) / seen))

    draws = Draws(subsample, alike="samples")
    chance = against_draws(sizes, subsample, checked.rng(), among=count, draws=draws, only=places)
    is_known = chance.observed > 0
    centre = np.maximum(chance.centre, NO_NOISE)
    logs = 2 * np.log(np.where(is_known, chance.observed / centre, 1.0))
    total, depth = checked.summary.row_total[subsample.rows], None
    if checked.noise_follows_size and total.any() and not checked.is_binary:
        depth = np.log((total + ADDED_DEPTH * total.mean()) / checked.summary.row_count[subsample.rows])
    logs = above_trend(logs, depth)
    is_peer = is_known & np.isin(subsample.rows, checked.to_draw().rows)
    own = logs[places] * chance.is_beyond[places]
    but_worst = np.square(np.sort(clipped(subsample.data), axis=1)[:, :-1]).sum(axis=1)
    broad = above_trend(np.log(np.maximum(np.sqrt(but_worst / seen), NO_NOISE)), depth)[places]
    return own, np.nan_to_num(ratio(own, spread_of(logs[is_peer]) if is_peer.any() else 0.0)), broad


def _follow_a_pattern(checked: CheckedView, rows: Array, excess: Array) -> Array:
    """Whether most of each row's excess is leftover structure that many samples share."""
    patterns = checked.clear_patterns
    if not patterns.singular.size or checked.panel.is_subsample:
        return np.zeros(len(rows), dtype=bool)
    weights = np.square(patterns.samples)
    shared = (weights * (weights < OWN_PATTERN)) @ np.square(patterns.singular)
    squares = np.einsum("ij,ij->i", checked.panel.values, checked.panel.values)
    held = np.nan_to_num(ratio(shared, squares))[np.searchsorted(checked.panel.rows, rows)]
    return np.asarray(held > (1 - np.exp(-2 * excess)) / 2)
