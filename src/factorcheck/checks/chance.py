"""What chance makes of a statistic: the one rule by which every check judges its data against draws."""

from collections.abc import Callable
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from factorcheck.core.types import Array
from factorcheck.study.draws import Draws
from factorcheck.study.subsample import Subsample

#: The chance that one check, on one view in which the model holds, raises a warning; or a note.
WARNING_RATE, NOTE_RATE = 0.002, 0.05
#: Draws double in number from the first to the second, unless their entries would pass the third.
FIRST_DRAWS, MOST_DRAWS, MOST_DRAWN = 5, 160, 2**20
#: The entries of a subsample that is taken in order to be drawn.
DRAWN_CELLS = 2**16
#: Less than this part of the way to the limit of endless draws, more draws would change nothing.
HOPELESS = 0.6
#: Each look is another chance to err, so all but the last are this many times stricter.
EARLY = 5


class Chance(NamedTuple):
    """A statistic on the data, its mean over draws, and the most that draws are likely to reach."""

    observed: Array
    centre: Array
    limit: Array

    @property
    def is_beyond(self) -> Array:
        """Where the data lie beyond the draws."""
        return np.asarray(self.observed > self.limit)


def critical_value(count: int, rate: float = WARNING_RATE, df: float | None = None) -> float:
    """What the largest of `count` z scores passes at that rate; or t scores of `df` degrees of freedom."""
    tail = rate / max(count, 1)
    return float(-ndtri(tail) if df is None else -stdtrit(max(df, 1), tail))


def chance_of(
    observed: ArrayLike,
    drawn: Callable[[], ArrayLike],
    cells: int,
    among: int = 1,
    only: Array | EllipsisType = ...,
) -> Chance:
    """Call `drawn` until each value is clearly beyond the draws or clearly not, or the budget is spent.

    The limit is a prediction bound from the draws' mean and SD, so few draws settle only plain cases.

    Args:
        observed: The statistic on the data: one value or several, high where the fit is bad.
        drawn: The same on a new draw, which has `cells` entries.
        among: The number of samples or features from which these were picked as the worst.
        only: The positions of the values that have to be settled, if not all.
    """
    observed, values, count = np.asarray(observed, float), list[ArrayLike](), FIRST_DRAWS
    while True:
        is_last = 2 * count > min(MOST_DRAWS, max(MOST_DRAWN // cells, 2 * FIRST_DRAWS))
        reach = critical_value(among if is_last else EARLY * among, df=count - 1)
        values += [drawn() for _ in range(count - len(values))]
        draws = np.nan_to_num(np.array(values, float))
        centre, spread = draws.mean(axis=0), draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / count)
        limit = np.maximum(centre + reach * spread, draws.max(axis=0))
        is_open = (observed <= limit) & (observed > centre + HOPELESS * critical_value(among) * spread)
        # Draws that are all alike may only have missed a rare event.
        is_open |= (spread == 0) & (observed > limit)
        if is_last or not is_open[only].any():
            return Chance(observed, centre, limit)
        count *= 2


def against_draws(
    statistic: Callable[[Array], ArrayLike],
    subsample: Subsample,
    rng: np.random.Generator,
    *,
    among: int = 1,
    only: Array | EllipsisType = ...,
    draws: Draws | None = None,
    effort: int = 1,
) -> Chance:
    """A statistic of a subsample's values, on the data and on draws. `effort` multiplies their budget."""
    source = draws or Draws(subsample)
    observed = statistic(subsample.data)
    return chance_of(
        observed, lambda: statistic(source.draw(rng)), subsample.data.size // effort, among, only
    )
