"""The curve of held-out error against rank, and the rank that it points to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.errors import InputError, listing, whole_number
from factorcheck.core.notes import Note, notes_from
from factorcheck.core.numerics import ratio
from factorcheck.core.progress import progress
from factorcheck.core.types import Array, Block
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.ranks.folds import Fold, Losses, make_folds
from factorcheck.model.data import Data
from factorcheck.model.model import Model

#: The ranks that a search climbs, until `PATIENCE` of them in a row bring nothing.
LADDER, PATIENCE = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30, 39, 50), 2
#: A rank is worse from this many standard errors: at 1 the choice follows the luck of a single fit, and at 2
#: it leaves out rare cell types. To claim any structure at all takes more.
WORSE, STRUCTURE = 1.5, 2
#: Differences in error below this come from where the fits stopped.
RESOLUTION = 1e-4
#: This part of the highest rank counts as that rank: the curve is rough, and a fit may drop a factor or two.
NEAR_TOP = 0.9
#: The best rank is settled to one part in this many; finer steps are lost in the error's noise.
FINEST_STEP = 15
COLUMNS = (
    "rank",
    "view",
    "heldout_error",
    "standard_error",
    "training_error",
    "n_factors",
    "difference_error",
)


class Point(NamedTuple):
    """The errors at one rank: of each view, and then pooled."""

    heldout: Array
    standard_error: Array
    training: Array
    n_factors: int


@dataclass
class Curve:
    """Fits each rank on request, from the last fit if that had a lower rank."""

    folds: list[Fold]
    seed: int
    points: dict[int, Point] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    unconverged: list[int] = field(default_factory=list)
    _latest: list[Model] = field(default_factory=list)
    _losses: dict[int, list[Losses]] = field(default_factory=dict)
    _first: list[Model] = field(default_factory=list)

    @property
    def views(self) -> list[str]:
        """The names of the views."""
        return list(self.folds[0].hidden)

    @property
    def max_rank(self) -> int:
        """The highest rank that every fold can fit."""
        return min(fold.fitter.max_rank for fold in self.folds)

    def add(self, rank: int) -> None:
        """Fit one more rank."""
        starts = self._latest if self.points and rank > max(self.points) else [None] * len(self.folds)
        pairs = zip(self.folds, starts, strict=True)
        models = [fold.fitter.fit(rank, self.seed, warm, final=False) for fold, warm in pairs]
        if not self.points:
            self._first = models
            self._record(0, [None] * len(models), 0)
            self.notes += [note for note in notes_from(models[0].notes) if note.topic == "counts"]
        self._record(rank, models, max(_n_live_factors(own) for own in models))
        self._latest = models
        if not all(model.fit and model.fit.converged for model in models):
            self.unconverged.append(rank)

    def _record(self, rank: int, models: Sequence[Model | None], n_factors: int) -> None:
        fits = list(zip(self.folds, models, self._first, strict=True))
        self._losses[rank] = []
        for number, (view, held_out) in enumerate(self.folds[0].hidden.items()):
            null = self._losses[0][number].hidden if rank else None
            hidden, training = zip(*(fold.losses(own, view, first) for fold, own, first in fits), strict=True)
            self._losses[rank].append(Losses(held_out.joined(hidden, null), sum(training)))
        self.points[rank] = _point(self._losses[rank], self._losses[0], n_factors)

    def difference_errors(self, rank: int) -> Array:
        """The standard error of a rank's excess over the least error, by view and pooled.

        Both ranks are scored on the same data, so most of their luck cancels.
        """
        views = zip(self._losses[rank], self._losses[self.lowest], self._losses[0], strict=True)
        spreads = np.array(
            [
                ratio(np.std(own.hidden - least.hidden) * np.sqrt(len(own.hidden)), null.hidden.sum())
                if len(own.hidden)
                else np.nan
                for own, least, null in views
            ]
        )
        return _with_pooled_spread(spreads)

    @property
    def lowest(self) -> int:
        """The rank with the least pooled error."""
        return min(sorted(self.points), key=lambda rank: self.points[rank].heldout[-1])

    @property
    def best(self) -> int:
        """The smallest rank whose excess over the least error may be luck."""
        least = self.points[self.lowest].heldout[-1]
        for rank in sorted(self.points):
            margin = (WORSE if rank else STRUCTURE) * self.difference_errors(rank)[-1]
            if self.points[rank].heldout[-1] <= least + max(margin, RESOLUTION):
                # Depth and covariates can beat the feature means without any factor.
                return rank if self.points[rank].n_factors else 0
        return 0

    @property
    def still_falling(self) -> bool:
        """Whether a rank above those tried may well do better."""
        last = max(self.points)
        at_top = min(self.lowest, self.points[last].n_factors) > NEAR_TOP * last
        has_room = last < self.max_rank and self.points[last].heldout[-1] > RESOLUTION
        return bool(self.best and at_top and has_room)

    def climb(self) -> None:
        """Go up the ladder while it pays, and then close the gap below the best rank."""
        ladder = sorted({min(rank, self.max_rank) for rank in LADDER})
        with progress("Trying ranks", len(ladder)) as advance:
            for rank in ladder:
                self.add(rank)
                advance()
                n_idle = sum(tried > max(self.best, 2) for tried in self.points)
                if n_idle >= PATIENCE and not self.still_falling:
                    break
            while (gap := self._gap()) is not None:
                self.add(gap)

    def _gap(self) -> int | None:
        best = self.best
        below = max((rank for rank in self.points if rank < best), default=best)
        return (below + best + 1) // 2 if best - below > max(1, best // FINEST_STEP) else None


def _n_live_factors(model: Model) -> int:
    """Those that add anything to the fit."""
    loaded = np.any([own.to_numpy().any(axis=0) for own in model.loadings.values()], axis=0)
    return int(np.sum(loaded & model.view_scores(model.views[0]).to_numpy().any(axis=0)))


def _point(losses: list[Losses], null: list[Losses], n_factors: int) -> Point:
    rows = []
    for own, means in zip(losses, null, strict=True):
        error = ratio(own.hidden.sum(), means.hidden.sum()), ratio(own.training, means.training)
        rows.append([error[0], _standard_error(own.hidden, means.hidden), error[1]])
    errors, spreads, training = np.array(rows).T
    scored = ~np.isnan(errors)
    count = scored.sum()
    return Point(
        np.append(errors, ratio(errors[scored].sum(), count)),
        _with_pooled_spread(spreads),
        np.append(training, ratio(training[scored].sum(), count)),
        n_factors,
    )


def _with_pooled_spread(spreads: Array) -> Array:
    scored = spreads[~np.isnan(spreads)]
    return np.append(spreads, ratio(np.linalg.norm(scored), len(scored)))


def _standard_error(losses: Array, null: Array) -> float:
    """Of the sum of `losses` over that of `null`, given the latter: its luck is the same for every rank."""
    if not (total := null.sum()):
        return np.nan
    own, common = (losses - losses.mean()) / total, (null - null.mean()) / total
    slope = np.nan_to_num(ratio(own @ common, common @ common))
    return float(np.linalg.norm(own - slope * common))


def search_ranks(
    method: type[Fitter],
    data: Data,
    masks: Mapping[str, Block],
    ranks: Any,
    seed: int,
    keywords: Mapping[str, Any],
) -> dict[str, Any]:
    """The curve over `ranks`, or over those worth trying if None, as values that JSON can hold."""
    method.require_keywords(keywords)
    wanted = None if ranks is None else _read_ranks(ranks)
    curve = Curve(make_folds(method, data, masks, keywords, seed), seed)
    if wanted is None:
        curve.climb()
    else:
        _try_each(curve, wanted)
    pooled = "pooled" if "pooled" not in curve.views else "(pooled)"
    rows = [
        [rank, view, *map(_plain, values), point.n_factors, _plain(paired)]
        for rank, point in sorted(curve.points.items())
        for view, paired, *values in zip(
            [*curve.views, pooled], curve.difference_errors(rank), *point[:3], strict=True
        )
    ]
    return {
        "method": method.name,
        "best": curve.best,
        "still_falling": curve.still_falling,
        "n_folds": len(curve.folds),
        "n_hidden": sum(own.size for fold in curve.folds for own in fold.hidden.values()),
        "rows": rows,
        "notes": [list(note) for note in (*_remarks(curve), *curve.notes)],
    }


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _read_ranks(ranks: Any) -> list[int]:
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise InputError(f"`ranks` lists the ranks to try, such as range(1, 11), not {ranks!r}.")
    wanted = sorted({whole_number("Each rank", rank, 0) for rank in ranks} - {0})
    if not wanted:
        raise InputError("`ranks` holds no rank of 1 or more. Pass some, such as range(1, 11).")
    return wanted


def _try_each(curve: Curve, ranks: list[int]) -> None:
    possible = [rank for rank in ranks if rank <= curve.max_rank]
    limit = f"The data can determine a rank of at most {curve.max_rank:,}"
    if not possible:
        raise InputError(f"{limit}, but the ranks to try begin at {ranks[0]:,}.")
    if len(possible) < len(ranks):
        curve.notes.append(Note("", "rank", f"{limit}, so higher ranks were left out."))
    with progress("Trying ranks", len(possible)) as advance:
        for rank in possible:
            curve.add(rank)
            advance()


def _remarks(curve: Curve) -> Iterable[Note]:
    if not curve.best:
        message = "No structure was found: no factor predicts hidden entries better than a fit without any."
        yield Note("", "rank_choice", message, "warning")
    if curve.still_falling:
        message = (
            f"The held-out error is still falling at rank {max(curve.points)}, the largest tried. The data "
            "may hold more factors: try higher ranks, or choose by what you can interpret."
        )
        yield Note("", "rank_choice", message)
    if curve.unconverged:
        ranks = listing(sorted(curve.unconverged))
        message = f"The fits of rank {ranks} had not converged. Raise max_iterations."
        yield Note("", "rank_choice", message)
    for view, error in zip(curve.views, curve.points[0].heldout, strict=False):
        if np.isnan(error):
            yield Note(view, "rank_choice", "Nothing hidden in this view varied, so its errors are NaN.")
