"""Count splitting: each count is dealt into a part to fit and a part to predict.

Hiding whole entries takes away the few on which a factor rests in some sample, and the wild predictions that
follow say nothing of the rank. A binomial split of Poisson counts gives independent parts with the same
structure, and a beta-binomial split does so for negative binomial ones (Neufeld and others, 2023).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from factorcheck.core.types import Array
from factorcheck.fit.fitter import Fitter
from factorcheck.fit.inputs import FitView
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.model.data import Data, View
from factorcheck.study.subsample import in_memory

#: The part of each count that is fitted. With more, too little is left to score, and the rank is unsteady.
TRAINING_PART = 0.8
#: Both parts are held in memory. A larger view has entries hidden instead.
MOST_STORED = 2**26
#: Dispersions come from a first fit to about this many entries, and to no fewer samples than this.
PILOT_ENTRIES, PILOT_SAMPLES = 2**21, 500
#: Its rank is high, so that structure does not pass for noise, yet at most one part in `PILOT_ROOM` of the
#: samples and features, so that it fits little noise.
PILOT_RANK, PILOT_ROOM = 20, 5


def can_be_thinned(view: FitView) -> bool:
    """Whether these are whole counts under a fit that takes on whatever depth they have."""
    is_suited = view.family.describes_counts and view.family.link.is_identity and view.summary.is_counts
    return is_suited and view.matrix.stored <= MOST_STORED


@dataclass(frozen=True)
class Thinner:
    """A view's counts as CSR, and each feature's dispersion."""

    counts: sparse.csr_array
    dispersion: Array

    @classmethod
    def of(cls, fitter: Fitter, view: FitView, random: np.random.Generator) -> "Thinner":
        """`view` is one of the fitter's, with whatever it hides as NaN."""
        counts = sparse.csr_array(
            in_memory(view.matrix).read(0, view.matrix.shape[0]), dtype=float, copy=True
        )
        counts.eliminate_zeros()
        n_rows = max(PILOT_ENTRIES // counts.shape[1], PILOT_SAMPLES)
        rows = np.sort(random.permutation(np.flatnonzero(view.summary.row_total))[:n_rows])
        some = Data({view.name: View.of(counts[rows], view.name)})
        groups = {} if fitter.inputs.groups is None else {"groups": fitter.inputs.codes[view.rows[rows]]}
        # A fit settles its dispersions before its main run.
        pilot = type(fitter)(some, {}, loss="negative_binomial", max_iterations=1, **groups)
        rank = np.clip(pilot.max_rank // PILOT_ROOM, 1, PILOT_RANK)
        dispersion = pilot.fit(rank, int(random.integers(2**31)), final=False).dispersion[view.name]
        return cls(counts, dispersion.to_numpy())

    def split(self, random: np.random.Generator) -> tuple[Matrix, Matrix]:
        """The part to fit, and the part to predict. Gaps are gaps in both."""
        values, dispersion = self.counts.data, self.dispersion[self.counts.indices]
        # A count of 1 goes to either part with the same chance, whatever its dispersion.
        chances, is_wider = np.full(len(values), TRAINING_PART), (dispersion > 0) & (values > 1)
        sizes = 1 / dispersion[is_wider]
        chances[is_wider] = random.beta(TRAINING_PART * sizes, (1 - TRAINING_PART) * sizes)
        fitted = random.binomial(np.nan_to_num(values).astype(np.int64), chances) + 0 * values
        return self._holding(fitted), self._holding(values - fitted)

    def _holding(self, values: Array) -> Matrix:
        part = sparse.csr_array(
            (values, self.counts.indices, self.counts.indptr), self.counts.shape, copy=True
        )
        part.eliminate_zeros()
        return InMemory(part)
