"""What is done with one block of a view, wherever that block is."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.priors import PriorAtGaps
from factorcheck.fit.nmf.rules import Moved
from factorcheck.fit.nmf.terms import Rows, Sums, added
from factorcheck.matrix.blocks import Partial

SCORE_SUMS = ("up", "down", "hessian")
#: A last step of the scores this small leaves an error near to that of float32.
LAST_STEP, MOST_LAST_STEPS = 1e-3, 20
#: Multiplicative steps cost a fraction of Newton's, and these bring scores from nothing to near their best.
ROUGH_STEPS = 5
#: Near the optimum the Hessians hardly change, and they are most of a step's cost.
STEPS_PER_HESSIAN = 4


def is_moving(old: Array, new: Array, sizes: Array) -> Array:
    return np.asarray(np.abs(new - old) @ sizes > LAST_STEP * (new @ sizes))


def on_rows(
    kernel: Callable[..., Partial], worker: "BlockWorker", block: Any, groups: Array, *by_row: Any
) -> Partial:
    return kernel(worker, Rows(block, groups), *by_row)


class BlockWorker(NamedTuple):
    """All that a block needs of its view."""

    term: Any
    prior: PriorAtGaps | None
    weight: float
    is_squared: bool

    def score_rows(self, rows: Rows, scores: Array) -> Partial:
        term = self.term
        sums = {"up": term.target(rows, scores)} if self.is_squared else term.score_sums(rows, scores)
        if self.prior and rows.gaps:
            sums = self.prior.add_to_scores(sums, rows.gaps, scores)
        return Partial(
            rows=sums if self.weight == 1 else {name: self.weight * own for name, own in sums.items()}
        )

    def loading_sums(self, rows: Rows, scores: Array) -> Partial:
        sums = self.term.loading_sums(rows, scores)
        if self.prior and rows.gaps:
            sums = self.prior.add_to_loadings(sums, rows.gaps, scores)
        return Partial(sums)

    def rough(self, rows: Rows, scores: Array, levels: Array, rule: Any) -> Partial:
        """Several steps of the scores of a lone view's block, so that it is read but once."""
        moved = Moved(scores, scores)
        for _ in range(ROUGH_STEPS):
            moved = rule.move(moved.ahead, moved.plain, self.score_rows(rows, moved.ahead).rows, levels)
        return Partial(rows={"scores": moved.plain})

    def settle(self, rows: Rows, scores: Array, levels: Array, rule: Any, sizes: Array) -> Partial:
        """Likewise, until each row rests."""
        scores, active, term = scores.copy(), np.arange(len(scores)), copy(self.term)
        term.rank = 0
        slopes_alone = self._replace(term=term, prior=self.prior and replace(self.prior, term=term))
        # Where a sample may have several minima, its search began far from any.
        period = 1 if term.thresholds is not None or len(term.family.curved_at_zero) else STEPS_PER_HESSIAN
        for step in range(MOST_LAST_STEPS):
            old = scores[active]
            sums = (slopes_alone if step % period else self).score_rows(rows, old).rows
            if "hessian" in sums:
                hessians = sums["hessian"]
            scores[active] = new = rule.move(old, old, sums | {"hessian": hessians}, levels[active]).plain
            if not len(moving := np.flatnonzero(is_moving(old, new, sizes))):
                break
            if 2 * len(moving) < len(active):
                rows, active, hessians = rows.only(moving), active[moving], hessians[moving]
        return Partial(rows={"scores": scores})

    def lead(
        self, rows: Rows, start: Array, old: Array, by_row: Array, *rest: Any, rule: Any, with_sums: bool
    ) -> Partial:
        """Move the block's scores, given the `rest` of the views' sums, and sum for the loadings."""
        others: Sums = {name: own for name, own in zip(SCORE_SUMS, rest, strict=True) if own is not None}
        moved = rule.move(start, old, added(self.score_rows(rows, start).rows, others), by_row)
        return Partial(self.loading_sums(rows, moved.ahead).sums if with_sums else {}, moved._asdict())
