"""How the columns or rows of a table differ from one another in their names and values."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from factorcheck.core.numerics import SD_PER_MAD, evenly_spaced, ratio
from factorcheck.core.types import Array

#: Annotation stands within so many lines of an end. So many others, and cells in all, represent the table.
EDGE, MOST_LINES, MOST_CELLS = 30, 1000, 200_000
#: Fewer values than this show nothing about a line, short of a gross difference in size.
LEAST_VALUES = 5
#: Sizes that are this many robust standard deviations apart are not of one kind.
FAR = 6
#: A sum or mean was rounded by at most this share of itself.
ROUNDING = 2e-3
#: Among so many lines, every run of neighbours is tried as the parts of a total, on so many entries.
MOST_PARTS, TOTAL_ENTRIES = 60, 12  #: In a sorted table, over this share of the steps go one way.
SORTED = 0.9
#: A block is of one kind, whole numbers or fractions, if at most this share of its lines is of the other.
MIXED_KINDS = 0.25
#: Beyond this share, negative values are no rounding or background subtraction.
MANY_NEGATIVE = 0.1
#: The rank correlation from which samples agree on which features are high.
AGREEING = 0.6

_RAW_FILE = re.compile(r"\.(d|raw|mzx?ml|wiff2?|dia|htrms|[bs]am|cram|cel|f(ast)?q)(\.gz)?$", re.IGNORECASE)
_BARCODE = re.compile(r"[ACGTN]{8,}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|%")


def words_of(name: str) -> list[str]:
    """'os' and 'days' for 'OS_days'; 'calc' and 'mz' for 'CalcMz'."""
    return [word.lower() for word in _WORD.findall(name)]


def named_alike(names: list[str], known: Array) -> Array:
    """Which names are of raw files, or numbered as most are: 'kid_1' and 'liv_2', but not 'log2FC'."""
    shapes = [re.sub(r"[^\W_]+", "a", name) if re.search(r"\d", name) else None for name in names]
    shapes = [
        "barcode" if _BARCODE.fullmatch(name) else shape for name, shape in zip(names, shapes, strict=True)
    ]
    counts = Counter(
        shape for shape, own in zip(shapes, known, strict=True) if shape and (own or not known.any())
    )
    usual, count = counts.most_common(1)[0] if counts else ("", 0)
    alike = np.array([shape == usual and count > 1 for shape in shapes])
    stems = pd.Series([re.split(r"[\W\d_]", name)[0] for name in names])
    shared = stems.where(alike).duplicated(keep=False).to_numpy() & alike
    are_files = np.array([_RAW_FILE.search(name) is not None for name in names])
    return np.asarray((shared if 2 * shared.sum() > alike.sum() else alike) | are_files)


def _middle(values: Array) -> tuple[float, float]:
    """The median and a robust standard deviation of the finite values."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.nan, np.nan
    median = float(np.median(values))
    return median, SD_PER_MAD * float(np.median(np.abs(values - median)))


@dataclass(frozen=True, eq=False)
class Profile:
    """The lines at both ends of a side and a sample of the others, on a sample of their entries."""

    #: All the lines, and the positions among them of those that are described.
    whole: Array
    places: Array
    names: list[str]
    values: Array

    @classmethod
    def of(cls, lines: Array, ids: pd.Index, candidates: Array) -> "Profile":
        """Of the lines at the positions `candidates`."""
        sampled = candidates[evenly_spaced(len(candidates), MOST_LINES)]
        places = np.unique(np.concatenate([candidates[:EDGE], sampled, candidates[-EDGE:]]))
        values = lines[np.ix_(places, evenly_spaced(lines.shape[1], MOST_CELLS // len(places)))]
        few = lines[np.ix_(candidates, evenly_spaced(lines.shape[1], TOTAL_ENTRIES))]
        whole = np.zeros((len(lines), few.shape[1]))
        whole[candidates] = np.where(np.isfinite(few), few, 0)
        return cls(whole, places, ids[places].tolist(), np.where(np.isfinite(values), values, np.nan))

    @cached_property
    def count(self) -> Array:
        """The number of values in each line."""
        return np.asarray(np.isfinite(self.values).sum(axis=1))

    @cached_property
    def size(self) -> Array:
        """The mean order of magnitude of each line's non-zero values, less the extremes of several."""
        sizes = np.log10(np.abs(np.where(self.values == 0, np.nan, self.values)))
        counts = np.isfinite(sizes).sum(axis=1)
        is_trimmed = counts >= LEAST_VALUES
        extremes = np.where(is_trimmed, np.fmin.reduce(sizes, axis=1) + np.fmax.reduce(sizes, axis=1), 0)
        return ratio(np.nansum(sizes, axis=1) - extremes, counts - 2 * is_trimmed)

    @cached_property
    def n_nonzero(self) -> Array:
        """The number of non-zero values in each line."""
        return np.asarray((np.nan_to_num(self.values) != 0).sum(axis=1))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the lines are in order of abundance, which puts the extremes at the ends."""
        steps = np.diff(ratio(np.nansum(self.values, axis=1), self.count))
        return bool(max((steps >= 0).mean(), (steps <= 0).mean()) > SORTED)

    @cached_property
    def is_whole(self) -> Array:
        """Whether a line holds whole numbers, but for a few that were imputed or averaged."""
        values = np.nan_to_num(self.values)
        return np.asarray(4 * (values != np.rint(values)).sum(axis=1) <= self.n_nonzero)

    @cached_property
    def varies(self) -> Array:
        """Whether a line has enough values, and not all the same."""
        spread = np.fmax.reduce(self.values, axis=1) - np.fmin.reduce(self.values, axis=1)
        return np.asarray((self.count >= LEAST_VALUES) & (spread > 0))

    def other_size(self, block: Array, factor: float) -> Array:
        """The lines that are `factor` times larger or smaller than the block, and far outside its spread."""
        median, spread = _middle(self.size[block])
        return np.asarray(np.abs(self.size - median) > max(np.log10(factor), FAR * spread))

    def isolated(self, block: Array, factor: float) -> Array:
        """The lines whose size is parted from all ordinary lines by a gap wider than these spread over."""
        far = self.other_size(block, factor)
        ordinary = self.size[~far & np.isfinite(self.size)]
        if not len(ordinary):
            return np.zeros_like(far)
        gap = np.maximum(self.size - ordinary.max(), ordinary.min() - self.size)
        return np.asarray(far & self.varies & (gap > max(np.log10(factor), np.ptp(ordinary))))

    def other_kind(self, block: Array) -> Array:
        """Whole numbers among fractions, or fractions among whole numbers."""
        telling = self.varies & (self.n_nonzero >= 3)
        usual = self.is_whole[block & telling]
        if len(usual) < 2 or MIXED_KINDS < usual.mean() < 1 - MIXED_KINDS:
            return np.zeros_like(block)
        return np.asarray(telling & (self.is_whole != (usual.mean() > 0.5)))

    def other_sign(self, block: Array) -> Array:
        """Lines with many negative values, where the block has none."""
        n_negative = (self.values < 0).sum(axis=1)
        plain = block & (n_negative == 0)
        is_plain = 3 * plain.sum() >= 2 * block.sum() and self.count[plain].sum() >= 4 * LEAST_VALUES
        return np.asarray(self.varies & (n_negative > MANY_NEGATIVE * self.count) & is_plain)

    def other_range(self, block: Array) -> Array:
        """The lines whose values mostly lie outside the block's usual range, by more than its width."""
        ends = (own.reduce(self.values[block], axis=1) for own in (np.fmin, np.fmax))
        low, high = (_middle(end)[0] for end in ends)
        outside = (self.values < 2 * low - high) | (self.values > 2 * high - low)
        return np.asarray((self.count >= LEAST_VALUES) & (2 * outside.sum(axis=1) > self.count))

    def unrelated(self, block: Array) -> Array:
        """Where samples agree on which features are high, the lines that do not."""
        enough = self.count >= 6 * LEAST_VALUES
        if (block & enough).sum() < 3:
            return np.zeros(len(block), bool)
        ranks = pd.DataFrame(self.values).rank(axis=1, pct=True).to_numpy()
        ranks = np.nan_to_num(ranks - ratio(np.nansum(ranks, axis=1), self.count)[:, None])
        others = ranks[block].sum(axis=0) - ranks * block[:, None]
        lengths = np.linalg.norm(ranks, axis=1) * np.linalg.norm(others, axis=1)
        agreement = ratio((ranks * others).sum(axis=1), lengths)
        usual, spread = _middle(agreement[block & enough])
        # By chance alone, a correlation strays by about one over the root of the count.
        limit = usual - max(FAR * spread, 2 * usual / 3)
        return np.asarray(
            enough & (usual > AGREEING) & (agreement < limit) & (agreement * np.sqrt(self.count) < FAR)
        )

    def totals(self, suspects: Array, n_lines: int) -> Array:
        """Which of the suspects are the sum or mean of all other lines, or of a run of neighbours."""
        found = np.zeros(len(suspects), bool)
        for at in np.flatnonzero(suspects):
            own = self.whole[self.places[at]]
            if len(set(own[own != 0])) < LEAST_VALUES - 1 or n_lines < 3:
                continue
            if n_lines <= MOST_PARTS:
                running = np.cumsum([0 * own, *self.whole[np.delete(self.places, at)]], axis=0)
                starts, stops = np.triu_indices(len(running), 2)
                sums, counts = running[stops] - running[starts], (stops - starts)[:, None]
            else:
                sums, counts = (self.whole.sum(axis=0) - own)[None], np.array([[n_lines - 1]])
            # A sample can be close to the mean of its like; a total is closer than they are to each other.
            tolerance = ROUNDING * np.minimum(np.abs(own), 10 * own.std())
            found[at] = any(
                (np.abs(total - own) <= tolerance).all(axis=1).any() for total in (sums, sums / counts)
            )
        return found
