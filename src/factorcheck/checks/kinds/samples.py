"""Samples whose residuals are large across many features."""

import numpy as np

from factorcheck.checks.chance import NOTE_RATE, WARNING_RATE, against_draws, critical_value
from factorcheck.checks.checkup import CheckedView
from factorcheck.checks.excerpt import CLIP
from factorcheck.checks.finding import Evidence, Measured, Observation, Verdict, level_of, too_few
from factorcheck.checks.kind import Kind, each_view, inexact_fit
from factorcheck.checks.robust import above_trend, spread_of, worst_first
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
#: The power is that of naming a sample whose residuals are this many times what they were.
PLANTED = 3
MOST_SUSPECTS = 100
EFFORT = 8  # Few samples get as far as the draws, and one with few counts takes many to settle.
NO_NOISE = 1e-3  # Stands for the size of a sample that is fitted exactly.
ADDED_DEPTH = 0.01  # Of the mean depth: keeps an empty sample's log finite.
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
    suspects = worst_first(excess, is_suspect)[:MOST_SUSPECTS]
    noise = SampleNoise(checked, suspects, count)
    rows, is_serious = noise.named()
    found = _describe(checked, rows, count, typical, is_serious=is_serious) if len(rows) else None
    return found if checked.is_binary else Measured(found, noise.power(), "samples whose noise tripled")


def _describe(
    checked: CheckedView, rows: Array, count: int, typical: float, *, is_serious: bool
) -> Observation:
    ids, excess = checked.residuals.study.samples[checked.view.rows], checked.sample_excess
    evidence = Evidence.of_named("Loss over what the model expects", "sample", ids, excess, rows)
    samples = checked.sample_names(rows)
    message = (
        f"In view {checked.name!r}, {counted(len(samples), 'sample')} of {count:,} had large residuals "
        f"across many features: {listing(samples)}. The worst has {evidence.text()} times the loss that the "
        f"model expects, and a typical sample {evidence.text(typical)}."
    )
    words, evidence = {"them": "it" if len(samples) == 1 else "them"}, evidence.beside(typical, "Typical")
    effect = np.nan_to_num(excess[rows[0]], nan=np.inf, posinf=np.inf)
    return Observation(level_of(is_serious), effect, message, samples=samples, words=words, evidence=evidence)


class SampleNoise:
    """The size of the residuals in suspects, picked from `count` samples, and in a subsample of peers."""

    def __init__(self, checked: CheckedView, suspects: Array, count: int) -> None:
        self.checked, self.suspects, self.count = checked, suspects, count
        columns = checked.commonest if checked.has_many_zeros else None
        self.subsample = subsample = checked.to_draw(suspects, columns)
        self.family, self.eta = subsample.predictor.family, subsample.predictor.eta()
        self.fit, observed = self.family.mean(self.eta), subsample.observed
        losses = self.family.divergence(subsample.data, self.eta)
        expected = observed * (self.family.expected_loss(self.fit) if checked.has_distribution else 0.5)
        self.gain, self.most = self._weights(np.nan_to_num(losses, posinf=0.0), expected)
        # A mean size resists heavy tails. Among many zeros it is that of the zeros, so squares serve there.
        self.exponent = 1.0 if checked.has_many_zeros else 0.5
        self.expected = np.maximum((expected**self.exponent).sum(axis=1), NO_NOISE)
        self.own = self._sizes(losses)
        depth = np.nan_to_num(ratio(np.sum(self.fit, axis=1, where=observed), observed.sum(axis=1))).clip(0)
        follows_depth = (checked.noise_follows_size or checked.summary.lowest == 0) and depth.any()
        #: Each row's log size over that of rows of like depth.
        self.logs = above_trend(
            np.log(self.own), np.log(depth + ADDED_DEPTH * depth.mean()) if follows_depth else None
        )
        self.is_peer = (self.own > NO_NOISE) & np.isin(subsample.rows, checked.to_draw(None, columns).rows)
        self.spread = spread_of(self.logs[self.is_peer]) if self.is_peer.any() else np.inf

    def _weights(self, losses: Array, expected: Array) -> tuple[Array, float]:
        """What brings each feature's loss to the expected one; and the most that an entry then counts."""
        most = CLIP**2 / 2
        gain = np.nan_to_num(ratio(expected.sum(axis=0), losses.sum(axis=0)))
        if self.checked.has_distribution:
            return np.minimum(gain, 1), most
        if self.checked.has_many_zeros:
            # In a rare feature's own units, any value but 0 is extreme.
            gain = np.full(len(gain), np.nan_to_num(ratio(expected.sum(), losses.sum())))
            is_filled = self.subsample.data > 0
            most *= max(2 * gain[0] * losses[is_filled].sum() / max(is_filled.sum(), 1), 1)
        return gain, most

    def _sizes(self, losses: Array) -> Array:
        with np.errstate(invalid="ignore"):
            held = np.nansum(np.clip(losses * self.gain, 0, self.most) ** self.exponent, axis=1)
        return np.asarray(np.fmax(ratio(held, self.expected) ** (0.5 / self.exponent), NO_NOISE))

    def sizes(self, values: Array) -> Array:
        """Each row's residual size, about 1, if it held these values. It takes many entries to raise it."""
        return self._sizes(self.family.divergence(values, self.eta))

    def _are_serious(self, sizes: Array) -> Array:
        """A row that is noisy only for its depth does the fit no harm."""
        logs = self.logs + np.log(sizes / self.own)
        far, near = (critical_value(self.count, rate, self.count) for rate in (PEER_RATE, WARNING_RATE))
        least = NOTABLE if self.checked.has_many_zeros else SERIOUS
        is_large = (logs > np.log(least)) & (sizes > least * np.median(self.own))
        return np.asarray(is_large & (logs > self.spread * np.where(logs > np.log(DOUBLED), far, near)))

    def named(self) -> tuple[Array, bool]:
        """The suspects that are noisier than both their peers and the draws; and whether seriously."""
        checked, places = self.checked, np.searchsorted(self.subsample.rows, self.suspects)
        logs = self.logs[places]
        is_notable = logs > max(np.log(NOTABLE), self.spread * critical_value(self.count, NOTE_RATE))
        if is_notable.any():
            is_notable &= ~_follow_a_pattern(checked, self.suspects, logs)
        if is_notable.any():
            is_notable &= against_draws(
                self.sizes,
                self.subsample,
                checked.rng(),
                among=self.count,
                draws=Draws(self.subsample, alike="samples"),
                only=places[is_notable],
                effort=EFFORT,
            ).is_beyond[places]
        # A few rare events are enough to make a 0/1 profile stand out.
        is_serious = is_notable & self._are_serious(self.own)[places] & (not checked.is_binary)
        return self.suspects[is_serious if is_serious.any() else is_notable], bool(is_serious.any())

    def power(self) -> float:
        """The fraction of the peers that would get a warning, if each in turn had the planted noise."""
        planted = self.checked.like_data(self.fit + PLANTED * (self.subsample.data - self.fit))
        sizes = self.sizes(planted)
        is_named = self._are_serious(sizes)
        if self.checked.has_distribution and self.checked.has_many_zeros:
            # It must pass the draws too. The variance of a sum of losses is about its mean.
            is_named &= sizes > 1 + critical_value(self.count) / (2 * np.sqrt(self.expected))
        return float(is_named[self.is_peer].sum() / max(self.is_peer.sum(), 1))


def _follow_a_pattern(checked: CheckedView, rows: Array, excess: Array) -> Array:
    """Whether most of each row's log `excess` is structure that many share, and the rest is slight."""
    patterns = checked.clear_patterns
    if not patterns.singular.size or checked.panel.is_subsample:
        return np.zeros(len(rows), dtype=bool)
    weights = np.square(patterns.samples)
    shared = (weights * (weights < OWN_PATTERN)) @ np.square(patterns.singular)
    squares = np.einsum("ij,ij->i", checked.panel.values, checked.panel.values)
    held = np.nan_to_num(ratio(shared, squares))[np.searchsorted(checked.panel.rows, rows)]
    squared = np.exp(2 * excess)
    return np.asarray(squared * (1 - held) < np.minimum((1 + squared) / 2, SERIOUS**2))
