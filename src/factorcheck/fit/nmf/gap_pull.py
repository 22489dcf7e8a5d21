"""The pull of `absent`, at single gaps: for trial fits, whose hidden entries are to be predicted.

Hiding the entry that a factor rests on in some sample frees that score, and its prediction can then be off by
any amount. That says nothing of the rank, since the final fit sees the entry.
"""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.nmf.terms import SquaredTerm, Sums, Term, inner
from factorcheck.matrix.stored import SparsityPattern


@dataclass(frozen=True)
class GapPull:
    """Adds `weights * (fit - means) ** 2 / 2` at a block's gaps to the sums of a term."""

    term: Term
    weights: Array
    means: Array

    def add_to_scores(self, parts: list[Array], gaps: SparsityPattern, scores: Array) -> list[Array]:
        """`up`, and `down` if it is among the parts."""
        loadings = self.term.loadings
        _, raising, lowering, _ = self._slopes(gaps, scores)
        if isinstance(self.term, SquaredTerm):
            return [gaps.gather(raising - lowering, loadings, parts[0]), *parts[1:]]
        return [gaps.gather(raising, loadings, parts[0]), gaps.gather(lowering, loadings, parts[1].copy())]

    def add_to_loadings(self, sums: Sums, gaps: SparsityPattern, scores: Array) -> Sums:
        """Under squared error the pull moves the value that fills each gap."""
        fits, raising, lowering, loss = self._slopes(gaps, scores)
        if isinstance(self.term, SquaredTerm):
            moves = raising - lowering
            gaps.scatter(moves, scores, sums["up"])
            return sums | {"loss": sums["loss"] + loss + inner(fits, moves)}
        gaps.scatter(raising, scores, sums["up"])
        return sums | {
            "loss": sums["loss"] + loss,
            "pull": gaps.scatter(lowering, scores, np.zeros_like(sums["up"])),
        }

    def _slopes(self, gaps: SparsityPattern, scores: Array) -> tuple[Array, Array, Array, float]:
        fits, weights, means = (
            gaps.fits(scores, self.term.loadings),
            self.weights[gaps.columns],
            self.means[gaps.columns],
        )
        raising, lowering = weights * means, weights * fits
        return fits, raising, lowering, inner(raising - lowering, means - fits) / 2
