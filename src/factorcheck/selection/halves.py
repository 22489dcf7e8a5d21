"""Dealing samples into two halves that have no subject in common."""

from dataclasses import dataclass

import numpy as np

from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.results.covariates import metadata_covariates, sample_metadata
from factorcheck.results.units import find_subject, named_subject, unit_codes
from factorcheck.selection.refits import Refitter
from factorcheck.stats.association import ranks_of
from factorcheck.study.aligned import Study

#: With fewer subjects, a half would say more of its two or three subjects than of the factors.
LEAST_SUBJECTS = 8


@dataclass(frozen=True)
class Halver:
    """For each sample of the refits: its stratum and its subject."""

    strata: Array
    subjects: Array
    #: The samples of each group and of each view, which both halves need some of.
    needed: list[Array]
    notes: list[Note]

    @classmethod
    def of(cls, study: Study, refitter: Refitter, scores: Array, subject: str | None) -> "Halver":
        """`subject` names a column of the metadata, or is None to seek one. `scores` are the subsample's."""
        metadata, samples = sample_metadata(study).iloc[refitter.places], np.arange(len(scores))
        unit = named_subject(metadata, subject) or find_subject(
            metadata_covariates(metadata)[0], ranks_of(scores)
        )
        subjects, notes = samples if unit is None else unit_codes(unit, samples), []
        if unit is not None and subjects.max() + 1 < LEAST_SUBJECTS:
            message = (
                f"There are too few of {unit.name!r} to split, so both halves hold samples of each. A factor "
                "that marks one of them counts as stable."
            )
            subjects, notes = samples, [Note("", "stability", message)]
        elif unit is not None and subjects.max() + 1 < len(samples):
            message = f"Samples of one {unit.name!r} were kept in the same half, unless they made up a group."
            notes = [Note("", "stability", message)]
        needed = [np.flatnonzero(refitter.groups == group) for group in np.unique(refitter.groups)]
        needed += [np.flatnonzero(np.isin(refitter.places, view.places)) for view in refitter.views.values()]
        return cls(refitter.strata(), subjects, needed, notes)

    def deal(self, random: np.random.Generator) -> Array:
        """Whether each sample is in the first half."""
        by_sample = _alternate(self.strata, random)
        leaders = np.unique(self.subjects, return_index=True)[1]
        if len(leaders) == len(self.subjects):
            return by_sample
        first = _alternate(self.strata[leaders], random)[self.subjects]
        for samples in self.needed:
            if first[samples].all() or not first[samples].any():
                first[samples] = by_sample[samples]
        return first


def _alternate(strata: Array, random: np.random.Generator) -> Array:
    first = np.zeros(len(strata), dtype=bool)
    first[np.lexsort((random.random(len(strata)), strata))[::2]] = True
    return first
