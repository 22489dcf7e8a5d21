"""The objective of a joint NMF in the solver's units: its views, their weights and the penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.nmf.dispersion import around_depth, lacks_dispersion
from factorcheck.fit.nmf.robust import robust_view
from factorcheck.fit.nmf.settings import NmfSettings
from factorcheck.fit.nmf.terms import packed_width
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.fit.starts import Stopping
from factorcheck.fit.subsample import representative_samples

#: Default tolerances. Coordinate descent takes longer steps than the multiplicative update, so it is as near
#: the end at a larger fall. Small inputs can afford more.
SQUARED_TOLERANCE, RATIO_TOLERANCE, SMALL_TOLERANCE = 5e-5, 2e-5, 1e-5
SMALL_ENTRIES = 2**17
#: Hessians cost the square of the rank, and a block's sums hold one for each feature.
NEWTON_RANK, HESSIAN_ENTRIES = 40, 2**23
#: Data of more than `SUBSAMPLE_ENTRIES` stored entries start from one sample in `SUBSAMPLE_PART`, within that
#: many entries. Fewer than `SUBSAMPLE_ROWS` samples would miss rare factors. Each view and group
#: gives `FEWEST_ROWS`.
SUBSAMPLE_ENTRIES, SUBSAMPLE_PART, SUBSAMPLE_ROWS, FEWEST_ROWS = 2**24, 8, 5000, 200
#: A weight or a mean this far below the largest would underflow in float32.
_FAINTEST = 1e-10


class Penalty(NamedTuple):
    """`l1 * sum(v) + l2 * sum(v ** 2) / 2`."""

    l1: float
    l2: float

    def of(self, values: Array) -> float:
        """The penalty on non-negative values."""
        if not any(self):
            return 0.0
        return float(self.l1 * values.sum(dtype=float) + self.l2 * np.square(values).sum(dtype=float) / 2)


class Factors(NamedTuple):
    """Scores, in the order of `Problem.samples`, and each view's loadings and, with groups, scales."""

    scores: Array
    loadings: list[Array]
    scales: Sequence[Array] = ()

    def of_view(self, number: int) -> ViewFit:
        """What one view has for itself."""
        return ViewFit(self.loadings[number], self.scales[number] if self.scales else None)


@dataclass(frozen=True, eq=False)
class Problem:
    """The largest view leads: samples take its order, and it is read once an iteration, the others twice."""

    views: list[NmfView]
    lead: int
    #: The samples with any observation, as positions among those of the data.
    samples: Array
    #: For each row of each view, its position in `samples`.
    places: list[Array]
    settings: NmfSettings
    #: Whether the fit serves only to predict hidden entries, beside fits of other ranks under the same loss.
    is_trial: bool = False
    #: For large data, the same problem for some of the samples, held in memory.
    subsample: "Problem | None" = None

    @classmethod
    def of(cls, inputs: FitInput, settings: NmfSettings) -> "Problem":
        """Measure the views, and weigh them."""
        views = [
            (robust_view if name in settings.outlier_cutoffs else NmfView.of)(view, view.family, inputs.codes)
            for name, view in inputs.views.items()
        ]
        lead = int(np.argmax([view.matrix.stored for view in views]))
        others = inputs.is_observed
        others[views[lead].samples] = False
        samples = np.append(views[lead].samples, np.flatnonzero(others))
        place = np.empty(len(others), np.intp)
        place[samples] = np.arange(len(samples))
        problem = cls(views, lead, samples, [place[view.samples] for view in views], settings)
        part = problem._subsample(inputs)
        source = part or problem
        dtype = np.float64 if source.is_small else np.float32
        families = {
            number: around_depth(view.capped or view, dtype) if lacks_dispersion(view.family) else view.family
            for number, view in enumerate(source.views)
        }
        return replace(problem.under(families), subsample=part and part.under(families))

    def _subsample(self, inputs: FitInput) -> "Problem | None":
        n_samples, stored = len(self.samples), sum(view.matrix.stored for view in self.views)
        count = max(min(n_samples // SUBSAMPLE_PART, n_samples * SUBSAMPLE_ENTRIES // stored), SUBSAMPLE_ROWS)
        if stored < SUBSAMPLE_ENTRIES or 4 * count > n_samples:
            return None
        chosen = representative_samples(inputs, count, FEWEST_ROWS)[self.samples]
        views = [
            own.of_rows(np.flatnonzero(chosen[at])) for own, at in zip(self.views, self.places, strict=True)
        ]
        kept = [(np.cumsum(chosen) - 1)[own[chosen[own]]] for own in self.places]
        return Problem(views, self.lead, self.samples[chosen], kept, self.settings)

    def under(self, families: Mapping[int, Family]) -> "Problem":
        """With other losses for some views, by number."""
        views = enumerate(self.views)
        return replace(self, views=[own.measured(families[n]) if n in families else own for n, own in views])

    @property
    def capped(self) -> "Problem":
        """With extreme values capped, for starts: a factor that begins on a gross outlier keeps it."""
        if not self.settings.outlier_cutoffs:
            return self
        return replace(self, views=[view.capped or view for view in self.views])

    @cached_property
    def _plain_weights(self) -> Array:
        if (given := self.settings.view_weights) is None:
            return np.array([view.loss_unit for view in self.views])
        return np.array([given[view.name] / view.null_loss for view in self.views])

    @cached_property
    def unit(self) -> float:
        """What turns the objective into the one that the model reports."""
        return float(self._plain_weights.max())

    @cached_property
    def weights(self) -> Array:
        """Of the views. The largest is 1."""
        return self._plain_weights / self.unit

    @cached_property
    def is_squared(self) -> bool:
        """Whether every view has squared error and no scales, so that Gram matrices say all."""
        return all(view.family.is_quadratic and view.first_scales is None for view in self.views)

    @property
    def has_dispersion(self) -> bool:
        """Whether any feature has."""
        return any(len(view.family.curved_at_zero) for view in self.views)

    def takes_newton_steps(self, rank: int) -> bool:
        """Whether each row can have a Hessian of its own. Otherwise the update is multiplicative."""
        n_rows = max(len(view.feature_means) for view in self.views)
        n_rows = max(n_rows, len(self.samples) // 16) if len(self.views) > 1 else n_rows
        return not self.is_squared and rank <= NEWTON_RANK and n_rows * packed_width(rank) <= HESSIAN_ENTRIES

    @cached_property
    def exponent(self) -> float:
        """The power of the multiplicative update under which it is known to descend for each loss alone."""
        return min(view.family.update_exponent for view in self.views)

    @cached_property
    def null_loss(self) -> float:
        """The objective of the feature means."""
        return float(self.weights @ [view.null_loss for view in self.views])

    @cached_property
    def magnitude(self) -> float:
        """The size of the terms that cancel in the objective."""
        return float(self.weights @ [view.magnitude for view in self.views])

    @cached_property
    def dtype(self) -> Any:
        """The precision to begin in."""
        levels = [self.weights, self.sample_levels, *(view.feature_means for view in self.views)]
        is_wide = any(np.any((level > 0) & (level < _FAINTEST)) for level in levels)
        return np.float64 if is_wide or self.is_small else np.float32

    @cached_property
    def is_small(self) -> bool:
        """Whether an iteration costs next to nothing, in any precision."""
        return self.n_entries <= SMALL_ENTRIES

    @property
    def n_entries(self) -> int:
        """Of all views, zeros and gaps included."""
        return sum(view.matrix.shape[0] * view.matrix.shape[1] for view in self.views)

    @cached_property
    def stopping(self) -> Stopping:
        """When a start has converged."""
        large = SQUARED_TOLERANCE if self.is_squared else RATIO_TOLERANCE
        default = SMALL_TOLERANCE if self.is_small else large
        given = self.settings.tolerance
        return Stopping(default if given is None else given, self.settings.max_iterations)

    @cached_property
    def sample_levels(self) -> Array:
        """Each sample's largest mean in any view; 0 for an empty sample."""
        levels = np.zeros(len(self.samples))
        for view, places in zip(self.views, self.places, strict=True):
            levels[places] = np.maximum(levels[places], view.row_means)
        return levels

    @cached_property
    def absent(self) -> dict[int, Array]:
        """By number, the views that lack samples, with those samples' places."""
        everyone = np.arange(len(self.samples))
        lacking = {number: np.delete(everyone, places) for number, places in enumerate(self.places)}
        return {number: places for number, places in lacking.items() if len(places)}

    @cached_property
    def patterns(self) -> tuple[Array, Array]:
        """The sets of views that samples are present in, as rows of flags; and each sample's set."""
        codes, sets = np.zeros(len(self.samples), np.intp), np.zeros((1, 0), bool)
        for places in self.places:
            codes *= 2
            codes[places] += 1
            used = np.bincount(codes) > 0
            kept, codes = np.flatnonzero(used), (used.cumsum() - 1)[codes]
            sets = np.column_stack([sets[kept // 2], kept % 2 == 1])
        return sets, codes

    @cached_property
    def score_penalty(self) -> Penalty:
        """The penalty on the scores."""
        return self._penalty(len(self.samples))

    @cached_property
    def loading_penalties(self) -> list[Penalty]:
        """The penalty on each view's loadings, before the view's weight multiplies it."""
        pairs = ((self._penalty(len(view.feature_means), view.null_loss), view) for view in self.views)
        return [
            Penalty(own.l1 / view.root_mean_square, own.l2 / view.root_mean_square**2) for own, view in pairs
        ]

    def _penalty(self, n_rows: int, null_loss: float | None = None) -> Penalty:
        per_row = (null_loss or self.null_loss) / n_rows
        return Penalty(self.settings.l1 * per_row, self.settings.l2 * per_row)
