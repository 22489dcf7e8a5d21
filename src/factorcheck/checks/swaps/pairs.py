"""Which exchanges have enough evidence, and how many planted swaps would have had it."""

from math import log
from typing import NamedTuple

import numpy as np

from factorcheck.checks.swaps.exchange import MOST_SUSPECTS, Exchange
from factorcheck.core.types import Array

#: The regressions are learned from at most this many rows, and applied to this many at a time.
MOST_TRAINING, CHUNK_ROWS = 3000, 50_000
PLANTED = 400
#: So many refits, each without one row in so many, measure the optimism of their evidence.
FOLDS, ROWS_PER_HELD_OUT = 4, 8
#: It is about this much. If so few planted swaps pass by less, it is not worth measuring.
USUAL_OPTIMISM, FEW_IN_DOUBT = 4.0, 0.03
#: The evidence must exceed 2 log n, for an n of at least this: a small study knows its errors poorly.
LEAST_COUNTED = 150
#: It must do so by up to this much where few planted swaps reach that: among many samples that the views
#: can hardly tell apart, an odd pair is more often chance than a swap.
LOW_POWER_MARGIN = 6.0
#: And by this range more for skewed data, such as counts, whose errors differ from place to place.
SKEWED_MARGINS = 1.0, 9.0
#: The less clear sample of a pair must bring this fraction of the evidence that is counted.
LEAST_PART = 0.25
#: Of the evidence that is needed, a pair's rough evidence must reach the first part for it to be judged
#: exactly, and its exact evidence the second for a refit without it.
CANDIDATE_PART, REFIT_PART = 0.2, 0.25
#: That refit leaves out one pair for this many training rows at most, so that most of them remain.
ROWS_PER_LEFT_OUT = 8
#: Each refit may uncover another pair; few studies have more to uncover than this.
MOST_REFITS = 3
#: The rows held beside the training ones: more than the suspects, since a refit reorders them.
MOST_HELD = 4 * MOST_SUSPECTS


class BothWays(NamedTuple):
    """Each side predicted from the other. Both estimate one likelihood ratio, with different errors."""

    forward: Exchange
    backward: Exchange

    @classmethod
    def of(cls, left: Array, right: Array, training: Array) -> "BothWays":
        """Fit to the rows where `training` is true."""
        return cls(Exchange.of(left, right, training), Exchange.of(right, left, training))

    def evidence(self, pairs: Array, planted: bool = False) -> Array:
        """The log likelihood ratio of an exchange, as far as both samples bear it out."""
        forward, backward = self.forward.gains(*pairs), self.backward.gains(*pairs)
        # A sample's two gains are in opposite rows once it is swapped, and in the same row before.
        gains = -(forward + backward) / 2 if planted else (forward + backward[::-1]) / 2
        return np.asarray(np.minimum(gains.sum(axis=0), gains.min(axis=0) / LEAST_PART))

    def ranked(self, least: float) -> tuple[Array, Array]:
        """The candidates, strongest first, each row in one pair at most; and their evidence."""
        pairs = np.hstack([exchange.candidates(least) for exchange in self])
        evidence = self.evidence(pairs)
        kept, taken = [], set[int]()
        for number in np.argsort(-evidence, kind="stable"):
            if taken.isdisjoint(pair := pairs[:, number].tolist()):
                kept.append(number)
                taken.update(pair)
        return pairs[:, kept], evidence[kept]


def screen_pairs(
    left: Array, right: Array, priority: Array, rng: np.random.Generator, margin: float, skewed: bool
) -> tuple[Array, Array, float]:
    """The pairs of rows (2 x pairs) that one side has swapped, their evidence, and the power."""
    base = 2 * log(max(len(left), LEAST_COUNTED))
    training = np.zeros(len(left), dtype=bool)
    training[np.argsort(priority)[:MOST_TRAINING]] = True
    if not _both_vary(left, right, training):
        return np.empty((2, 0), dtype=np.intp), np.empty(0), 0.0
    rows = _rows_worth_holding(left, right, training)
    left, right, training = left[rows], right[rows], training[rows]
    tried = np.flatnonzero(training)[random_pairs(int(training.sum()), PLANTED, rng)]

    fit, pairs, evidence = _without_swaps(left, right, training, base)
    planted = fit.evidence(tried, planted=True) * fit.forward.would_be_suspects(*tried)
    missed = float(np.mean(planted <= base))
    skewed_margin = np.interp(missed, (0, 1), SKEWED_MARGINS) if skewed else 0.0
    threshold = base + margin + LOW_POWER_MARGIN * missed**2 + skewed_margin
    found = evidence > threshold
    if np.mean((planted > threshold) & (planted < threshold + USUAL_OPTIMISM)) > FEW_IN_DOUBT:
        planted = planted - _optimism(left, right, fit, threshold, rng)
    return rows[pairs[:, found]], evidence[found], float(np.mean(planted > threshold))


def _optimism(left: Array, right: Array, fit: BothWays, threshold: float, rng: np.random.Generator) -> float:
    """How much more evidence `fit` has for a planted swap near the threshold than a fit without its rows.

    A fit chooses its penalties and directions to suit the rows as it sees them. That favours undoing a swap
    planted afterwards, and a real one has no such help.
    """
    training = fit.forward.ridge.training
    rows = rng.permutation(np.flatnonzero(training))
    size, gaps = max(len(rows) // ROWS_PER_HELD_OUT, 2), []
    for held in rows[: FOLDS * size].reshape(FOLDS, size):
        rest, tried = training.copy(), held[random_pairs(size, PLANTED // FOLDS, rng)]
        rest[held] = False
        if _both_vary(left, right, rest):
            seen, unseen = (own.evidence(tried, True) for own in (fit, BothWays.of(left, right, rest)))
            gaps += list((seen - unseen)[np.abs((seen + unseen) / 2 - threshold) < threshold])
    return float(np.mean(gaps)) if gaps else 0.0


def _without_swaps(left: Array, right: Array, training: Array, base: float) -> tuple[BothWays, Array, Array]:
    """The fit without the likeliest swaps, its candidates and their evidence.

    A swap makes the errors' tails look heavy, and so hides itself and others. Once those left out are borne
    out, the next pair is therefore given the chance that it would have had alone.
    """
    fit = BothWays.of(left, right, training)
    pairs, evidence = fit.ranked(CANDIDATE_PART * base)
    most, n_left_out = training.sum() // ROWS_PER_LEFT_OUT, 0
    for _ in range(MOST_REFITS):
        n_clear = np.count_nonzero(evidence > base)
        count = int(min(n_clear + 1, np.count_nonzero(evidence > REFIT_PART * base), most))
        rest = training.copy()
        rest[pairs[:, :count]] = False
        if count <= n_left_out or not _both_vary(left, right, rest):
            break
        fit, n_left_out = BothWays.of(left, right, rest), count
        pairs, evidence = fit.ranked(CANDIDATE_PART * base)
    return fit, pairs, evidence


def _both_vary(left: Array, right: Array, rows: Array) -> bool:
    return bool(np.ptp(left[rows], axis=0).any() and np.ptp(right[rows], axis=0).any())


def _rows_worth_holding(left: Array, right: Array, training: Array) -> Array:
    """The training rows and the worst-predicted of the others, ascending."""
    seen, unseen = np.flatnonzero(training), np.flatnonzero(~training)
    if len(unseen) <= MOST_HELD:
        return np.arange(len(left))
    misfits = []
    for start in range(0, len(unseen), CHUNK_ROWS):
        rows = np.append(seen, unseen[start : start + CHUNK_ROWS])
        misfits.append(Exchange.of(left[rows], right[rows], training[rows]).misfits[len(seen) :])
    worst = np.argpartition(np.concatenate(misfits), -MOST_HELD)[-MOST_HELD:]
    return np.sort(np.append(seen, unseen[worst]))


def random_pairs(n: int, count: int, rng: np.random.Generator) -> Array:
    """2 x `count` rows, the two of a pair never the same."""
    one = rng.integers(n, size=count)
    return np.stack([one, (one + rng.integers(1, n, size=count)) % n])
