"""What would give single samples away: small views, rare features, and the ids in messages."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, counted
from factorcheck.core.text import QUOTED
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import Matrix, Selection
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.matrix.tiles import dense_tiles, stored_entries
from factorcheck.matrix.transformed import Transformed
from factorcheck.study.aligned import AlignedView, Study

#: Sums over fewer samples give their values away.
LEAST_POOLED = 5
#: So does a feature's sum of squares, however it was centred, if one sample holds more than this part of it.
MOST_OF_ONE = 0.9
HIDDEN = "…"
#: Outside quotes, a number this short is a count and no id.
_SHORT_NUMBER = re.compile(r"\d{1,4}")


def require_poolable(sizes: Mapping[str, int]) -> None:
    """Refuse to anonymise views with these numbers of samples. An empty view gives nothing away."""
    for view, size in sizes.items():
        if 0 < size < LEAST_POOLED:
            raise InputError(
                f"View {view!r} has {counted(size, 'sample')}, and sums over fewer than {LEAST_POOLED} give "
                "their values away, so the output cannot be anonymised. Add samples, or leave out the view "
                "or the option anonymise."
            )


def rare_features(view: AlignedView) -> Array:
    """Which features few samples have: observed, other than zero, or off a value that the rest share."""
    moments = view.summary.overall
    zero = np.zeros((1, len(view.features)))
    # Logs, centring and imputing move "absent" to the lowest value; and a call may be rare as a 0.
    differing = _differing(view.matrix, np.vstack([zero, moments.lowest, moments.highest]))
    off_shared = np.where(2 * differing[1:] < moments.count, differing[1:], 0)
    counts = [moments.count, differing[0], *off_shared]
    if (measured := _untransformed(view.matrix)) is not view.matrix:
        counts.append(_differing(measured, zero)[0])  # Log-ratios give each sample's zeros another value.
    farthest = np.maximum(moments.highest - moments.mean, moments.mean - moments.lowest)
    is_one_sample = (np.square(farthest) > MOST_OF_ONE * moments.total_ss) & (moments.total_ss > 0)
    return np.asarray(np.any([(own > 0) & (own < LEAST_POOLED) for own in counts], axis=0) | is_one_sample)


def _untransformed(matrix: Matrix) -> Matrix:
    if isinstance(matrix, Transformed):
        return _untransformed(matrix.source)
    if isinstance(matrix, Selection) and (source := _untransformed(matrix.source)) is not matrix.source:
        return source.select(matrix.rows, matrix.columns)
    return matrix


def _differing(matrix: Matrix, levels: Array) -> Array:
    """For each row of `levels`, how many of each feature's observed entries have another value."""
    result = Blocks.of(matrix).fold(partial(_count_differing, levels), label="Finding rare features")
    return np.asarray(result.sums["differing"])


def _count_differing(levels: Array, block: Block) -> Partial:
    counts = np.zeros(levels.shape, np.int64)
    if sparse.issparse(block):
        values, columns, _ = stored_entries(block)
        tally = partial(np.bincount, minlength=block.shape[1])
        counts += (block.shape[0] - tally(columns)) * (levels != 0)
        counts += [tally(columns[(values != own[columns]) & ~np.isnan(values)]) for own in levels]
    else:
        for _, tile in dense_tiles(block):
            counts += ((tile != levels[:, None]) & ~np.isnan(tile)).sum(axis=1)
    return Partial(sums={"differing": counts})


class Redactor:
    """Takes out of a message every sample id, and all quoted text that is not known to be harmless.

    It refuses a study that is too small to be anonymised.
    """

    def __init__(self, study: Study, harmless: Iterable[pd.Index] = ()) -> None:
        views = study.views.items()
        require_poolable({name: int(np.count_nonzero(view.summary.row_count)) for name, view in views})
        self._study, self._further = study, list(harmless)

    @cached_property
    def hidden_features(self) -> dict[str, pd.Index]:
        """By view, the ids of the rare features."""
        return {name: view.features[rare_features(view)] for name, view in self._study.views.items()}

    @cached_property
    def shown_features(self) -> set[str]:
        """The ids that a message may hold. It may be about any view, so they are rare in none."""
        fitted = {str(name) for view in self._study.views.values() for name in view.features}
        return fitted - {str(name) for own in self.hidden_features.values() for name in own}

    @cached_property
    def _ids(self) -> set[str]:
        study, lost = self._study, self._study.unmatched
        lists = study.model.samples, study.data.samples, lost.loc[lost["kind"] == "sample", "id"]
        return {str(name) for own in lists for name in own}

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._ids))

    @cached_property
    def _harmless(self) -> set[str]:
        study = self._study
        lists = [study.model.views, study.data.views, study.factors, study.data.metadata.columns]
        names = {str(name) for own in [*lists, *self._further] for name in own}
        names = (names | self.shown_features) - self._ids
        return {*map(repr, names), *map('"{}"'.format, names)}

    def __call__(self, message: str) -> str:
        text = re.sub(QUOTED, lambda found: found[0] if found[0] in self._harmless else HIDDEN, message)
        starts, ends = (
            [own.start() for own in re.finditer(edge, text)] for edge in (r"(?<![^\W_])", r"(?![^\W_])")
        )
        for start in reversed(starts):
            spans = (text[start:end] for end in reversed(ends) if start < end <= start + self._longest)
            if name := next(
                (own for own in spans if own in self._ids and not _SHORT_NUMBER.fullmatch(own)), None
            ):
                text = text[:start] + HIDDEN.ljust(len(name), "\0") + text[start + len(name) :]
        return re.sub(f"{HIDDEN}((, | and ){HIDDEN})+", HIDDEN, text.replace("\0", ""))
